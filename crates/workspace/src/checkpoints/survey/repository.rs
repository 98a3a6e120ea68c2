//! A git repository in or around the project: a source of old content, and a history to keep safe.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::git::{BlobReader, Blobs, Git, ObjectId};
use super::mirror::Mirror;
use crate::checkpoints::history::Store;

/// A repository that has lost one of these, or has a new one in its place, was destroyed.
const VITAL_FOLDERS: [&str; 3] = ["objects", "objects/pack", "refs"];
/// Some thousands of files.
const LARGE_INDEX_BYTES: u64 = 256 << 10;

pub(crate) struct Repository {
    top: PathBuf,
    /// Holds the index and HEAD. In a linked worktree this is not `data`.
    own_data: PathBuf,
    data: PathBuf,
    /// Data outside the project is out of a command's way, and is not mirrored.
    is_in_project: bool,
    is_mirrored: bool,
    mirror: Mirror,
    git: Git,
    reader: Option<BlobReader>,
    /// Open, so that their inode numbers cannot be given to new folders.
    vital_folders: Vec<(PathBuf, File)>,
    head_log_length: u64,
}

impl Repository {
    pub(super) fn open(store: &Store, top: &Path) -> Option<Self> {
        let crate::git::Repository { git_folder, shared_folder: data, .. } = crate::git::Repository::at(top)?;
        let own_data = git_folder.canonicalize().ok().filter(|_| data.join("objects").is_dir())?;
        let mirror = Mirror::claim(store, &data).ok()?;
        let git = Git {
            home: mirror.home.clone(),
            objects: [mirror.copy().join("objects"), data.join("objects")],
            index: own_data.join("index"),
            top: top.to_owned(),
            folder: if top.starts_with(&store.project) { top } else { &store.project }.to_owned(),
        };
        let is_in_project = data.starts_with(&store.project);
        let (top, vital_folders) = (top.to_owned(), Vec::new());
        let mut repository = Self {
            top,
            own_data,
            data,
            is_in_project,
            is_mirrored: false,
            mirror,
            git,
            reader: None,
            vital_folders,
            head_log_length: 0,
        };
        repository.update_mirror();
        Some(repository)
    }

    pub(super) fn top(&self) -> &Path {
        &self.top
    }

    /// The `.git` folder.
    pub fn data(&self) -> &Path {
        &self.data
    }

    pub(super) fn update_mirror(&mut self) {
        self.take_head_move();
        self.vital_folders.clear();
        if !self.is_in_project || !self.data.join("HEAD").exists() {
            return;
        }
        self.is_mirrored = self.mirror.update().is_ok();
        // A submodule's data lies within that of its parent, and comes back with it.
        if self.data == self.top.join(".git") {
            let open = |name| Some((self.data.join(name), File::open(self.data.join(name)).ok()?));
            self.vital_folders = VITAL_FOLDERS.into_iter().filter_map(open).collect();
        }
    }

    /// Whether the repository was destroyed since the mirror was updated. Says so once.
    pub fn take_wipe(&mut self) -> bool {
        let inode = |metadata: io::Result<fs::Metadata>| metadata.ok().map(|folder| folder.ino());
        let is_lost = |(path, held): &(PathBuf, File)| {
            inode(path.metadata()) != inode(held.metadata()) || !self.data.join("HEAD").exists()
        };
        self.vital_folders.iter().any(is_lost) && !std::mem::take(&mut self.vital_folders).is_empty()
    }

    /// Whether there was a commit, reset or checkout since the last call.
    pub fn take_head_move(&mut self) -> bool {
        let length = self.own_data.join("logs/HEAD").metadata().map_or(0, |log| log.len());
        // A log that is gone went with its repository.
        std::mem::replace(&mut self.head_log_length, length) != length && length > 0
    }

    /// What the `.git` folder held before the command, if it could be kept whole.
    pub fn mirror(&self) -> Option<&Path> {
        self.is_mirrored.then(|| self.mirror.copy())
    }

    pub(super) fn blob(&mut self, id: ObjectId) -> io::Result<Vec<u8>> {
        let mut reader = self.reader.take().map_or_else(|| self.git.blob_reader(), Ok)?;
        let blob = reader.read(id)?;
        self.reader = Some(reader);
        Ok(blob)
    }

    /// What git has of the files with `wanted` stamps. Without git, nothing.
    pub(super) fn blobs(&self, wanted: impl Fn(u64) -> bool) -> Blobs {
        self.git.blobs(wanted).unwrap_or_default()
    }

    /// Whether it has so many files that git is sure to be asked about them.
    pub(super) fn is_large(&self) -> bool {
        self.git.index.metadata().is_ok_and(|index| index.len() > LARGE_INDEX_BYTES)
    }
}
