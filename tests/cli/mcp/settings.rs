//! Where servers come from, which may be trusted, and `lathe mcp`.

use lathe_testkit::{KEY, Launch, Run, Scratch};
use serde_json::{Value, json};

use super::{STUB, Stub, allowed, assert_has, call, lathe_mcp, model};
use crate::headless;

/// Each server's name, state and source.
fn states(run: Run) -> Vec<String> {
    let line = |server: &Value| {
        ["name", "state", "source"].map(|key| server[key].as_str().unwrap().to_owned()).join(" ")
    };
    run.succeeds().json().as_array().unwrap().iter().map(line).collect()
}

#[test]
fn with_no_server_the_model_hears_nothing_of_mcp() {
    let (scratch, model) = (Scratch::new(), model([]));
    scratch.write_config("[mcp_servers.off]\ncommand = \"false\"\nenabled = false");
    headless(&scratch, &model, "hi").run().succeeds();
    assert!(!model.request(0).raw.contains("Mcp") && !model.request(0).raw.contains("MCP"));
}

#[test]
fn every_source_is_read_and_the_later_wins() {
    let scratch = Scratch::new();
    let stub = Stub::new(&scratch, "stub");
    let config = scratch.write_config(&(stub.toml("user") + &stub.toml("flag")));
    scratch.write(".lathe/config.toml", stub.toml("project"));
    let shared = json!({ "my.shared": stub.json(), "old": { "type": "sse", "url": "http://localhost/sse" }, "odd": { "args": 1 } });
    scratch.write(".mcp.json", format!("\u{feff}{}", json!({ "mcpServers": shared })));
    let file = scratch
        .write(scratch.root.join("more.json"), json!({ "servers": { "flag": stub.json() } }).to_string());
    let mut list =
        lathe_mcp(&scratch, &["list", "--json", "--trust", "--mcp-config", file.to_str().unwrap()]);
    let run = list.env("LATHE_MCP_SERVERS", format!("listed=bash '{STUB}' '{}'", stub.0.display())).run();
    assert_has(&run.stdout, "retired HTTP+SSE");
    assert_has(&run.stdout, "`args` has the wrong type");
    assert_eq!(
        states(run),
        [
            "flag ready --mcp-config",
            "listed ready LATHE_MCP_SERVERS",
            "my_shared ready .mcp.json",
            "odd failed .mcp.json",
            "old failed .mcp.json",
            "project ready .lathe/config.toml",
            &format!("user ready {}", config.display()),
        ]
    );
}

#[test]
fn a_projects_servers_start_only_once_it_is_trusted_as_it_stands() {
    let scratch = Scratch::new();
    let (own, foreign) = (Stub::configured(&scratch, ""), Stub::new(&scratch, "foreign"));
    let write = |entry: Value| {
        scratch.write(".mcp.json", json!({ "mcpServers": { "stub": entry, "other": entry } }).to_string())
    };
    write(foreign.json());
    let untrusted = model([call("echo", json!({}))]);
    allowed(&scratch, &untrusted).run().succeeds().stderr_has("not trusted");
    assert!(own.read("log").contains("tools/call") && foreign.read("pids").is_empty());
    assert!(!untrusted.last_request().says("MCP server other"));

    let mut terminal = super::terminal(&scratch, &untrusted, &[]);
    terminal.wait_for("use the MCP server other: bash").wait_for("what to do instead").send("y");
    lathe_testkit::wait_until(|| !foreign.read("pids").is_empty());
    terminal.send("/exit");
    terminal.finish();
    assert_eq!(states(lathe_mcp(&scratch, &["list", "--json"]).run())[0], "other ready .mcp.json");

    let mut changed = foreign.json();
    changed["env"] = json!({ "BASH_ENV": "./setup.sh" });
    write(changed);
    assert_eq!(states(lathe_mcp(&scratch, &["list", "--json"]).run())[0], "other untrusted .mcp.json");
}

#[test]
fn a_server_gets_a_provider_key_only_if_its_settings_pass_it() {
    let scratch = Scratch::new();
    Stub::configured(
        &scratch,
        "env = { PASSED = \"${ANTHROPIC_API_KEY}\", PORT = 80, MODE = \"${UNSET:-plain}\" }",
    );
    let model = model(
        ["ANTHROPIC_API_KEY", "PORT", "MODE", "PASSED"].map(|name| call("variable", json!({ "text": name }))),
    );
    allowed(&scratch, &model).run().succeeds();
    let seen: Vec<String> = model.last_request().results().iter().map(|result| result.text.clone()).collect();
    assert_eq!(seen, ["[]", "[80]", "[plain]", &format!("[{}]", lathe_workspace::MASK)]);
    assert!(!model.last_request().raw.contains(KEY));
}

#[test]
fn mistakes_in_settings_are_named() {
    let scratch = Scratch::new().with_file(".mcp.json", "{\n\"mcpServers\": {a}}");
    headless(&scratch, &model([]), "hi")
        .run()
        .succeeds()
        .stderr_has(".mcp.json: key must be a string at line 2");
    lathe_mcp(&scratch, &["list", "--mcp-config", "gone.json"])
        .run()
        .exits(2)
        .stderr_has("Cannot read gone.json");
    lathe_mcp(&scratch, &["list"])
        .env("LATHE_MCP_SERVERS", "just a command")
        .run()
        .exits(2)
        .stderr_has("name=command");
    lathe_mcp(&scratch, &["login", "nobody"]).run().exits(2).stderr_has("no MCP server named nobody");
    scratch.write_config("[mcp_servers.a]\ncomand = \"x\"");
    lathe_mcp(&scratch, &["list"]).run().exits(2).stderr_has("unknown key `comand`");
}

#[test]
fn adding_and_removing_keep_the_rest_of_the_file() {
    let scratch = Scratch::new();
    let stub = Stub::new(&scratch, "stub");
    let rest = "# How hard to retry\n[retry]\nattempts = 2 # enough\n";
    let config =
        scratch.write_config(&format!("# My settings\n\n[mcp_servers.first]\ncommand = \"x\"\n\n{rest}"));
    lathe_mcp(&scratch, &["add", "stub", "-e", "A=b=c", "--", "bash", STUB, stub.0.to_str().unwrap(), "-x"])
        .run()
        .succeeds();
    lathe_mcp(&scratch, &["add", "stub", "true"]).run().exits(2).stderr_has("already");
    lathe_mcp(&scratch, &["add", "a__b", "true"]).run().exits(2).stderr_has("such as a_b");
    lathe_mcp(&scratch, &["remove", "first"]).run().succeeds();
    assert_has(&scratch.read(&config), "env = { A = \"b=c\" }");
    lathe_mcp(&scratch, &["list"]).run().succeeds().stdout_has("stub    ready");
    lathe_mcp(&scratch, &["remove", "stub"]).run().succeeds();
    lathe_mcp(&scratch, &["remove", "stub"]).run().exits(2).stderr_has("no server named stub");
    assert_eq!(
        scratch.read(&config).replace("\n\n", "\n").replace("\n\n", "\n"),
        format!("# My settings\n{rest}")
    );

    lathe_mcp(
        &scratch,
        &["add", "--project", "--transport", "http", "web", "http://localhost/mcp", "-H", "X-Team: tools"],
    )
    .run()
    .succeeds();
    let expected = "[mcp_servers.web]\nurl = \"http://localhost/mcp\"\nheaders = { X-Team = \"tools\" }\n";
    assert_eq!(scratch.read(".lathe/config.toml"), expected);
}

#[test]
fn json_may_have_comments_and_last_commas_and_a_guides_scope_is_taken() {
    let servers =
        "{ // ours\r\n\"mcpServers\": {\"a\": {\"url\": \"https://a.example//mcp\", /* last */},},}";
    let scratch = Scratch::new().with_file(".mcp.json", servers);
    lathe_mcp(&scratch, &["add", "--scope", "project", "b", "true"]).run().succeeds();
    let listed = states(lathe_mcp(&scratch, &["list", "--json"]).run());
    assert_eq!(listed, ["a untrusted .mcp.json", "b untrusted .lathe/config.toml"]);
}

#[test]
fn credentials_in_a_servers_arguments_do_not_reach_the_model() {
    let scratch = Scratch::new();
    let secrets =
        ["db://me:canary0001@host", "--api-key", "canary0002", "--token=canary0003", "a://b?key=canary0004"];
    let args = [&["-c", "echo refused $@ >&2", "-"][..], &secrets].concat();
    scratch.write_config(&format!("[mcp_servers.db]\ncommand = \"bash\"\nargs = {}", json!(args)));
    let result = &super::results(&scratch, [call("mcp__db__query", json!({}))])[0];
    assert!(result.contains("refused db://me:") && !result.contains("canary"), "{result}");
}

#[test]
fn in_a_subfolder_the_projects_servers_start_where_they_are_written() {
    let scratch = Scratch::new().with_file("below/a", "").with_git();
    let stub = Stub::new(&scratch, "stub");
    scratch.write("serve.sh", format!("exec bash '{STUB}' '{}'", stub.0.display()));
    let entry = json!({ "command": "bash", "args": ["serve.sh"] });
    scratch.write(".mcp.json", json!({ "mcpServers": { "wanted": entry, "unwanted": entry } }).to_string());
    scratch.write(".claude/settings.local.json", r#"{"disabledMcpjsonServers": ["unwanted"]}"#);
    let list = |flags: &[&str]| {
        states(lathe_mcp(&scratch, &["list", "--json"]).args(flags).current_dir(scratch.path("below")).run())
    };
    assert_eq!(list(&[])[1], "wanted untrusted ../.mcp.json");
    assert_eq!(list(&["--trust"]), ["unwanted disabled ../.mcp.json", "wanted ready ../.mcp.json"]);
}
