//! Copies of files, in one nameless file that the system removes however lathe ends.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::entry::{Entry, Kind, Saved};
use crate::open::open_without_waiting;

/// Less waste than this is not worth a rewrite.
const TOLERATED_WASTE: u64 = if cfg!(test) { 100 } else { 32 << 20 };

pub(super) struct Shelf {
    folder: PathBuf,
    file: Option<File>,
    length: u64,
    /// Copies of what files no longer hold.
    waste: u64,
}

impl Shelf {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), file: tempfile::tempfile_in(folder).ok(), length: 0, waste: 0 }
    }

    pub fn bytes(&self) -> u64 {
        self.length - self.waste
    }

    /// How large it may grow. The disk may be the project's too, so half of the free room is left alone.
    pub fn room(&self) -> u64 {
        let disk = rustix::fs::statvfs(&self.folder).ok().filter(|disk| disk.f_blocks > 0);
        disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize).midpoint(self.bytes()))
    }

    /// Copies the file at `path`, unless it has grown beyond `most` bytes.
    pub fn put(&mut self, path: &Path, most: u64) -> io::Result<Saved> {
        let mut bytes = Vec::with_capacity(16 << 10);
        let length = open_without_waiting(path)?.take(most + 1).read_to_end(&mut bytes)? as u64;
        Ok(if length > most { Saved::No } else { Saved::Shelved { offset: self.append(&bytes)?, length } })
    }

    pub fn get(&self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.file()?.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }

    /// The entry's copy can still be read until the next compaction.
    pub fn release(&mut self, entry: &Entry) {
        if let Kind::File(Saved::Shelved { length, .. }) = entry.kind {
            self.waste += length;
        }
    }

    /// `copies` gives the offset and length of each copy that is still in use.
    pub fn compact_if_due<'a>(&mut self, copies: impl Iterator<Item = (&'a mut u64, u64)>) {
        if self.waste <= TOLERATED_WASTE.max(self.bytes()) {
            return;
        }
        let mut fresh = Self::new(&self.folder);
        let moves = copies.map(|(offset, length)| Ok((fresh.append(&self.get(*offset, length)?)?, offset)));
        if let Ok(moves) = moves.collect::<io::Result<Vec<_>>>() {
            moves.into_iter().for_each(|(new, offset)| *offset = new);
            *self = fresh;
        }
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<u64> {
        let offset = self.length;
        self.file()?.write_all_at(bytes, offset)?;
        self.length += bytes.len() as u64;
        Ok(offset)
    }

    fn file(&self) -> io::Result<&File> {
        self.file.as_ref().ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}
