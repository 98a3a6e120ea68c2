//! Running text. Source lines that were broken only for their length are joined, and wrapped anew.

use std::ops::RangeInclusive;

use super::{WIDE_STOP, inline};
use crate::text::{Line, Style};

/// The lengths at which writers break their lines.
const FULL_LINE: RangeInclusive<usize> = 50..=120;
/// A mark that is not closed within this many bytes never will be.
const LONGEST_SPAN: usize = 2_000;

#[derive(Clone)]
pub struct Paragraph {
    /// What stands before the next row, and before each one after it.
    first: Line,
    rest: Line,
    /// The start of the next row. What came before it has been printed.
    settled: Line,
    /// Whether it ends in a [`WIDE_STOP`] that had no space after it.
    ends_tight: bool,
    source: String,
    /// Whether the last source line stopped in mid-sentence at a margin.
    was_broken: bool,
}

impl Paragraph {
    pub fn new(first: Line, rest: Line, text: &str) -> Self {
        let (settled, was_broken) = (Line::default(), is_broken(text));
        Self { first, rest, settled, ends_tight: false, source: text.to_owned(), was_broken }
    }

    /// Whether a later line could still change how this looks.
    pub fn may_go_on(&self) -> bool {
        self.was_broken || self.has_open_mark()
    }

    /// Takes the next source line, unless the break before it seems meant, as between labelled fields.
    pub fn join(&mut self, text: &str, width: usize, out: &mut Vec<Line>) -> bool {
        let is_label = text.split(' ').next().is_some_and(|word| word.ends_with(':')) || text.contains(":**");
        let reads_on = text.starts_with(|c: char| c.is_ascii() || c.is_alphanumeric()) && !is_label;
        let joins = self.was_broken && reads_on || self.has_open_mark();
        if joins {
            self.settle(width, out);
            self.source.push(' ');
            self.source.push_str(text);
            self.was_broken = is_broken(text);
        }
        joins
    }

    /// Takes more of the same source line.
    pub fn extend(&mut self, text: &str) {
        self.source.push_str(text);
        self.was_broken = false;
    }

    /// Prints the full rows, unless an open mark could yet restyle them.
    pub fn settle(&mut self, width: usize, out: &mut Vec<Line>) {
        if !self.has_open_mark() && !self.has_open_mark_between_characters() {
            let mut rows = self.take_text().wrap(width.saturating_sub(self.rest.width()).max(1));
            self.settled = rows.pop().unwrap_or_default();
            out.extend(
                rows.iter().map(|row| std::mem::replace(&mut self.first, self.rest.clone()).join(row)),
            );
        }
    }

    pub fn finish(mut self, width: usize) -> Vec<Line> {
        self.take_text().hang(&self.first, &self.rest, width)
    }

    fn take_text(&mut self) -> Line {
        let source = std::mem::take(&mut self.source);
        let was_tight = std::mem::replace(&mut self.ends_tight, source.ends_with(WIDE_STOP));
        let seam = if was_tight && !source.starts_with(' ') { "" } else { " " };
        let text = inline::render(&source, Style::PLAIN);
        match std::mem::take(&mut self.settled) {
            settled if settled.is_empty() => text,
            settled => settled.with(seam, Style::PLAIN).join(&text),
        }
    }

    fn has_open_mark(&self) -> bool {
        self.source.len() < LONGEST_SPAN && inline::has_open_mark(&self.source)
    }

    /// In text without spaces, emphasis does not begin at the start of a word.
    fn has_open_mark_between_characters(&self) -> bool {
        self.source.len() < LONGEST_SPAN
            && self.source.ends_with(WIDE_STOP)
            && inline::render(&self.source, Style::PLAIN).to_string().contains(['*', '~'])
    }
}

fn is_broken(text: &str) -> bool {
    let ends_there =
        text.ends_with("  ") || text.trim_end_matches(['*', ' ']).ends_with(['.', ':', '!', '?', '\\']);
    FULL_LINE.contains(&text.chars().count()) && text.split_whitespace().count() >= 5 && !ends_there
}
