//! Servers that are slow, fail, crash or will not end.

use lathe_testkit::{Launch, Reply, Scratch, Server, wait_until};
use rustix::process::Signal;
use serde_json::json;

use super::{STUB, Stub, allowed, assert_has, call, model, results, search, terminal};

#[test]
fn a_stuck_server_delays_nothing_but_its_own_calls() {
    let scratch = Scratch::new();
    let (stuck, healthy) = (Stub::new(&scratch, "stuck"), Stub::new(&scratch, "healthy"));
    stuck.write("hold", "");
    scratch.write_config(&(stuck.toml("stuck") + "startup_timeout_ms = 600000\n" + &healthy.toml("healthy")));
    let model = model([
        call("mcp__healthy__echo", json!({ "text": "a" })),
        search("echo"),
        call("mcp__stuck__echo", json!({ "text": "b" })),
    ]);
    let terminal = terminal(&scratch, &model, &["--allow", "mcp__*"]);
    terminal.send("go").wait_for("Waiting for stuck to start");
    assert!(model.request(0).says("MCP server stuck: starting."));
    assert_eq!(model.request(1).last_result(), "echo got a");
    assert_has(model.request(2).last_result(), "stuck is still starting");
    terminal.send("/mcp").wait_for("stuck    starting").wait_for("9 tools, 1 prompt, 1 resource");
    terminal.send("/mcp healthy").wait_for("@healthy:memo://plan");

    std::fs::remove_file(stuck.0.join("hold")).unwrap();
    assert_eq!(model.request(3).last_result(), "echo got b");
    model.assert_each_extends_the_last();
}

#[test]
fn servers_that_fail_are_reported_and_skipped() {
    let scratch = Scratch::new();
    let (stuck, healthy) = (Stub::new(&scratch, "stuck"), Stub::new(&scratch, "healthy"));
    stuck.write("hold", "");
    let others = r#"startup_timeout_ms = 300
        [mcp_servers]
        missing = { command = "no-such-program" }
        unset = { command = "bash", args = ["${NO_SUCH_VARIABLE}"] }
        dying = { command = "bash", args = ["-c", "echo no licence >&2; exit 7"] }"#;
    scratch.write_config(&(healthy.toml("healthy") + &stuck.toml("stuck") + others));
    let names = ["stuck", "missing", "unset", "dying", "healthy"];
    let model = model(names.map(|name| call(&format!("mcp__{name}__echo"), json!({}))));
    let run = allowed(&scratch, &model).run().succeeds();
    let reasons = [
        "not ready after 300ms",
        "no-such-program: not found",
        "NO_SUCH_VARIABLE",
        "code 7. Its last output:\nno licence",
    ];
    for (number, reason) in reasons.into_iter().enumerate() {
        assert_has(model.request(number + 1).last_result(), reason);
        assert_has(&run.stderr, reason);
    }
    assert_has(model.request(5).last_result(), "echo got");
}

#[test]
fn a_crash_is_explained_and_the_next_call_starts_the_server_again() {
    let scratch = Scratch::new();
    let stub = Stub::configured(&scratch, "");
    let results = results(&scratch, [call("crash", json!({})), call("echo", json!({ "text": "a" }))]);
    assert_has(&results[0], "exited with code 3. Its last output:\nout of cheese");
    assert_eq!((results[1].as_str(), stub.read("pids").lines().count()), ("echo got a", 2));
}

/// A wrapper that outlives its input, ignores SIGTERM, and notes any earlier copy that is still there.
fn stubborn(scratch: &Scratch) -> Stub {
    let stub = Stub::new(scratch, "stub");
    let script = r#"cd "$2"; trap '' TERM HUP
        for pid in $(cat pids); do kill -0 "$pid" && echo "$pid" >>overlap; done
        echo $$ >>pids; sleep 300 & echo $! >>pids; bash "$1" "$2"; wait"#;
    let args = json!(["-c", script, "wrapper", STUB, stub.0]);
    scratch.write_config(&format!("[mcp_servers.stub]\ncommand = \"bash\"\nargs = {args}"));
    stub
}

fn survivors(stub: &Stub) -> usize {
    let is_alive = |pid: &&str| {
        let pid = rustix::process::Pid::from_raw(pid.parse().unwrap()).unwrap();
        rustix::process::test_kill_process(pid).is_ok()
    };
    stub.read("pids").lines().filter(is_alive).count()
}

#[test]
fn no_server_outlives_lathe_or_runs_twice() {
    for signal in [None, Some(Signal::HUP), Some(Signal::KILL)] {
        let scratch = Scratch::new();
        let stub = stubborn(&scratch);
        let model = Server::new([Reply::text("unused")]);
        let mut terminal = terminal(&scratch, &model, &[]);
        wait_until(|| stub.read("log").contains("tools/list"));
        terminal.send("/mcp restart stub").wait_for("stub is ready");
        assert_eq!(
            (stub.read("pids").lines().count(), survivors(&stub), stub.read("overlap").as_str()),
            (6, 3, "")
        );
        match signal {
            Some(signal) => terminal.signal(signal),
            None => drop(terminal.send("/exit")),
        }
        terminal.finish();
        wait_until(|| survivors(&stub) == 0);
    }
}
