//! Lines on stdout and stderr, for print mode and the subcommands.

use std::io::{self, Write};

use crate::exit::Exit;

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

/// Reports a failure. A reader that has left early, as `head` does, is none.
pub fn exit_after(done: io::Result<Exit>) -> Exit {
    done.unwrap_or_else(|error| {
        if error.kind() == io::ErrorKind::BrokenPipe {
            return Exit::Finished;
        }
        remark(&format!("lathe: {error}"));
        Exit::Failed
    })
}

pub fn of_stdout(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("Cannot write to stdout: {error}"))
}

fn write_out(text: &str) -> io::Result<()> {
    io::stdout().write_all(text.as_bytes()).map_err(of_stdout)
}

fn line(text: &str) -> String {
    format!("{}\n", lathe_tui::sanitize(text.trim_end()))
}
