//! Colours code line by line, on a thread: loading a grammar takes longer than a key may wait.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Instant;

use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use crate::text::{Line, Style};

/// A longer line, such as minified code, can take a grammar seconds.
const LONGEST_LINE: usize = 1_000;

/// The first entry that matches the innermost listed scope decides.
const PALETTE: &[(&str, Style)] = &[
    ("comment", Style::DIM),
    ("string", Style::GREEN),
    ("constant", Style::CYAN),
    ("keyword.operator", Style::PLAIN),
    ("keyword", Style::MAGENTA),
    ("storage", Style::MAGENTA),
    ("entity.name", Style::BLUE),
    ("support.function", Style::BLUE),
    ("variable.function", Style::BLUE),
    ("support.type", Style::CYAN),
    ("entity.other.attribute-name", Style::CYAN),
    ("markup.heading", Style::BOLD),
    ("markup.inserted", Style::GREEN),
    ("markup.deleted", Style::RED),
    ("meta.diff", Style::DIM),
];

/// Dropping it ends the thread, which frees the grammars' megabytes.
pub struct Highlighter {
    plain: Sender<Line>,
    coloured: Receiver<Line>,
}

impl Highlighter {
    pub fn start() -> Self {
        let ((plain, to_colour), (done, coloured)) = (channel(), channel());
        // Without the thread the channels close, which `receive` reports.
        let _ = std::thread::Builder::new().spawn(move || {
            colour_lines(to_colour, &done);
            return_freed_memory();
        });
        Self { plain, coloured }
    }

    pub fn send(&self, code: Line) {
        let _ = self.plain.send(code);
    }

    /// Lines come back in the order in which they were sent.
    pub fn receive(&self, deadline: Instant) -> Result<Line, RecvTimeoutError> {
        self.coloured.recv_timeout(deadline.saturating_duration_since(Instant::now()))
    }
}

fn colour_lines(lines: Receiver<Line>, done: &Sender<Line>) {
    let grammars = two_face::syntax::extra_newlines();
    let palette: Vec<_> =
        PALETTE.iter().filter_map(|&(name, style)| Some((Scope::new(name).ok()?, style))).collect();
    let mut current: Option<Block> = None;
    for mut line in lines {
        let language = line.language.take().unwrap_or_default();
        current.take_if(|block| !Arc::ptr_eq(&block.language, &language));
        let block = current.get_or_insert_with(|| Block::new(language, &grammars));
        if done.send(block.colour(&line, &grammars, &palette).unwrap_or(line)).is_err() {
            return;
        }
    }
}

/// How far a block of code has been parsed.
struct Block {
    /// A name or a file extension.
    language: Arc<str>,
    /// `None` for a language without a grammar.
    parser: Option<ParseState>,
    scopes: ScopeStack,
}

impl Block {
    fn new(language: Arc<str>, grammars: &SyntaxSet) -> Self {
        let token = match &*language {
            "shell" | "console" => "sh",
            "jsx" => "tsx",
            "csharp" => "cs",
            "golang" => "go",
            token => token,
        };
        let parser = grammars.find_syntax_by_token(token).map(ParseState::new);
        Self { language, parser, scopes: ScopeStack::new() }
    }

    fn colour(&mut self, code: &Line, grammars: &SyntaxSet, palette: &[(Scope, Style)]) -> Option<Line> {
        let code = format!("{code}\n");
        let parser = self.parser.as_mut().filter(|_| code.len() <= LONGEST_LINE)?;
        let changes = parser.parse_line(&code, grammars).ok()?;
        let mut line = Line::default();
        for (text, change) in ScopeRegionIterator::new(&changes, &code) {
            self.scopes.apply(change).ok()?;
            let text = text.trim_end_matches('\n');
            if !text.is_empty() {
                let style_of = |scope: &Scope| palette.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope));
                let style = self.scopes.as_slice().iter().rev().find_map(style_of);
                line.push(text, style.map_or(Style::PLAIN, |(_, style)| *style));
            }
        }
        Some(line)
    }
}

/// glibc keeps freed pages that lie between live ones unless it is asked.
fn return_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code)]
    // SAFETY: it takes no pointer, and locks the heaps that it works on.
    unsafe {
        libc::malloc_trim(0);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_string_goes_on_across_the_lines_of_its_block_and_no_further() {
        let (highlighter, first, second) = (Highlighter::start(), "python".into(), "python".into());
        let lines =
            [("x = '''a", &first), ("return", &first), ("return", &second)].map(|(text, language)| {
                highlighter.send(Line::code(text, language));
                highlighter.receive(Instant::now() + Duration::from_secs(60)).unwrap()
            });
        assert_eq!(lines[1..], [Line::new("return", Style::GREEN), Line::new("return", Style::MAGENTA)]);
    }
}
