//! A call's arguments as they arrive.

use serde_json::{Map, Value};

/// Follows the nesting of braces, so that JSON is parsed once, when its object closes.
#[derive(Default)]
pub(crate) struct Nesting {
    depth: usize,
    in_string: bool,
    escaped: bool,
    closed: bool,
}

impl Nesting {
    pub(crate) fn is_in_string(&self) -> bool {
        self.in_string
    }

    /// Returns whether this piece closed the object.
    pub(crate) fn push(&mut self, piece: &str) -> bool {
        let was_closed = self.closed;
        for byte in piece.bytes() {
            match (self.in_string, byte) {
                (true, _) if self.escaped => self.escaped = false,
                (true, b'\\') => self.escaped = true,
                (_, b'"') => self.in_string = !self.in_string,
                (false, b'{') => self.depth += 1,
                (false, b'}') => {
                    self.depth = self.depth.saturating_sub(1);
                    self.closed |= self.depth == 0;
                }
                _ => {}
            }
        }
        self.closed && !was_closed
    }
}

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
            json => serde_json::from_str::<Map<String, Value>>(json)
                .map(|_| json)
                .map_err(|error| error.to_string()),
        }
    }
}
