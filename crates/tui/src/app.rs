//! Routes keys to whatever has the focus, and stacks the parts' live rows into a frame.

use std::path::PathBuf;

use lathe_protocol::{Command, Event, Level, Prompt, QuestionKind};

use crate::dialogs::{self, Picker, Secret};
use crate::input::Composer;
use crate::session::{Request, Session};
use crate::terminal::{Frame, Key, Size};
use crate::text::{Line, Style};
use crate::{help, status};

/// What only the owner of the terminal can do.
pub enum Effect {
    Leave,
    Suspend,
    Repaint,
    EditDraft,
    EditFile(PathBuf),
    PasteImage,
    Copy(String),
    Notify(&'static str),
}

/// What becomes of the item that is picked.
#[derive(Clone, Copy)]
enum Purpose {
    Send,
    Recall,
}

/// Shown until the next key, whose meaning it may change.
#[derive(Clone, Copy, PartialEq)]
enum Cue {
    Keys,
    EscAgain,
    CtrlCAgain,
    Remark(&'static str),
}

pub struct App {
    pub session: Session,
    pub composer: Composer,
    /// A list that has the keyboard in the editor's place.
    overlay: Option<(Picker, Purpose)>,
    cue: Option<Cue>,
    /// The question that the editor's text answers. It is set only once that question has been
    /// drawn above an empty editor, so nothing that was typed earlier can be taken as its answer.
    answering: Option<u64>,
    /// While a secret is asked for, all typing goes here, out of reach of history, undo and the screen.
    secret: Secret,
}

impl App {
    pub fn new(session: Session, composer: Composer) -> Self {
        Self { session, composer, overlay: None, cue: None, answering: None, secret: Secret::default() }
    }

    pub fn event(&mut self, event: Event) -> Option<Effect> {
        let request = self.session.handle(event);
        if !self.session.asks_secret() {
            self.secret = Secret::default();
        }
        self.grant(request?)
    }

    pub fn submit(&mut self, prompt: Prompt) -> Option<Effect> {
        let request = self.session.submit(prompt)?;
        self.grant(request)
    }

    pub fn paste(&mut self, text: &str) {
        self.cue = None;
        match &mut self.overlay {
            Some((picker, _)) => picker.paste(text),
            None if self.session.asks_secret() => self.secret.paste(text),
            None => self.composer.paste(text),
        }
    }

    pub fn remark(&mut self, text: &'static str) {
        self.cue = Some(Cue::Remark(text));
    }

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
            Key::Ctrl('b') if self.session.transcript.tools.is_running_command() => {
                self.session.send(Command::Background)
            }
            Key::Ctrl('b') if is_empty && self.session.turn.is_some() => {
                self.remark("nothing to send to the background")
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

    /// Call after the keys that were waiting have been handled, and just before the frame is shown.
    pub fn frame(&mut self, size: Size) -> Frame {
        let (width, height) = (size.width(), size.rows.saturating_sub(1).max(1));
        if self.composer.editor.is_empty() && self.overlay.is_none() {
            self.answering = self.session.question().map(|question| question.id);
        }
        let mut frame = match &self.overlay {
            Some((picker, _)) => picker.frame(width, height.saturating_sub(1)),
            None if self.session.asks_secret() => self.secret.frame(width),
            None => self.prompt_frame(width, height),
        };
        frame.rows.truncate(height.max(frame.cursor.0 + 1));
        let mut above = self.session.transcript.live();
        above.push(Line::default());
        above.extend(self.progress_rows(width));
        above.drain(..above.len().saturating_sub(height.saturating_sub(frame.rows.len())));
        let cursor = (frame.cursor.0 + above.len(), frame.cursor.1);
        Frame { rows: above.iter().chain(&frame.rows).map(|row| row.clip(width)).collect(), cursor }
    }

    /// Whether anything on screen moves by itself.
    pub fn is_animated(&self) -> bool {
        self.session.turn.is_some() && self.session.question().is_none()
    }

    fn is_answering(&self) -> bool {
        self.session.question().is_some_and(|question| Some(question.id) == self.answering)
    }

    fn grant(&mut self, request: Request) -> Option<Effect> {
        match request {
            Request::Leave => return Some(Effect::Leave),
            Request::Copy(text) => return Some(Effect::Copy(text)),
            Request::EditFile(path) => return Some(Effect::EditFile(path)),
            Request::Notify(text) => return Some(Effect::Notify(text)),
            Request::Pick(menu) => self.overlay = Some((Picker::new(menu), Purpose::Send)),
            Request::Edit(prompt) if prompt.text.is_empty() => {}
            Request::Edit(prompt) => {
                self.answering = None;
                self.composer.editor.restore(prompt);
            }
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
            return None;
        }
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
        self.composer.editor.set(Prompt::default());
        self.composer.completion.close();
        self.remark("ctrl+_ brings it back");
    }

    /// Up and Down type an option's number. They do nothing in an approval, where Up and Enter is a habit.
    fn step_option(&mut self, key: Key) {
        let editor = &mut self.composer.editor;
        let current = if editor.is_empty() { Some(0) } else { editor.text().parse::<usize>().ok() };
        match (self.session.question().map(|question| &question.kind), current) {
            (Some(QuestionKind::Open { options }), Some(current)) if !options.is_empty() => {
                let next = if key == Key::Up { current.saturating_sub(1) } else { current.saturating_add(1) };
                editor.set(next.clamp(1, options.len()).to_string().as_str().into());
            }
            _ => drop(editor.move_row(key, self.session.transcript.page.width)),
        }
    }

    /// What stands between the transcript and the editor: a question's choices, or the turn's progress.
    fn progress_rows(&self, width: usize) -> Vec<Line> {
        let session = &self.session;
        match (session.question(), &session.turn) {
            (Some(_), _) if self.overlay.is_some() => Vec::new(),
            (Some(question), _) if self.is_answering() || session.asks_secret() => {
                dialogs::choices(question, self.composer.editor.text(), width)
            }
            (Some(_), _) => Line::new("Send or clear your draft to answer.", Style::MAGENTA).wrap(width),
            (None, Some(turn)) => {
                let spinner = turn.spinner(!session.transcript.tools.is_empty(), width);
                [
                    vec![spinner],
                    session.transcript.live_todos(),
                    session.waiting_rows(width),
                    vec![Line::default()],
                ]
                .concat()
            }
            (None, None) => Vec::new(),
        }
    }

    /// The editor, and below it a menu, a cue or the status line.
    fn prompt_frame(&self, width: usize, height: usize) -> Frame {
        let mut frame = self.composer.editor.frame(width, height.div_ceil(2));
        let room = height.saturating_sub(frame.rows.len() + 1);
        let again =
            if self.composer.editor.is_empty() { "esc again to go back" } else { "esc again to clear" };
        frame.rows.extend(match self.cue {
            _ if self.composer.completion.is_open() => self.composer.completion.rows(width, room),
            Some(Cue::Keys) => help::keys(width),
            Some(Cue::EscAgain) => vec![Line::dim(again)],
            Some(Cue::CtrlCAgain) => vec![Line::dim("ctrl+c again to leave")],
            Some(Cue::Remark(text)) => vec![Line::dim(text)],
            None => {
                self.session.status.iter().map(|status| status::line(status, self.hint(), width)).collect()
            }
        });
        frame
    }

    fn hint(&self) -> &'static str {
        let (session, editor) = (&self.session, &self.composer.editor);
        match session.turn {
            _ if editor.is_after_paste_chip() => "tab opens the paste",
            _ if editor.text().starts_with('!') && !self.is_answering() => "enter runs it",
            Some(_) if session.question().is_some() => "esc stops",
            Some(_) if !editor.is_empty() => "enter steers  esc stops",
            Some(_) if !session.waiting.is_empty() => "up edits it  esc stops",
            Some(_) if session.transcript.tools.is_running_command() => "ctrl+b backgrounds  esc stops",
            Some(_) => "esc stops",
            None if editor.is_empty() && session.question().is_none() => "? for keys",
            None => "",
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use lathe_protocol::{Answer, Detail, Question};
    use lathe_workspace::Workspace;

    use super::*;
    use crate::{Clipboard, Display, Options};

    #[test]
    fn a_question_hides_nothing_of_its_detail_and_all_of_a_secret() {
        let folder = tempfile::tempdir().unwrap();
        let options = Options {
            workspace: Arc::new(Workspace::new(folder.path().to_owned(), None)),
            history_file: folder.path().join("history"),
            editor: String::new(),
            clipboard: Clipboard::default(),
            display: Display::Plain,
            first_prompt: None,
        };
        let (sender, mut commands) = tokio::sync::mpsc::unbounded_channel();
        let mut app = App::new(Session::new(sender, &options.workspace, 79), Composer::new(&options));
        let shown = |app: &mut App| {
            let live = app.frame(Size { columns: 80, rows: 24 }).rows;
            app.session.transcript.page.take().iter().chain(&live).map(Line::to_string).collect::<String>()
        };
        let (detail, kind) = (Some(Detail::Text("first\rsecond".into())), QuestionKind::Secret);
        app.event(Event::Question(Question {
            id: 7,
            call_id: None,
            title: "Key?".into(),
            reason: None,
            detail,
            kind,
        }));
        app.paste("made-up\n");
        let before = shown(&mut app);
        assert!(before.contains("first␍second") && before.ends_with("> •••••••"), "{before}");
        for key in [Key::Enter, Key::Up, Key::Ctrl('_')] {
            app.key(key);
        }
        assert_eq!(
            commands.try_recv(),
            Ok(Command::Answer { question: 7, answer: Answer::Text("made-up".into()) })
        );
        assert!(!shown(&mut app).contains("made-up") && !options.history_file.exists());
    }
}
