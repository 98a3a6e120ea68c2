//! How the release binary copes with size: parallel workers, many and huge sessions, long runs.
//!
//! `cargo bench` runs all of them, and `cargo bench -- workers` one.

#![allow(clippy::unwrap_used, clippy::print_stdout)]

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use lathe_testkit::{Api, Gate, Launch, Reply, Scratch, Server};
use serde_json::json;

const LATHE: &str = env!("CARGO_BIN_EXE_lathe");

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let benchmarks: [(&str, fn()); 3] = [("workers", workers), ("sessions", sessions), ("long", long_run)];
    for (name, run) in benchmarks {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            run();
        }
    }
}

fn lathe(scratch: &Scratch, server: &Server) -> Command {
    let mut command = scratch.wired(LATHE, server, Api::Anthropic);
    command.args(["--permission-mode", "auto", "-p", "Do it."]);
    command
}

/// Linux only.
fn resident_megabytes(pid: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
}

fn median_milliseconds(mut measure: impl FnMut() -> Duration) -> f64 {
    let mut times: Vec<_> = (0..7).map(|_| measure()).collect();
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1000.0
}

/// Each of `tasks` workers reads, edits, runs a command and reports. `last_reply` is how they report.
fn crew(tasks: usize, at_once: usize, think: Duration, last_reply: Reply) -> (Scratch, Server) {
    let scratch = Scratch::new();
    scratch.write_config(&format!("[workers]\nat_once = {at_once}"));
    let todo = |task| {
        scratch.write(format!("part{task}"), "old\n".to_owned() + &"a line of the file\n".repeat(400));
        json!({"id": format!("{task}"), "task": format!("Mend part{task}"), "files": [format!("part{task}")]})
    };
    let todos: Vec<_> = (0..tasks).map(todo).collect();
    let server = Server::scripted(move |request| {
        let file = request.user_texts()[0].rsplit_once("You may change: ").map(|(_, file)| file.to_owned());
        let reply = match (file, request.results().len()) {
            (None, 0) => return Reply::call("Todo", json!({"todos": todos, "run": true})),
            (None, _) => return Reply::text("Done."),
            (Some(file), 0) => Reply::call("Read", json!({"file_path": file})),
            (Some(file), 1) => {
                Reply::call("Edit", json!({"file_path": file, "old_string": "old", "new_string": "new"}))
            }
            (Some(file), 2) => Reply::call("Bash", json!({"command": format!("bash -n {file}")})),
            (Some(_), _) => last_reply.clone(),
        };
        let thought = Gate::new();
        let opener = thought.clone();
        std::thread::spawn(move || {
            std::thread::sleep(think);
            opener.open();
        });
        reply.hold_after(0, &thought)
    });
    (scratch, server)
}

fn workers() {
    let seconds = |at_once| {
        let (scratch, server) = crew(4, at_once, Duration::from_secs(1), Reply::text("Mended."));
        lathe(&scratch, &server).run().succeeds();
        assert!((0..4).all(|task| scratch.read(format!("part{task}")).starts_with("new")));
        (server.last_request().arrived - server.request(0).arrived).as_secs_f64()
    };
    let (serial, parallel) = (seconds(1), seconds(4));
    println!(
        "four tasks, one at a time: {serial:.2} s; at once: {parallel:.2} s; {:.2} times faster",
        serial / parallel
    );

    let megabytes = |tasks| {
        let (scratch, server) = crew(tasks, tasks, Duration::ZERO, Reply::text("Mended.").stall());
        let running = lathe(&scratch, &server).start();
        server.request(4 * tasks);
        resident_megabytes(running.child.id())
    };
    let (one, many) = (megabytes(1), megabytes(17));
    println!("memory with one worker: {one:.1} MB; each further worker adds {:.2} MB", (many - one) / 16.0);
}

fn sessions() {
    let scratch = Scratch::new().with_file("a", "a line of the file\n".repeat(1_500));
    let read = Reply::call("Read", json!({"file_path": "a"}));
    let server = Server::scripted(
        move |request| if request.number == 0 { read.clone() } else { Reply::text("Done.") },
    );
    lathe(&scratch, &server).run().succeeds();
    let log: PathBuf = scratch.files(scratch.data().join("sessions")).remove(0);
    let history = scratch.read(&log);
    scratch.wired(LATHE, &server, Api::Anthropic).args(["-c", "-p", "/compact"]).run().succeeds();
    let tail = scratch.read(&log).split_off(history.len());

    for number in 0..4_999 {
        fs::write(log.with_file_name(format!("{number:012x}.jsonl")), &history).unwrap();
    }
    let mut huge = BufWriter::new(File::create(&log).unwrap());
    (0..=500_000_000 / history.len()).for_each(|_| huge.write_all(history.as_bytes()).unwrap());
    huge.write_all(tail.as_bytes()).and_then(|()| huge.flush()).unwrap();

    let listing = median_milliseconds(|| {
        let started = Instant::now();
        let output = scratch.command(LATHE).args(["sessions", "--json"]).output().unwrap();
        let elapsed = started.elapsed();
        assert_eq!(serde_json::from_slice::<Vec<serde_json::Value>>(&output.stdout).unwrap().len(), 5_000);
        elapsed
    });
    let resuming = median_milliseconds(|| {
        let started = Instant::now();
        lathe(&scratch, &server).arg("--continue").run().succeeds();
        server.last_request().arrived - started
    });
    println!(
        "listing 5,000 sessions: {listing:.0} ms; continuing a 500 MB one among them, to its first request: {resuming:.0} ms"
    );
}

fn long_run() {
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
    let running = lathe(&scratch, &server).env("LATHE_CONTEXT_WINDOW", "32000").start();
    pid.store(running.child.id(), Ordering::SeqCst);
    running.finish().succeeds();
    assert!(server.last_request().says("Do it."));
}
