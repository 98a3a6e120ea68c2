//! Errors that edits introduce, from a small language server of our own and from pyright.

use std::path::Path;
use std::time::Duration;

use lathe_testkit::{Launch, Reply, Run, Scratch, Server};
use serde_json::json;

use crate::{LATHE, bash, headless, read, write};

const NEWS: &str = "New errors since your edit:";
/// Results are asked for this many times before a test gives up on its server.
const MOST_POLLS: usize = 300;

/// An edit waits for as long as the server takes, so that results do not depend on the machine's load.
fn with_server(mode: &str, more_config: &str) -> Scratch {
    let scratch = Scratch::new().with_file("server.sh", include_str!("server.sh"));
    let server = format!("command = ['bash', 'server.sh', '{mode}']\nextensions = ['toy']");
    scratch.write_config(&format!(
        "[diagnostics]\nwait_ms = 600000\n[diagnostics.servers.toy]\n{server}\n{more_config}"
    ));
    scratch
}

fn edit(path: &str, old: &str, new: &str) -> Reply {
    Reply::call("Edit", json!({ "file_path": path, "old_string": old, "new_string": new }))
}

/// Makes the `first` calls, polls until a result has news, and makes the `later` calls.
/// Returns the news in the result that had the first, and in each later one.
fn news(scratch: &Scratch, flags: &[&str], first: Vec<Reply>, later: Vec<Reply>) -> (Run, Vec<String>) {
    let (mut first, mut later) = (first.into_iter(), later.into_iter());
    let server = Server::scripted(move |request| {
        let is_waiting = !request.says(NEWS) && request.number < MOST_POLLS;
        first.next().unwrap_or_else(|| {
            if !is_waiting {
                return later.next().unwrap_or(Reply::text("Done."));
            }
            std::thread::sleep(Duration::from_millis(100));
            bash(&format!("echo {}", request.number))
        })
    });
    let run = headless(scratch, &server, "go").args(flags).env_remove("LATHE_DIAGNOSTICS").run();
    let request = server.last_request();
    let results = request.results().into_iter().map(|result| result.text.split_once(NEWS));
    let news = results.skip_while(Option::is_none).map(|found| found.unwrap_or_default().1.trim().to_owned());
    (run, news.collect())
}

#[test]
fn only_the_errors_that_an_edit_introduces_are_reported_and_only_once() {
    for mode in ["push", "pull"] {
        let scratch =
            with_server(mode, "").with_file("a é.toy", "BAD old\nfine\n").with_file("b.toy", "BAD old\nx\n");
        let later = vec![
            edit("a é.toy", "ODD thing", "ODD other"),
            edit("b.toy", "BAD old\nx", "BAD old again\nBAD old\nx"),
            write("new.toy", &"BAD many\n".repeat(12)),
            write("other.txt", "BAD text"),
        ];
        let first = vec![edit("a é.toy", "BAD old", "BAD new\nODD thing\nBAD old")];
        let (run, news) = news(&scratch, &[], first, later);
        run.succeeds().stderr_has("1 new error");
        assert_eq!(news[..3], ["a é.toy:1: no new (toy)", "", "b.toy:1: no old (toy)"], "{mode}");
        assert!(news[3].ends_with("new.toy:10: no many (toy)\nand 2 more") && news[4].is_empty());
        assert!(!scratch.exists("server-wrote"));
    }
}

#[test]
fn no_edit_waits_for_a_server_to_start_and_what_was_mended_meanwhile_is_not_reported() {
    let scratch = with_server("push", "").with_file("hold", "");
    let first = vec![
        write("a.toy", "BAD first\nBAD second\n"),
        edit("a.toy", "BAD first", "fine"),
        write("b.toy", "BAD third\n"),
        bash("echo fine > b.toy; rm hold"),
    ];
    let (run, news) = news(&scratch, &[], first, Vec::new());
    run.succeeds();
    assert_eq!(news, ["a.toy:2: no second (toy)"]);
}

#[test]
fn with_no_sandbox_a_server_runs_only_in_a_trusted_project() {
    let scratch = with_server("push", "[sandbox]\nlevel = 'none'");
    let server = Server::scripted(|request| match request.number {
        0 => write("a.toy", "BAD one"),
        _ => read("a.toy")
            .and_call("Bash", json!({ "command": format!("sleep 0.1; echo {}", request.number) })),
    });
    let lathe = headless(&scratch, &server, "go").env("LATHE_DIAGNOSTICS", "on").start();
    lathe_testkit::wait_until(|| lathe.stderr().contains("no diagnostics from toy: there is no sandbox"));
    lathe.kill();
    assert!(!scratch.exists("server-wrote"));

    let (_, news) = news(&scratch, &["--trust"], vec![write("b.toy", "BAD two")], Vec::new());
    assert_eq!(news, ["b.toy:1: no two (toy)"]);
    assert_eq!(scratch.read("server-wrote"), "started\n");
}

#[test]
#[ignore = "outside check: pyright"]
fn pyright_finds_what_an_edit_broke() {
    let installed =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("target/outside/node_modules/.bin/pyright-langserver");
    assert!(installed.exists(), "run .ci/run once to install pyright");
    let scratch = Scratch::new()
        .with_file("cart.py", "def total(price: int) -> int:\n    return price\n\nold_mistake()\n")
        .with_file("shop.py", "from cart import total\n\ntotal(1)\n");
    let server = format!("command = [{installed:?}, '--stdio']\nextensions = ['py']");
    scratch.write_config(&format!("[diagnostics]\nwait_ms = 30000\n[diagnostics.servers.pyright]\n{server}"));
    let later = vec![edit("shop.py", "total(1)", "total('one')"), edit("cart.py", "prize", "price")];
    let (run, news) = news(&scratch, &[], vec![edit("cart.py", "return price", "return prize")], later);
    run.succeeds();
    assert_eq!(news[0], "cart.py:2: \"prize\" is not defined (pyright)");
    assert!(news[1].starts_with("shop.py:3: Argument of type") && news[2].is_empty(), "{news:?}");
}

#[test]
fn the_doctor_starts_each_server_and_an_overlong_message_ends_one() {
    let others = r#"[diagnostics.servers]
        rust-analyzer.command = []
        pyright.command = []
        typescript.command = []
        gopls.command = []
        clangd.command = []
        missing.command = ["no-such-server"]
        dense.command = ["bash", "-c", 'printf "Content-Length: 2000000\r\n\r\n["; yes 0,']
        wordy.command = ["bash", "-c", 'printf "Content-Length: 99999999999\r\n\r\n"; sleep 600']"#;
    let scratch = with_server("push", others);
    let run = scratch.command(LATHE).env_remove("LATHE_DIAGNOSTICS").arg("doctor").run().exits(1);
    let run = run
        .stdout_has("ok    Language server toy: toy")
        .stdout_has("FAIL  Language server missing: it ended")
        .stdout_has("FAIL  Language server dense: its JSON has over 500000 keys and values");
    run.stdout_has("FAIL  Language server wordy: it sent a message that is over 16 MiB");
}
