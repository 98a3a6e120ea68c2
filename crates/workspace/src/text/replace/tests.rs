use bstr::BString;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn edit(text: impl AsRef<[u8]>, old: &str, new: &str) -> Result<BString, Problem> {
    replace(text.as_ref(), old, new, false, &|lines| format!("{lines:?}")).map(|edited| edited.text.into())
}

fn edited(text: impl AsRef<[u8]>, old: &str, new: &str) -> BString {
    edit(text, old, new).unwrap()
}

#[test]
fn each_line_keeps_its_ending_and_new_lines_follow_their_neighbour() {
    let mixed = "a\r\nb\nc\r\nd\r\n";
    assert_eq!(edited(mixed, "c\nd", "c\nX"), "a\r\nb\nc\r\nX\r\n");
    assert_eq!(edited(mixed, "a\nb\nc", "a\nnew\nb\nC"), "a\r\nnew\r\nb\nC\r\nd\r\n");
    assert_eq!(edited(mixed, "d", "d\ne"), "a\r\nb\nc\r\nd\r\ne\r\n");
    assert_eq!(edited(mixed, "\nd", ""), "a\r\nb\nc\r\n");
    assert_eq!(edited(mixed, "a\r\n", "a\n"), "a\nb\nc\r\nd\r\n");
    assert_eq!(edited("a\r\nb", "b", "b\nc"), "a\r\nb\r\nc");
    assert_eq!(rewrite(mixed.as_bytes(), b"a\nb\nX\nd\n").as_bstr(), "a\r\nb\nX\r\nd\r\n");
}

#[test]
fn spaces_for_tabs_are_translated_when_one_rule_explains_every_line() {
    let go = "func f() {\n\tif x {\n\t\ty()\n\t}\n}\n";
    assert_eq!(
        edited(go, "        y()", "        if z {\n            y()\n        }"),
        "func f() {\n\tif x {\n\t\tif z {\n\t\t\ty()\n\t\t}\n\t}\n}\n"
    );
    assert_eq!(
        edited(go, "if x {\n    y()\n}", "if x {\n    y()\n}\nz()"),
        go.replace("\t}\n", "\t}\n\tz()\n").as_str()
    );
    assert_eq!(edited("    a\n        b\n", "\ta\n\t\tb", "\ta\n\tb"), "    a\n    b\n");
    assert!(matches!(edit("  a\n    b\n", " a\n b", " a\n c"), Err(Problem::NoMatch(_))));
    assert!(matches!(edit("max = 1\n", "    x = 1", "    x = 2"), Err(Problem::NoMatch(_))));
}

#[test]
fn several_candidates_are_named_and_none_is_picked() {
    assert!(
        matches!(edit("\t\ty\nx\n\t\ty\n", "        y", "z"), Err(Problem::Ambiguous(lines)) if lines == "1, 3")
    );
    assert!(matches!(edit("a\na\na\n", "a\na", "b"), Err(Problem::Ambiguous(lines)) if lines == "1, 2"));
    assert_eq!(replace(b"aaa aa", "aa", "b", true, &|_| String::new()).unwrap().text, b"ba b");
}

#[test]
fn look_alikes_stay_where_they_were_and_are_never_introduced() {
    let line = "say\u{A0}“hello world” – twice  \nnext\n";
    assert_eq!(
        edited(line, "say \"hello world\" - twice\n", "say \"hello there\" - twice\n"),
        line.replace("world", "there").as_str()
    );
    assert_eq!(
        edited(line, "\"hello world\"", "\"hello world\" or \"bye\""),
        line.replace("”", "” or \"bye\"").as_str()
    );
    assert_eq!(edited("it's one\n", "it’s one", "it’s two"), "it's two\n");
}

#[test]
fn bytes_of_an_unknown_encoding_are_kept_or_the_edit_is_refused() {
    assert_eq!(edited(b"n=1\n#\xFC\n", "n=1", "n=2"), b"n=2\n#\xFC\n".as_bstr());
    assert_eq!(edited(b"gr\xFCn = 1\n", "gr\u{FFFD}n = 1", "gr\u{FFFD}n = 2"), b"gr\xFCn = 2\n".as_bstr());
    assert!(matches!(edit(b"n=1\n#\xFC\n", "n=1", "n=é"), Err(Problem::UnknownEncoding)));
    // The second byte of this Shift-JIS character is a backslash.
    assert!(matches!(edit(b"\x95\x5C\n", "\\", "/"), Err(Problem::UnknownEncoding)));
}

#[test]
fn a_miss_points_at_the_closest_lines() {
    let text = "one\ntwo\nfn total(items) {\n    sum(items)\n}\nsix\nseven\n";
    let miss = edit(text, "fn total(item) {\n    sum(item)\n}", "");
    assert!(matches!(miss, Err(Problem::NoMatch(hint)) if hint.ends_with("1..6")));
}

#[test]
fn inserted_lines_leave_a_missing_final_newline_missing() {
    let inserted = |text: &str, after| BString::from(insert(text.as_bytes(), after, "x").unwrap().text);
    assert_eq!(
        [inserted("a\r\nb", 0), inserted("a\r\nb", 2), inserted("", 0)],
        ["x\r\na\r\nb", "a\r\nb\r\nx", "x\n"]
    );
    assert!(matches!(insert(b"a\n", 2, "x"), Err(Problem::PastEnd(_))));
}

#[test]
fn copied_line_numbers_are_left_out_only_where_they_fit() {
    assert_eq!(edited("a\nb\nc\nb\nc\n", "4\tb\n5\tc", "4\tb\nnew\n5\tC"), "a\nb\nc\nb\nnew\nC\n");
    assert_eq!(edited("x\n1\tx\n", "1\tx", "1\ty"), "x\n1\ty\n");
    for old in ["1\tb", "2\tb\n4\tc", "9\tb", "0\ta", "2\t"] {
        assert!(matches!(edit("a\nb\nc\n", old, "x"), Err(Problem::NoMatch(_))), "{old}");
    }
}

#[test]
fn a_result_past_the_limit_is_refused_before_it_is_built() {
    let swollen = replace(&[b'x'; 100_000], "x", &"y".repeat(1 << 20), true, &|_| String::new());
    assert!(matches!(swollen, Err(Problem::TooLarge)));
    assert!(
        matches!(edit([b'x'; 100_000], "xx", "y"), Err(Problem::Ambiguous(lines)) if lines.ends_with("1 and more"))
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    /// However the lines end and whatever they hold, the result reads as the model expects, and no byte
    /// outside the replaced text changes.
    #[test]
    fn an_edit_changes_only_what_it_names(
        parts in proptest::array::uniform3("([ab \t“\"é\u{A0}]|\n|\r\n){0,12}"),
        new in "[abc \t\"\n]{0,12}",
    ) {
        let [before, middle, after] = parts;
        let old = format!("<{middle}>").replace("\r\n", "\n");
        let result = edited(format!("{before}<{middle}>{after}"), &old, &new);
        prop_assert!(result.starts_with(before.as_bytes()) && result.ends_with(after.as_bytes()));
        let expected = format!("{before}{new}{after}").replace("\r\n", "\n");
        prop_assert_eq!(BString::from(result.replace("\r\n", "\n")), expected);
    }
}
