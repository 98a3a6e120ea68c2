//! Colours code line by line. The grammars are loaded at the first code block.

use std::sync::LazyLock;

use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use crate::text::{Line, Style};

/// A longer line, such as minified code, can take a grammar seconds.
const LONGEST_LINE: usize = 1_000;

static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// The first entry that matches the innermost listed scope decides.
static PALETTE: LazyLock<Vec<(Scope, Style)>> = LazyLock::new(|| {
    let entries = [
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
    entries.into_iter().filter_map(|(name, style)| Some((Scope::new(name).ok()?, style))).collect()
});

pub struct Highlighter {
    /// `None` for a language without a grammar.
    parser: Option<ParseState>,
    scopes: ScopeStack,
}

impl Highlighter {
    /// `language` is a name or a file extension.
    pub fn new(language: &str) -> Self {
        let grammar = match language {
            "" | "text" | "txt" | "plaintext" => None,
            "shell" | "console" => GRAMMARS.find_syntax_by_token("sh"),
            "jsx" => GRAMMARS.find_syntax_by_token("tsx"),
            "csharp" => GRAMMARS.find_syntax_by_token("cs"),
            "golang" => GRAMMARS.find_syntax_by_token("go"),
            _ => GRAMMARS.find_syntax_by_token(language),
        };
        Self { parser: grammar.map(ParseState::new), scopes: ScopeStack::new() }
    }

    pub fn line(&mut self, code: &str) -> Line {
        self.coloured(code).unwrap_or_else(|| Line::plain(code))
    }

    fn coloured(&mut self, code: &str) -> Option<Line> {
        let parser = self.parser.as_mut().filter(|_| code.len() <= LONGEST_LINE)?;
        let code = format!("{code}\n");
        let changes = parser.parse_line(&code, &GRAMMARS).ok()?;
        let mut line = Line::default();
        for (text, change) in ScopeRegionIterator::new(&changes, &code) {
            self.scopes.apply(change).ok()?;
            let style_of = |scope: &Scope| PALETTE.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope));
            let style = self.scopes.as_slice().iter().rev().find_map(style_of);
            line.push(text.trim_end_matches('\n'), style.map_or(Style::PLAIN, |(_, style)| *style));
        }
        Some(line)
    }
}
