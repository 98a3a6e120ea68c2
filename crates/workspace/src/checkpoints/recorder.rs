//! Telling the agent's changes from the user's, and writing down the agent's.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use lathe_protocol::words::headline;
use parking_lot::Mutex;

use super::TurnLabel;
use super::history::{Header, Line, State, Store, Writer};
use super::survey::{Difference, Entry, Kind, Look, Repository, Survey};
use super::watch::Watch;
use crate::commit::missing_folders;
use crate::{Cancelled, Change, Workspace};

/// File times lag the clock by up to a tick.
const CLOCK_SLACK: Duration = Duration::from_millis(20);
/// The pause between glances at a running command doubles from the one to the other.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

pub(crate) struct Recorder {
    store: Store,
    has_jobs: AtomicBool,
    /// Whether a job ran at any time since changes were last looked for.
    had_jobs: AtomicBool,
    /// Locked before `turn`.
    watch: Mutex<Watch>,
    /// It outlasts its end, since jobs that it started can go on changing files.
    turn: Mutex<Option<Turn>>,
}

struct Turn {
    label: TurnLabel,
    began: SystemTime,
    /// Made by the first line that there is to write.
    writer: Option<Writer>,
    warning: Option<String>,
    changed_by_commands: Vec<PathBuf>,
    /// What the running command has changed, and whether it was there before. `None` if commands overlap.
    changed_by_this_command: Option<BTreeMap<PathBuf, bool>>,
    /// The identities of the files whose old content is in the record.
    saved: HashSet<u64>,
}

impl Recorder {
    pub(super) fn new(store: Store) -> Self {
        Self {
            store,
            has_jobs: false.into(),
            had_jobs: false.into(),
            watch: Mutex::default(),
            turn: Mutex::default(),
        }
    }

    pub(super) fn warm_up(&self, workspace: &Workspace) {
        // Whoever holds the lock is past this point, or about to come by.
        let Some(mut watch) = self.watch.try_lock() else { return };
        watch.begin_surveys(&self.store, workspace);
    }

    pub(super) fn begin_turn(&self, label: TurnLabel) {
        *self.turn.lock() = Some(Turn {
            label,
            began: SystemTime::now(),
            writer: None,
            warning: None,
            changed_by_commands: Vec::new(),
            changed_by_this_command: None,
            saved: HashSet::new(),
        });
    }

    pub(super) fn end_turn(&self) -> Option<String> {
        if self.had_jobs.load(Relaxed) {
            self.settle(&mut self.watch.lock(), Look::Full);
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

    pub(super) fn before_command(self: &Arc<Self>, workspace: &Workspace, cancelled: Cancelled) {
        let mut watch = self.watch.lock();
        watch.begin_surveys(&self.store, workspace);
        while !watch.is_ready() && !cancelled() {
            parking_lot::MutexGuard::unlocked(&mut watch, || thread::sleep(Duration::from_millis(1)));
        }
        self.settle(&mut watch, Look::Full);
        if watch.is_whole() {
            workspace.secrets.note_survey(watch.blind_spots());
        }
        if watch.running_commands == 0 {
            watch.surveys.iter_mut().for_each(Survey::mirror_repositories);
            let (glancing, ended) = mpsc::channel();
            let recorder = Arc::downgrade(self);
            let _ = thread::Builder::new().spawn(move || Self::keep_glancing(&recorder, &ended));
            watch.glancing = Some(glancing);
        }
        if let Some(turn) = self.turn.lock().as_mut() {
            turn.changed_by_this_command = (watch.running_commands == 0).then(BTreeMap::new);
        }
        watch.running_commands += 1;
        self.write(|writer, _| writer.add(&Line::CommandBegan));
    }

    /// Old content is lost with the process, so a long command's changes are written down as it goes.
    fn keep_glancing(recorder: &Weak<Self>, ended: &mpsc::Receiver<()>) {
        let mut pause = FIRST_PAUSE;
        while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            let began = Instant::now();
            recorder.upgrade().inspect(|recorder| recorder.glance());
            pause = (pause * 2).min(LONGEST_PAUSE).max(began.elapsed() * 20);
        }
    }

    pub(super) fn glance(&self) {
        let watch = &mut *self.watch.lock();
        let used = self.turn.lock().as_ref().and_then(|turn| Some(turn.writer.as_ref()?.content_bytes()));
        // Passing states of files must not take the room that their old content needs.
        if watch.running_commands > 0 && used.is_some_and(|used| used < self.store.limits.turn / 8) {
            self.settle(watch, Look::Glance);
        }
    }

    pub(super) fn after_command(&self, command: &str) -> BTreeMap<PathBuf, bool> {
        let watch = &mut *self.watch.lock();
        self.settle(watch, Look::Full);
        watch.running_commands = watch.running_commands.saturating_sub(1);
        if watch.running_commands == 0 {
            watch.glancing = None;
        }
        self.write(|writer, _| {
            writer.add(&Line::CommandEnded(headline(command, 80)))?;
            watch.blind_spots().take(5).try_for_each(|folder| {
                let is_all = folder == self.store.project;
                writer.add_once(if is_all {
                    Line::Unwatched
                } else {
                    Line::Skipped(self.store.name_of(folder))
                })
            })
        });
        self.turn.lock().as_mut().and_then(|turn| turn.changed_by_this_command.take()).unwrap_or_default()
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
            self.settle(&mut watch, Look::Full);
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
        if has_company {
            let paths = || folders.iter().chain(changes.iter().map(|change| &change.path)).cloned().collect();
            watch.surveys.iter_mut().for_each(|survey| survey.accept(paths()));
        }
        written
    }

    /// Runs `restore`, whose changes are nobody's.
    pub(super) fn while_paused<T>(&self, restore: impl FnOnce() -> T) -> T {
        let mut watch = self.watch.lock();
        if !self.had_jobs.load(Relaxed) {
            return restore();
        }
        self.settle(&mut watch, Look::Full);
        let restored = restore();
        watch.catch_up(Look::Full);
        restored
    }

    /// Accounts for what has changed since the last look.
    fn settle(&self, watch: &mut Watch, look: Look) {
        let had_jobs = self.had_jobs.swap(self.has_jobs.load(Relaxed), Relaxed);
        let mut differences = watch.catch_up(look);
        if watch.running_commands > 0 {
            let surveys = &mut watch.surveys;
            differences.retain(|(survey, difference)| !surveys[*survey].is_trivial(difference));
            let Some((began, mut saved)) = self.turn.lock().as_mut().map(|turn| {
                for (_, file) in differences.iter().filter(|(_, difference)| !difference.is_of_folders()) {
                    turn.changed_by_commands.push(file.path.clone());
                    if let Some(changed) = &mut turn.changed_by_this_command {
                        changed.entry(file.path.clone()).or_insert(file.before.is_some());
                    }
                }
                (turn.began - CLOCK_SLACK, std::mem::take(&mut turn.saved))
            }) else {
                return;
            };
            self.write(|writer, warning| {
                // A destroyed history is the worst loss, and takes no room to keep.
                let mut repositories = surveys.iter_mut().flat_map(Survey::repositories);
                let checked = repositories.try_for_each(|repository| self.check(repository, writer, warning));
                self.write_differences(writer, surveys, differences, began, &mut saved).and(checked)
            });
            self.turn.lock().iter_mut().for_each(|turn| turn.saved = std::mem::take(&mut saved));
        } else if had_jobs {
            for (_, difference) in differences.iter().filter(|(_, difference)| difference.is_certain()) {
                self.write(|writer, _| {
                    writer.add_once(Line::Uncertain(self.store.name_of(&difference.path)))
                });
            }
        }
    }

    fn write_differences(
        &self,
        writer: &mut Writer,
        surveys: &mut [Survey],
        mut differences: Vec<(usize, Difference)>,
        turn_began: SystemTime,
        saved: &mut HashSet<u64>,
    ) -> io::Result<()> {
        // If room runs out, old content matters more than new, and what git lacks more than what it has.
        differences.sort_by_key(|(_, difference)| difference.before.as_ref().is_some_and(Entry::is_in_git));
        let mut befores = Vec::new();
        for (survey, Difference { before, .. }) in &differences {
            let state = state_of(before.as_ref(), &mut surveys[*survey], writer)?;
            saved.extend(
                before.iter().filter(|_| matches!(state, State::File { .. })).map(|file| file.identity),
            );
            befores.push(state);
        }
        for ((survey, Difference { path, before: old, after }), mut before) in differences.iter().zip(befores)
        {
            let is_another_file =
                after.as_ref().is_some_and(|new| old.as_ref().is_none_or(|old| old.identity != new.identity));
            if is_another_file && path.symlink_metadata().is_ok_and(|file| file.is_file() && file.nlink() > 1)
            {
                writer.add(&Line::Borrowed(self.store.name_of(path)))?;
            }
            // Deleting a file that was moved here from a place that is not covered would delete its only copy.
            let is_unknown_file = after
                .as_ref()
                .is_some_and(|entry| matches!(entry.kind, Kind::File(_)) && !saved.contains(&entry.identity));
            if before == State::Absent && is_unknown_file && is_only_name_of_older_file(path, turn_began) {
                before = State::Unsaved { size: 0 };
            }
            let after = state_of(after.as_ref(), &mut surveys[*survey], writer)?;
            writer.add(&Line::Change { path: self.store.name_of(path), before, after })?;
        }
        Ok(())
    }

    /// Lends out the turn's record and warning. A store that cannot be written must not stop the work.
    fn write(&self, write: impl FnOnce(&mut Writer, &mut Option<String>) -> io::Result<()>) {
        let mut turn = self.turn.lock();
        let Some(Turn { label, writer, warning, .. }) = turn.as_mut() else { return };
        let begun = writer.take().map_or_else(|| self.store.begin(Header::of_turn(label.clone())), Ok);
        if let Err(error) = begun.and_then(|begun| write(writer.insert(begun), warning)) {
            let store = self.store.folder.display();
            *warning =
                Some(format!("Undo may not cover this turn, since {store} could not be written: {error}."));
        }
    }
}

/// Saves the entry's content in the record, if it can be had and there is room.
fn state_of(entry: Option<&Entry>, survey: &mut Survey, writer: &mut Writer) -> io::Result<State> {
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
}

fn is_only_name_of_older_file(path: &Path, than: SystemTime) -> bool {
    path.symlink_metadata()
        .is_ok_and(|file| file.nlink() == 1 && file.created().is_ok_and(|born| born < than))
}
