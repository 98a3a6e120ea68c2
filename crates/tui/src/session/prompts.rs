//! What the user sends, from Enter until it joins the conversation or is handed back.

use lathe_protocol::slash::{self, Builtin};
use lathe_protocol::{Command, Level, Prompt, words};

use super::{Request, Session};
use crate::text::{Line, Style};
use crate::transcript::Block;
use crate::{dialogs, help};

impl Session {
    /// Sends what the user wrote: a prompt, a slash command or a `!command`.
    pub fn submit(&mut self, prompt: Prompt) -> Option<Request> {
        let line = prompt.text.trim();
        if matches!(line, "exit" | "quit") {
            return Some(Request::Leave);
        }
        if !prompt.images.is_empty() && (line.starts_with('!') || slash::split(line).is_some()) {
            self.transcript.notice(Level::Warning, "A command cannot carry an image. Send that in a prompt.");
            return Some(Request::Edit(prompt));
        }
        if let Some((name, arguments)) = slash::split(line) {
            return self.slash(name, arguments, line);
        }
        match line.strip_prefix('!').map(str::trim) {
            Some("") => {}
            Some(command) => {
                self.transcript.tools.expect_own(command);
                self.send(Command::Shell(command.to_owned()));
            }
            None => self.prompt(prompt),
        }
        None
    }

    /// Sends text to the model, whatever it starts with.
    pub fn prompt(&mut self, prompt: Prompt) {
        self.waiting.push_back(prompt.clone());
        self.send(Command::Prompt(prompt));
    }

    /// Takes `line` as the answer to the question on screen, unless it is a built-in command.
    pub fn reply(&mut self, line: &str) -> Option<Request> {
        if let Some((name, arguments)) = slash::split(line).filter(|(name, _)| Builtin::named(name).is_some())
        {
            return self.slash(name, arguments, line.trim());
        }
        let answer = dialogs::answer(self.question()?, line);
        self.answer(answer);
        None
    }

    /// Stops the turn, so that the prompts that wait for its next step begin a turn of their own.
    pub fn hurry_waiting(&mut self) {
        if !self.waiting.is_empty() && self.turn.as_ref().is_some_and(|turn| !turn.stopping) {
            self.resends = true;
            self.interrupt();
        }
    }

    pub fn waiting_rows(&self, width: usize) -> Vec<Line> {
        let row =
            |prompt: &Prompt| Line::dim("next: ").with(&words::headline(&prompt.text, width), Style::PLAIN);
        let keys = (!self.waiting.is_empty()).then(|| Line::dim("      up edits  ctrl+s sends now"));
        self.waiting.iter().map(row).chain(keys).collect()
    }

    /// Notes that the terminal itself has shown `line`, so that it is not printed again.
    pub fn mark_echoed(&mut self, line: &str) {
        self.echoed = Some(line.trim().to_owned());
    }

    /// The last `withdrawn` prompts as one, with their images.
    pub(super) fn returned(&mut self, text: String, withdrawn: usize) -> Prompt {
        // An earlier one may be in the agent's hands already.
        let prompts: Vec<_> = self
            .stopped
            .drain(..)
            .chain(self.waiting.drain(self.waiting.len().saturating_sub(withdrawn)..))
            .collect();
        let kept = prompts.len().saturating_sub(withdrawn);
        let images = prompts.into_iter().skip(kept).flat_map(|prompt| prompt.images).collect();
        Prompt { text, images, ..Prompt::default() }
    }

    pub(super) fn joined(&mut self, text: &str) {
        if let Some(index) = self.waiting.iter().position(|prompt| prompt.text.trim() == text.trim()) {
            self.waiting.drain(..=index);
        }
        if self.echoed.take().is_none_or(|echoed| echoed != text.trim()) {
            self.transcript.prompt(text);
        }
    }

    fn slash(&mut self, name: &str, arguments: &str, line: &str) -> Option<Request> {
        let builtin = Builtin::named(name);
        if builtin == Some(Builtin::Exit) {
            return Some(Request::Leave);
        }
        // During a turn the line would cut into the answer, and what it does shows anyway.
        if self.turn.is_none() && self.echoed.as_deref() != Some(line) {
            self.transcript.prompt(line);
        }
        let repeated = match builtin {
            None => Some(line),
            Some(
                Builtin::Plan | Builtin::DefaultMode | Builtin::AcceptEdits | Builtin::Auto | Builtin::Bypass,
            ) => Some(arguments.trim()),
            Some(_) => None,
        };
        self.echoed = repeated.filter(|_| self.turn.is_none()).map(str::to_owned);
        match builtin {
            Some(Builtin::Help) => {
                let page = &mut self.transcript.page;
                for lines in [help::commands(&self.commands, page.width), help::keys(page.width)] {
                    page.begin(Block::Other);
                    page.print(lines);
                }
            }
            Some(Builtin::Copy) => match self.transcript.last_answer.trim() {
                "" => self.transcript.notice(Level::Info, "There is no answer to copy yet."),
                answer => return Some(Request::Copy(answer.to_owned())),
            },
            _ => self.send(Command::Slash(line.to_owned())),
        }
        None
    }
}
