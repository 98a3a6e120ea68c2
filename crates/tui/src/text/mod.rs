//! Styled text. Everything on screen is a [`Line`], and a line cannot hold a control character.

mod line;
mod sanitize;
mod style;
mod wrap;

pub use line::Line;
pub use sanitize::{output_lines, sanitize, visible};
pub use style::Style;
