//! The protocol's reference servers. `.ci/run` installs them.

use std::net::{TcpListener, TcpStream};

use lathe_testkit::{Launch, Scratch, wait_until};
use serde_json::json;

use super::{allowed, assert_has, call, model, results, search};
use crate::headless;

/// The script of an installed `@modelcontextprotocol` package.
pub(super) fn program(package: &str) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/target/outside/node_modules/@modelcontextprotocol");
    let script = format!("{folder}/{package}/dist/index.js");
    assert!(std::path::Path::new(&script).exists(), "{script} is missing; .ci/run installs it");
    script
}

fn use_everything(scratch: &Scratch) {
    let calls = model([
        search("sum of two numbers"),
        call("mcp__all__get-sum", json!({ "a": 2, "b": 40 })),
        call("mcp__all__get-sum", json!({ "a": "two" })),
        call("mcp__all__get-structured-content", json!({ "location": "Chicago" })),
        call("mcp__all__trigger-long-running-operation", json!({ "duration": 1, "steps": 2 })),
        call("mcp__all__get-resource-reference", json!({ "resourceType": "Blob", "resourceId": 2 })),
        call("mcp__all__get-tiny-image", json!({})),
    ]);
    let run = allowed(scratch, &calls).args(["--output-format", "stream-json"]).run().succeeds();
    let expected =
        ["mcp__all__get-sum: ", "is 42", "input schema", "\"humidity\"", "completed", "Resource 2: "];
    for (number, part) in expected.into_iter().enumerate() {
        assert_has(calls.request(number + 1).last_result(), part);
    }
    assert_eq!(calls.request(4).last_result().matches("humidity").count(), 1);
    assert_eq!(calls.last_request().media_count(), 1);
    assert_has(&run.stdout, "\"tail\":\"1 of 2\"");
    calls.assert_nothing_rejected();
    calls.assert_each_extends_the_last();

    let prompted = model([]);
    let prompt = "/mcp__all__args-prompt Oslo see @all:demo://resource/dynamic/text/7";
    headless(scratch, &prompted, prompt).run().succeeds();
    assert!(prompted.request(0).says("weather in Oslo") && prompted.request(0).says("Resource 7: "));
}

#[test]
#[ignore = "outside check: @modelcontextprotocol/server-everything"]
fn the_everything_server_works_over_stdio() {
    let scratch = Scratch::new();
    let args = json!([program("server-everything"), "stdio"]);
    scratch.write_config(&format!("[mcp_servers.all]\ncommand = \"node\"\nargs = {args}"));
    use_everything(&scratch);
}

#[test]
#[ignore = "outside check: @modelcontextprotocol/server-everything"]
fn the_everything_server_works_over_http() {
    let scratch = Scratch::new();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut node = scratch.command("node");
    let _server = node
        .args([&program("server-everything"), "streamableHttp"])
        .env("PORT", address.port().to_string())
        .start();
    wait_until(|| TcpStream::connect(address).is_ok());
    scratch.write_config(&format!("[mcp_servers.all]\nurl = \"http://{address}/mcp\""));
    use_everything(&scratch);
}

#[test]
#[ignore = "outside check: @modelcontextprotocol/server-filesystem"]
fn the_filesystem_server_reads_and_writes_in_the_folder_that_it_is_given() {
    let scratch = Scratch::new().with_file("outside.txt", "no");
    let note = scratch.write(scratch.root.join("notes/a.txt"), "one\n\"two\"\n");
    let args = json!([program("server-filesystem"), note.parent()]);
    scratch.write_config(&format!("[mcp_servers.files]\ncommand = \"node\"\nargs = {args}"));
    let results = results(
        &scratch,
        [
            call("mcp__files__read_text_file", json!({ "path": scratch.path("outside.txt") })),
            call("mcp__files__read_text_file", json!({ "path": note })),
            call(
                "mcp__files__edit_file",
                json!({ "path": note, "edits": [{ "oldText": "one", "newText": "1" }] }),
            ),
        ],
    );
    assert_has(&results[0], "Access denied");
    assert_eq!((results[1].trim_end(), scratch.read(&note).as_str()), ("one\n\"two\"", "1\n\"two\"\n"));
}
