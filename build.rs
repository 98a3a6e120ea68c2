//! Links release builds with `scripts/layout.ld`, which keeps the code that runs together on few pages.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=scripts/layout.ld");
    let script =
        format!("-T{}", Path::new(&variable("CARGO_MANIFEST_DIR")).join("scripts/layout.ld").display());
    if variable("PROFILE") == "release" && links_with(&script) {
        println!("cargo::rustc-link-arg-bins={script}");
    }
}

/// Only LLD takes the script. Without it lathe works the same, and maps a few more MB of itself.
fn links_with(argument: &str) -> bool {
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args([
        "-",
        "--crate-type=cdylib",
        "--target",
        &variable("TARGET"),
        "--out-dir",
        &variable("OUT_DIR"),
    ]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg(format!("-Clink-arg={argument}"));
    rustc.output().is_ok_and(|output| output.status.success())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
