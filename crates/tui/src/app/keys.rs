//! Routes keys to whatever has the focus.

use lathe_protocol::{Command, Level};

use super::{App, Cue, Effect, Purpose};
use crate::dialogs::Picker;
use crate::terminal::Key;

impl App {
    pub fn key(&mut self, key: Key) -> Option<Effect> {
        let cue = self.cue.take();
        let is_empty = self.composer.editor.is_empty();
        match key {
            Key::Ctrl('z') => return Some(Effect::Suspend),
            Key::Ctrl('l') => return Some(Effect::Repaint),
            _ if self.overlay.is_some() => return self.overlay_key(key),
            _ if self.session.asks_secret() => {
                self.secret.key(key).into_iter().for_each(|answer| self.session.answer(answer))
            }
            Key::Esc if cue == Some(Cue::Keys) => {}
            Key::Esc if !self.composer.completion.is_open() => return self.escape(cue),
            Key::Ctrl('c') => return self.cancel(cue),
            Key::Ctrl('d') if is_empty && !self.session.is_busy() => return Some(Effect::Leave),
            Key::Ctrl('g') => return Some(Effect::EditDraft),
            Key::Ctrl('v') => return Some(Effect::PasteImage),
            Key::Ctrl('r') => {
                self.overlay = Some((Picker::new(self.composer.history_menu()), Purpose::Recall))
            }
            Key::Ctrl('o') => {
                if !self.session.transcript.page.unfold() {
                    self.remark("nothing more is folded");
                }
            }
            Key::Ctrl('b') if self.session.transcript.is_running_command() => {
                self.session.send(Command::Background)
            }
            Key::Ctrl('b') if is_empty && self.session.turn.is_some() => {
                self.remark("nothing to send to the background")
            }
            Key::Ctrl('s') if self.session.turn.is_some() && self.session.question().is_none() => {
                let effect = self.send_draft();
                self.session.hurry_waiting();
                return effect;
            }
            Key::Alt(digit @ '0'..='9') => {
                if !self.session.transcript.open_worker(digit) {
                    self.remark("no such worker is at work");
                }
            }
            Key::BackTab => self.session.next_mode(),
            Key::Char('?') if is_empty && cue != Some(Cue::Keys) => self.cue = Some(Cue::Keys),
            Key::Up if is_empty && !self.session.waiting.is_empty() && self.session.turn.is_some() => {
                self.session.send(Command::TakeBack);
            }
            Key::Up | Key::Down if self.is_answering() && !self.composer.completion.is_open() => {
                self.step_option(key)
            }
            _ => return self.editor_key(key),
        }
        None
    }

    fn overlay_key(&mut self, key: Key) -> Option<Effect> {
        let (picker, purpose) = self.overlay.as_mut()?;
        let picked = picker.selected().filter(|_| key == Key::Enter).map(|item| item.command.clone());
        match (picked, *purpose) {
            (Some(command), Purpose::Send) => {
                self.overlay = None;
                self.session.mark_echoed(&command);
                return self.submit(command.as_str().into());
            }
            (Some(text), Purpose::Recall) => {
                self.overlay = None;
                self.composer.editor.set(text.as_str().into());
            }
            (None, _) if matches!(key, Key::Esc | Key::Ctrl('c' | 'd' | 'g')) => self.overlay = None,
            (None, _) => picker.key(key),
        }
        None
    }

    fn editor_key(&mut self, key: Key) -> Option<Effect> {
        let sends = self.composer.key(key, &self.session.commands, self.session.transcript.page.width);
        if key == Key::Ctrl('u') {
            self.remark("ctrl+y brings it back");
        }
        if !sends {
            self.session.send(Command::Typing);
            return None;
        }
        self.send_draft()
    }

    fn send_draft(&mut self) -> Option<Effect> {
        let mut prompt = self.composer.take();
        prompt.text.truncate(prompt.text.trim_end().len());
        if prompt.text.is_empty() {
            return None;
        }
        if self.is_answering() {
            let request = self.session.reply(&prompt.text);
            // An answer is only text, so its images follow as a prompt.
            if prompt.images.is_empty() {
                return self.grant(request?);
            }
        }
        if let Err(error) = self.composer.remember(&prompt.text) {
            self.session
                .transcript
                .notice(Level::Warning, &format!("Prompts cannot be saved for Up and Ctrl+R. {error}"));
        }
        self.submit(prompt)
    }

    fn escape(&mut self, cue: Option<Cue>) -> Option<Effect> {
        if self.session.is_busy() || self.session.question().is_some() {
            self.session.interrupt();
        } else if cue != Some(Cue::EscAgain) {
            self.cue = Some(Cue::EscAgain);
        } else if self.composer.editor.is_empty() {
            self.session.send(Command::Slash("/rewind".to_owned()));
        } else {
            self.clear_draft();
        }
        None
    }

    /// Ctrl+C stops the turn, or else clears the draft, or else, twice in a row, leaves.
    fn cancel(&mut self, cue: Option<Cue>) -> Option<Effect> {
        let has_draft = !self.composer.editor.is_empty();
        let is_stopping = self.session.turn.as_ref().is_some_and(|turn| turn.stopping);
        let is_asking = self.session.question().is_some();
        let can_stop = if is_asking { !has_draft } else { self.session.is_busy() };
        if can_stop && !is_stopping {
            self.session.interrupt();
        } else if has_draft {
            self.clear_draft();
        } else if cue == Some(Cue::CtrlCAgain) {
            return Some(Effect::Leave);
        } else {
            self.cue = Some(Cue::CtrlCAgain);
        }
        None
    }

    fn clear_draft(&mut self) {
        self.composer.editor.kill_all();
        self.composer.completion.close();
        self.remark("ctrl+y brings it back");
    }

    /// Up and Down type an option's number. They do nothing in an approval, where Up and Enter is a habit.
    fn step_option(&mut self, key: Key) {
        let editor = &mut self.composer.editor;
        let current = if editor.is_empty() { Some(0) } else { editor.text().parse::<usize>().ok() };
        match (self.session.question().map(|question| question.kind.options()), current) {
            (Some(options), Some(current)) if !options.is_empty() => {
                let next = if key == Key::Up { current.saturating_sub(1) } else { current.saturating_add(1) };
                editor.set(next.clamp(1, options.len()).to_string().as_str().into());
            }
            _ => drop(editor.move_row(key, self.session.transcript.page.width)),
        }
    }
}
