//! Renders Markdown as it streams.
//!
//! The source is taken a line at a time, and a long line of prose a stretch at a time, with a little
//! state. The text alone says where those end. So the result cannot depend on how the text was split,
//! and the time is linear however long a block gets.

mod code;
mod inline;
mod paragraph;
mod prose;
mod table;
#[cfg(test)]
mod tests;

use code::CodeBlock;
pub use inline::render as render_inline;
use prose::Prose;

use crate::text::Line;

/// How much of an unfinished line is previewed: more than fits in the live area.
const PREVIEW_BYTES: usize = 4_000;
/// A line of prose is printed each time this much of it has come, which keeps the live area small.
const STRETCH_BYTES: usize = 300;
/// Ends a sentence in Chinese and Japanese, which have no spaces to end a stretch at.
const WIDE_STOP: char = '。';

#[derive(Default)]
pub struct Markdown {
    unfinished: String,
    /// Whether `unfinished` has turned out not to be prose, and must wait for its newline.
    stays_whole: bool,
    prose: Prose,
    code: Option<CodeBlock>,
}

impl Markdown {
    pub fn render(text: &str, width: usize) -> Vec<Line> {
        let mut markdown = Self::default();
        let mut lines = markdown.push(text, width);
        lines.extend(markdown.finish(width));
        lines
    }

    /// The lines that `text` completes.
    pub fn push(&mut self, text: &str, width: usize) -> Vec<Line> {
        let mut lines = Vec::new();
        for piece in text.split_inclusive(['\n', ' ', WIDE_STOP]) {
            self.unfinished.push_str(piece);
            if piece.ends_with('\n') {
                self.end_line(width, &mut lines);
            } else if piece.ends_with([' ', WIDE_STOP])
                && self.unfinished.len() >= STRETCH_BYTES
                && !self.stays_whole
            {
                self.end_stretch(width, &mut lines);
            }
        }
        lines
    }

    /// The lines that were still held back.
    pub fn finish(mut self, width: usize) -> Vec<Line> {
        let mut lines = Vec::new();
        if !self.unfinished.is_empty() {
            self.end_line(width, &mut lines);
        }
        lines.extend(self.code.map(|_| CodeBlock::footer()));
        self.prose.finish(width, &mut lines);
        lines
    }

    /// How what is held back would look if the text ended here.
    pub fn preview(&self, width: usize) -> Vec<Line> {
        let start = self.unfinished.ceil_char_boundary(self.unfinished.len().saturating_sub(PREVIEW_BYTES));
        let source = self.unfinished[start..].trim_end_matches('\r');
        if let Some(code) = &self.code {
            return vec![code.preview(source)];
        }
        let (mut prose, mut lines) = (self.prose.clone(), Vec::new());
        // Marks alone may yet become a fence, a rule or a list, and would only flash by.
        if source.contains(char::is_alphanumeric) {
            prose.line(source, width, &mut lines);
        }
        prose.finish(width, &mut lines);
        lines
    }

    fn end_stretch(&mut self, width: usize, lines: &mut Vec<Line>) {
        if self.code.is_none() && self.prose.stretch(&self.unfinished, width, lines) {
            self.unfinished.clear();
        } else {
            self.stays_whole = true;
        }
    }

    fn end_line(&mut self, width: usize, lines: &mut Vec<Line>) {
        self.stays_whole = false;
        let source = std::mem::take(&mut self.unfinished);
        let source = source.trim_end_matches(['\n', '\r']);
        match &self.code {
            Some(code) if code.is_closed_by(source) => {
                lines.push(CodeBlock::footer());
                self.code = None;
            }
            Some(code) => lines.push(code.line(source)),
            None => self.code = self.prose.line(source, width, lines),
        }
    }
}
