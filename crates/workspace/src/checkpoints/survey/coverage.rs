//! Which folders undo looks into.

use std::fs::{self, File, Metadata};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::build_folders::is_build_folder;
use crate::checkpoints::history::Store;
use crate::tree::{GitRules, is_history_folder};

/// An ignored folder up to this size is more likely notes or settings than output.
const MOST_IGNORED_ENTRIES: usize = 200;
const DEEPEST: usize = 100;

pub(super) struct Coverage {
    pub rules: GitRules,
    device: Option<u64>,
    /// Lathe's own data, should it lie in the project, and folders with a survey of their own.
    left_out: Vec<PathBuf>,
    /// Device and inode of the files that lathe's output is redirected to.
    own_outputs: Vec<(u64, u64)>,
}

impl Coverage {
    pub fn new(store: &Store, elsewhere: Vec<PathBuf>) -> Self {
        let output = |fd: BorrowedFd| {
            File::from(fd.try_clone_to_owned().ok()?).metadata().ok().map(|file| (file.dev(), file.ino()))
        };
        Self {
            rules: GitRules::new(&store.project),
            device: store.project.metadata().ok().map(|root| root.dev()),
            left_out: store
                .folder
                .ancestors()
                .take(2)
                .filter_map(|folder| folder.canonicalize().ok())
                .chain(elsewhere)
                .collect(),
            own_outputs: [output(std::io::stdout().as_fd()), output(std::io::stderr().as_fd())]
                .into_iter()
                .flatten()
                .collect(),
        }
    }

    pub fn is_own_output(&self, file: &Metadata) -> bool {
        self.own_outputs.contains(&(file.dev(), file.ino()))
    }

    pub fn covers(&mut self, folder: &Path, metadata: &Metadata) -> bool {
        self.device == Some(metadata.dev())
            && folder.components().count() <= DEEPEST
            && !self.left_out.iter().any(|known| known == folder)
            && !is_build_folder(folder, &mut self.rules)
            && !(self.rules.ignores(folder, true) && has_more_entries_than(folder, MOST_IGNORED_ENTRIES))
    }
}

/// Takes time by `most`, however large the folder is.
pub(super) fn has_more_entries_than(folder: &Path, most: usize) -> bool {
    let (mut folders, mut count) = (vec![folder.to_owned()], 0);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            count += 1;
            if count > most {
                return true;
            }
            let is_history = is_history_folder(&entry.file_name());
            folders.extend(
                (!is_history && entry.file_type().is_ok_and(|kind| kind.is_dir())).then(|| entry.path()),
            );
        }
    }
    false
}
