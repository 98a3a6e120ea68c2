//! The project's files: paths, byte-safe edits, search and checkpoints.

pub mod atomic;
mod build_folders;
pub mod checkpoints;
mod commit;
mod diff;
mod error;
pub mod git;
pub mod guarded;
mod patch;
mod paths;
mod plan;
mod read;
pub mod search;
mod secrets;
mod text;
mod walk;
mod workspace;

pub use error::{FileError, Problem};
pub use patch::{Operation, PatchError};
pub use paths::resolve;
pub use plan::{Change, Plan};
pub use read::{Cancelled, Excerpt, Window, open_file};
pub use secrets::{MASK, Masker, Secrets};
pub use workspace::Workspace;
