//! The project's files: paths, byte-safe edits, search and checkpoints.

pub mod atomic;
mod paths;
mod walk;
mod workspace;

pub use workspace::Workspace;
