//! Telling the agent's changes from the user's, and writing down the agent's.

use std::collections::HashSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use lathe_protocol::words::headline;
use parking_lot::Mutex;

use super::TurnLabel;
use super::history::{Header, Line, State, Store, Writer};
use super::survey::{Difference, Entry, Kind, Repository, Survey};
use crate::commit::missing_folders;
use crate::{Cancelled, Change};

/// File times lag the clock by up to a tick.
const CLOCK_SLACK: Duration = Duration::from_millis(20);

pub(crate) struct Recorder {
    store: Store,
    /// In the home folder or above, other programs change files all the time, and undo must not revert those.
    is_too_wide: bool,
    has_jobs: AtomicBool,
    /// Whether a job ran at any time since changes were last looked for.
    had_jobs: AtomicBool,
    /// Locked before `turn`.
    watch: Mutex<Watch>,
    /// It outlasts its end, since jobs that it started can go on changing files.
    turn: Mutex<Option<Turn>>,
}

#[derive(Default)]
struct Watch {
    has_begun: bool,
    surveying: Option<JoinHandle<Survey>>,
    survey: Option<Survey>,
    running_commands: usize,
}

impl Watch {
    fn ready(&mut self) -> Option<&mut Survey> {
        if let Some(thread) = self.surveying.take_if(|thread| thread.is_finished()) {
            self.survey = thread.join().ok();
        }
        self.survey.as_mut()
    }
}

struct Turn {
    label: TurnLabel,
    began: SystemTime,
    /// Made by the first line that there is to write.
    writer: Option<Writer>,
    warning: Option<String>,
    changed_by_commands: Vec<PathBuf>,
}

impl Recorder {
    pub(super) fn new(store: Store, home: Option<&Path>) -> Self {
        let is_too_wide = home.unwrap_or(Path::new("/")).starts_with(&store.project);
        Self {
            store,
            is_too_wide,
            has_jobs: false.into(),
            had_jobs: false.into(),
            watch: Mutex::default(),
            turn: Mutex::default(),
        }
    }

    pub(super) fn warm_up(&self) {
        // Whoever holds the lock is past this point, or about to come by.
        let Some(mut watch) = self.watch.try_lock() else { return };
        self.begin_survey(&mut watch);
    }

    fn begin_survey(&self, watch: &mut Watch) {
        if std::mem::replace(&mut watch.has_begun, true) {
            return;
        }
        let (tidied, surveyed) = (self.store.clone(), self.store.clone());
        let _ = thread::Builder::new().spawn(move || tidied.prune());
        if !self.is_too_wide {
            watch.surveying = thread::Builder::new().spawn(move || Survey::take(surveyed)).ok();
        }
    }

    pub(super) fn begin_turn(&self, label: TurnLabel) {
        *self.turn.lock() = Some(Turn {
            label,
            began: SystemTime::now(),
            writer: None,
            warning: None,
            changed_by_commands: Vec::new(),
        });
    }

    pub(super) fn end_turn(&self) -> Option<String> {
        if self.had_jobs.load(Relaxed) {
            self.settle(&mut self.watch.lock());
        }
        let mut turn = self.turn.lock();
        let turn = turn.as_mut()?;
        if let Some(writer) = &turn.writer {
            writer.release();
            self.store.prune_if_due(writer.content_bytes());
        }
        turn.warning.take()
    }

    pub(super) fn changed_so_far(&self) -> Vec<PathBuf> {
        self.turn.lock().as_ref().map(|turn| turn.changed_by_commands.clone()).unwrap_or_default()
    }

    pub(super) fn set_background_jobs(&self, running: bool) {
        self.has_jobs.store(running, Relaxed);
        self.had_jobs.fetch_or(running, Relaxed);
    }

    pub(super) fn before_command(&self, cancelled: Cancelled) {
        let mut watch = self.watch.lock();
        self.begin_survey(&mut watch);
        while watch.ready().is_none() && watch.surveying.is_some() && !cancelled() {
            parking_lot::MutexGuard::unlocked(&mut watch, || thread::sleep(Duration::from_millis(1)));
        }
        self.settle(&mut watch);
        if watch.running_commands == 0 {
            watch.ready().into_iter().for_each(Survey::mirror_repositories);
        }
        watch.running_commands += 1;
        self.write(|writer, _| writer.add(&Line::CommandBegan));
    }

    pub(super) fn after_command(&self, command: &str) {
        let watch = &mut *self.watch.lock();
        self.settle(watch);
        watch.running_commands = watch.running_commands.saturating_sub(1);
        self.write(|writer, warning| {
            writer.add(&Line::CommandEnded(headline(command, 80)))?;
            let Some(survey) = &mut watch.survey else {
                // While the survey is under way, only a call that was interrupted gets this far.
                return if watch.surveying.is_some() { Ok(()) } else { writer.add_once(Line::Unwatched) };
            };
            survey
                .skipped_folders()
                .take(5)
                .try_for_each(|folder| writer.add_once(Line::Skipped(self.store.name_of(folder))))?;
            survey
                .repositories()
                .iter_mut()
                .try_for_each(|repository| self.check(repository, writer, warning))
        });
    }

    /// Writes down what a command did to a repository's history.
    fn check(
        &self,
        repository: &mut Repository,
        writer: &mut Writer,
        warning: &mut Option<String>,
    ) -> io::Result<()> {
        if !repository.take_wipe() {
            return if repository.take_head_move() { writer.add_once(Line::HeadMoved) } else { Ok(()) };
        }
        let path = self.store.name_of(repository.data());
        let outlook = if repository.mirror().is_some() {
            "Undo brings it back"
        } else {
            "Undo has no whole copy of it"
        };
        *warning = Some(format!("A command destroyed {}. {outlook}.", path.as_ref().display()));
        match repository.mirror() {
            Some(mirror) => writer.rescue(path, mirror),
            None => {
                writer.add(&Line::Change { path, before: State::Unsaved { size: 0 }, after: State::Absent })
            }
        }
    }

    /// Lets `write` make a tool's `changes`. They are written down first, so a crash cannot hide one.
    pub(crate) fn record<E>(
        &self,
        changes: &[&Change],
        write: impl FnOnce() -> Result<(), E>,
    ) -> Result<(), E> {
        let mut watch = self.watch.lock();
        // A command or job must get neither the blame for these changes nor a place after them.
        let has_company = watch.running_commands > 0 || self.had_jobs.load(Relaxed);
        if has_company {
            self.settle(&mut watch);
        }
        let folders: Vec<PathBuf> =
            changes.iter().flat_map(|change| missing_folders(&change.path)).map(Path::to_owned).collect();
        let write_down = |backwards: bool| {
            self.write(|writer, _| {
                let step = |writer: &mut Writer, path: &Path, before, after| {
                    let (before, after) = if backwards { (after, before) } else { (before, after) };
                    writer.add(&Line::Change { path: self.store.name_of(path), before, after })
                };
                folders.iter().try_for_each(|folder| {
                    step(writer, folder, State::Absent, State::Folder { mode: 0o755 })
                })?;
                changes.iter().try_for_each(|change| {
                    let mut state = |bytes: &Option<Vec<u8>>| match bytes {
                        Some(bytes) => writer.file(bytes, change.mode.unwrap_or(0o644)),
                        None => Ok(State::Absent),
                    };
                    let (before, after) = (state(&change.before)?, state(&change.after)?);
                    step(writer, &change.path, before, after)
                })
            });
        };
        write_down(false);
        let written = write().inspect_err(|_| write_down(true));
        if has_company && let Some(survey) = watch.ready() {
            survey.accept(folders.iter().chain(changes.iter().map(|change| &change.path)).cloned().collect());
        }
        written
    }

    /// Runs `restore`, whose changes are nobody's.
    pub(super) fn while_paused<T>(&self, restore: impl FnOnce() -> T) -> T {
        let mut watch = self.watch.lock();
        if !self.had_jobs.load(Relaxed) {
            return restore();
        }
        self.settle(&mut watch);
        let restored = restore();
        watch.ready().map(Survey::catch_up);
        restored
    }

    /// Accounts for what has changed since the last look.
    fn settle(&self, watch: &mut Watch) {
        let by_agent = watch.running_commands > 0;
        // A survey that ended during a command does not know what was there before it.
        let survey = if by_agent { watch.survey.as_mut() } else { watch.ready() };
        let Some(survey) = survey else { return };
        let had_jobs = self.had_jobs.swap(self.has_jobs.load(Relaxed), Relaxed);
        let mut differences = survey.catch_up();
        if by_agent {
            differences.retain(|difference| !survey.is_trivial(difference));
            let Some(turn_began) = self.turn.lock().as_mut().map(|turn| {
                let files = differences.iter().filter(|difference| !difference.is_of_folders());
                turn.changed_by_commands.extend(files.map(|difference| difference.path.clone()));
                turn.began - CLOCK_SLACK
            }) else {
                return;
            };
            self.write(|writer, _| self.write_differences(writer, survey, &differences, turn_began));
        } else if had_jobs {
            for difference in differences.iter().filter(|difference| difference.is_certain()) {
                self.write(|writer, _| {
                    writer.add_once(Line::Uncertain(self.store.name_of(&difference.path)))
                });
            }
        }
    }

    fn write_differences(
        &self,
        writer: &mut Writer,
        survey: &mut Survey,
        differences: &[Difference],
        turn_began: SystemTime,
    ) -> io::Result<()> {
        // If room runs out, old content matters more than new, and what git lacks more than what it has.
        let mut differences = Vec::from_iter(differences);
        differences.sort_by_key(|difference| difference.before.as_ref().is_some_and(Entry::is_in_git));
        let mut state = |writer: &mut Writer, entry: &Option<Entry>| -> io::Result<State> {
            let Some(entry) = entry else { return Ok(State::Absent) };
            Ok(match &entry.kind {
                Kind::Folder => State::Folder { mode: entry.mode },
                Kind::Link(target) => State::Link { target: target.as_ref().clone().into() },
                Kind::Skipped => State::Unsaved { size: 0 },
                Kind::File(_) => match writer.has_room(entry.size).then(|| survey.content(entry)).flatten() {
                    Some(bytes) => writer.file(&bytes, entry.mode)?,
                    None => State::Unsaved { size: entry.size },
                },
            })
        };
        let befores = differences
            .iter()
            .map(|difference| state(writer, &difference.before))
            .collect::<io::Result<Vec<_>>>()?;
        let saved =
            differences.iter().zip(&befores).filter(|(_, before)| !matches!(before, State::Unsaved { .. }));
        let saved: HashSet<_> =
            saved.filter_map(|(difference, _)| Some(difference.before.as_ref()?.identity)).collect();

        for (Difference { path, after, .. }, mut before) in differences.into_iter().zip(befores) {
            // Deleting a file that was moved here from a place that is not covered would delete its only copy.
            let is_unknown_file = after
                .as_ref()
                .is_some_and(|entry| matches!(entry.kind, Kind::File(_)) && !saved.contains(&entry.identity));
            if before == State::Absent && is_unknown_file && is_only_name_of_older_file(path, turn_began) {
                before = State::Unsaved { size: 0 };
            }
            let after = state(writer, after)?;
            writer.add(&Line::Change { path: self.store.name_of(path), before, after })?;
        }
        Ok(())
    }

    /// Lends out the turn's record and warning. A store that cannot be written must not stop the work.
    fn write(&self, write: impl FnOnce(&mut Writer, &mut Option<String>) -> io::Result<()>) {
        let mut turn = self.turn.lock();
        let Some(Turn { label, writer, warning, .. }) = turn.as_mut() else { return };
        let begun = writer.take().map_or_else(|| self.store.begin(&Header::of_turn(label.clone())), Ok);
        if let Err(error) = begun.and_then(|begun| write(writer.insert(begun), warning)) {
            let store = self.store.folder.display();
            *warning =
                Some(format!("Undo may not cover this turn, since {store} could not be written: {error}."));
        }
    }
}

fn is_only_name_of_older_file(path: &Path, than: SystemTime) -> bool {
    path.symlink_metadata()
        .is_ok_and(|file| file.nlink() == 1 && file.created().is_ok_and(|born| born < than))
}
