//! One adapter per model API, with retries and the model catalogue.
//!
//! [`Client::reply`] takes a [`Request`] down this path:
//!
//! 1. `history` turns the messages into turns that the model's API accepts.
//! 2. An adapter in `wire` words them as that API's JSON, and later reads its events.
//!    `http` carries both, over a connection that may have been opened while the user typed.
//! 3. `stream` assembles the events into a reply, reporting [`Progress`] on the way.
//!    For open models, `prose` then picks out the calls and reasoning that came as text.
//! 4. `failure` says what went wrong and whether to try again, which `client` then does.
//!
//! `roster` says what a model's name stands for. `listing` and `inspect` ask a provider which models it
//! serves, and with what window.

pub mod catalogue;
mod client;
mod echo;
mod error;
mod extras;
mod failure;
mod history;
mod http;
mod info;
mod inspect;
mod key;
mod listing;
mod presets;
mod prose;
mod provider;
mod request;
mod roster;
mod stream;
mod wire;

pub use client::{Client, Patience};
pub use error::{ErrorKind, ModelError};
pub use extras::Extras;
pub use failure::Failure;
pub use http::http_client;
pub use info::{ModelInfo, ModelOverrides, Price, Thinking, WindowSource};
pub use inspect::Depth;
pub use key::Key;
pub use listing::Listed;
pub use presets::{PRESETS, Preset};
pub use provider::{Api, Provider};
pub use request::{Model, Progress, Request};
pub use roster::{Offer, Roster};
pub use stream::Decoder;

#[cfg(feature = "fuzz")]
pub mod fuzz {
    pub use crate::prose::Prose;
}
