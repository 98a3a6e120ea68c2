//! The stored format. A record is `ID.jsonl`, a header and then lines, and `ID.content`, the bytes that
//! those refer to. Both are only ever added to, the content first, so they can be cut off anywhere.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::reverse::{Step, steps_by_path};
use super::state::{Name, Source, State};
use crate::checkpoints::TurnLabel;

const VERSION: u32 = 1;
pub(super) const LOG: &str = "jsonl";
pub(super) const CONTENT: &str = "content";
/// The extension of the folder that holds the repositories that a turn destroyed.
pub(super) const RESCUED: &str = "git";

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Turn,
    Undo,
    Redo,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    version: u32,
    pub(super) kind: Kind,
    /// The turn itself, or those that are undone or redone.
    pub turns: Vec<TurnLabel>,
    /// The ids of the records that this one takes back.
    pub(super) reverts: Vec<String>,
    /// What the project's folder is known by when it is renamed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) identity: Option<String>,
}

impl Header {
    pub fn of_turn(label: TurnLabel) -> Self {
        Self { version: VERSION, kind: Kind::Turn, turns: vec![label], reverts: Vec::new(), identity: None }
    }

    pub(super) fn reverting(records: &[Record], is_redo: bool) -> Self {
        Self {
            version: VERSION,
            kind: if is_redo { Kind::Redo } else { Kind::Undo },
            turns: turns_of(records),
            reverts: records.iter().map(Record::id).collect(),
            identity: None,
        }
    }
}

/// Paths are relative to the project when inside it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Line {
    Change {
        path: Name,
        before: State,
        after: State,
    },
    CommandBegan,
    CommandEnded(String),
    /// No changes of commands were looked for.
    Unwatched,
    /// None were looked for in this folder.
    Skipped(Name),
    /// It changed between commands, while a background job ran.
    Uncertain(Name),
    /// A command put a hard link to another file here.
    Borrowed(Name),
    /// A command made a commit or switched branches.
    HeadMoved,
    /// A command destroyed this `.git` folder. `copy` is its name among the rescued ones.
    Rescued {
        path: Name,
        copy: usize,
    },
    /// An undo or redo made all its changes. Until then, what it reverts still counts as in force.
    Finished,
}

pub(crate) struct Record {
    log: PathBuf,
    pub header: Header,
    pub(super) lines: Vec<Line>,
}

impl Record {
    /// `None` if it was pruned just now, or was cut off within its header.
    pub(super) fn load(log: PathBuf) -> io::Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let text = match fs::read(&log) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            text => text?,
        };
        let mut texts = text.lines();
        let first = texts.next().unwrap_or_default();
        if serde_json::from_slice(first).is_ok_and(|header: Versioned| header.version > VERSION) {
            return Err(io::Error::other(format!(
                "{} is from a newer lathe; upgrade to use it",
                log.display()
            )));
        }
        let Ok(header) = serde_json::from_slice(first) else { return Ok(None) };
        let mut lines: Vec<Line> = texts.filter_map(|line| serde_json::from_slice(line).ok()).collect();
        let contents: Arc<Path> = log.with_extension(CONTENT).into();
        for line in &mut lines {
            let Line::Change { before, after, .. } = line else { continue };
            for state in [before, after] {
                if let State::File { content, .. } = state {
                    content.source = Source::File(contents.clone());
                }
            }
        }
        Ok(Some(Self { log, header, lines }))
    }

    pub(super) fn id(&self) -> String {
        self.log.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(super) fn is_finished(&self) -> bool {
        matches!(self.lines.last(), Some(Line::Finished))
    }

    /// Whether files were changed, or may have been by a command whose changes are not known.
    pub(super) fn changed_files(&self) -> bool {
        let mut open_commands = 0;
        for line in &self.lines {
            match line {
                Line::Rescued { .. } | Line::Unwatched => return true,
                Line::CommandBegan => open_commands += 1,
                Line::CommandEnded(_) => open_commands -= 1,
                _ => {}
            }
        }
        let is_real = |step: &Step| step.before != step.after || matches!(step.before, State::Unsaved { .. });
        open_commands > 0
            || steps_by_path(Path::new(""), std::slice::from_ref(self)).values().flatten().any(is_real)
    }

    pub(super) fn moved_head(&self) -> bool {
        self.lines.iter().any(|line| matches!(line, Line::HeadMoved))
    }

    pub(super) fn has_content(&self) -> bool {
        self.log.with_extension(CONTENT).exists()
    }

    pub(super) fn is_being_written(&self) -> bool {
        is_locked(&self.log)
    }

    pub(super) fn borrowed(&self) -> impl Iterator<Item = &Name> {
        self.lines.iter().filter_map(|line| if let Line::Borrowed(path) = line { Some(path) } else { None })
    }

    /// Each destroyed `.git` folder, and where its copy is.
    pub(super) fn rescued(&self) -> impl Iterator<Item = (&Name, PathBuf)> {
        self.lines.iter().filter_map(|line| match line {
            Line::Rescued { path, copy } => {
                Some((path, self.log.with_extension(RESCUED).join(copy.to_string())))
            }
            _ => None,
        })
    }
}

/// Several attempts at one undo name the same turns.
pub(super) fn turns_of(records: &[Record]) -> Vec<TurnLabel> {
    let mut turns: Vec<_> = records.iter().map(|record| record.header.turns.as_slice()).collect();
    turns.dedup();
    turns.concat()
}

pub(super) fn is_locked(log: &Path) -> bool {
    File::open(log).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
