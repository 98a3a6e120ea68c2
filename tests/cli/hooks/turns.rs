use lathe_testkit::{Launch, Reply, Server};
use serde_json::{Value, json};

use super::{RECORD, greet, group, printing, terminal, told, with_hooks};
use crate::{headless, read};

fn field(told: &[Value], name: &str) -> Value {
    told.iter().map(|told| told[name].clone()).collect()
}

#[test]
fn session_and_prompt_hooks_add_context() {
    let context = printing(json!({ "hookSpecificOutput": { "additionalContext": "Ticket 7 is open." } }));
    let scratch = with_hooks(json!({
        "SessionStart": group("", &format!("{RECORD}; echo The build is red.")),
        "UserPromptSubmit": group("ignored", &format!("{RECORD}; {context}")),
    }));
    let (run, server) = greet(&scratch, &[]);
    run.succeeds();
    assert!(server.request(0).says("The build is red.") && server.request(0).says("Ticket 7 is open."));
    greet(&scratch, &["-c"]).0.succeeds();
    assert_eq!(field(&told(&scratch), "source"), json!(["startup", null, "resume", null]));
    assert_eq!(told(&scratch)[1]["prompt"], "hi");
}

#[test]
fn a_blocked_prompt_is_neither_sent_nor_saved() {
    let scratch = with_hooks(json!({
        "SessionStart": group("startup|clear", &format!("{RECORD}; echo The build is red.")),
        "UserPromptSubmit": group("", "if grep -q hunter2; then echo That is a password. >&2; exit 2; fi"),
    }));
    let server = Server::scripted(|_| Reply::text("Hello."));
    let terminal = terminal(&scratch, &server);
    terminal.send("use hunter2").wait_for("That is a password.").send("hi");
    assert!(!server.request(0).says("hunter2") && server.request(0).says("The build is red."));
    assert!(
        scratch
            .files(scratch.data().join("sessions"))
            .iter()
            .all(|log| !scratch.read(log).contains("hunter2"))
    );

    terminal.wait_for("Hello.").send("/clear").send("again");
    assert!(server.request(1).says("The build is red."));
    assert_eq!(field(&told(&scratch), "source"), json!(["startup", "clear"]));
    headless(&scratch, &server, "use hunter2").run().exits(1).stderr_has("That is a password.");
}

#[test]
fn a_stop_hook_sends_the_model_back_but_not_for_ever() {
    let block = printing(json!({ "decision": "block", "reason": "Update the changelog." }));
    let once = format!("tee -a ../told | grep -q '\"stop_hook_active\":true' || {block}");
    let scratch = with_hooks(json!({ "Stop": group("", &once) }));
    let (run, server) = greet(&scratch, &[]);
    run.succeeds();
    assert!(server.request(1).says("Update the changelog."));
    assert_eq!(field(&told(&scratch), "stop_hook_active"), json!([false, true]));
    assert_eq!(told(&scratch)[0]["last_assistant_message"], "Hello.");
    server.assert_each_extends_the_last();

    let (run, server) = greet(&with_hooks(json!({ "Stop": group("", &block) })), &[]);
    run.exits(3).stderr_has("still objects");
    assert_eq!(server.request_count(), 9);
}

#[test]
fn a_hook_can_refuse_a_compaction_only_if_there_is_still_room() {
    let scratch = with_hooks(json!({
        "PreCompact": group("", &format!("{RECORD}; echo Not now. >&2; exit 2")),
        "SessionStart": group("compact", "echo Remember the style guide."),
    }));
    scratch.write("big", "some words on a line\n".repeat(2_000));
    let server = Server::new([read("big"), read("big").usage(22_000, 10), Reply::text("Done.")]);
    headless(&scratch, &server, "go")
        .env("LATHE_CONTEXT_WINDOW", "32000")
        .run()
        .succeeds()
        .stderr_has("Not now.");
    assert!(
        !server.request(0).says("style guide") && server.last_request().says("Remember the style guide.")
    );

    headless(&scratch, &server, "/compact the plan").arg("-c").run().exits(1).stderr_has("Not now.");
    assert_eq!(field(&told(&scratch), "trigger"), json!(["auto", "manual"]));
    assert_eq!(told(&scratch)[1]["custom_instructions"], "the plan");
}
