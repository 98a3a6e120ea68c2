//! The bash parser, and small helpers for its trees.

use std::ops::ControlFlow;
use std::time::Instant;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::among;

/// The parser needs quadratic time and memory for one long pipeline, partly where no deadline can stop it.
const MOST_PIPES: usize = 1_000;

/// `None` if the deadline passed or a pipeline is too long.
pub fn parse(source: &str, deadline: Instant) -> Option<Tree> {
    if longest_pipeline(source) > MOST_PIPES {
        return None;
    }
    let ascii = for_the_grammar(source);
    let is_late = || Instant::now() > deadline;
    let mut check =
        |_: &ParseState| if is_late() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let options = ParseOptions::new().progress_callback(&mut check);
    parser.parse_with_options(&mut |at, _| ascii.get(at..).unwrap_or_default(), None, Some(options))
}

/// `source` with an `x` for each byte that the grammar would get wrong and that bash takes as part of a word.
/// Text is taken from `source` by position anyway.
fn for_the_grammar(source: &str) -> Vec<u8> {
    // Its C scanner hands whole code points to `isdigit`, which may read out of bounds.
    let mut ascii: Vec<u8> = source.bytes().map(|byte| if byte.is_ascii() { byte } else { b'x' }).collect();
    // It takes a line such as `\rm a` for more arguments to the line before.
    for (newline, _) in source.match_indices("\n\\") {
        if let Some([backslash, next, ..]) = ascii.get_mut(newline + 1..)
            && next.is_ascii_alphanumeric()
        {
            *backslash = b'x';
        }
    }
    // It takes the word after a lone dollar sign, even on the next line, for a variable's name.
    for (dollar, _) in source.match_indices('$') {
        if source[dollar + 1..].trim_start_matches("\\\n").starts_with([' ', '\t', '\n']) {
            ascii[dollar] = b'x';
        }
    }
    ascii
}

/// Whether the grammar ran some other line that starts with a backslash into the command before it.
pub fn joins_lines(tree: &Tree, source: &str) -> bool {
    const MAY_HOLD_LINES: &str = "program compound_statement subshell do_group if_statement elif_clause else_clause \
        case_item command_substitution string string_content raw_string ansi_c_string heredoc_body heredoc_content";
    let kind_at = |at| tree.root_node().descendant_for_byte_range(at, at + 1).map_or("", |node| node.kind());
    source.match_indices("\n\\").any(|(newline, _)| {
        let is_mended = source.as_bytes().get(newline + 2).is_some_and(u8::is_ascii_alphanumeric);
        let is_continued = source[..newline].ends_with('\\') && !among(kind_at(newline - 1), "comment word");
        !is_mended && !is_continued && !among(kind_at(newline), MAY_HOLD_LINES)
    })
}

/// Roughly, in pipe signs. The rows of a Markdown table also end in one, but they start with one too.
fn longest_pipeline(source: &str) -> usize {
    let (mut longest, mut pipes, mut previous) = (0, 0, "");
    for line in source.lines().map(str::trim) {
        let goes_on = previous.ends_with('\\') || (previous.ends_with('|') && !line.starts_with('|'));
        pipes = if goes_on { pipes } else { 0 } + line.matches('|').count();
        (longest, previous) = (longest.max(pipes), line);
    }
    longest
}

pub fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

pub fn named_children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| child.kind() != "comment").collect()
}

pub fn field<'tree>(node: Node<'tree>, name: &str) -> Vec<Node<'tree>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

pub fn text_of<'a>(node: Node<'_>, source: &'a str) -> &'a str {
    source.get(node.byte_range()).unwrap_or_default()
}
