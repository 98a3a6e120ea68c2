//! The prompt: an editor, with history behind it and a completion menu below it.

mod buffer;
mod chips;
mod completion;
mod editor;
mod files;
mod history;
mod layout;

use std::sync::Arc;

use lathe_protocol::slash::SlashCommand;
use lathe_protocol::{Menu, Prompt};
use lathe_workspace::Workspace;

use completion::Completion;
pub use editor::Editor;
use history::History;

use crate::Options;
use crate::terminal::Key;

pub struct Composer {
    pub editor: Editor,
    pub completion: Completion,
    history: History,
    /// While an earlier prompt is shown: how far back it is, and the draft that it stands in for.
    recalled: Option<(usize, Editor)>,
    workspace: Arc<Workspace>,
}

impl Composer {
    pub fn new(options: &Options) -> Self {
        Self {
            editor: Editor::default(),
            completion: Completion::new(options.workspace.clone()),
            history: History::new(options.history_file.clone()),
            recalled: None,
            workspace: options.workspace.clone(),
        }
    }

    /// Whether the key asks for the text to be sent.
    pub fn key(&mut self, key: Key, commands: &[SlashCommand], width: usize) -> bool {
        if let Some(sends) = self.completion.key(key, &mut self.editor) {
            self.completion.update(&self.editor, commands);
            return sends;
        }
        let browsing = self.recalled.is_some() && self.editor.is_at_end();
        match key {
            Key::Enter if !self.editor.continue_line() => return true,
            Key::Up | Key::Down if browsing || !self.editor.move_row(key, width) => {
                self.recall(key);
                self.completion.close();
                return false;
            }
            _ => self.editor.key(key),
        }
        self.completion.update(&self.editor, commands);
        false
    }

    /// A file that is dropped on a terminal arrives as its pasted path. An image is attached.
    pub fn paste(&mut self, text: &str) {
        match chips::dropped_image(text, &self.workspace).filter(|_| !self.editor.is_command()) {
            Some(image) => self.editor.attach(image),
            None => self.editor.paste(text),
        }
        self.completion.close();
    }

    /// Empties the editor.
    pub fn take(&mut self) -> Prompt {
        self.recalled = None;
        self.completion.close();
        std::mem::take(&mut self.editor).prompt()
    }

    pub fn remember(&mut self, text: &str) -> std::io::Result<()> {
        self.history.add(text)
    }

    /// Earlier prompts, the newest first. Each item's `command` is the prompt.
    pub fn history_menu(&mut self) -> Menu {
        self.history.menu()
    }

    fn recall(&mut self, key: Key) {
        let steps = match (key, self.recalled.as_ref().map(|(steps, _)| *steps)) {
            (Key::Up, steps) => steps.map_or(0, |steps| steps + 1),
            (_, Some(steps @ 1..)) => steps - 1,
            _ => {
                if let Some((_, draft)) = self.recalled.take() {
                    self.editor = draft;
                }
                return;
            }
        };
        let Some(text) = self.history.back(steps) else { return };
        let mut editor = Editor::default();
        editor.paste(text);
        let replaced = std::mem::replace(&mut self.editor, editor);
        self.recalled = Some((steps, self.recalled.take().map_or(replaced, |(_, draft)| draft)));
    }
}
