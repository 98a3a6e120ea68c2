//! The agent: its loop, conversation log, context window and permissions.

pub mod permissions;
