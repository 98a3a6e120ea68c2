//! One line of styled, harmless text.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{Style, visible};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Line {
    /// None is empty, and neighbours differ in style, so equal lines compare equal.
    spans: Vec<(String, Style)>,
    /// Set on code that has yet to be coloured. The lines of one block share it.
    pub language: Option<Arc<str>>,
}

impl Line {
    pub fn new(text: &str, style: Style) -> Self {
        Self::default().with(text, style)
    }

    pub fn plain(text: &str) -> Self {
        Self::new(text, Style::PLAIN)
    }

    pub fn dim(text: &str) -> Self {
        Self::new(text, Style::DIM)
    }

    pub fn code(text: &str, language: &Arc<str>) -> Self {
        Self { language: Some(language.clone()), ..Self::plain(text) }
    }

    pub fn with(mut self, text: &str, style: Style) -> Self {
        self.push(text, style);
        self
    }

    pub fn push(&mut self, text: &str, style: Style) {
        let is_printable = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        let safe = if is_printable { Cow::Borrowed(text) } else { text.chars().map(visible).collect() };
        match self.spans.last_mut() {
            _ if text.is_empty() => {}
            Some((last, last_style)) if *last_style == style => last.push_str(&safe),
            _ => self.spans.push((safe.into_owned(), style)),
        }
    }

    pub fn join(mut self, other: &Self) -> Self {
        other.spans().for_each(|(text, style)| self.push(text, style));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    pub fn spans(&self) -> impl Iterator<Item = (&str, Style)> {
        self.spans.iter().map(|(text, style)| (text.as_str(), *style))
    }

    pub fn graphemes(&self) -> impl Iterator<Item = (&str, Style)> {
        self.spans().flat_map(|(text, style)| text.graphemes(true).map(move |grapheme| (grapheme, style)))
    }

    pub fn width(&self) -> usize {
        self.spans().map(|(text, _)| if text.is_ascii() { text.len() } else { text.width() }).sum()
    }

    /// Whether the line is narrower than `columns` on any terminal. They disagree about joined emoji.
    pub fn surely_fits(&self, columns: usize) -> bool {
        let widest = |c: char| match c {
            '\t' => 8,
            '\u{fe0f}' | '\u{200d}' => 1,
            _ => c.width().unwrap_or(1),
        };
        let mut used = 0;
        self.spans().flat_map(|(text, _)| text.chars()).all(|c| {
            used += widest(c);
            used < columns
        })
    }

    /// What has to be added to `start` to get this line, if it begins that way.
    pub fn after(&self, start: &Self) -> Option<Self> {
        let Some(((last, last_style), whole)) = start.spans.split_last() else { return Some(self.clone()) };
        let ((text, style), later) = self.spans.strip_prefix(whole)?.split_first()?;
        let added = text.strip_prefix(last.as_str()).filter(|_| style == last_style)?;
        Some(later.iter().fold(Self::new(added, *style), |line, (text, style)| line.with(text, *style)))
    }

    /// Writes the line for a terminal, and leaves that in its default style.
    pub fn paint(&self, colour: bool, out: &mut String) {
        let mut current = Style::PLAIN;
        for (text, style) in self.spans() {
            current.switch(style.drawn(colour), out);
            current = style.drawn(colour);
            out.push_str(text);
        }
        current.switch(Style::PLAIN, out);
    }
}

impl fmt::Display for Line {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.spans().try_for_each(|(text, _)| formatter.write_str(text))
    }
}
