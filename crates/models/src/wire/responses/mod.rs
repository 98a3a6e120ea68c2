//! OpenAI's Responses API, used without storage.

pub(super) mod read;
pub(super) mod write;
