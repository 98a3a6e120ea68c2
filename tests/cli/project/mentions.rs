use lathe_testkit::Scratch;

use super::request_for;

/// One black pixel.
const GIF: &[u8] = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

#[test]
fn files_ranges_folders_and_images_are_attached() {
    let scratch = Scratch::new()
        .with_file("a.rs", (1..=50).map(|line| format!("row {line};\n")).collect::<String>())
        .with_file("my notes.md", "NOTES")
        .with_file("文档.md", "内容一")
        .with_file("src/inside.rs", "UNSENT")
        .with_file("dot.gif", GIF)
        .with_file("example.com", "UNSENT");
    let prompt = "Compare (@a.rs:10-12), @\"my notes.md\", @src/ and @dot.gif. 请看@文档.md。Tell me@example.com of @property.";
    let (request, run) = request_for(&scratch, prompt, &[]);
    for attached in [prompt, "row 10;", "row 12;", "NOTES", "内容一", "inside.rs"] {
        assert!(request.says(attached), "{attached}");
    }
    assert!(["row 9;", "row 13;", "UNSENT", "not be attached"].iter().all(|text| !request.says(text)));
    assert_eq!(request.media_count(), 1);
    run.succeeds();
}

#[test]
fn a_missing_binary_or_large_file_gives_a_note() {
    let scratch =
        Scratch::new().with_file("big.log", "a long line\n".repeat(500_000)).with_file("a.bin", [0, 1, 2]);
    let (request, run) = request_for(&scratch, "see @gone.py, @a.bin and @big.log", &[]);
    assert!(
        request.says("gone.py could not be attached")
            && request.says("binary")
            && request.says("More follows")
    );
    assert!(request.size() < 100_000);
    run.succeeds().stderr_has("@gone.py was not attached");
}

#[test]
fn many_mentions_cannot_fill_the_window() {
    let scratch = Scratch::new();
    let mention =
        |number| format!("@{} ", scratch.write(format!("f{number}"), "some words\n".repeat(3_000)).display());
    let (request, run) = request_for(&scratch, &(0..40).map(mention).collect::<String>(), &[]);
    assert!(request.says("no room to attach") && request.tokens() < 120_000);
    run.succeeds();
}
