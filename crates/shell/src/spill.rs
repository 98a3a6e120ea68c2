//! Files that hold output too long to show. Their size and their number are capped.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Mutex;

use crate::{JobId, lock};

const FILE_MEGABYTES: usize = 16;
const MOST_FILES: usize = 32;

pub struct SpillFolder {
    path: PathBuf,
    files: Mutex<VecDeque<PathBuf>>,
}

impl SpillFolder {
    pub fn new(path: PathBuf) -> Self {
        Self { path, files: Mutex::default() }
    }

    /// Makes room by removing the oldest file.
    pub fn create(&self, job: JobId) -> Spill {
        let path = self.path.join(format!("{job}.log"));
        let mut files = lock(&self.files);
        files.push_back(path.clone());
        if files.len() > MOST_FILES {
            let _ = files.pop_front().map(fs::remove_file);
        }
        Spill { file: File::create_new(&path).ok(), path, room: FILE_MEGABYTES << 20 }
    }
}

pub struct Spill {
    path: PathBuf,
    /// `None` after a failure, such as a full disk.
    file: Option<File>,
    room: usize,
}

impl Spill {
    pub fn append(&mut self, bytes: &[u8]) {
        let kept = &bytes[..bytes.len().min(self.room)];
        self.room -= kept.len();
        self.file.take_if(|file| file.write_all(kept).is_err());
    }

    /// Where the model can find what was left out.
    pub fn whereabouts(&self) -> String {
        let path = self.path.display();
        match (&self.file, self.room) {
            (None, _) => "the output could not be saved".to_owned(),
            (Some(_), 0) => format!("the first {FILE_MEGABYTES} MB are in {path}"),
            (Some(_), _) => format!("the whole output is in {path}"),
        }
    }
}
