//! `lathe undo` and `lathe redo`.

use std::io;

use lathe_workspace::checkpoints::{Checkpoints, Report};
use tokio::signal::unix::{SignalKind, signal};

use crate::exit::Exit;
use crate::folders::Folders;
use crate::print::say;

pub fn undo(folders: &Folders, force: bool) -> io::Result<Exit> {
    revert(folders, if force { Checkpoints::undo_forcibly } else { Checkpoints::undo })
}

pub fn redo(folders: &Folders) -> io::Result<Exit> {
    revert(folders, Checkpoints::redo)
}

fn revert(folders: &Folders, how: fn(&Checkpoints) -> io::Result<Report>) -> io::Result<Exit> {
    // Stopping halfway would leave some files old and some new.
    let _unheeded = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
    let report = how(&folders.checkpoints(folders.workspace()))?;
    say(&report.to_string())?;
    Ok(if report.has_conflict() { Exit::Failed } else { Exit::Finished })
}
