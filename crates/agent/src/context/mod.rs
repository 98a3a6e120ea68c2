//! What the model sees: what it is told besides the conversation, what travels with a prompt, how full
//! its window is, and making room in it.

pub(crate) mod attachments;
pub(crate) mod briefing;
mod compaction;
pub mod estimate;
mod handover;
pub(crate) mod mcp;
pub mod mentions;
mod profile;
pub(crate) mod shrink;

use lathe_protocol::ContextLevel;

pub(crate) use self::compaction::compact;

/// Prices rise beyond this on several providers.
pub const DEFAULT_COMPACT_AT: u64 = 200_000;

/// Every budget that follows from the size of the model's window, in tokens unless it says otherwise.
#[derive(Debug, Clone, Copy)]
pub struct Window {
    pub size: u64,
    /// The conversation is compacted on reaching this.
    pub threshold: u64,
}

impl Window {
    pub fn new(size: u64, compact_at: u64) -> Self {
        Self { size, threshold: (size / 5 * 4).min(compact_at) }
    }

    /// Whether everything that lathe adds to a request must be as short as it can be.
    pub fn is_small(self) -> bool {
        self.size <= 16_384
    }

    pub fn level(self, tokens: u64) -> ContextLevel {
        match tokens.saturating_mul(100) / self.threshold.max(1) {
            0..60 => ContextLevel::Fine,
            60..90 => ContextLevel::Filling,
            _ => ContextLevel::Critical,
        }
    }

    /// Bytes in one tool result: about a sixth of the threshold, so that a step cannot fill the window.
    pub fn output_limit(self) -> usize {
        (self.threshold / 3 * 2).clamp(2_000, 50_000) as usize
    }
}
