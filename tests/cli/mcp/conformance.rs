//! The client scenarios of the protocol's conformance suite, with the test in the part of the user.

use std::path::Path;
use std::process::Command;

use lathe_testkit::{Launch, Reply, Scratch, Server, wait_until};
use serde_json::{Value, json};

use super::outside::program;
use super::{allowed, call, lathe_mcp, search, terminal};

/// `docs/mcp.md` gives the reasons.
const NOT_PASSED: [&str; 3] = [
    "auth/2025-03-26-oauth-metadata-backcompat",
    "auth/client-credentials-jwt",
    "auth/cross-app-access-complete-flow",
];
/// After this many, a user would give up.
const MOST_LOGINS: usize = 2;

/// The suite starts this as the client. It hands its facts to the test, and waits for that to end.
const GO_BETWEEN: &str = r#"#!/bin/sh
printf '%s\n%s' "$1" "$MCP_CONFORMANCE_CONTEXT" >given.part && mv given.part given
while [ -e given ]; do sleep 0.02; done"#;

#[test]
#[ignore = "outside check: @modelcontextprotocol/conformance"]
fn the_client_scenarios_pass() {
    let listing = suite(&Scratch::new()).args(["list", "--client"]).run().succeeds();
    let scenarios: Vec<&str> =
        listing.stdout.lines().filter_map(|line| line.strip_prefix("  - ")?.split(' ').next()).collect();
    // That scenario times a reconnection to 200 ms, which a busy machine can miss.
    let passes = |scenario| (0..if scenario == "sse-retry" { 3 } else { 1 }).any(|_| passes(scenario));
    let failed: Vec<&str> = scenarios.iter().copied().filter(|scenario| !passes(*scenario)).collect();
    eprintln!("{} of {} scenarios pass", scenarios.len() - failed.len(), scenarios.len());
    assert_eq!((scenarios.len(), failed), (26, NOT_PASSED.to_vec()));
}

/// It needs Node 22, which `.ci/run` installs beside it if the machine's is older.
fn suite(scratch: &Scratch) -> Command {
    let own_node = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/target/outside/node/bin/node"));
    let mut command = scratch.command(if own_node.exists() { own_node } else { Path::new("node") });
    command.arg(program("conformance"));
    command
}

fn passes(scenario: &str) -> bool {
    let scratch = Scratch::new();
    let client = scratch.write_executable("client", GO_BETWEEN);
    let suite = suite(&scratch).args(["client", "--scenario", scenario, "--command"]).arg(client).start();
    wait_until(|| scratch.exists("given"));
    let given = scratch.read("given");
    let (url, context) = given.split_once('\n').unwrap();
    configure(&scratch, scenario, url, &serde_json::from_str(context).unwrap_or_default());
    let story = if scenario.starts_with("elicitation") {
        accept_defaults(&scratch)
    } else {
        use_and_log_in(&scratch)
    };
    std::fs::remove_file(scratch.path("given")).unwrap();

    let verdict = suite.finish();
    if verdict.code != Some(0) {
        eprintln!("--- {scenario}\n{story}\n{}{}", verdict.stdout, verdict.stderr);
    }
    verdict.code == Some(0)
}

/// What the scenario's server would tell its users to write.
fn configure(scratch: &Scratch, scenario: &str, url: &str, context: &Value) {
    let mut config = format!("[mcp_servers.peer]\nurl = \"{url}\"\n[mcp_servers.peer.oauth]\n");
    config += "client_metadata_url = \"https://conformance-test.local/client-metadata.json\"\n";
    for key in ["client_id", "client_secret"].into_iter().filter(|key| context[key].is_string()) {
        config += &format!("{key} = {}\n", context[key]);
    }
    if scenario.contains("client-credentials") {
        config += "grant = \"client_credentials\"\n";
    }
    scratch.write_config(&config);
}

/// Looks at the server, and calls its first tool if it has one.
fn curious_model() -> Server {
    Server::scripted(|request| match request.number {
        0 => search("peer"),
        1 => match request.last_result().lines().find(|line| line.starts_with("mcp__")) {
            Some(line) => call(line.split(':').next().unwrap(), json!({ "a": 1, "b": 2 })),
            None => Reply::text("done"),
        },
        _ => Reply::text("done"),
    })
}

/// Returns what lathe said. The suite's login page asks nothing, so curl will do for a browser.
fn use_and_log_in(scratch: &Scratch) -> String {
    let mut story = String::new();
    for logins in 0..=MOST_LOGINS {
        let model = curious_model();
        story += &allowed(scratch, &model).run().stderr;
        if logins == MOST_LOGINS || !model.last_request().last_result().contains("needs a login") {
            break;
        }
        story +=
            &lathe_mcp(scratch, &["login", "peer"]).env("BROWSER", "curl --silent --location").run().stderr;
    }
    story
}

fn accept_defaults(scratch: &Scratch) -> String {
    let model = curious_model();
    let terminal = terminal(scratch, &model, &["--allow", "mcp__peer"]);
    terminal.send("go").wait_for("what to do instead").send("y");
    for field in ["name", "age", "score", "status", "verified"] {
        // A number's default is named in words. Any other is the first option.
        let shown = terminal.wait_for(&format!("peer: {field}")).text();
        let named = shown
            .rsplit("peer: ")
            .next()
            .unwrap()
            .lines()
            .find_map(|line| line.split_once("The default is "));
        terminal.send(named.map_or("1", |(_, number)| number.trim_end().trim_end_matches('.')));
    }
    terminal.wait_for_turns(1).text()
}
