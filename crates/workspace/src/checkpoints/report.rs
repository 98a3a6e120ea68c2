//! What an undo, redo or rewind did, in plain words.

use std::fmt;

use lathe_protocol::words::headline;

use super::TurnLabel;

/// More names than this on a line are counted instead.
const MOST_NAMES: usize = 12;

/// Paths are as the user is shown them.
#[derive(Debug, Default, PartialEq)]
pub struct Report {
    /// The turns concerned, oldest first. Empty if there was nothing to take back.
    pub turns: Vec<TurnLabel>,
    pub is_redo: bool,
    pub(super) is_preview: bool,
    pub restored: Vec<String>,
    pub deleted: Vec<String>,
    /// Restored, with the user's later changes kept.
    pub merged: Vec<String>,
    /// Restored by force, without the user's later changes.
    pub overwritten: Vec<String>,
    /// Changed since in a way that cannot be merged. If there are any, no file was changed.
    pub conflicts: Vec<String>,
    /// Each with the reason.
    pub failed: Vec<String>,
    /// Ignored files, such as logs, that have changed again since and so were left.
    pub left: Vec<String>,
    /// Changed while a background job ran, and left.
    pub uncertain: Vec<String>,
    /// Changed, but too large to save or moved from where nothing is saved.
    pub unsaved: Vec<String>,
    /// Whole sentences on whatever else was not covered.
    pub remarks: Vec<String>,
}

impl Report {
    pub fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    /// Whether the files are not as was asked for.
    pub fn has_conflict(&self) -> bool {
        !self.conflicts.is_empty() || !self.failed.is_empty()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (verb, done) = if self.is_redo { ("redo", "Redid") } else { ("undo", "Undid") };
        let subject = match self.turns.as_slice() {
            [] => return write!(out, "There is nothing to {verb}."),
            [only] => format!("\"{}\"", headline(&only.prompt, 60)),
            [first, ..] => format!("{} turns, from \"{}\" on", self.turns.len(), headline(&first.prompt, 60)),
        };
        if !self.conflicts.is_empty() {
            write!(out, "Cannot {verb} {subject}, so no file was changed.")?;
            list(out, "Conflict with later changes to", &self.conflicts)?;
            let by_force = " Or use `/undo force` or `lathe undo --force` to put back the old version of each; redo then brings yours back.";
            return write!(
                out,
                "\nTake those changes back and try again.{}",
                if self.is_redo { "" } else { by_force }
            );
        }
        write!(out, "{} {subject}.", if self.is_preview { "Undoes" } else { done })?;
        for (future, past, names) in [
            ("Restores", "Restored", &self.restored),
            ("Deletes", "Deleted", &self.deleted),
            ("Merges, keeping your changes", "Merged, keeping your changes", &self.merged),
            ("Overwrites your changes to", "Overwrote your changes to", &self.overwritten),
        ] {
            list(out, if self.is_preview { future } else { past }, names)?;
        }
        list(out, "Failed, and can be tried again", &self.failed)?;
        list(out, "Left, since they are ignored and have changed again", &self.left)?;
        list(out, "Uncertain and left, since a background job may have changed them", &self.uncertain)?;
        list(out, "Not covered, being too large or from an uncovered place", &self.unsaved)?;
        self.remarks.iter().try_for_each(|remark| write!(out, "\n{remark}"))
    }
}

fn list(out: &mut fmt::Formatter, heading: &str, names: &[String]) -> fmt::Result {
    if names.is_empty() { Ok(()) } else { write!(out, "\n{heading}: {}", some_of(names, MOST_NAMES)) }
}

/// "a, b and 3 more".
pub(super) fn some_of(names: &[String], most: usize) -> String {
    match names.split_at_checked(most) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
