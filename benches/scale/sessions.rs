//! Many sessions, a huge one, and a long one.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use lathe_testkit::{Api, Launch, Reply, Scratch, Server};
use serde_json::json;

use crate::measure::{binary, headless, median_milliseconds, resident_megabytes};

pub fn many_and_huge() {
    let scratch = Scratch::new().with_file("a", "a line of the file\n".repeat(1_500));
    let read = Reply::call("Read", json!({"file_path": "a"}));
    let server = Server::scripted(
        move |request| if request.number == 0 { read.clone() } else { Reply::text("Done.") },
    );
    headless(&scratch, &server).run().succeeds();
    let log: PathBuf = scratch.files(scratch.data().join("sessions")).remove(0);
    let history = scratch.read(&log);
    scratch.wired(binary(), &server, Api::Anthropic).args(["-c", "-p", "/compact"]).run().succeeds();
    let tail = scratch.read(&log).split_off(history.len());

    for number in 0..4_999 {
        fs::write(log.with_file_name(format!("{number:012x}.jsonl")), &history).unwrap();
    }
    let mut huge = BufWriter::new(File::create(&log).unwrap());
    (0..=500_000_000 / history.len()).for_each(|_| huge.write_all(history.as_bytes()).unwrap());
    huge.write_all(tail.as_bytes()).and_then(|()| huge.flush()).unwrap();

    let listing = median_milliseconds(|| {
        let started = Instant::now();
        let output = scratch.command(binary()).args(["sessions", "--json"]).output().unwrap();
        let elapsed = started.elapsed();
        assert_eq!(serde_json::from_slice::<Vec<serde_json::Value>>(&output.stdout).unwrap().len(), 5_000);
        elapsed
    });
    let resuming = median_milliseconds(|| {
        let started = Instant::now();
        headless(&scratch, &server).arg("--continue").run().succeeds();
        server.last_request().arrived - started
    });
    println!(
        "listing 5,000 sessions: {listing:.0} ms; continuing a 500 MB one among them, to its first request: {resuming:.0} ms"
    );
}

pub fn long_run() {
    const STEPS: usize = 2_000;
    let scratch = Scratch::new();
    for step in 0..STEPS {
        scratch.write(format!("f{step}"), format!("line of file {step}\n").repeat(100));
    }
    let pid = Arc::new(AtomicU32::new(0));
    let (watched, mut steps) = (pid.clone(), 0..);
    let server = Server::scripted(move |request| {
        let Some(step) = (!request.tools.is_empty()).then(|| steps.next().unwrap()) else {
            return Reply::text("Summary.");
        };
        if step > 0 && step % 500 == 0 {
            println!(
                "step {step} on a 32K window: {:.1} MB",
                resident_megabytes(watched.load(Ordering::SeqCst))
            );
        }
        if step < STEPS {
            Reply::call("Read", json!({"file_path": format!("f{step}")}))
        } else {
            Reply::text("Done.")
        }
    });
    let server = server.with_window(32_000).forgetful();
    let running = headless(&scratch, &server).env("LATHE_CONTEXT_WINDOW", "32000").start();
    pid.store(running.child.id(), Ordering::SeqCst);
    running.finish().succeeds();
    assert!(server.last_request().says("Do it."));
}
