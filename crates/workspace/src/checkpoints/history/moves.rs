//! Taking paths from one state to another, in an order in which no step stands in another's way.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{io, thread};

use parking_lot::Mutex;

use super::reverse::Outcome;
use super::state::State;
use crate::{atomic, paths};

/// Replacing a file is mostly a wait for the disk, so more threads than cores pay.
const MOST_THREADS: usize = 8;
/// Neighbours stay with one thread, since a folder takes one change at a time.
const FILES_AT_A_TIME: usize = 32;

pub(super) struct Move {
    pub now: State,
    pub to: State,
    pub outcome: Outcome,
    /// A command made the path a hard link to another file, which must stay as it is.
    pub is_borrowed: bool,
}

/// Returns the first error at each path that failed. In `moves`, a folder sorts before what is in it.
pub(super) fn carry_out(moves: &BTreeMap<PathBuf, Move>) -> BTreeMap<&Path, io::Error> {
    let failures = Mutex::new(BTreeMap::new());
    let attempt = |step: fn(&Move, &Path) -> io::Result<()>| {
        let failures = &failures;
        move |&(path, moved): &(_, &Move)| {
            if let Err(error) = step(moved, path) {
                failures.lock().entry(path).or_insert(error);
            }
        }
    };
    let all = moves.iter().map(|(path, moved)| (path.as_path(), moved));
    let (files, others): (Vec<_>, Vec<_>) = all.partition(|(path, moved)| moved.is_of_a_lone_file(path));
    others.iter().for_each(attempt(Move::open_folder));
    side_by_side(&files, attempt(Move::clear));
    others.iter().rev().for_each(attempt(Move::clear));
    others.iter().for_each(attempt(Move::fill));
    side_by_side(&files, attempt(Move::fill));
    others.iter().rev().for_each(attempt(Move::close_folder));
    failures.into_inner()
}

fn side_by_side<T: Sync>(items: &[T], act: impl Fn(&T) + Sync) {
    let batches = Mutex::new(items.chunks(FILES_AT_A_TIME));
    let work = || std::iter::from_fn(|| batches.lock().next()).flatten().for_each(&act);
    thread::scope(|scope| {
        let threads = (items.len() / FILES_AT_A_TIME).min(MOST_THREADS);
        (1..threads).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, work)));
        work();
    });
}

impl Move {
    /// Whether it concerns neither a folder, nor a link, nor a file that has other names too.
    fn is_of_a_lone_file(&self, path: &Path) -> bool {
        [&self.now, &self.to].iter().all(|state| matches!(state, State::Absent | State::File { .. }))
            && path.symlink_metadata().map_or(true, |file| file.nlink() == 1)
    }

    /// A folder's mode may forbid writing in it.
    fn open_folder(&self, path: &Path) -> io::Result<()> {
        if let State::Folder { mode } = self.now { set_mode(path, mode | 0o700) } else { Ok(()) }
    }

    fn close_folder(&self, path: &Path) -> io::Result<()> {
        if let State::Folder { mode } = self.to { set_mode(path, mode) } else { Ok(()) }
    }

    /// What is left at the path once it is cleared: only what can be changed in place.
    fn kept(&self) -> &State {
        match (&self.now, &self.to) {
            (State::Folder { .. }, State::Folder { .. }) => &self.now,
            (State::File { .. }, State::File { .. }) if !self.is_borrowed => &self.now,
            _ => &State::Absent,
        }
    }

    fn clear(&self, path: &Path) -> io::Result<()> {
        match &self.now {
            now if now == self.kept() => Ok(()),
            State::Folder { .. } => fs::remove_dir(path),
            _ => fs::remove_file(path),
        }
    }

    fn fill(&self, path: &Path) -> io::Result<()> {
        if self.to == State::Absent {
            return Ok(());
        }
        ensure_no_link_above(path)?;
        match (self.kept(), &self.to) {
            (State::File { content: kept, .. }, State::File { mode, content }) if kept == content => {
                set_mode(path, *mode)
            }
            (State::File { mode: kept, .. }, State::File { mode, content }) if kept == mode => {
                atomic::write(path, &content.bytes()?, *mode)
            }
            (_, State::File { mode, content }) => {
                atomic::write(path, &content.bytes()?, *mode).and_then(|()| set_mode(path, *mode))
            }
            (_, State::Link { target }) => symlink(target, path),
            (State::Absent, State::Folder { .. }) => fs::create_dir(path),
            _ => Ok(()),
        }
    }
}

/// Undo runs outside the sandbox, so a link that a command made must not lead it out of the project.
pub(super) fn ensure_no_link_above(path: &Path) -> io::Result<()> {
    if paths::resolve_folder(path)? == path {
        Ok(())
    } else {
        Err(io::Error::other("a symlink is in the way"))
    }
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    paths::ensure_resolved(path).map_err(io::Error::other)?;
    fs::set_permissions(path, Permissions::from_mode(mode))
}
