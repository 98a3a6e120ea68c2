//! Changing text without disturbing the bytes around the change. Nothing here does I/O.
//!
//! A model sees a cleaned-up file: no byte order mark, no carriage returns, and often it misremembers a
//! tab or a curly quote. So its old text is looked for ever more loosely ([`find`]), and then only what
//! differs between its old and its new text is carried over to the file's own bytes ([`graft`]).

mod closest;
mod encoding;
mod find;
mod graft;
mod numbered;
mod replace;

pub(crate) use encoding::Text;
pub(crate) use replace::{Edited, apply_hunks, insert, replace, rewrite};

use crate::Problem;

/// The largest file that a tool holds in memory, which an edit does several times over.
pub const MOST_BYTES: u64 = 64 << 20;
/// Comparing texts also takes memory by the line.
pub(crate) const MOST_LINES: usize = 2_000_000;

pub(crate) fn ensure_editable(text: &[u8]) -> Result<(), Problem> {
    if text.len() as u64 > MOST_BYTES {
        Err(Problem::TooLarge)
    } else if memchr::memchr_iter(b'\n', text).count() > MOST_LINES {
        Err(Problem::TooManyLines)
    } else {
        Ok(())
    }
}
