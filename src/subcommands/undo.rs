//! `lathe undo` and `lathe redo`.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use lathe_workspace::Cancelled;
use lathe_workspace::checkpoints::{Checkpoints, Report};
use tokio::signal::unix::{SignalKind, signal};

use crate::exit::Exit;
use crate::folders::Folders;
use crate::print::{remark, say};

pub async fn undo(folders: &Folders, force: bool) -> io::Result<Exit> {
    revert(folders, if force { Checkpoints::undo_forcibly } else { Checkpoints::undo }).await
}

pub async fn redo(folders: &Folders) -> io::Result<Exit> {
    revert(folders, Checkpoints::redo).await
}

async fn revert(
    folders: &Folders,
    how: fn(&Checkpoints, Cancelled) -> io::Result<Report>,
) -> io::Result<Exit> {
    // Dying halfway would leave some files old and some new, so a signal only asks it to stop.
    let stop = Arc::new(AtomicBool::new(false));
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move { signals.recv().await.inspect(|()| stop.store(true, Relaxed)) });
    }
    let checkpoints = folders.checkpoints(folders.workspace());
    let report = match tokio::task::spawn_blocking(move || how(&checkpoints, &|| stop.load(Relaxed))).await? {
        Err(error) if error.kind() == io::ErrorKind::Interrupted => {
            remark("lathe: Interrupted. No file was changed.");
            return Ok(Exit::Interrupted);
        }
        report => report?,
    };
    say(&report.to_string())?;
    Ok(if report.has_conflict() { Exit::Failed } else { Exit::Finished })
}
