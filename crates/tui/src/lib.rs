//! The terminal front end: turns events into lines and keys into commands.
//!
//! - `session` holds what the agent has said: the `transcript`, the `status` and the open questions.
//! - `input` is the prompt: editor, history and completion.
//! - `app` routes keys between them and stacks their live rows into a frame.
//! - `interactive` decides when to draw, and `terminal` does it. `plain` stands in on a dumb terminal.

mod app;
mod dialogs;
mod diff;
mod help;
mod highlight;
mod input;
mod interactive;
mod markdown;
mod outside;
mod plain;
mod session;
mod status;
mod terminal;
mod text;
mod transcript;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use lathe_protocol::{Command, Event};
use lathe_workspace::Workspace;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

pub use text::sanitize;

/// The limit of a paste, of a draft from the user's editor and of piped lines: more than any model's window holds.
const MOST_TEXT_BYTES: usize = 10 << 20;
const MOST_IMAGE_BYTES: usize = 50_000_000;

#[cfg(feature = "fuzz")]
pub mod fuzz {
    pub use crate::input::Editor;
    pub use crate::markdown::Markdown;
    pub use crate::terminal::{Decoder, Input, Key};
    pub use crate::text::{Line, output_lines};
}

pub struct Options {
    pub workspace: Arc<Workspace>,
    /// Shared by every running lathe.
    pub history_file: PathBuf,
    /// A shell command that edits the file named after it.
    pub editor: String,
    pub clipboard: Clipboard,
    pub display: Display,
    pub first_prompt: Option<String>,
    /// What resumes a session from the user's shell, when its id is put after it.
    pub resume_command: String,
}

/// Shell commands that reach the desktop's clipboard, where there is one.
#[derive(Debug, Clone, Copy, Default)]
pub struct Clipboard {
    /// Copies its input.
    pub copy: Option<&'static str>,
    /// Prints the clipboard's image.
    pub paste_image: Option<&'static str>,
}

#[derive(Debug, Clone, Copy)]
pub enum Display {
    /// Plain lines in and out, for a dumb terminal or a pipe.
    Plain,
    Live {
        colour: bool,
        narrowing: Narrowing,
    },
}

/// What a terminal does with the lines that no longer fit when its window gets narrower.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Narrowing {
    Cuts,
    Wraps,
    /// Each added row pushes one into the history, even when there is room below, as in tmux.
    WrapsUpwards,
}

/// Runs until the user leaves, the terminal closes or the agent ends. It then drops `commands` and
/// waits for `events` to close, so that an interrupted turn is saved.
pub async fn run(
    options: Options,
    commands: UnboundedSender<Command>,
    events: UnboundedReceiver<Event>,
) -> io::Result<()> {
    match options.display {
        Display::Plain => plain::run(options, commands, events).await,
        Display::Live { colour, narrowing } => {
            let screen = terminal::Screen::new(terminal::Size::current(), colour, narrowing);
            interactive::run(options, screen, commands, events).await
        }
    }
}

/// The same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
