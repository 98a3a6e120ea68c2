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
        match key {
            Key::Enter if !self.editor.continue_line() => return true,
            Key::Up | Key::Down if self.is_browsing() || !self.editor.move_row(key, width) => {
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

    /// Empties the editor. A draft that an earlier prompt stood in for is left for Ctrl+Y.
    pub fn take(&mut self) -> Prompt {
        let prompt = self.editor.prompt();
        if let Some((_, mut draft)) = self.recalled.take().filter(|(_, draft)| !draft.is_empty()) {
            draft.kill_all();
            self.editor = draft;
        }
        self.editor = self.editor.successor();
        self.completion.close();
        prompt
    }

    pub fn remember(&mut self, text: &str) -> std::io::Result<()> {
        self.history.add(text)
    }

    /// Earlier prompts, the newest first. Each item's `command` is the prompt.
    pub fn history_menu(&mut self) -> Menu {
        self.history.menu()
    }

    /// Whether Up and Down go on to other prompts at once. In one that has been edited they move the cursor.
    fn is_browsing(&mut self) -> bool {
        self.recalled.is_some() && self.editor.is_at_end() && !self.has_edited_recalled()
    }

    fn has_edited_recalled(&mut self) -> bool {
        let recalled = self.recalled.as_ref().and_then(|(steps, _)| self.history.back(*steps));
        recalled.is_some_and(|text| text != self.editor.prompt().text)
    }

    fn recall(&mut self, key: Key) {
        // What was edited becomes the draft, so that it is not lost.
        if !self.editor.is_empty() && self.has_edited_recalled() {
            self.recalled.take_if(|(_, draft)| draft.is_empty());
        }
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
        let mut editor = self.editor.successor();
        editor.paste(text);
        let replaced = std::mem::replace(&mut self.editor, editor);
        self.recalled = Some((steps, self.recalled.take().map_or(replaced, |(_, draft)| draft)));
    }
}
