//! Putting a whole tree back: planned in full, saved, and only then carried out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::moves::{self, Move, ensure_no_link_above};
use super::record::{Line, Record};
use super::reverse::{Outcome, Reversal, steps_by_path};
use super::state::State;
use super::{How, Store, Writer};
use crate::checkpoints::Report;
use crate::checkpoints::survey::copy_folder;
use crate::tree::GitRules;
use crate::{Cancelled, Workspace};

pub(super) struct Restoration<'a> {
    workspace: &'a Workspace,
    cancelled: Cancelled<'a>,
    /// A folder sorts before what is in it.
    moves: BTreeMap<PathBuf, Move>,
    /// Destroyed `.git` folders, and their copies.
    repositories: BTreeMap<PathBuf, PathBuf>,
}

impl<'a> Restoration<'a> {
    /// Fills in `report` as it will be if all goes well.
    pub fn plan(
        workspace: &'a Workspace,
        records: &[Record],
        how: How,
        cancelled: Cancelled<'a>,
        report: &mut Report,
    ) -> io::Result<Self> {
        if !records.iter().all(Record::has_content) {
            return Err(io::Error::other("the files of a turn that long ago are no longer stored"));
        }
        // Of several copies of one repository, the oldest wins.
        let rescued = records.iter().flat_map(Record::rescued).filter(|(_, copy)| copy.exists());
        let rescued: Vec<_> = rescued.map(|(name, copy)| (workspace.root().join(name), copy)).collect();
        let mut plan = Self {
            workspace,
            cancelled,
            moves: BTreeMap::new(),
            repositories: rescued.into_iter().rev().collect(),
        };

        let borrowed: BTreeSet<_> =
            records.iter().flat_map(Record::borrowed).map(|name| workspace.root().join(name)).collect();
        let mut rules = GitRules::new(workspace.root());
        for (path, steps) in steps_by_path(workspace.root(), records) {
            stop_if(cancelled)?;
            let name = workspace.display(&path);
            // What cannot be read cannot be saved.
            let now = State::of(&path).unwrap_or(State::Unsaved { size: 0 });
            let Reversal { state, outcome } =
                Reversal::of(&steps, now.clone(), how == How::Forcibly).map_err(about(&name))?;
            match outcome {
                Outcome::Conflict if rules.ignores(&path, false) => report.left.push(name),
                Outcome::Conflict => report.conflicts.push(name),
                Outcome::Unsaved => report.unsaved.push(name),
                Outcome::Exact | Outcome::Merged | Outcome::Overwritten => {}
            }
            if outcome != Outcome::Conflict && state != now {
                let is_borrowed = borrowed.contains(&path);
                plan.moves.insert(path, Move { now, to: state, outcome, is_borrowed });
            }
        }
        let blocked = plan.drop_blocked_moves().into_iter().map(|path| workspace.display(&path));
        if how == How::Forcibly { &mut report.unsaved } else { &mut report.conflicts }.extend(blocked);
        plan.add_missing_folders();
        plan.describe(report);
        Ok(plan)
    }

    /// A folder stays if it holds anything that stays, and nothing is put below a file or through a link.
    /// Returns the paths that therefore cannot get back what they had.
    fn drop_blocked_moves(&mut self) -> Vec<PathBuf> {
        let mut blocked = Vec::new();
        let paths: Vec<_> = self.moves.keys().cloned().collect();
        for path in paths.iter().rev() {
            let Some(Move { now: State::Folder { .. }, to, .. }) = self.moves.get(path) else { continue };
            let goes = |entry: fs::DirEntry| {
                self.moves.get(&entry.path()).is_some_and(|inside| inside.to == State::Absent)
            };
            let mut later =
                self.moves.range(path.clone()..).skip(1).take_while(|(inside, _)| inside.starts_with(path));
            let empties = later.all(|(_, inside)| inside.to == State::Absent)
                && path.read_dir().is_ok_and(|entries| entries.flatten().all(goes));
            if !to.is_folder() && !empties {
                blocked.extend(
                    self.moves.remove(path).filter(|kept| kept.to != State::Absent).map(|_| path.clone()),
                );
            }
        }
        for path in paths {
            if !self.will_have_way_to(&path)
                && self.moves.get(&path).is_some_and(|moved| moved.to != State::Absent)
            {
                self.moves.remove(&path);
                blocked.push(path);
            }
        }
        blocked
    }

    /// Whether each folder above `path` will be a real one, or missing so that it can be made.
    fn will_have_way_to(&self, path: &Path) -> bool {
        let mut is_new = false;
        path.ancestors().skip(1).collect::<Vec<_>>().into_iter().rev().all(|folder| {
            match self.moves.get(folder) {
                Some(Move { now, to, .. }) => {
                    is_new |= !now.is_folder();
                    to.is_folder() || *to == State::Absent
                }
                None => is_new || folder.symlink_metadata().map_or(true, |metadata| metadata.is_dir()),
            }
        })
    }

    /// Folders that must be made for what is restored are moves too, so that redo removes them again.
    fn add_missing_folders(&mut self) {
        let filled = self.moves.iter().filter(|(_, moved)| moved.to != State::Absent);
        let folders: BTreeSet<_> =
            filled.flat_map(|(path, _)| path.ancestors().skip(1)).map(Path::to_owned).collect();
        for folder in folders {
            let to = State::Folder { mode: 0o755 };
            match self.moves.get_mut(&folder) {
                Some(moved) if moved.to == State::Absent => moved.to = to,
                None if State::of(&folder).is_ok_and(|now| now == State::Absent) => {
                    self.moves.insert(
                        folder,
                        Move { now: State::Absent, to, outcome: Outcome::Exact, is_borrowed: false },
                    );
                }
                _ => {}
            }
        }
    }

    fn describe(&self, report: &mut Report) {
        for (path, Move { now, to, outcome, .. }) in &self.moves {
            let is_folder = to.is_folder() || now.is_folder() && *to == State::Absent;
            // A folder goes without saying when files in it are named.
            if is_folder
                && self.moves.range(path.clone()..).nth(1).is_some_and(|(next, _)| next.starts_with(path))
            {
                continue;
            }
            let list = match outcome {
                Outcome::Overwritten => &mut report.overwritten,
                _ if *to == State::Absent => &mut report.deleted,
                Outcome::Merged => &mut report.merged,
                _ => &mut report.restored,
            };
            list.push(self.workspace.display(path) + if is_folder { "/" } else { "" });
        }
        report.restored.splice(..0, self.repositories.keys().map(|path| self.workspace.display(path) + "/"));
    }

    /// Comes after [`Self::save`]. It cannot be cancelled: going back would take as long as going on.
    pub fn carry_out(self, writer: &mut Writer, report: &mut Report) -> io::Result<()> {
        let mut failures = moves::carry_out(&self.moves);
        for (path, copy) in &self.repositories {
            match self.restore_repository(path, copy) {
                Ok(remark) => report.remarks.extend(remark),
                Err(error) => _ = failures.insert(path, error),
            }
        }
        let failures: BTreeMap<_, _> =
            failures.into_iter().map(|(path, error)| (self.workspace.display(path), error)).collect();
        for list in [&mut report.restored, &mut report.deleted, &mut report.merged, &mut report.overwritten] {
            list.retain(|name| !failures.contains_key(name.trim_end_matches('/')));
        }
        report.failed.extend(failures.iter().map(|(name, error)| format!("{name} ({error})")));
        if failures.is_empty() { writer.add(&Line::Finished) } else { Ok(()) }
    }

    /// Also proves that all the content is there, before anything is changed.
    pub fn save(&mut self, store: &Store, writer: &mut Writer) -> io::Result<()> {
        for (path, Move { now, to, .. }) in &mut self.moves {
            stop_if(self.cancelled)?;
            let name = self.workspace.display(path);
            *to = writer.adopt(to).map_err(about(&name))?;
            let before = writer.adopt(now).map_err(about(&name))?;
            writer.add(&Line::Change { path: store.name_of(path), before, after: to.clone() })?;
        }
        Ok(())
    }

    /// Whatever has taken the repository's place is set aside, never deleted. Redo leaves both alone.
    fn restore_repository(&self, path: &Path, copy: &Path) -> io::Result<Option<String>> {
        ensure_no_link_above(path)?;
        let mut names = (1..).map(|number| path.with_added_extension(format!("replaced-{number}")));
        let is_taken = path.symlink_metadata().is_ok() && !is_part_of(path, copy).unwrap_or(false);
        let aside = names.find(|name| name.symlink_metadata().is_err()).filter(|_| is_taken);
        aside.iter().try_for_each(|aside| fs::rename(path, aside))?;
        copy_folder(copy, path)?;
        fs::remove_dir_all(copy)?;
        Ok(aside.map(|aside| {
            let [path, aside] = [path, &aside].map(|path| self.workspace.display(path));
            format!("What had taken the place of {path} is now {aside}; delete it if it is of no use.")
        }))
    }
}

/// Whether `remains` holds nothing that `whole` lacks, as when a deletion got only so far.
fn is_part_of(remains: &Path, whole: &Path) -> io::Result<bool> {
    let metadata = remains.symlink_metadata()?;
    if !metadata.is_dir() {
        let is_linked = metadata.ino() == whole.symlink_metadata()?.ino();
        return Ok(
            is_linked || metadata.is_file() && State::of(remains)? == State::of(&whole.canonicalize()?)?
        );
    }
    remains.read_dir()?.try_fold(true, |so_far, entry| {
        let name = entry?.file_name();
        Ok(so_far && is_part_of(&remains.join(&name), &whole.join(name))?)
    })
}

fn stop_if(cancelled: Cancelled) -> io::Result<()> {
    if cancelled() {
        Err(io::Error::new(io::ErrorKind::Interrupted, "stopped before any file was changed"))
    } else {
        Ok(())
    }
}

fn about(name: &str) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{name}: {error}"))
}
