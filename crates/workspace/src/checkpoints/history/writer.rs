//! Adding to a record.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::record::{CONTENT, Header, Line, RESCUED};
use super::state::{Content, Name, Source, State};
use crate::checkpoints::survey::copy_folder;

/// Holds the record's lock, which keeps other processes from undoing or pruning it.
pub(crate) struct Writer {
    path: PathBuf,
    log: Appender,
    content: Appender,
    most_content: u64,
    offsets: HashMap<blake3::Hash, u64>,
    said_once: HashSet<Vec<u8>>,
    rescued: usize,
}

impl Writer {
    pub(super) fn create(path: PathBuf, header: &Header, most_content: u64) -> io::Result<Self> {
        let mut log = Appender::create(&path)?;
        log.file.lock()?;
        let content =
            log.append(&json_line(header)?).and_then(|_| Appender::create(&path.with_extension(CONTENT)));
        let content = content.inspect_err(|_| drop(std::fs::remove_file(&path)))?;
        Ok(Self {
            path,
            log,
            content,
            most_content,
            offsets: HashMap::new(),
            said_once: HashSet::new(),
            rescued: 0,
        })
    }

    pub fn add(&mut self, line: &Line) -> io::Result<()> {
        self.log.append(&json_line(line)?).map(drop)
    }

    /// Adds a remark, unless it was made before or there are more than anyone would read.
    pub fn add_once(&mut self, line: Line) -> io::Result<()> {
        if self.said_once.len() < 10_000 && self.said_once.insert(json_line(&line)?) {
            self.add(&line)
        } else {
            Ok(())
        }
    }

    pub fn has_room(&self, bytes: u64) -> bool {
        self.content.length + bytes <= self.most_content
    }

    pub fn content_bytes(&self) -> u64 {
        self.content.length
    }

    /// Saves a file of the turn, if there is room.
    pub fn file(&mut self, bytes: &[u8], mode: u32) -> io::Result<State> {
        let size = bytes.len() as u64;
        Ok(if self.has_room(size) {
            State::File { mode, content: self.save(bytes)? }
        } else {
            State::Unsaved { size }
        })
    }

    /// `state`, with its content in this record whatever room that takes.
    pub(super) fn adopt(&mut self, state: &State) -> io::Result<State> {
        match state {
            State::File { mode, content } => {
                Ok(State::File { mode: *mode, content: self.save(&content.bytes()?)? })
            }
            other => Ok(other.clone()),
        }
    }

    fn save(&mut self, bytes: &[u8]) -> io::Result<Content> {
        let hash = blake3::hash(bytes);
        let offset = self.offsets.get(&hash).copied().map_or_else(|| self.content.append(bytes), Ok)?;
        self.offsets.insert(hash, offset);
        let source = Source::File(self.path.with_extension(CONTENT).into());
        Ok(Content { hash: hash.to_string(), offset, length: bytes.len() as u64, source })
    }

    /// Keeps the `mirror` of the `.git` folder that was at `path`.
    pub fn rescue(&mut self, path: Name, mirror: &Path) -> io::Result<()> {
        self.rescued += 1;
        copy_folder(mirror, &self.path.with_extension(RESCUED).join(self.rescued.to_string()))?;
        self.add(&Line::Rescued { path, copy: self.rescued })
    }

    pub(super) fn discard(&self) {
        let _ = (std::fs::remove_file(&self.path), std::fs::remove_file(self.path.with_extension(CONTENT)));
    }

    /// Lets the record be undone. Remarks may still be added.
    pub fn release(&self) {
        let _ = self.log.file.unlock();
    }
}

impl Drop for Writer {
    /// Closing is not enough: a child process that is being started holds the file open for a moment.
    fn drop(&mut self) {
        self.release();
    }
}

fn json_line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

/// A write that fails gives its room back, since the disk may be the project's too.
struct Appender {
    file: File,
    length: u64,
}

impl Appender {
    fn create(path: &Path) -> io::Result<Self> {
        Ok(Self { file: File::options().write(true).create_new(true).mode(0o600).open(path)?, length: 0 })
    }

    /// Returns where the bytes begin.
    fn append(&mut self, bytes: &[u8]) -> io::Result<u64> {
        let offset = self.length;
        self.file.write_all_at(bytes, offset).inspect_err(|_| drop(self.file.set_len(offset)))?;
        self.length += bytes.len() as u64;
        Ok(offset)
    }
}
