//! Google's `streamGenerateContent` API.

pub(super) mod read;
pub(super) mod write;
