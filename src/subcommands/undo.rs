//! `lathe undo` and `lathe redo`.

use std::io;

use lathe_workspace::checkpoints::Report;

use crate::exit::Exit;
use crate::folders::Folders;
use crate::print::say;

pub fn undo(folders: &Folders, force: bool) -> io::Result<Exit> {
    let checkpoints = folders.checkpoints(folders.workspace());
    tell(if force { checkpoints.undo_forcibly() } else { checkpoints.undo() })
}

pub fn redo(folders: &Folders) -> io::Result<Exit> {
    tell(folders.checkpoints(folders.workspace()).redo())
}

fn tell(report: io::Result<Report>) -> io::Result<Exit> {
    let report = report?;
    say(&report.to_string())?;
    Ok(if report.has_conflict() { Exit::Failed } else { Exit::Finished })
}
