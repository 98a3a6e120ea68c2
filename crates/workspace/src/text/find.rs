//! Looking for the model's text in a file, ever more loosely.

use std::cell::OnceCell;
use std::ops::Range;

use bstr::ByteSlice;
use memchr::memmem::Finder;

/// What a match overlooks. Each level includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Overlook {
    LineEndings,
    /// Typographic quotes, dashes and spaces, bytes that are not UTF-8, and blanks at the end of a line.
    LookAlikes,
    Indentation,
}

impl Overlook {
    const ALL: [Self; 3] = [Self::LineEndings, Self::LookAlikes, Self::Indentation];

    pub fn note(self) -> Option<&'static str> {
        match self {
            Self::LineEndings => None,
            Self::LookAlikes => Some(
                "Matched loosely: look-alike characters or trailing blanks differed; the file's were kept.",
            ),
            Self::Indentation => {
                Some("Matched loosely: the indentation differed, and was adapted to the file's.")
            }
        }
    }
}

/// A line in the parts that models get wrong separately.
pub(super) struct Line<'a> {
    /// Empty on a blank line that has an ending.
    pub indent: &'a [u8],
    pub body: &'a [u8],
    /// Blanks before the ending.
    pub tail: &'a [u8],
    pub ending: &'a [u8],
}

impl<'a> Line<'a> {
    pub fn all(text: &'a [u8]) -> impl Iterator<Item = Self> {
        text.lines_with_terminator().map(|line| {
            let bare = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
            let ending = &line[bare.len()..];
            let is_blank = |c| matches!(plain(c), ' ' | '\t');
            let words = if ending.is_empty() { bare } else { bare.trim_end_with(is_blank) };
            let body = words.trim_start_with(is_blank);
            Self { indent: &words[..words.len() - body.len()], body, tail: &bare[words.len()..], ending }
        })
    }
}

/// The ASCII character that `c` is mistaken for.
fn plain(c: char) -> char {
    match c {
        '\u{2018}'..='\u{201B}' => '\'',
        '\u{201C}'..='\u{201F}' => '"',
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{A0}' | '\u{2002}'..='\u{200A}' | '\u{202F}' | '\u{205F}' | '\u{3000}' => ' ',
        other => other,
    }
}

/// A text with the overlooked differences taken out.
#[derive(Default)]
struct Folded {
    bytes: Vec<u8>,
    source_length: usize,
    /// Pairs of positions, here and in the source, from which the two run in step.
    steps: Vec<(usize, usize)>,
}

impl Folded {
    fn new(text: &[u8], overlook: Overlook) -> Self {
        if overlook == Overlook::LineEndings && !text.contains(&b'\r') {
            return Self { bytes: text.to_vec(), source_length: text.len(), steps: Vec::new() };
        }
        let mut folded = Self::default();
        for Line { indent, body, tail, ending } in Line::all(text) {
            if overlook == Overlook::LineEndings {
                [indent, body, tail].into_iter().for_each(|part| folded.push(part, part.len()));
                folded.push(if ending.is_empty() { b"" } else { b"\n" }, ending.len());
                continue;
            }
            // What is left out belongs to the character after it.
            let mut left_out = if overlook == Overlook::Indentation { indent.len() } else { 0 };
            for (start, end, c) in indent[left_out..].char_indices().chain(body.char_indices()) {
                let length = std::mem::take(&mut left_out) + end - start;
                folded.push(plain(c).encode_utf8(&mut [0; 4]).as_bytes(), length);
            }
            if !ending.is_empty() {
                folded.push(b"\n", tail.len() + ending.len());
            }
        }
        folded
    }

    fn push(&mut self, bytes: &[u8], source_length: usize) {
        self.bytes.extend_from_slice(bytes);
        self.source_length += source_length;
        if bytes.len() != source_length {
            self.steps.push((self.bytes.len(), self.source_length));
        }
    }

    fn source_of(&self, position: usize) -> usize {
        let passed = self.steps.partition_point(|(here, _)| *here <= position);
        let (here, there) = self.steps[..passed].last().copied().unwrap_or_default();
        there + position - here
    }

    /// The first position whose source is not before `source`.
    fn position_of(&self, source: usize) -> usize {
        let (passed, coming) = self.steps.split_at(self.steps.partition_point(|(_, there)| *there < source));
        let (here, there) = passed.last().copied().unwrap_or_default();
        (here + source - there).min(coming.first().map_or(self.bytes.len(), |(next, _)| *next))
    }
}

pub(super) struct Haystack<'a> {
    pub text: &'a [u8],
    folded: [OnceCell<Folded>; 3],
}

impl<'a> Haystack<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, folded: Default::default() }
    }

    fn starts_line(&self, position: usize) -> bool {
        matches!(self.text[..position].last(), None | Some(b'\n'))
    }

    /// The places where `needle` occurs as `wanted`, at the strictest level that has one.
    pub fn find(
        &self,
        needle: &[u8],
        wanted: Wanted,
    ) -> Option<(Overlook, impl Iterator<Item = Range<usize>> + use<'a, '_>)> {
        let is_indented = Line::all(needle).next().is_some_and(|line| !line.indent.is_empty());
        Overlook::ALL.into_iter().zip(&self.folded).find_map(|(overlook, cell)| {
            let folded = cell.get_or_init(|| Folded::new(self.text, overlook));
            let finder = Finder::new(&Folded::new(needle, overlook).bytes).into_owned();
            let length = Some(finder.needle().len()).filter(|length| *length > 0)?;
            // Without its indentation, "    x = 1" would be found in "max = 1".
            let from_line_start = wanted.whole_lines || is_indented && overlook == Overlook::Indentation;
            let last_possible = if wanted.at_end { folded.bytes.len().saturating_sub(length) } else { 0 };
            let mut next = folded.position_of(wanted.from).max(last_possible);
            let occurrences = std::iter::from_fn(move || {
                let start = next + finder.find(&folded.bytes[next..])?;
                next = start + if wanted.apart { length } else { 1 };
                Some(folded.source_of(start)..folded.source_of(start + length))
            });
            let mut places =
                occurrences.filter(move |place| !from_line_start || self.starts_line(place.start)).peekable();
            places.peek()?;
            Some((overlook, places))
        })
    }
}

/// Which occurrences count.
#[derive(Clone, Copy, Default)]
pub(super) struct Wanted {
    pub from: usize,
    pub whole_lines: bool,
    pub at_end: bool,
    /// Leaves out those that overlap the one before.
    pub apart: bool,
}
