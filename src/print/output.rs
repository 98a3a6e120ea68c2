//! Lines on stdout and stderr, for print mode and the subcommands.

use std::io::{self, Write};

pub fn json_line(value: &impl serde::Serialize) -> io::Result<()> {
    write_out(&(serde_json::to_string(value)? + "\n"))
}

/// Text on stdout, with nothing in it that a terminal would obey.
pub fn say(text: &str) -> io::Result<()> {
    write_out(&line(text))
}

/// The same on stderr, where a failure has nowhere left to be reported.
pub fn remark(text: &str) {
    io::stderr().write_all(line(text).as_bytes()).ok();
}

fn write_out(text: &str) -> io::Result<()> {
    let written = io::stdout().write_all(text.as_bytes());
    written.map_err(|error| io::Error::new(error.kind(), format!("Cannot write to stdout: {error}")))
}

fn line(text: &str) -> String {
    format!("{}\n", lathe_tui::sanitize(text.trim_end()))
}
