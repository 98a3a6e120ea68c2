//! OpenAI's Chat Completions API, and the many servers that imitate it.

pub(super) mod read;
pub(super) mod write;
