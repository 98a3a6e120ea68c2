//! JSON from a server or a model. A tree of tiny values takes a hundred times the memory of its text, so
//! values are counted as well as bytes. `serde_json` itself refuses nesting beyond 128 levels.

use serde::de::DeserializeOwned;
use serde_json::Value;

const MOST_PARTS: usize = 500_000;

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    check_size(text)?;
    serde_json::from_str(text).map_err(|error| error.to_string())
}

pub fn check_size(text: &str) -> Result<(), String> {
    let mut nesting = Nesting::default();
    if text.len() > MOST_PARTS {
        nesting.push(text);
    }
    if nesting.parts > MOST_PARTS {
        Err(format!("its JSON has over {MOST_PARTS} keys and values"))
    } else {
        Ok(())
    }
}

/// Roughly the bytes that holding `value` takes.
pub fn weight(value: &Value) -> usize {
    const PER_VALUE: usize = size_of::<Value>();
    match value {
        Value::String(text) => text.len(),
        Value::Array(values) => values.iter().map(|value| PER_VALUE + weight(value)).sum(),
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| PER_VALUE + name.len() + weight(value)).sum()
        }
        _ => 0,
    }
}

/// Follows the nesting of braces, so that JSON is parsed once, when its object closes.
#[derive(Default)]
pub struct Nesting {
    depth: usize,
    parts: usize,
    in_string: bool,
    escaped: bool,
    closed: bool,
}

impl Nesting {
    pub fn is_in_string(&self) -> bool {
        self.in_string
    }

    /// Returns whether this piece closed the object.
    pub fn push(&mut self, piece: &str) -> bool {
        let was_closed = self.closed;
        for byte in piece.bytes() {
            match (self.in_string, byte) {
                (true, _) if self.escaped => self.escaped = false,
                (true, b'\\') => self.escaped = true,
                (_, b'"') => self.in_string = !self.in_string,
                (false, b'{') => self.depth += 1,
                (false, b'[' | b',' | b':') => self.parts += 1,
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
