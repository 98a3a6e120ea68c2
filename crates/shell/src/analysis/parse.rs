//! The bash parser, and small helpers for its trees.

use std::ops::ControlFlow;
use std::time::Instant;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

/// The parser needs quadratic time and memory for one long pipeline, partly where no deadline can stop it.
const MOST_PIPES: usize = 1_000;

/// `None` if the deadline passed or a pipeline is too long.
pub fn parse(source: &str, deadline: Instant) -> Option<Tree> {
    if longest_pipeline(source) > MOST_PIPES {
        return None;
    }
    // The grammar's C scanner hands whole code points to `isdigit`, which may read out of bounds. To bash,
    // all that is not ASCII is part of a word, and text is taken from `source` by position anyway.
    let ascii: Vec<u8> = source.bytes().map(|byte| if byte.is_ascii() { byte } else { b'x' }).collect();
    let is_late = || Instant::now() > deadline;
    let mut check =
        |_: &ParseState| if is_late() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let options = ParseOptions::new().progress_callback(&mut check);
    parser.parse_with_options(&mut |at, _| ascii.get(at..).unwrap_or_default(), None, Some(options))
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
