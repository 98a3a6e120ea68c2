//! Emphasis, code spans and links within one line.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::text::{Line, Style};

/// Put before the text so that the parser sees a paragraph, whatever the text starts with.
const LEAD_IN: &str = "x ";

pub fn render(text: &str, base: Style) -> Line {
    let source = format!("{LEAD_IN}{}", text.trim().replace('\r', "␍"));
    let mut line = Line::default();
    let mut styles = Vec::new();
    let mut links = Vec::new();
    for (event, range) in Parser::new_ext(&source, Options::ENABLE_STRIKETHROUGH).into_offset_iter() {
        let style = styles.last().copied().unwrap_or(base);
        match event {
            Event::Text(text) if range.start == 0 => {
                line.push(text.get(LEAD_IN.len()..).unwrap_or_default(), style)
            }
            Event::InlineHtml(tag) if matches!(&*tag, "<br>" | "<br/>" | "<br />") => line.push(" ", style),
            Event::Text(text) | Event::InlineHtml(text) => line.push(&text, style),
            Event::Code(code) => line.push(&code, style.and(Style::CYAN).and(Style::UNBROKEN)),
            Event::Start(tag) => styles.push(style.and(match tag {
                Tag::Emphasis => Style::ITALIC,
                Tag::Strong => Style::BOLD,
                Tag::Strikethrough => Style::STRIKE,
                Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                    links.push(dest_url);
                    Style::UNDERLINE
                }
                _ => Style::PLAIN,
            })),
            Event::End(tag) => {
                styles.pop();
                // The address is spelled out, so that a link cannot pass for another.
                if matches!(tag, TagEnd::Link | TagEnd::Image)
                    && let Some(address) = links.pop()
                    && line.spans().last().is_none_or(|(label, _)| label != &*address)
                {
                    line.push(&format!(" ({address})"), Style::DIM);
                }
            }
            _ => {}
        }
    }
    line
}
