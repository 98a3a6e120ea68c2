//! Finished lines on their way to the screen, the blank lines between them, and what Ctrl+O unfolds.

use std::collections::VecDeque;

use lathe_protocol::Detail;

use super::backlog::Backlog;
use crate::diff;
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
    pub finished: Backlog,
    /// The block that the last line belongs to, if more may join it.
    open: Option<Block>,
    /// How often a block has been begun or added to.
    pub blocks: usize,
    folds: VecDeque<(String, Detail)>,
}

impl Page {
    pub fn new(width: usize) -> Self {
        Self { width, finished: Backlog::default(), open: None, blocks: 0, folds: VecDeque::new() }
    }

    pub fn begin(&mut self, block: Block) {
        if self.open != Some(block) || !matches!(block, Block::Tool | Block::Notice) {
            self.print([Line::default()]);
        }
        (self.open, self.blocks) = (Some(block), self.blocks + 1);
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
            self.print(self.preview(block, lines));
            (self.open, self.blocks) = (Some(block), self.blocks + 1);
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
                let shell = "sh".into();
                self.print(command.split_terminator('\n').map(|line| Line::code(line, &shell)));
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
