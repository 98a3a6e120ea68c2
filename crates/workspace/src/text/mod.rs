//! Changing text without disturbing the bytes around the change. Nothing here does I/O.
//!
//! A model sees a cleaned-up file: no byte order mark, no carriage returns, and often it misremembers a
//! tab or a curly quote. So its old text is looked for ever more loosely ([`find`]), and then only what
//! differs between its old and its new text is carried over to the file's own bytes ([`graft`]).

mod closest;
mod encoding;
mod find;
mod graft;
mod replace;

pub(crate) use encoding::Text;
pub(crate) use replace::{Edited, apply_hunks, insert, replace, rewrite};
