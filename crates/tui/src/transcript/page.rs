//! Finished lines on their way to the screen, the blank lines between them, and what Ctrl+O unfolds.

use std::collections::VecDeque;

use lathe_protocol::Detail;

use crate::diff;
use crate::highlight::Highlighter;
use crate::markdown::Markdown;
use crate::text::{Line, Style};

/// Older folds are forgotten, so that memory does not grow with the session.
const MOST_FOLDS: usize = 30;

/// A blank line comes between blocks, except between two tools or two notices.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Block {
    Prompt,
    Answer,
    Tool,
    Notice,
    Other,
}

pub struct Page {
    pub width: usize,
    finished: Vec<Line>,
    /// The block that the last line belongs to, if more may join it.
    open: Option<Block>,
    folds: VecDeque<(String, Detail)>,
}

impl Page {
    pub fn new(width: usize) -> Self {
        Self { width, finished: Vec::new(), open: None, folds: VecDeque::new() }
    }

    /// The lines to print since the last call.
    pub fn take(&mut self) -> Vec<Line> {
        std::mem::take(&mut self.finished)
    }

    pub fn begin(&mut self, block: Block) {
        if self.open != Some(block) || !matches!(block, Block::Tool | Block::Notice) {
            self.finished.push(Line::default());
        }
        self.open = Some(block);
    }

    pub fn close(&mut self) {
        self.open = None;
    }

    pub fn print(&mut self, lines: impl IntoIterator<Item = Line>) {
        self.finished.extend(lines);
    }

    /// Carries on with `block`, or begins it.
    pub fn append(&mut self, block: Block, lines: Vec<Line>) {
        if !lines.is_empty() {
            self.finished.extend(self.preview(block, lines));
            self.open = Some(block);
        }
    }

    /// `lines` as [`Self::append`] would print them.
    pub fn preview(&self, block: Block, mut lines: Vec<Line>) -> Vec<Line> {
        if self.open != Some(block) && !lines.is_empty() {
            lines.insert(0, Line::default());
        }
        lines
    }

    /// Prints all of it, hiding no character. Only Markdown is wrapped: the rest has to copy exactly.
    pub fn detail(&mut self, detail: &Detail) {
        match detail {
            Detail::Text(text) => self.print(text.trim_end().lines().map(Line::plain)),
            Detail::Markdown(text) => self.print(Markdown::render(text, self.width)),
            Detail::Diffs(diffs) => self.print(diff::render(diffs)),
            Detail::Command(command) => {
                let mut highlighter = Highlighter::new("sh");
                self.print(command.split_terminator('\n').map(|line| highlighter.line(line)));
            }
        }
    }

    /// Keeps what was not shown in full.
    pub fn fold(&mut self, title: &str, detail: Detail) {
        if self.folds.len() == MOST_FOLDS {
            self.folds.pop_front();
        }
        self.folds.push_back((title.to_owned(), detail));
    }

    /// Prints the newest fold that has not been opened. False if there is none.
    pub fn unfold(&mut self) -> bool {
        let Some((title, detail)) = self.folds.pop_back() else { return false };
        self.begin(Block::Other);
        self.print(title.lines().map(|line| Line::new(line, Style::BOLD)));
        self.detail(&detail);
        true
    }
}
