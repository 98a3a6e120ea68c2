use std::io::Cursor;

use ::image::{DynamicImage, ImageFormat};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

#[tokio::test]
async fn a_long_file_is_read_in_windows_that_join_up() {
    let project = Project::new();
    project.put("f", (1..=30_000).map(|n| format!("line {n}\r\n")).collect::<String>() + "last");
    let first = project.call("Read", json!({"path": "f"})).await;
    let next = first.lines().count();
    assert!(first.ends_with(&format!("\tline {}\n[More follows: use offset {next}.]", next - 1)));
    assert_eq!(
        project.call("Read", json!({"path": "f", "offset": 30_000})).await,
        "30000\tline 30000\n30001\tlast"
    );
    project.fails("Read", json!({"path": "f", "offset": 30_002}), "only 30001 lines").await;
}

#[tokio::test]
async fn a_huge_line_is_cut_between_characters() {
    let project = Project::new();
    for lead in 0..4 {
        let half = "x".repeat(lead) + &"😀".repeat(if lead == 0 { 625_000 } else { 10_000 });
        project.put("f", format!("{half}NEEDLE{half}\nnext\n"));
        for limit in [1, 2] {
            let read = project.call("Read", json!({"path": "f", "limit": limit})).await;
            assert!(read.contains("😀… [cut: ") && !read.contains('\u{FFFD}'));
            assert_eq!(read.contains("2\tnext"), limit == 2);
        }
        let found = project.call("Grep", json!({"pattern": "NEEDLE"})).await;
        assert!(found.contains("😀NEEDLE") && found.contains("[cut") && !found.contains('\u{FFFD}'));
    }
}

#[tokio::test]
async fn what_is_not_a_text_file_is_named_for_what_it_is() {
    let project = Project::new();
    project
        .put("dir/sub/x", "")
        .put("dir/empty.png", "")
        .put("text.png", "hello")
        .put("program", b"\x7FELF\0");
    assert!(std::process::Command::new("mkfifo").arg(project.path("pipe")).status().unwrap().success());

    assert_eq!(project.call("Read", json!({"path": "dir"})).await, "empty.png\nsub/\n[A folder of 2 items.]");
    assert_eq!(project.call("Read", json!({"path": "dir/empty.png"})).await, "[The file is empty.]");
    assert_eq!(project.call("Read", json!({"path": "text.png"})).await, "1\thello");
    project.fails("Read", json!({"path": "program"}), "binary").await;
    project.fails("Read", json!({"path": "nothing"}), "no such file").await;
    project.fails("Read", json!({"path": "pipe"}), "pipe, socket or device").await;
    project.fails("Write", json!({"path": "pipe", "content": ""}), "pipe, socket or device").await;
    project.fails("Read", json!({"path": "/dev/null"}), "pipe, socket or device").await;
    project.fails("Grep", json!({"pattern": "x", "path": "pipe"}), "pipe, socket or device").await;
    assert_eq!(project.call("Grep", json!({"pattern": "hello|ELF"})).await, "text.png\n1:hello");
}

#[tokio::test]
async fn images_are_checked_and_scaled() {
    let png = |width, height| {
        let mut bytes = Vec::new();
        DynamicImage::new_luma8(width, height).write_to(Cursor::new(&mut bytes), ImageFormat::Png).unwrap();
        bytes
    };
    let mut project = Project::new();
    project.put("wide.jpg", png(9000, 9)).put("torn.png", &png(50, 50)[..60]);
    let output = project.run("Read", json!({"path": "wide.jpg"})).await.unwrap();
    let [_, Content::Image(media)] = &output.content[..] else { panic!("{output:?}") };
    let sent = ::image::load_from_memory(&BASE64_STANDARD.decode(&media.base64).unwrap()).unwrap();
    assert_eq!((media.media_type.as_str(), sent.width(), sent.height()), ("image/png", 2000, 2));
    assert_eq!(image::fit(png(5, 5)).unwrap().base64, BASE64_STANDARD.encode(png(5, 5)));

    project.fails("Read", json!({"path": "torn.png"}), "not a usable").await;
    project.context.model_reads_images = false;
    project.fails("Read", json!({"path": "wide.jpg"}), "cannot see images").await;
}

#[tokio::test]
async fn a_whole_pdf_is_attached_and_a_torn_one_is_not() {
    let pdf = "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n\
               3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]>>endobj\ntrailer\n<</Root 1 0 R>>\n%%EOF\n";
    let project = Project::new();
    let output = project.put("a.pdf", pdf).run("Read", json!({"path": "a.pdf"})).await.unwrap();
    assert!(matches!(output.content[..], [_, Content::Pdf(_)]));
    project.put("a.pdf", &pdf[..40]).fails("Read", json!({"path": "a.pdf"}), "PDF").await;
}

#[tokio::test]
#[ignore = "outside check: needs pdftotext"]
async fn a_pdf_is_read_as_text_by_a_model_that_cannot_take_it() {
    let pdf = "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n\
               3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 99]/Contents 4 0 R\
               /Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj\n\
               4 0 obj<</Length 38>>stream\nBT /F 12 Tf 9 50 Td (Hello page) Tj ET\nendstream\nendobj\n\
               trailer\n<</Root 1 0 R>>\n%%EOF\n";
    let mut project = Project::new();
    project.context.model_reads_pdfs = false;
    let text = project.put("a.pdf", pdf).call("Read", json!({"path": "a.pdf"})).await;
    assert!(text.starts_with("1\tHello page"), "{text}");
}
