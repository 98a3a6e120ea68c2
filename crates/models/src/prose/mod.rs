//! What a model meant as a call or as reasoning, but its server passed on as text.
//!
//! `scanner` picks these out of the text as it streams, and `call` reads the ways of writing a call.
//! The calls join the reply only when it has ended, so it is known by then whether they were cut off.

mod call;
mod quoting;
mod scanner;

use lathe_protocol::{Block, Reply, Stop, ToolCall, ToolSpec};
use serde_json::Value;

use self::scanner::{Found, Scanner};
use crate::Progress;
use crate::request::Listener;

/// Stands between the decoder and its listener for one reply.
pub(crate) struct Prose<'a> {
    scanner: Scanner<'a>,
    text: String,
    reasoning: String,
    calls: Vec<ToolCall>,
}

impl<'a> Prose<'a> {
    pub(crate) fn new(offered: &'a [ToolSpec]) -> Self {
        Self {
            scanner: Scanner::new(offered),
            text: String::new(),
            reasoning: String::new(),
            calls: Vec::new(),
        }
    }

    pub(crate) fn pass(&mut self, progress: Progress<'_>, on: Listener<'_>) {
        let Progress::Text(piece) = progress else { return on(progress) };
        for found in self.scanner.feed(piece) {
            self.take(found, on);
        }
    }

    /// `reply` with its calls and reasoning in blocks of their own.
    pub(crate) fn mend(mut self, mut reply: Reply, on: Listener<'_>) -> Reply {
        for found in self.scanner.end(reply.stop != Stop::Finished) {
            self.take(found, on);
        }
        let is_text = |block: &Block| matches!(block, Block::Text { .. });
        let Some(first) = reply.blocks.iter().position(is_text).filter(|_| reply.text() != self.text) else {
            return reply;
        };
        // Some servers make a call of the text and pass the text on too.
        self.calls.retain(|written| !reply.calls().any(|made| is_same(written, made)));
        reply.blocks.retain(|block| !is_text(block));
        let has_words = |text: &String| !text.trim().is_empty();
        let reasoning =
            Some(self.reasoning).filter(has_words).map(|text| Block::Reasoning { text, replay: None });
        let text = Some(self.text).filter(has_words).map(|text| Block::Text { text, replay: None });
        reply.blocks.splice(first..first, reasoning.into_iter().chain(text));
        reply.blocks.extend(self.calls.into_iter().map(Block::Call));
        reply
    }

    fn take(&mut self, found: Found, on: Listener<'_>) {
        match found {
            Found::Text(piece) => {
                on(Progress::Text(&piece));
                self.text += &piece;
            }
            Found::Reasoning(piece) => {
                on(Progress::Reasoning(&piece));
                self.reasoning += &piece;
            }
            Found::AllWasReasoning => {
                on(Progress::Restarted);
                self.reasoning = std::mem::take(&mut self.text);
                self.calls.clear();
            }
            Found::CallBegan => on(Progress::CallBegan { name: "a call" }),
            Found::Call(call) => self.calls.push(call),
        }
    }
}

fn is_same(one: &ToolCall, other: &ToolCall) -> bool {
    let arguments = |call: &ToolCall| serde_json::from_str::<Value>(&call.arguments).ok();
    one.name.eq_ignore_ascii_case(&other.name) && arguments(one) == arguments(other)
}
