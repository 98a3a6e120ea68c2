//! What a project's own files cost at the start, and what a prompt's mentions and a reply's calls cost.

use std::time::Instant;

use lathe_testkit::{Launch, Reply, Scratch, Server};
use serde_json::json;

use crate::attention::while_busy;
use crate::measure::{headless, interactive, median_milliseconds};

fn agreeable() -> Server {
    Server::scripted(|_| Reply::text("All done."))
}

pub fn to_first_request(scratch: &Scratch) -> f64 {
    let server = agreeable();
    median_milliseconds(|| {
        let started = Instant::now();
        headless(scratch, &server).run().succeeds();
        server.last_request().arrived - started
    })
}

pub fn definitions() {
    let (plain, repository) = (Scratch::new(), Scratch::new().with_file("a", "").with_git());
    let [plain, repository] = [&plain, &repository].map(to_first_request);
    println!("to the first request with none: {plain:.1} ms; in a repository: {repository:.1} ms");
    for (kind, ending) in [("skills", "/SKILL.md"), ("commands", ".md"), ("agents", ".md"), ("rules", ".md")]
    {
        let [usual, large] = [100, 1_000].map(|count| {
            let scratch = Scratch::new();
            for number in 0..count {
                let front = format!("description: Does job {number}\npaths: [\"src/part{number}/**/*.ts\"]");
                let text = format!("---\n{front}\n---\n{}", format!("Guidance {number}.\n").repeat(100));
                scratch.write(format!(".claude/{kind}/job{number}{ending}"), text);
            }
            scratch.write("src/part99/a.ts", "");
            let server = agreeable();
            let prompt = if kind == "commands" { "/job99" } else { "See @src/part99/a.ts" };
            interactive(&scratch, &server).args(["-p", prompt]).run().succeeds();
            assert!(["Does job 0", "Guidance 99."].iter().any(|text| server.request(0).says(text)));
            to_first_request(&scratch)
        });
        println!("with 100 {kind}: {usual:.1} ms; with 1,000: {large:.1} ms");
    }
}

pub fn mentions() {
    let scratch = Scratch::new();
    let mention = |number| {
        scratch.write(format!("f{number}.txt"), "a line of the file\n".repeat(200));
        format!("@f{number}.txt ")
    };
    let files: String = (0..30).map(mention).collect();
    for handles in [0, 5_000, 50_000] {
        let server = agreeable();
        let prompt = (0..handles).map(|number| format!("@u{number} ")).collect::<String>() + &files;
        let figures = while_busy(|| interactive(&scratch, &server), &prompt, "All done.");
        assert!(server.request(0).says("The mention of f0.txt is attached"));
        println!("30 files after {handles} words that only look like mentions: {figures}");
    }
}

pub fn many_calls() {
    let scratch = Scratch::new().with_file("a", "a line of the file\n".repeat(2_000));
    for calls in [50, 500] {
        let read = |reply: Reply, line| reply.and_call("Read", json!({"file_path": "a", "offset": line}));
        let reply = (1..=calls).fold(Reply::empty(), read);
        let server = Server::scripted(move |request| match request.results().len() {
            0 => reply.clone(),
            results => Reply::text(format!("All {results} done.")),
        });
        let figures = while_busy(|| interactive(&scratch, &server), "Go.", &format!("All {calls} done."));
        println!("a reply with {calls} reads of 40 KB, and the compaction after it: {figures}");
    }
}
