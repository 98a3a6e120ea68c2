//! Lays a scripted reply out as blocks and beats, which each API then words in its own way.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::Value;

use super::Request;
use super::reply::{Break, Ending, Reply, Step};

#[derive(Debug, PartialEq)]
pub(super) enum Kind {
    Text,
    Reasoning,
    Call { name: String },
}

pub(super) struct Block {
    pub kind: Kind,
    pub id: String,
    /// All of its text or arguments.
    pub content: String,
}

impl Block {
    pub(super) fn is_broken_call(&self) -> bool {
        matches!(self.kind, Kind::Call { .. }) && serde_json::from_str::<Value>(&self.content).is_err()
    }
}

/// The numbers are places in [`Outline::blocks`].
pub(super) enum Beat {
    Begin,
    Open(usize),
    Piece(usize, String),
    Close(usize),
    Break(Break),
    End,
}

pub(super) struct Tokens {
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

pub(super) struct Outline<'a> {
    pub request: &'a Request,
    pub ending: &'a Ending,
    pub tokens: Option<Tokens>,
    pub blocks: Vec<Block>,
    pub beats: Vec<Beat>,
    open: Option<usize>,
}

impl<'a> Outline<'a> {
    pub(super) fn new(request: &'a Request, reply: &'a Reply) -> Self {
        let (input, output) = reply.tokens.unwrap_or((request.tokens(), 20));
        let tokens = (!reply.hides_usage).then_some(Tokens { input, cached: reply.cached_tokens, output });
        let (blocks, beats) = (Vec::new(), vec![Beat::Begin]);
        let mut outline = Self { request, ending: &reply.ending, tokens, blocks, beats, open: None };
        let piece = reply.piece.unwrap_or(24);
        for step in &reply.steps {
            match step {
                Step::Text(text) => outline.write(Kind::Text, None, text, piece),
                Step::Reasoning(text) => outline.write(Kind::Reasoning, None, text, piece),
                Step::Call { id, name, arguments } => {
                    let piece = reply.piece.unwrap_or(arguments.len() / 2 + 1);
                    outline.write(Kind::Call { name: name.clone() }, id.clone(), arguments, piece);
                    outline.close();
                }
                Step::Break(pause) => outline.beats.push(Beat::Break(pause.clone())),
            }
        }
        outline.close();
        outline.beats.push(Beat::End);
        outline
    }

    /// How many calls come before the block at `at`.
    pub(super) fn calls_before(&self, at: usize) -> usize {
        self.blocks[..at].iter().filter(|block| matches!(block.kind, Kind::Call { .. })).count()
    }

    pub(super) fn has_calls(&self) -> bool {
        self.calls_before(self.blocks.len()) > 0
    }

    fn write(&mut self, kind: Kind, id: Option<String>, content: &str, piece: usize) {
        static IDS: AtomicU64 = AtomicU64::new(1);
        if self.open.is_none_or(|at| self.blocks[at].kind != kind) {
            self.close();
            let id = id.unwrap_or_else(|| format!("call_{:06}", IDS.fetch_add(1, Ordering::Relaxed)));
            self.open = Some(self.blocks.len());
            self.beats.push(Beat::Open(self.blocks.len()));
            self.blocks.push(Block { kind, id, content: String::new() });
        }
        let at = self.blocks.len() - 1;
        self.blocks[at].content += content;
        let characters: Vec<char> = content.chars().collect();
        self.beats.extend(characters.chunks(piece).map(|piece| Beat::Piece(at, piece.iter().collect())));
    }

    fn close(&mut self) {
        self.beats.extend(self.open.take().map(Beat::Close));
    }
}
