//! `lathe undo` and `lathe redo`.

use std::io;

use lathe_workspace::checkpoints::Report;

use crate::exit::Exit;
use crate::print::say;

pub fn tell(report: io::Result<Report>) -> io::Result<Exit> {
    let report = report?;
    say(&report.to_string())?;
    Ok(if report.has_conflict() { Exit::Failed } else { Exit::Finished })
}
