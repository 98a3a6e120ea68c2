//! Wraps the editor's text into rows. Only the part near the cursor is laid out, however long the text.

use unicode_segmentation::UnicodeSegmentation;

use super::buffer::Buffer;
use super::chips::Chips;
use crate::text::{Line, Style};

/// How far the layout reaches to each side of the cursor, at least.
const REACH: usize = 4_096;

/// A character as it is drawn.
struct Cell {
    position: usize,
    drawn: Line,
    width: usize,
    /// Whether a row may end after it.
    breaks: bool,
}

pub struct Layout {
    /// A line's last cell is empty, and gives the cursor its place at the line's end.
    rows: Vec<Vec<Cell>>,
    /// Row and column.
    pub cursor: (usize, usize),
}

impl Layout {
    pub fn new(buffer: &Buffer, chips: &Chips, width: usize) -> Self {
        let text = buffer.text();
        // In steps, so that rows do not shift with every key.
        let start = text.floor_char_boundary((buffer.cursor() / REACH).saturating_sub(1) * REACH);
        let end = text.ceil_char_boundary(buffer.cursor() + REACH);
        let graphemes = text[start..end].grapheme_indices(true).chain([(end - start, "\n")]);
        let (mut rows, mut row, mut used) = (Vec::new(), Vec::<Cell>::new(), 0);
        for (offset, grapheme) in graphemes {
            let cell = Cell::new(start + offset, grapheme, chips);
            while !row.is_empty() && used + cell.width.max(1) > width {
                let carried = row
                    .split_off(row.iter().rposition(|cell| cell.breaks).map_or(row.len(), |last| last + 1));
                used = carried.iter().map(|cell| cell.width).sum();
                rows.push(std::mem::replace(&mut row, carried));
            }
            used += cell.width;
            row.push(cell);
            if grapheme.ends_with('\n') {
                rows.push(std::mem::take(&mut row));
                used = 0;
            }
        }
        let is_reached = |cell: &&Cell| cell.position <= buffer.cursor();
        let row = rows.iter().rposition(|row| row.first().filter(is_reached).is_some()).unwrap_or_default();
        let before = rows.get(row).into_iter().flatten().filter(|cell| cell.position < buffer.cursor());
        Self { cursor: (row, before.map(|cell| cell.width).sum()), rows }
    }

    pub fn height(&self) -> usize {
        self.rows.len()
    }

    pub fn line(&self, row: usize) -> Line {
        self.rows.get(row).into_iter().flatten().fold(Line::default(), |line, cell| line.join(&cell.drawn))
    }

    /// The position in `row` that is nearest to the cursor's column.
    pub fn position_in(&self, row: usize) -> Option<usize> {
        let mut column = 0;
        let reached = self.rows.get(row)?.iter().take_while(|cell| {
            column += cell.width;
            column - cell.width <= self.cursor.1
        });
        reached.last().map(|cell| cell.position)
    }
}

impl Cell {
    fn new(position: usize, grapheme: &str, chips: &Chips) -> Self {
        let drawn = match grapheme.chars().find_map(|c| chips.get(c)) {
            Some((_, label)) => Line::new(label, Style::CYAN),
            None if grapheme.ends_with('\n') => Line::default(),
            None if grapheme == "\t" => Line::plain("    "),
            None => Line::plain(grapheme),
        };
        let width = drawn.width();
        Self { position, drawn, width, breaks: grapheme == " " || width > 1 }
    }
}
