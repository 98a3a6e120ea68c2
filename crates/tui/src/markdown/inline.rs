//! Emphasis, code spans and links within running text.

use std::ops::Range;

use pulldown_cmark::{BrokenLink, CowStr, Event, LinkType, Options, Parser, Tag, TagEnd};

use crate::text::{Line, Style};

/// Put before the text so that the parser sees a paragraph, whatever the text starts with.
const LEAD_IN: &str = "x ";

pub fn render(text: &str, base: Style) -> Line {
    let source = format!("{LEAD_IN}{}", text.trim().replace('\r', "␍"));
    let mut line = Line::default();
    let mut styles = Vec::new();
    let mut links = Vec::new();
    let references = Some(|link| reference(&source, link));
    let parser = Parser::new_with_broken_link_callback(&source, Options::ENABLE_STRIKETHROUGH, references);
    for (event, range) in parser.into_offset_iter() {
        let style = styles.last().copied().unwrap_or(base);
        match event {
            Event::Text(text) if range.start == 0 => {
                line.push(text.get(LEAD_IN.len()..).unwrap_or_default(), style)
            }
            Event::InlineHtml(tag) if matches!(&*tag, "<br>" | "<br/>" | "<br />") => line.push(" ", style),
            Event::Text(text) | Event::InlineHtml(text) => line.push(&text, style),
            Event::Code(code) => line.push(&code, style.and(Style::CYAN).and(Style::UNBROKEN)),
            Event::Start(Tag::Emphasis | Tag::Strong) | Event::End(TagEnd::Emphasis | TagEnd::Strong)
                if is_spelling(&source, &range) =>
            {
                let is_strong = matches!(event, Event::Start(Tag::Strong) | Event::End(TagEnd::Strong));
                line.push(&source[range.start..=range.start + usize::from(is_strong)], style);
            }
            Event::Start(tag) => styles.push(style.and(match tag {
                Tag::Emphasis => Style::ITALIC,
                Tag::Strong => Style::BOLD,
                Tag::Strikethrough => Style::STRIKE,
                Tag::Link { dest_url, link_type, .. } | Tag::Image { dest_url, link_type, .. } => {
                    links.push((dest_url, link_type));
                    Style::UNDERLINE
                }
                _ => Style::PLAIN,
            })),
            Event::End(tag) => {
                styles.pop();
                // The address is spelled out, so that a link cannot pass for another.
                if matches!(tag, TagEnd::Link | TagEnd::Image)
                    && let Some((address, kind)) = links.pop()
                    && line.spans().last().is_none_or(|(label, _)| label != &*address)
                {
                    let (open, close) =
                        if kind == LinkType::ReferenceUnknown { ('[', ']') } else { ('(', ')') };
                    line.push(&format!(" {open}{address}{close}"), Style::DIM);
                }
            }
            _ => {}
        }
    }
    line
}

/// The address of `[the docs][1]` comes later, on a line of its own, so the label stands in as a footnote.
/// Indices, patterns and tags are no links: `grid[row][col]`, `[a-z][0-9]`, `[INFO][main]`.
fn reference<'a>(source: &str, link: BrokenLink<'a>) -> Option<(CowStr<'a>, CowStr<'a>)> {
    let stands_apart = !source
        .get(..link.span.start)?
        .ends_with(|c: char| c.is_ascii_alphanumeric() || c == ']' || c == ')');
    let (text, _) = source.get(link.span)?.split_once(']')?;
    let has_words =
        !text.is_ascii() || text.split(|c: char| !c.is_ascii_lowercase()).any(|run| run.len() >= 3);
    (link.link_type == LinkType::Reference && stands_apart && has_words)
        .then_some((link.reference, "".into()))
}

/// Whether `text` begins emphasis, code or a link that it does not end.
pub fn has_open_mark(text: &str) -> bool {
    if !text.contains(['*', '_', '`', '~', '[']) {
        return false;
    }
    let line = render(text, Style::PLAIN);
    let prose = line.spans().map(|(text, style)| if style.has(Style::UNBROKEN) { "code" } else { text });
    let prose: String = prose.collect();
    let opens = |word: &str| {
        let word = word.trim_start_matches(['(', '"']);
        let after_marks = word.trim_start_matches(['*', '_']).trim_start_matches("~~");
        after_marks.len() < word.len()
            && !after_marks.is_empty()
            && !after_marks.starts_with(['.', '/'])
            && !after_marks.contains("__")
    };
    prose.contains('`') || prose.rfind('[') > prose.rfind(']') || prose.split(' ').any(opens)
}

/// Whether what looks like emphasis belongs to a name or a formula: `__init__.py`, `src/*/*.rs`, `2*3*4`.
fn is_spelling(source: &str, range: &Range<usize>) -> bool {
    let (before, marked) = (&source[..range.start], &source[range.clone()]);
    let is_within_word = before.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '/');
    let is_bold_word = marked.strip_prefix("**").is_some_and(|word| word.starts_with(char::is_alphanumeric));
    !marked.contains(' ') && (marked.starts_with("__") || is_within_word && !is_bold_word)
}
