//! A call's arguments as they arrive.

use lathe_protocol::json::{self, Nesting};
use serde_json::{Map, Value};

#[derive(Default)]
pub(super) struct Arguments {
    text: String,
    nesting: Nesting,
}

impl Arguments {
    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// Returns whether this piece closed the object.
    pub(super) fn push(&mut self, piece: &str) -> bool {
        self.text.push_str(piece);
        self.nesting.push(piece)
    }

    /// The JSON object, or why it is not one. Nothing is completed by guessing.
    pub(super) fn object(&self) -> Result<&str, String> {
        match self.text.trim_ascii() {
            "" | "null" => Ok("{}"),
            // A full parse also catches half a surrogate pair, which would spoil every later request.
            text => json::parse::<Map<String, Value>>(text).map(|_| text),
        }
    }
}
