//! How the release binary copes with size. Each benchmark checks its result and prints its figures.
//!
//! `cargo bench` runs all of them, and `cargo bench -- workers` those whose names hold that word.

#![allow(clippy::unwrap_used, clippy::print_stdout)]

mod measure;
mod sessions;
mod workers;

const BENCHMARKS: &[(&str, fn())] = &[
    // Sessions
    ("sessions/many-and-huge", sessions::many_and_huge),
    ("sessions/long-run", sessions::long_run),
    ("workers/in-parallel", workers::in_parallel),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for (name, run) in BENCHMARKS {
        if wanted.is_empty() || wanted.iter().any(|word| name.contains(word)) {
            println!("== {name}");
            run();
        }
    }
}
