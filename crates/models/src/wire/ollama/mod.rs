//! Ollama's own API. Unlike its imitation of Chat Completions, it can set the window and turn truncation off.

pub(super) mod read;
pub(super) mod write;
