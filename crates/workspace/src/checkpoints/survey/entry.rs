//! What the survey knows about one file, link or folder.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::git::ObjectId;
use crate::stamp;

#[derive(Clone)]
pub(crate) struct Entry {
    pub kind: Kind,
    pub mode: u32,
    pub size: u64,
    /// The same for a file however it is renamed.
    pub identity: u64,
    /// Changes whenever the file does, unless the entry is `racy`.
    pub(super) stamp: u64,
    pub(super) racy: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Kind {
    Folder,
    /// A folder that is not looked into.
    Skipped,
    Link(Box<PathBuf>),
    File(Saved),
}

/// Where a file's content can be had once the file is gone.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Saved {
    NotYet,
    No,
    Shelved { offset: u64, length: u64 },
    InGit { repository: u8, id: ObjectId },
}

impl Entry {
    pub fn is_in_git(&self) -> bool {
        matches!(self.kind, Kind::File(Saved::InGit { .. }))
    }

    pub(super) fn is_unsaved(&self) -> bool {
        self.kind == Kind::File(Saved::NotYet)
    }

    pub(super) fn new(kind: Kind, metadata: &Metadata) -> Self {
        let is_file = matches!(kind, Kind::File(_));
        Self {
            mode: metadata.mode() & 0o7777,
            size: if is_file { metadata.len() } else { 0 },
            identity: stamp::digest((metadata.ino(), metadata.created().ok())),
            stamp: if is_file { stamp::of(metadata) } else { 0 },
            racy: is_file && stamp::is_racy(metadata),
            kind,
        }
    }
}

pub(crate) struct Difference {
    pub path: PathBuf,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

impl Difference {
    pub fn is_of_folders(&self) -> bool {
        self.before.iter().chain(&self.after).all(|entry| matches!(entry.kind, Kind::Folder | Kind::Skipped))
    }

    /// Otherwise only the content can tell whether anything changed.
    pub fn is_certain(&self) -> bool {
        let (Some(before), Some(after)) = (&self.before, &self.after) else { return true };
        !matches!((&before.kind, &after.kind), (Kind::File(_), Kind::File(_))) || before.stamp != after.stamp
    }
}
