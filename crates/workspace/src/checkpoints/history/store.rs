//! Where records are kept, which of them are in force, and when they are thrown away.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use super::Target;
use super::record::{CONTENT, Header, Kind, LOG, RESCUED, Record, is_locked};
use super::state::Name;
use super::writer::Writer;
use crate::atomic;
use crate::checkpoints::{Limits, Wanted, survey};
use crate::open::small_text;

const CONTENT_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);
/// Logs outlive their content, so that a rewind can say that it reaches too far back.
const MOST_LOGS: usize = 2000;

/// One project's view of the store: `records/PROJECT/` holds its records.
#[derive(Clone)]
pub(crate) struct Store {
    pub folder: PathBuf,
    pub project: PathBuf,
    pub(in crate::checkpoints) limits: Limits,
    records: PathBuf,
    /// Bytes added since the last pruning.
    added: Arc<AtomicU64>,
}

impl Store {
    pub(in crate::checkpoints) fn new(folder: PathBuf, project: &Path, limits: Limits) -> Self {
        let records = folder.join("records").join(Self::key_of(project));
        Self { folder, project: project.to_owned(), limits, records, added: Arc::default() }
    }

    /// The same records, as seen from an added folder.
    pub fn with_project(&self, folder: &Path) -> Self {
        Self { project: folder.to_owned(), ..self.clone() }
    }

    /// A file name that stands for `path`.
    pub fn key_of(path: &Path) -> String {
        format!("{:.24}", blake3::hash(path.as_os_str().as_bytes()).to_hex().as_str())
    }

    pub fn make_private(folder: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)
    }

    pub fn name_of(&self, path: &Path) -> Name {
        path.strip_prefix(&self.project).unwrap_or(path).to_owned().into()
    }

    /// A new record. Its id is the time, moved on if need be so that it sorts after every other.
    pub fn begin(&self, mut header: Header) -> io::Result<Writer> {
        Self::make_private(&self.records)?;
        header.identity = self.identity();
        if let Some(identity) = &header.identity
            && self.last_key(identity) != Self::key_of(&self.project)
        {
            self.follow_rename()?;
            self.note_key(identity)?;
        }
        let newest = logs_in(&self.records).filter_map(|log| id_of(&log)).max();
        let mut id = id_at(SystemTime::now()).max(newest.unwrap_or(0));
        loop {
            id += 1;
            match Writer::create(self.records.join(format!("{id:020}.{LOG}")), &header, self.limits.turn) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                created => return created,
            }
        }
    }

    /// The inode alone would not do, since a new folder may be given that of a deleted one.
    fn identity(&self) -> Option<String> {
        let folder = self.project.metadata().ok()?;
        Some(format!("{}-{}", folder.ino(), id_at(folder.created().ok()?)))
    }

    /// The key that the folder with this identity had when it was last used. Empty if it never was.
    fn last_key(&self, identity: &str) -> String {
        small_text(&self.folder.join("identities").join(identity), 64)
    }

    fn note_key(&self, identity: &str) -> io::Result<()> {
        atomic::replace(
            &self.folder.join("identities").join(identity),
            Self::key_of(&self.project).as_bytes(),
        )
    }

    /// Fetches the records that this folder made under another name.
    fn follow_rename(&self) -> io::Result<()> {
        let Some(identity) = self.identity() else { return Ok(()) };
        let key = self.last_key(&identity);
        if key.is_empty() || key == Self::key_of(&self.project) {
            return Ok(());
        }
        Self::make_private(&self.records)?;
        for log in logs_in(&self.records.with_file_name(key)) {
            if Record::load(log.clone())?
                .is_some_and(|record| record.header.identity.as_ref() == Some(&identity))
            {
                // The log goes last, so that the next call finishes a move that was cut short.
                for part in [RESCUED, CONTENT, LOG].map(|extension| log.with_extension(extension)) {
                    match fs::rename(&part, self.records.join(part.file_name().unwrap_or_default())) {
                        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                        moved => moved?,
                    }
                }
            }
        }
        self.note_key(&identity)
    }

    /// Waits until no other process is reverting anything in this project.
    pub(super) fn lock(&self) -> io::Result<Option<File>> {
        self.follow_rename()?;
        let Ok(folder) = File::open(&self.records) else { return Ok(None) };
        folder.lock()?;
        Ok(Some(folder))
    }

    /// Oldest first.
    pub(super) fn select(&self, target: Target) -> io::Result<Vec<Record>> {
        match target {
            Target::NewestTurn => {
                self.in_force(1, 0, |record| record.header.kind == Kind::Turn && record.changed_files())
            }
            Target::NewestUndo => self.newest_undo(),
            Target::Turns(wanted) => self.turns(wanted),
        }
    }

    /// With the attempts at it that were cut short, since those have made some of its changes.
    fn newest_undo(&self) -> io::Result<Vec<Record>> {
        let is_undo = |record: &Record| record.header.kind == Kind::Undo;
        let Some(newest) = self.in_force(1, 0, is_undo)?.pop() else { return Ok(Vec::new()) };
        let reverted = &newest.header.reverts;
        let since = reverted.last().and_then(|id| id.parse().ok()).unwrap_or(0);
        self.in_force(usize::MAX, since, |record| is_undo(record) && record.header.reverts == *reverted)
    }

    /// The `wanted` turns that changed files and are not undone, oldest first.
    pub fn turns(&self, wanted: Wanted) -> io::Result<Vec<Record>> {
        self.in_force(usize::MAX, 0, |record| {
            record.header.kind == Kind::Turn
                && record.header.turns.iter().any(wanted)
                && record.changed_files()
        })
    }

    /// Whether a turn after `record` made a commit or switched branches.
    pub(super) fn head_moved_after(&self, record: &Record) -> io::Result<bool> {
        let next = record.id().parse().map_or(0, |id: u128| id.saturating_add(1));
        Ok(!self.in_force(1, next, Record::moved_head)?.is_empty())
    }

    /// The undos and redos since `time` that still stand, oldest first.
    pub fn reversals_since(&self, time: SystemTime) -> io::Result<Vec<Record>> {
        self.in_force(usize::MAX, id_at(time), |record| record.header.kind != Kind::Turn)
    }

    /// The newest `most` of the `wanted` records from `first_id` on that no record in force reverts, oldest first.
    fn in_force(
        &self,
        most: usize,
        first_id: u128,
        wanted: impl Fn(&Record) -> bool,
    ) -> io::Result<Vec<Record>> {
        self.follow_rename()?;
        let mut logs: Vec<_> = logs_in(&self.records).filter(|log| id_of(log) >= Some(first_id)).collect();
        logs.sort_unstable();
        let (mut reverted, mut found) = (HashSet::new(), Vec::new());
        while found.len() < most
            && let Some(log) = logs.pop()
        {
            let Some(record) = Record::load(log)?.filter(|record| !reverted.contains(&record.id())) else {
                continue;
            };
            if record.is_finished() {
                reverted.extend(record.header.reverts.clone());
            }
            found.extend(Some(record).filter(&wanted));
        }
        found.reverse();
        Ok(found)
    }

    pub fn prune_if_due(&self, added: u64) {
        if self.added.fetch_add(added, Relaxed) + added > self.limits.store / 64 {
            self.prune();
        }
    }

    /// Throws away the oldest of every project's records until the rest fit. The newest always stays.
    pub fn prune(&self) {
        self.added.store(0, Relaxed);
        let projects = fs::read_dir(self.folder.join("records")).into_iter().flatten().flatten();
        let mut logs: Vec<_> = projects.flat_map(|project| logs_in(&project.path())).collect();
        logs.sort_unstable_by(|a, b| b.file_name().cmp(&a.file_name()));
        let size_of = |path: &Path| path.metadata().map_or(0, |metadata| metadata.len());
        let (mut log_bytes, mut bytes) = (0, 0);
        for (newer, log) in logs.iter().enumerate() {
            let Ok(metadata) = log.metadata() else { continue };
            let (content, rescued) = (log.with_extension(CONTENT), log.with_extension(RESCUED));
            log_bytes += metadata.len();
            bytes += metadata.len() + size_of(&content);
            let is_old =
                metadata.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > CONTENT_LIFE));
            let is_surplus = newer >= MOST_LOGS || log_bytes > self.limits.store / 16;
            // A rescued repository may be the only copy of its history, so only age removes it.
            let must_go =
                is_old || newer > 0 && (is_surplus || bytes > self.limits.store) && !rescued.exists();
            if must_go && (is_surplus || content.exists()) && !is_locked(log) {
                let _ = (fs::remove_dir_all(rescued), fs::remove_file(content));
                if is_surplus {
                    let _ = fs::remove_file(log);
                }
            }
        }
        survey::prune_mirrors(self);
    }
}

fn id_at(time: SystemTime) -> u128 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos()
}

fn id_of(log: &Path) -> Option<u128> {
    log.file_stem()?.to_str()?.parse().ok()
}

fn logs_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == LOG))
}
