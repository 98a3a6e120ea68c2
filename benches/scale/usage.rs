//! Years of requests in the ledger.

use std::time::Instant;

use lathe_testkit::{Launch, Reply, Scratch, Server};
use serde_json::json;

use crate::attention::while_busy;
use crate::measure::{binary, interactive};
use crate::project::to_first_request;

const REQUESTS_A_DAY: usize = 300;

pub fn years() {
    let (scratch, server) = (Scratch::new(), Server::scripted(|_| Reply::text("Done.")));
    let day = |month: &str, day: usize| -> String {
        let usage = json!({"input_tokens": 52_000, "cached_tokens": 50_000, "cache_write_tokens": 0, "output_tokens": 400});
        let spend = json!({"requests": 1, "unpriced_requests": 0, "usage": usage, "priced_usd": 0.031});
        let session = |number| {
            let (time, id) =
                (format!("{month}-{day:02}T10:00:00.123456789Z"), format!("{month}-{day:02}-{number}"));
            let entry = json!({"version": 1, "time": time, "session": id, "model": "anthropic/claude-sonnet-5-6", "spend": spend});
            format!("{entry}\n").repeat(REQUESTS_A_DAY / 10)
        };
        (0..10).map(session).collect()
    };
    for years in [1, 10] {
        for month in (0..12 * years).map(|month| format!("{}-{:02}", 2010 + month / 12, month % 12 + 1)) {
            let entries: String = (1..=28).map(|number| day(&month, number)).collect();
            scratch.write(scratch.data().join(format!("usage/{month}.jsonl")), entries);
        }
        let started = Instant::now();
        let run = scratch.command(binary()).args(["usage", "--by", "model", "--json"]).run().succeeds();
        let (listing, requests) = (started.elapsed().as_millis(), years * 12 * 28 * REQUESTS_A_DAY);
        assert!(run.json()[0]["requests"].as_u64().unwrap() >= requests as u64);
        let in_terminal = while_busy(|| interactive(&scratch, &server), "/usage", "all time");
        let start = to_first_request(&scratch);
        println!(
            "{requests} requests in {years} y: lathe usage {listing} ms; /usage {in_terminal}; start {start:.1} ms"
        );
    }
}
