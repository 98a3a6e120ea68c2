//! Undo that covers what commands do as well as what tools write.
//!
//! - The [`survey`] knows what every covered file holds, so it can tell what a command changed.
//!   The [`watch`] holds one for the project and each added folder.
//! - The [`recorder`] decides whose change that was, and writes the agent's into the turn's record.
//! - The [`history`] stores those records, and takes their changes back.

mod history;
mod recorder;
mod report;
mod survey;
mod watch;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use lathe_protocol::FileDiff;
use serde::{Deserialize, Serialize};

use self::history::{How, Store, Target};
pub(crate) use self::recorder::Recorder;
pub use self::report::Report;
use crate::{Cancelled, Workspace};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TurnLabel {
    pub session: String,
    /// Unique within the session.
    pub turn: String,
    pub prompt: String,
}

/// Picks turns, such as those of one session.
pub type Wanted<'a> = &'a (dyn Fn(&TurnLabel) -> bool + Sync);

#[derive(Debug)]
pub struct TurnChanges {
    pub label: TurnLabel,
    /// Without their hunks.
    pub files: Vec<FileDiff>,
}

/// Sizes in bytes. Tests make them small.
#[derive(Debug, Clone, Copy)]
struct Limits {
    /// Larger files are not covered when a command changes them.
    file: u64,
    ignored_file: u64,
    /// Copies of files that git does not have, kept while lathe runs.
    copies: u64,
    ignored_copies: u64,
    /// Up to this much is copied without asking git, which is quicker.
    without_git: u64,
    turn: u64,
    /// Every project together.
    store: u64,
    /// Up to this many files and folders are looked at one by one instead of being watched.
    unwatched_entries: usize,
}

const LIMITS: Limits = Limits {
    file: 16 << 20,
    ignored_file: 1 << 20,
    copies: 256 << 20,
    ignored_copies: 32 << 20,
    without_git: 4 << 20,
    turn: 512 << 20,
    store: 1 << 30,
    unwatched_entries: 300,
};

/// Every method that returns a result, and those around commands, may block.
#[derive(Clone)]
pub struct Checkpoints {
    workspace: Arc<Workspace>,
    store: Store,
    recorder: Arc<Recorder>,
}

impl Checkpoints {
    /// `store_dir` is shared by all projects. From now on the workspace's writes are recorded. Does no I/O.
    pub fn new(store_dir: PathBuf, workspace: Arc<Workspace>) -> Self {
        Self::with_limits(store_dir, workspace, LIMITS)
    }

    fn with_limits(store_dir: PathBuf, workspace: Arc<Workspace>, limits: Limits) -> Self {
        let store = Store::new(store_dir, workspace.root(), limits);
        let recorder = Arc::new(Recorder::new(store.clone()));
        *workspace.recorder.lock() = Some(recorder.clone());
        Self { workspace, store, recorder }
    }

    /// Starts to learn the project's files in the background, so that the first command need not wait.
    pub fn warm_up(&self) {
        self.recorder.warm_up(&self.workspace);
    }

    pub fn begin_turn(&self, label: TurnLabel) {
        self.recorder.begin_turn(label);
    }

    /// Returns what the user should be warned of, if anything.
    pub fn end_turn(&self) -> Option<String> {
        self.recorder.end_turn()
    }

    /// Whatever changes from now until [`Self::after_command`] is the agent's. Commands may overlap.
    pub fn before_command(&self, cancelled: Cancelled) {
        self.recorder.before_command(&self.workspace, cancelled);
    }

    /// Names what the command changed, unless another ran beside it: "a.rs, b.rs (new) and 3 more".
    pub fn after_command(&self, command: &str) -> Option<String> {
        let name = |(path, was_there): (PathBuf, bool)| {
            let change = match (was_there, path.symlink_metadata().is_ok()) {
                (true, true) => "",
                (true, false) => " (deleted)",
                (false, true) => " (new)",
                (false, false) => return None,
            };
            Some(self.workspace.display(&path) + change)
        };
        let names: Vec<_> = self.recorder.after_command(command).into_iter().filter_map(name).collect();
        (!names.is_empty()).then(|| report::some_of(&names, 5))
    }

    /// The files that this turn's commands have changed, in order. The list only grows until the next turn.
    pub fn changed_so_far(&self) -> Vec<PathBuf> {
        self.recorder.changed_so_far()
    }

    /// While jobs run, changes between commands may be theirs or the user's.
    pub fn set_background_jobs(&self, running: bool) {
        self.recorder.set_background_jobs(running);
    }

    /// Takes back the newest turn in this folder that changed files. On a conflict, nothing changes.
    /// Nor if it is `cancelled` before the first file is put back; after that it is carried through.
    pub fn undo(&self, cancelled: Cancelled) -> io::Result<Report> {
        self.revert(Target::NewestTurn, How::Carefully, cancelled)
    }

    /// Like [`Self::undo`], but a file with a conflict loses the user's change too. Redo brings it back.
    pub fn undo_forcibly(&self, cancelled: Cancelled) -> io::Result<Report> {
        self.revert(Target::NewestTurn, How::Forcibly, cancelled)
    }

    /// Takes back the newest undo or rewind.
    pub fn redo(&self, cancelled: Cancelled) -> io::Result<Report> {
        self.revert(Target::NewestUndo, How::Carefully, cancelled)
    }

    /// What [`Self::rewind`] would do.
    pub fn plan_rewind(&self, turns: Wanted, cancelled: Cancelled) -> io::Result<Report> {
        self.revert(Target::Turns(turns), How::OnPaper, cancelled)
    }

    /// Takes back these turns together, so that one redo brings them all back.
    pub fn rewind(&self, turns: Wanted, cancelled: Cancelled) -> io::Result<Report> {
        self.revert(Target::Turns(turns), How::Carefully, cancelled)
    }

    /// Those of the turns that changed files and are not undone, oldest first.
    pub fn turns(&self, turns: Wanted) -> io::Result<Vec<TurnChanges>> {
        let changes = self.store.turns(turns)?.into_iter().map(|record| {
            let diffs = history::diffs(&self.workspace, std::slice::from_ref(&record));
            let files = diffs.map(|diff| FileDiff { hunks: String::new(), ..diff }).collect();
            TurnChanges { label: record.header.turns.into_iter().next().unwrap_or_default(), files }
        });
        Ok(changes.collect())
    }

    /// What the agent changed in these turns, without what the user changed in between.
    pub fn diff(&self, turns: Wanted) -> io::Result<Vec<FileDiff>> {
        Ok(history::diffs(&self.workspace, &self.store.turns(turns)?).collect())
    }

    /// The undos and redos since `time` that still stand, whichever process made them.
    pub fn reversals_since(&self, time: SystemTime) -> io::Result<Vec<Report>> {
        let records = self.store.reversals_since(time)?.into_iter();
        Ok(records.map(|record| history::retell(&self.workspace, record)).collect())
    }

    fn revert(&self, target: Target, how: How, cancelled: Cancelled) -> io::Result<Report> {
        let _writing = self.workspace.writing.lock();
        self.recorder.while_paused(|| history::revert(&self.store, &self.workspace, target, how, cancelled))
    }
}

#[cfg(test)]
mod tests;
