//! Parsing a page within bounds. A few kilobytes of unclosed tags can ask for millions of elements, as HTML has
//! each paragraph repeat the formatting that is still open.

use std::borrow::Cow;
use std::cell::Cell;
use std::time::{Duration, Instant};

use html5ever::tendril::{StrTendril, TendrilSink};
use html5ever::tree_builder::{ElementFlags, NodeOrText, QuirksMode, Tracer, TreeSink};
use html5ever::{Attribute, ExpandedName, ParseOpts, QualName, parse_document};
use markup5ever_rcdom::{Handle, RcDom};
use tokio_util::sync::CancellationToken;

use crate::ToolError;

/// The parser takes longer for each tag the deeper it is.
const MOST_DEPTH: usize = 2_000;
/// Elements and their attributes.
const MOST_PARTS: usize = 1_000_000;
const LONGEST_PARSE: Duration = Duration::from_secs(10);
/// The limits are checked after each.
const PIECE_BYTES: usize = 512;

pub fn parse(mut html: &str, cancel: &CancellationToken) -> Result<Handle, ToolError> {
    let (dom, parts, started) = (RcDom::default(), Cell::new(0), Instant::now());
    let mut parser = parse_document(Counting { dom, parts: &parts }, ParseOpts::default());
    while !html.is_empty() && !cancel.is_cancelled() {
        let (piece, rest) = html.split_at(html.floor_char_boundary(PIECE_BYTES));
        parser.process(piece.into());
        html = rest;
        let open = OpenElements::default();
        parser.tokenizer.sink.trace_handles(&open);
        if open.0.get() > MOST_DEPTH {
            return Err(ToolError("The page's HTML is too deeply nested to be read.".to_owned()));
        }
        if parts.get() > MOST_PARTS || started.elapsed() > LONGEST_PARSE {
            return Err(ToolError("The page's HTML has too many elements to be read.".to_owned()));
        }
    }
    Ok(parser.finish())
}

/// A count of them, from the parser: the tree does not show those in a template or misplaced in a table.
#[derive(Default)]
struct OpenElements(Cell<usize>);

impl Tracer for OpenElements {
    type Handle = Handle;

    fn trace_handle(&self, _: &Handle) {
        self.0.update(|count| count + 1);
    }
}

/// The usual tree, with a count of what goes into it.
struct Counting<'a> {
    dom: RcDom,
    parts: &'a Cell<usize>,
}

macro_rules! forward {
    ($($name:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)?;)*) => {
        $(fn $name(&self, $($argument: $kind),*) $(-> $result)? {
            self.dom.$name($($argument),*)
        })*
    };
}

impl TreeSink for Counting<'_> {
    type Handle = Handle;
    type Output = Handle;
    type ElemName<'a>
        = ExpandedName<'a>
    where
        Self: 'a;

    fn create_element(&self, name: QualName, attributes: Vec<Attribute>, flags: ElementFlags) -> Handle {
        self.parts.set(self.parts.get() + 1 + attributes.len());
        let kept = if self.parts.get() > MOST_PARTS { Vec::new() } else { attributes };
        self.dom.create_element(name, kept, flags)
    }

    fn finish(self) -> Handle {
        self.dom.document
    }

    fn parse_error(&self, _: Cow<'static, str>) {}

    fn elem_name<'a>(&'a self, target: &'a Handle) -> ExpandedName<'a> {
        self.dom.elem_name(target)
    }

    forward! {
        get_document() -> Handle;
        get_template_contents(target: &Handle) -> Handle;
        set_quirks_mode(mode: QuirksMode);
        same_node(one: &Handle, other: &Handle) -> bool;
        create_comment(text: StrTendril) -> Handle;
        create_pi(target: StrTendril, data: StrTendril) -> Handle;
        append(parent: &Handle, child: NodeOrText<Handle>);
        append_before_sibling(sibling: &Handle, child: NodeOrText<Handle>);
        append_based_on_parent_node(element: &Handle, previous: &Handle, child: NodeOrText<Handle>);
        append_doctype_to_document(name: StrTendril, public_id: StrTendril, system_id: StrTendril);
        add_attrs_if_missing(target: &Handle, attributes: Vec<Attribute>);
        remove_from_parent(target: &Handle);
        reparent_children(node: &Handle, new_parent: &Handle);
    }
}
