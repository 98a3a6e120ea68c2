//! The ledger and the limit on cost.

use lathe_testkit::{Api, Launch, Reply, Scratch, Server};
use serde_json::json;

use crate::{LATHE, bash, headless, headless_on};

#[test]
fn usage_is_totalled_by_day_model_and_session() {
    let scratch = Scratch::new();
    let server = Server::scripted(|_| Reply::text("Done.").usage(100_000, 1_000).cached(50_000));
    for api in [Api::Anthropic, Api::Anthropic, Api::Chat] {
        headless_on(api, &scratch, &server, "go").run().succeeds();
    }
    let usage = |flags: &[&str]| scratch.command(LATHE).arg("usage").args(flags).run().succeeds();

    assert_eq!(usage(&["--json"]).json().as_array().unwrap().len(), 3);
    let by_model = usage(&["--by", "model", "--json"]).json();
    let (priced, unpriced) = (&by_model[0], &by_model[1]);
    assert_eq!(
        [&priced["requests"], &priced["input_tokens"], &priced["cache_hit_rate"]],
        [&json!(2), &json!(200_000), &json!(0.5)]
    );
    assert!(priced["cost_usd"].as_f64().unwrap() > 0.2 && unpriced["cost_usd"].is_null());
    usage(&[]).stdout_has("openai/test-model").stdout_has("50%").stdout_has("+ unknown");
    headless(&scratch, &server, "/cost")
        .arg("-c")
        .run()
        .succeeds()
        .stdout_has("100k")
        .stdout_has("cost unknown");
}

#[test]
fn the_cost_limit_stops_between_steps_and_the_session_resumes() {
    let scratch = Scratch::new();
    let step = |number| bash(&format!("echo {number}")).usage(50_000, 40_000);
    let server = Server::new([step(0), step(1), Reply::text("Done.")]);
    headless(&scratch, &server, "go").args(["--max-cost", "0.75"]).run().exits(3).stderr_has("--max-cost");
    assert_eq!(server.request_count(), 2);
    headless(&scratch, &server, "go on").arg("-c").run().succeeds();
    server.assert_each_extends_the_last();
}

#[test]
fn a_cost_limit_that_cannot_be_kept_is_refused() {
    let server = Server::new([]);
    headless_on(Api::Chat, &Scratch::new(), &server, "go")
        .args(["--max-cost", "1"])
        .run()
        .exits(2)
        .stderr_has("price");
    assert_eq!(server.request_count(), 0);
}
