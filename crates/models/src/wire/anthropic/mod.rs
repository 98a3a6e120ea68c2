//! Anthropic's Messages API.

pub(super) mod read;
pub(super) mod write;
