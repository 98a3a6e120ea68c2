//! What the model has seen of each file. Only that may be thrown away.

use std::ops::Range;
use std::path::Path;

use crate::{Excerpt, Workspace};

/// Marks, in a session's log, a file that was not seen whole.
const PART: &str = "part of ";

pub(crate) struct Seen {
    content: blake3::Hash,
    /// Line numbers, in order. The last range has no end until the end of the file was shown.
    unseen: Vec<Range<usize>>,
}

/// How well the model knows a file.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Knowledge {
    Unread,
    Stale,
    Part { first_unseen: usize },
    Whole,
}

impl Seen {
    fn whole(content: blake3::Hash) -> Self {
        Self { content, unseen: Vec::new() }
    }

    /// Which lines were seen is not known, so none counts.
    fn part(content: blake3::Hash) -> Self {
        Self { content, unseen: std::iter::once(1..usize::MAX).collect() }
    }

    fn add(&mut self, shown: Range<usize>) {
        let around = |lines: &Range<usize>| {
            [lines.start..lines.end.min(shown.start), lines.start.max(shown.end)..lines.end]
        };
        self.unseen = self.unseen.iter().flat_map(around).filter(|lines| !lines.is_empty()).collect();
    }
}

impl Workspace {
    /// The model is shown `excerpt`, from `first_line` on, of a file with this `content`.
    pub(crate) fn note_read(&self, path: &Path, content: blake3::Hash, first_line: usize, excerpt: &Excerpt) {
        let mut reads = self.reads.lock();
        let mut seen =
            reads.remove(path).filter(|seen| seen.content == content).unwrap_or(Seen::part(content));
        let end = if excerpt.more { first_line + excerpt.lines } else { usize::MAX };
        let mut start = first_line;
        for stop in excerpt.cut_lines.iter().copied().chain([end]) {
            seen.add(start..stop);
            start = stop.saturating_add(1);
        }
        reads.insert(path.to_owned(), seen);
    }

    /// The model has itself changed a file to `content`, which tells it no more than it knew.
    pub(crate) fn note_change(&self, path: &Path, content: &[u8], knowledge: Knowledge) {
        let seen = match knowledge {
            Knowledge::Whole => Seen::whole,
            Knowledge::Part { .. } => Seen::part,
            Knowledge::Unread | Knowledge::Stale => return,
        };
        self.reads.lock().insert(path.to_owned(), seen(blake3::hash(content)));
    }

    pub(crate) fn knowledge(&self, path: &Path, content: &[u8]) -> Knowledge {
        let content = blake3::hash(content);
        match self.reads.lock().get(path) {
            None => Knowledge::Unread,
            Some(seen) if seen.content != content => Knowledge::Stale,
            Some(seen) => seen
                .unseen
                .first()
                .map_or(Knowledge::Whole, |lines| Knowledge::Part { first_unseen: lines.start }),
        }
    }

    /// Stands for what the model last saw at `path`.
    pub fn last_read(&self, path: &Path) -> Option<String> {
        let reads = self.reads.lock();
        let seen = reads.get(path)?;
        Some(format!("{}{}", if seen.unseen.is_empty() { "" } else { PART }, seen.content))
    }

    /// For another conversation, whose model has seen these files, as [`Self::last_read`] gave them.
    pub fn recall_reads<'a>(&self, reads: impl IntoIterator<Item = (&'a str, &'a str)>) {
        let parse = |(path, text): (&str, &str)| {
            let seen = match text.strip_prefix(PART) {
                Some(content) => Seen::part(content.parse().ok()?),
                None => Seen::whole(text.parse().ok()?),
            };
            Some((self.absolute(path), seen))
        };
        *self.reads.lock() = reads.into_iter().filter_map(parse).collect();
    }
}
