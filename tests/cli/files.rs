//! The file tools, as a model uses them. Their many edge cases are tested beside them.

use std::os::unix::fs::symlink;

use lathe_testkit::{Api, Launch, Reply, Scratch, Server};
use serde_json::{Value, json};

use crate::{LATHE, bash, headless, headless_on, read};

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"file_path": path, "old_string": old, "new_string": new})
}

#[test]
fn a_bug_is_found_read_and_fixed_without_touching_other_bytes() {
    for api in Api::ALL {
        let scratch =
            Scratch::new().with_file("src/sum.go", b"\xEF\xBB\xBFfunc sum() {\r\n\treturn a - b\r\n}\r\n");
        let server = Server::new([
            Reply::call("Glob", json!({"pattern": "*.go"})),
            Reply::call("Grep", json!({"pattern": "a - b$"})),
            read("src/sum.go"),
            Reply::call("Edit", edit("src/sum.go", "    return a - b\n}", "    return a + b\n}")),
            Reply::text("Fixed."),
        ]);
        headless_on(api, &scratch, &server, "fix").run().succeeds();

        assert_eq!(server.request(1).last_result(), "src/sum.go");
        assert_eq!(server.request(2).last_result(), "src/sum.go\n2:\treturn a - b");
        assert_eq!(server.request(3).last_result(), "1\tfunc sum() {\n2\t\treturn a - b\n3\t}");
        assert!(server.request(4).last_result().contains("Matched loosely"));
        assert_eq!(scratch.bytes("src/sum.go"), b"\xEF\xBB\xBFfunc sum() {\r\n\treturn a + b\r\n}\r\n");
    }
}

#[test]
fn twenty_edits_in_one_reply_all_land() {
    let lines = |word: &str| (0..20).map(|n| format!("{word} {n};\n")).collect::<String>();
    let scratch = Scratch::new().with_file("f", lines("old"));
    symlink("f", scratch.path("link")).unwrap();
    let edits = (0..20).fold(Reply::empty(), |reply, n: usize| {
        reply.and_call("Edit", edit(["f", "link"][n % 2], &format!("old {n};"), &format!("new {n};")))
    });
    headless(&scratch, &Server::new([edits, Reply::text("Done.")]), "go").run().succeeds();
    assert_eq!(scratch.read("f"), lines("new"));
}

#[test]
fn a_write_from_an_old_read_is_refused() {
    let scratch = Scratch::new().with_file("touched", "one\n").with_file("changed", "one\n");
    let write = |path| json!({"file_path": path, "content": "mine\n"});
    let server = Server::new([
        read("touched").and_call("Read", json!({"file_path": "changed"})),
        bash("touch touched; echo theirs >>changed"),
        Reply::call("Write", write("touched")).and_call("Write", write("changed")),
        Reply::text("Done."),
    ]);
    headless(&scratch, &server, "go").run().succeeds();
    assert!(server.request(3).last_result().contains("changed since you read it"));
    assert_eq!([scratch.read("touched"), scratch.read("changed")], ["mine\n", "one\ntheirs\n"]);
}

#[test]
fn a_patch_is_judged_by_every_file_that_it_names() {
    let scratch = Scratch::new().with_file("a", "one\n");
    let patch = |more: &str| {
        let input = format!("*** Begin Patch\n*** Update File: a\n-one\n+two\n{more}*** End Patch");
        Reply::call("apply_patch", json!({ "input": input }))
    };
    let server =
        Server::new([patch("*** Add File: ../outside\n+x\n"), read("a"), patch(""), Reply::text("Done.")]);
    headless_on(Api::Responses, &scratch, &server, "go").args(["--model", "gpt-6.2-sol"]).run().succeeds();

    assert!(server.request(0).tool_names().contains(&"apply_patch"));
    assert_eq!(server.request(2).last_result(), "1\tone");
    assert_eq!(scratch.read("a"), "two\n");
    assert!(!scratch.exists("../outside"));
}

#[test]
fn a_search_never_shows_a_secret_file() {
    let scratch =
        Scratch::new().with_file(".env", "NOTE=canary\n").with_file(".env.example", "NOTE=example\n");
    let server = Server::new([Reply::call("Grep", json!({"pattern": "NOTE"})), Reply::text("Done.")]);
    headless(&scratch, &server, "go").run().succeeds();
    assert_eq!(
        server.request(1).last_result(),
        ".env.example\n1:NOTE=example\n[Withheld for want of permission: 1 file.]"
    );
}

#[test]
fn a_write_that_runs_out_of_room_leaves_the_old_file_whole() {
    let old = format!("first\n{}", "filler line\n".repeat(50_000));
    let scratch = Scratch::new().with_file("f", &old);
    let server = Server::new([Reply::call("Edit", edit("f", "first", "changed")), Reply::text("Done.")]);
    // A limit on the size of files makes a write fail midway, as a full disk does.
    let limited = "trap '' XFSZ; ulimit -f 256; exec \"$0\" --permission-mode auto -p go";
    scratch.wired("bash", &server, Api::Anthropic).args(["-c", limited, LATHE]).run().succeeds();

    assert!(server.request(1).last_result().contains("too large"));
    assert!(scratch.read("f") == old && scratch.files("").len() == 1);
}

#[test]
fn a_line_that_was_shown_cut_is_never_written_back_that_way() {
    let whole = format!("{}END\n", "x".repeat(3_000));
    let scratch = Scratch::new().with_file("a", &whole);
    let server = Server::scripted(|request| match request.number {
        0 => crate::read("a"),
        1 => {
            let shown = request.results()[0].text.lines().next().unwrap().replacen("1\t", "", 1);
            Reply::call("Write", json!({"file_path": "a", "content": shown + "\nnew\n"}))
        }
        _ => Reply::text("Done."),
    });
    headless(&scratch, &server, "add a line").run().succeeds();
    assert!(scratch.read("a") == whole && server.last_request().says("its end would be lost"));
}
