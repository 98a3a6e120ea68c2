//! What lathe puts to the user: questions and lists to pick from.

mod list;
mod picker;
mod question;
mod secret;

pub use list::List;
pub use picker::Picker;
pub use question::{answer, choices, echo, heading, named_diff};
pub use secret::Secret;
