//! An MCP server with many tools, and with huge results.

use lathe_testkit::{Reply, Scratch};
use serde_json::{Value, json};

use crate::editor::{Editor, described};

const STUB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/mcp/stub.sh");

fn with_server(scratch: &Scratch, tools: Value) -> Editor {
    scratch.write("../stub/tools.json", tools.to_string());
    let arguments = json!([STUB, scratch.root.join("stub")]);
    scratch.write_config(&format!("[mcp_servers.stub]\ncommand = 'bash'\nargs = {arguments}"));
    Editor::open(scratch, &["--allow", "mcp__stub"])
}

fn call(tool: &str) -> Reply {
    Reply::call("Mcp", json!({ "tool": tool, "arguments": { "text": "a" } }))
}

pub fn many_tools() {
    let tool = |number| {
        let parameter = |name| (name, json!({ "type": "string", "description": "What it is to work on" }));
        let schema = json!({ "type": "object", "properties": Value::from_iter(["text", "owner", "page"].map(parameter)) });
        let description = format!("Handles topic{number}. {}", "It lists and changes records. ".repeat(10));
        json!({ "name": format!("tool_{number}"), "description": description, "inputSchema": schema })
    };
    for count in [300, 3_000] {
        let scratch = Scratch::new();
        let mut editor = with_server(&scratch, Value::from_iter((0..count).map(tool)));
        let ready = editor.turn([call("tool_0")]);
        let search = editor.turn([Reply::call("Mcp", json!({ "search": "list records of topic299" }))]);
        assert!(editor.last_result().starts_with("mcp__stub__tool_299:"));
        let called = editor.turn([call("tool_299")]);
        assert_eq!(editor.last_result(), "tool_299 got a");
        println!("{count} tools: ready and called in {ready}; a search {search}; a call {called}");
    }
}

pub fn huge_result() {
    for rows in [10_000, 100_000] {
        let rows =
            Value::from_iter((0..rows).map(|id| json!({ "id": id, "name": "a record of usual length" })));
        let text = json!([{ "type": "text", "text": rows.to_string() }]);
        let result = json!({ "content": text, "structuredContent": rows }).to_string();
        let scratch = Scratch::new().with_file("../stub/result.json", &result);
        let mut editor = with_server(&scratch, json!([{ "name": "canned" }, { "name": "echo" }]));
        editor.turn([call("echo")]);
        let turn = editor.turn([call("canned")]);
        assert!(editor.last_result().contains("Cut here"));
        let stopping = described(editor.cancelled([call("canned")], turn.took / 2));
        println!("a structured result of {:.1} MB: {turn}; {stopping}", result.len() as f64 / 1e6);
    }
}
