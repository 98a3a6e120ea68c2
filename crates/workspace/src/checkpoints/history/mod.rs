//! The records of past turns, and taking their changes back.
//!
//! An undo is itself a record, which names the records that it reverts; a redo is a record that reverts an
//! undo. So one algorithm serves all three, each saves the present before it acts, and no record is ever edited.

mod moves;
mod record;
mod restore;
mod reverse;
mod state;
mod store;
mod writer;

use std::collections::BTreeSet;
use std::io;

use lathe_protocol::FileDiff;

pub(super) use self::record::{Header, Line, Record};
use self::record::{Kind, turns_of};
use self::restore::Restoration;
use self::reverse::{Reversal, steps_by_path};
pub(super) use self::state::State;
pub(super) use self::store::Store;
pub(super) use self::writer::Writer;
use super::Wanted;
use super::report::{Report, some_of};
use crate::{Cancelled, Workspace};

#[derive(Clone, Copy)]
pub(super) enum Target<'a> {
    NewestTurn,
    NewestUndo,
    Turns(Wanted<'a>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum How {
    OnPaper,
    Carefully,
    Forcibly,
}

pub(super) fn revert(
    store: &Store,
    workspace: &Workspace,
    target: Target,
    how: How,
    cancelled: Cancelled,
) -> io::Result<Report> {
    let _alone = store.lock()?;
    let records = store.select(target)?;
    let mut report = Report {
        turns: turns_of(&records),
        is_redo: matches!(target, Target::NewestUndo),
        is_preview: how == How::OnPaper,
        ..Report::default()
    };
    if records.iter().any(Record::is_being_written) {
        return Err(io::Error::other(
            "that turn is still running, here or in another lathe; wait for it to end",
        ));
    }
    let mut restoration = Restoration::plan(workspace, &records, how, cancelled, &mut report)?;
    // A turn that only commits changed no files, so an undo passes over it.
    if let Some(first) = records.first().filter(|_| !report.is_redo)
        && !records.iter().any(Record::moved_head)
        && store.head_moved_after(first)?
    {
        report.remarks.push("A later commit or branch switch stays. `git reflog` lists it.".to_owned());
    }
    remark_on_the_rest(workspace, &records, &mut report);
    if !report.conflicts.is_empty() {
        return Ok(Report {
            turns: report.turns,
            conflicts: report.conflicts,
            is_redo: report.is_redo,
            ..Report::default()
        });
    }
    if how != How::OnPaper && !records.is_empty() {
        let unsaved = |error: io::Error| {
            if error.kind() == io::ErrorKind::Interrupted {
                return error;
            }
            let store = store.folder.display();
            let text = format!(
                "no file was changed, since the present state must first be saved in {store}: {error}"
            );
            io::Error::new(error.kind(), text)
        };
        let mut writer = store.begin(Header::reverting(&records, report.is_redo)).map_err(unsaved)?;
        restoration.save(store, &mut writer).inspect_err(|_| writer.discard()).map_err(unsaved)?;
        restoration.carry_out(&mut writer, &mut report)?;
        store.prune_if_due(writer.content_bytes());
    }
    Ok(report)
}

/// What a past undo or redo did.
pub(super) fn retell(workspace: &Workspace, record: Record) -> Report {
    let mut report =
        Report { is_redo: record.header.kind == Kind::Redo, turns: record.header.turns, ..Report::default() };
    for line in record.lines {
        match line {
            Line::Change { before, after, .. } if before.is_folder() || after.is_folder() => {}
            Line::Change { path, after: State::Absent, .. } => {
                report.deleted.push(workspace.display(path.as_ref()))
            }
            Line::Change { path, .. } => report.restored.push(workspace.display(path.as_ref())),
            _ => {}
        }
    }
    report
}

/// Says what the records could not capture.
fn remark_on_the_rest(workspace: &Workspace, records: &[Record], report: &mut Report) {
    let lines = || records.iter().flat_map(|record| &record.lines);
    let (mut uncertain, mut skipped, mut commands, mut began) =
        (BTreeSet::new(), BTreeSet::new(), Vec::new(), 0);
    for line in lines() {
        match line {
            Line::Uncertain(name) => drop(uncertain.insert(workspace.display(name.as_ref()))),
            Line::Skipped(name) => drop(skipped.insert(workspace.display(name.as_ref()) + "/")),
            Line::CommandBegan => began += 1,
            Line::CommandEnded(command) => commands.push(format!("`{command}`")),
            _ => {}
        }
    }
    report.uncertain.extend(uncertain);
    skipped.retain(|folder| !report.unsaved.iter().any(|named| named == folder.trim_end_matches('/')));
    if began > commands.len() {
        report.remarks.push(
            "Not covered: the last changes and new folders of the command that ran when lathe was killed."
                .to_owned(),
        );
    }
    if records.iter().any(Record::moved_head) {
        report.remarks.push("Not covered: commits and branch switches. `git reflog` lists them.".to_owned());
    }
    if lines().any(|line| matches!(line, Line::Unwatched)) {
        let commands = some_of(&commands, 3);
        report.remarks.push(format!("Not covered, in the home folder or a shared one: what {commands} did."));
    } else if !commands.is_empty() {
        let folders = if skipped.is_empty() {
            ".".to_owned()
        } else {
            format!(" or in {}", some_of(&Vec::from_iter(skipped), 3))
        };
        report.remarks.push(format!("Not covered: what commands did outside the project{folders}"));
    }
}

/// What `records`, which are oldest first, changed all told.
pub(super) fn diffs<'a>(
    workspace: &'a Workspace,
    records: &'a [Record],
) -> impl Iterator<Item = FileDiff> + 'a {
    steps_by_path(workspace.root(), records).into_iter().filter_map(|(path, steps)| {
        let (first, last) = (steps.first()?.before, steps.last()?.after);
        // Going backwards from the last state leaves out what the user changed between the steps.
        let reversal = Reversal::of(&steps, last.clone(), false).ok();
        let before = reversal
            .as_ref()
            .filter(|reversal| reversal.is_complete())
            .map_or(first, |reversal| &reversal.state);
        let text = |state: &State| match state {
            State::Absent | State::Folder { .. } => Ok(None),
            State::Link { target } => {
                Ok(Some(format!("symlink to {}\n", target.as_ref().display()).into_bytes()))
            }
            State::File { content, .. } => content.bytes().map(Some).map_err(drop),
            State::Unsaved { .. } => Err(()),
        };
        let noted = |note: String| Some(FileDiff { note: Some(note), ..workspace.diff(&path, None, None) });
        match (text(before), text(last), before, last) {
            (Err(()), ..) | (_, Err(()), ..) => noted("content not stored".to_owned()),
            (Ok(old), Ok(new), ..) if old != new => {
                Some(workspace.diff(&path, old.as_deref(), new.as_deref()))
            }
            (.., State::File { mode: old, .. }, State::File { mode: new, .. }) if old != new => {
                noted(format!("mode {old:o} to {new:o}"))
            }
            _ => None,
        }
    })
}
