//! What a call would do, declared before it runs.

use std::path::PathBuf;

/// The permission gate judges these, and they decide which calls may run side by side.
/// Paths are absolute, with `..` and symlinks resolved.
#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    /// Reads this file, or lists or searches this folder.
    Read(PathBuf),
    /// Creates, changes or deletes this file.
    Write(PathBuf),
    /// Changes only lathe's own state, such as the todo list. Never asks, but keeps its place in the order.
    Session,
    /// Could do anything.
    Unknown,
}

impl Effect {
    pub fn is_read_only(&self) -> bool {
        match self {
            Self::Read(_) => true,
            Self::Write(_) | Self::Session | Self::Unknown => false,
        }
    }
}
