//! `/tmp`, which models name whatever `$TMPDIR` says. It also holds other programs' files and sockets, so a
//! session gets only the names that were free when it first wrote to them.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Component, Path, PathBuf};

use parking_lot::Mutex;

/// Each entry of someone else's takes a mount to protect.
const MOST_FOREIGN: usize = 2_000;

pub struct SharedTemp {
    folder: PathBuf,
    claimed: Mutex<BTreeSet<PathBuf>>,
}

impl SharedTemp {
    pub fn new(folder: &Path) -> Self {
        Self {
            folder: folder.canonicalize().unwrap_or_else(|_| folder.to_owned()),
            claimed: Mutex::default(),
        }
    }

    /// Whether the resolved `path` is under a name that is free, or is this session's.
    pub fn is_ours(&self, path: &Path) -> bool {
        self.entry_of(path).is_some_and(|entry| is_free(&entry) || self.claimed.lock().contains(&entry))
    }

    /// Takes the name that the resolved `path` is under, if it is free.
    pub fn claim(&self, path: &Path) {
        self.claimed.lock().extend(self.entry_of(path).filter(|entry| is_free(entry)));
    }

    /// Makes the file for a command that could not, if it is to be directly in the folder.
    pub fn make_file(&self, path: &Path) {
        if self.entry_of(path).is_some_and(|entry| entry == path) {
            let _ = File::create_new(path);
        }
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn claimed(&self) -> Vec<PathBuf> {
        self.claimed.lock().iter().cloned().collect()
    }

    /// `None` if they are too many, or cannot be listed.
    pub(super) fn foreign(&self) -> Option<Vec<PathBuf>> {
        let claimed = self.claimed.lock();
        let entries = self.folder.read_dir().ok()?.flatten();
        // Nothing can be mounted on a symlink, and its target has a rule of its own.
        let paths = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
        let foreign = paths.map(|entry| entry.path()).filter(|path| !claimed.contains(path));
        Some(foreign.take(MOST_FOREIGN).collect::<Vec<_>>()).filter(|all| all.len() < MOST_FOREIGN)
    }

    fn entry_of(&self, path: &Path) -> Option<PathBuf> {
        let Component::Normal(name) = path.strip_prefix(&self.folder).ok()?.components().next()? else {
            return None;
        };
        let is_one_name = !name.to_str()?.contains(['*', '?', '[', '{']);
        is_one_name.then(|| self.folder.join(name))
    }
}

fn is_free(entry: &Path) -> bool {
    entry.symlink_metadata().is_err()
}
