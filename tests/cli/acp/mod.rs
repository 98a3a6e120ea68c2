//! `lathe acp`, driven by a client of our own, and in `outside` by one on the protocol's SDK.

pub mod editor;
mod outside;
mod questions;
mod sessions;
mod turns;

use lathe_testkit::Reply;
use serde_json::json;

use self::editor::Editor;

const AUTO: &[&str] = &["--permission-mode", "auto"];
const PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg==";
const MCP_STUB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/mcp/stub.sh");

fn write(path: &str) -> Reply {
    Reply::call("Write", json!({ "file_path": path, "content": "new\n" }))
}

fn edit(path: &str, old: &str, new: &str) -> Reply {
    Reply::call("Edit", json!({ "file_path": path, "old_string": old, "new_string": new }))
}

#[track_caller]
fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
