//! A second name for every file in a `.git` folder, so that deleting the folder destroys nothing.
//!
//! Git replaces its files and never rewrites them, so hard links keep them and take no space. Across file
//! systems they are copied, up to a limit. A mirror belongs to one process at a time, and is then reused.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, DirEntry, File};
use std::io;
use std::os::unix::fs::{DirEntryExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::checkpoints::history::Store;
use crate::stamp;

const MOST_COPIED_BYTES: u64 = 512 << 20;
const MOST_IDLE_MIRRORS: usize = 8;
const IDLE_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

pub(super) struct Mirror {
    /// An empty git repository of lathe's own, with the mirrored files in `copy`.
    pub home: PathBuf,
    _claim: File,
    sync: Sync,
}

impl Mirror {
    pub fn claim(store: &Store, original: &Path) -> io::Result<Self> {
        for number in 0..100 {
            let home = store.folder.join("mirrors").join(format!("{}-{number}", Store::key_of(original)));
            Store::make_private(&home)?;
            let Some(claim) = lock(&home) else { continue };
            claim.set_modified(SystemTime::now())?;
            ["refs", "copy/objects"].iter().try_for_each(|folder| fs::create_dir_all(home.join(folder)))?;
            fs::write(home.join("HEAD"), "ref: refs/heads/none\n")?;
            let sync = Sync::new(original, &home.join("copy"), MOST_COPIED_BYTES);
            return Ok(Self { home, _claim: claim, sync });
        }
        Err(io::Error::other("every mirror is in use"))
    }

    pub fn copy(&self) -> &Path {
        &self.sync.to
    }

    /// Looks only into folders that have changed.
    pub fn update(&mut self) -> io::Result<()> {
        let is_current = |folder: &Path, stamp: &Option<u64>| {
            self.sync.from.join(folder).metadata().is_ok_and(|now| *stamp == Some(stamp::of(&now)))
        };
        let changed: Vec<_> = self
            .sync
            .stamps
            .iter()
            .filter(|(folder, stamp)| !is_current(folder, stamp))
            .map(|(folder, _)| folder.clone())
            .collect();
        changed.iter().try_for_each(|folder| self.sync.folder(folder))?;
        // From now on the survey may count on an object, even if git drops it.
        self.sync.keeps_objects = true;
        Ok(())
    }
}

/// Recreates `from` at `to`, with hard links where it can.
pub(crate) fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    Sync::new(from, to, u64::MAX).folder(Path::new(""))
}

struct Sync {
    from: PathBuf,
    to: PathBuf,
    /// Each folder, relative to both, with its stamp if that is sure to change when its entries do.
    stamps: BTreeMap<PathBuf, Option<u64>>,
    keeps_objects: bool,
    bytes_left_to_copy: u64,
}

impl Sync {
    fn new(from: &Path, to: &Path, bytes_left_to_copy: u64) -> Self {
        let stamps = [(PathBuf::new(), None)].into();
        Self { from: from.to_owned(), to: to.to_owned(), stamps, keeps_objects: false, bytes_left_to_copy }
    }

    /// Brings one folder up to date, and any in it that are new.
    fn folder(&mut self, folder: &Path) -> io::Result<()> {
        let (from, to) = (self.from.join(folder), self.to.join(folder));
        let Some(metadata) = from.symlink_metadata().ok().filter(fs::Metadata::is_dir) else {
            self.stamps.retain(|known, _| known != folder || known.as_os_str().is_empty());
            return Ok(());
        };
        self.stamps.insert(folder.to_owned(), None);
        fs::create_dir_all(&to)?;
        let holds_objects = holds_objects(folder);
        let mut stale: HashMap<_, _> =
            fs::read_dir(&to)?.flatten().map(|entry| (entry.file_name(), entry)).collect();
        for entry in fs::read_dir(&from)?
            .flatten()
            .filter(|entry| !entry.file_name().as_encoded_bytes().ends_with(b".lock"))
        {
            let (name, kind) = (entry.file_name(), entry.file_type()?);
            let copy = stale.remove(&name);
            let is_current = |copy: &DirEntry| {
                copy.file_type().is_ok_and(|own| own == kind)
                    && (kind.is_dir() || holds_objects || is_copy_of(copy, &entry))
            };
            let copy = match copy {
                Some(copy) if !is_current(&copy) => remove(&copy).map(|()| None)?,
                copy => copy,
            };
            if kind.is_dir() && (copy.is_none() || !self.stamps.contains_key(&folder.join(&name))) {
                self.folder(&folder.join(name))?;
            } else if copy.is_none() {
                match self.duplicate(&entry, &to.join(name)) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    duplicated => duplicated?,
                }
            }
        }
        let is_kept = |entry: &&DirEntry| {
            self.keeps_objects && (holds_objects || self::holds_objects(&folder.join(entry.file_name())))
        };
        stale.values().filter(|entry| !is_kept(entry)).try_for_each(remove)?;
        self.stamps.insert(folder.to_owned(), stamp::settled(&metadata));
        Ok(())
    }

    fn duplicate(&mut self, entry: &DirEntry, to: &Path) -> io::Result<()> {
        let (from, kind) = (entry.path(), entry.file_type()?);
        if kind.is_symlink() {
            return symlink(from.read_link()?, to);
        }
        if !kind.is_file() || fs::hard_link(&from, to).is_ok() {
            return Ok(());
        }
        let metadata = entry.metadata()?;
        self.bytes_left_to_copy =
            self.bytes_left_to_copy.checked_sub(metadata.len()).ok_or(io::ErrorKind::FileTooLarge)?;
        let unfinished = to.with_added_extension("lock");
        fs::copy(&from, &unfinished)?;
        File::open(&unfinished)?.set_modified(metadata.modified()?)?;
        fs::rename(unfinished, to)
    }
}

/// Files there are named for their content, so one that exists is current.
fn holds_objects(folder: &Path) -> bool {
    folder.parent() == Some(Path::new("objects")) && !folder.ends_with("info")
}

/// A small file, such as a branch's, can change without a change in size or time.
fn is_copy_of(copy: &DirEntry, original: &DirEntry) -> bool {
    let look = |entry: &DirEntry| {
        entry.metadata().ok().filter(|file| file.len() > 4096).map(|file| (file.len(), file.modified().ok()))
    };
    copy.ino() == original.ino() || look(copy).is_some_and(|copy| Some(copy) == look(original))
}

fn remove(entry: &DirEntry) -> io::Result<()> {
    if entry.file_type()?.is_dir() { fs::remove_dir_all(entry.path()) } else { fs::remove_file(entry.path()) }
}

fn lock(folder: &Path) -> Option<File> {
    let file = File::open(folder).ok()?;
    file.try_lock().ok()?;
    // Whoever held the lock before may have removed the folder.
    (file.metadata().ok()?.ino() == folder.metadata().ok()?.ino()).then_some(file)
}

/// Mirrors that no process holds are kept only to save time. The least recently used go first.
pub(crate) fn prune_mirrors(store: &Store) {
    let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    let age = |entry: &DirEntry| {
        entry.metadata().ok().and_then(|folder| folder.modified().ok()?.elapsed().ok()).unwrap_or_default()
    };
    let mut mirrors: Vec<_> =
        entries(store.folder.join("mirrors")).map(|entry| (age(&entry), entry.path())).collect();
    mirrors.sort_unstable();
    let mut own_bytes = 0;
    for (newer, (age, home)) in mirrors.into_iter().enumerate() {
        let packs = entries(home.join("copy/objects/pack")).filter_map(|pack| pack.metadata().ok());
        own_bytes += packs.filter(|pack| pack.nlink() == 1).map(|pack| pack.len()).sum::<u64>();
        let is_surplus = newer >= MOST_IDLE_MIRRORS || age > IDLE_LIFE || own_bytes > MOST_COPIED_BYTES;
        if is_surplus && let Some(_claim) = lock(&home) {
            let _ = fs::remove_dir_all(home);
        }
    }
}
