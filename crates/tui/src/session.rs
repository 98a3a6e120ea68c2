//! The front end's side of the conversation, whatever the display: what the agent has said, and what is sent to it.

use std::collections::VecDeque;
use std::path::PathBuf;

use lathe_protocol::slash::{self, Builtin, SlashCommand};
use lathe_protocol::{Answer, Command, Event, Level, Menu, Prompt, Question, QuestionKind, Status, words};
use lathe_workspace::Workspace;
use tokio::sync::mpsc::UnboundedSender;

use crate::status::{Turn, elapsed};
use crate::text::{Line, Style};
use crate::transcript::{Block, Transcript};
use crate::{dialogs, help};

/// What an event or a sent line asks of the display.
pub enum Request {
    Leave,
    Copy(String),
    Pick(Menu),
    /// Put this back in the editor.
    Edit(Prompt),
    EditFile(PathBuf),
    /// Tell a user who is looking elsewhere.
    Notify(&'static str),
}

pub struct Session {
    /// `None` once the user has left.
    agent: Option<UnboundedSender<Command>>,
    pub transcript: Transcript,
    pub status: Option<Status>,
    pub turn: Option<Turn>,
    pub commands: Vec<SlashCommand>,
    /// Prompts that were sent and have not joined the conversation yet.
    pub waiting: VecDeque<Prompt>,
    /// Prompts that were stopped before their turn began, and may yet be handed back.
    stopped: Vec<Prompt>,
    /// The first is the one on screen.
    questions: VecDeque<Question>,
    /// The session's id, once there is something to resume.
    resumable: Option<String>,
    /// The line printed last, if the agent may repeat it as a prompt.
    echoed: Option<String>,
}

impl Session {
    pub fn new(agent: UnboundedSender<Command>, workspace: &Workspace, width: usize) -> Self {
        let folder = match workspace.home().and_then(|home| workspace.root().strip_prefix(home).ok()) {
            Some(inside) => format!("~/{}", inside.display()),
            None => workspace.root().display().to_string(),
        };
        let mut transcript = Transcript::new(width);
        let version = concat!(" ", env!("CARGO_PKG_VERSION"), "  ");
        transcript
            .page
            .print([Line::new("lathe", Style::ACCENT).with(version, Style::DIM).with(&folder, Style::PLAIN)]);
        Self {
            agent: Some(agent),
            transcript,
            status: None,
            turn: None,
            commands: Builtin::list(),
            waiting: VecDeque::new(),
            stopped: Vec::new(),
            questions: VecDeque::new(),
            resumable: None,
            echoed: None,
        }
    }

    pub fn question(&self) -> Option<&Question> {
        self.questions.front()
    }

    pub fn asks_secret(&self) -> bool {
        self.question().is_some_and(|question| question.kind == QuestionKind::Secret)
    }

    /// Also true in the instant between sending a prompt and hearing that its turn began.
    pub fn is_busy(&self) -> bool {
        self.turn.is_some() || !self.waiting.is_empty()
    }

    pub fn handle(&mut self, event: Event) -> Option<Request> {
        if let Some(turn) = &mut self.turn {
            turn.observe(&event);
        }
        match event {
            Event::Session(info) => {
                self.resumable = info.saved.then_some(info.session_id);
                self.commands = info.commands;
            }
            Event::Status(status) => self.status = Some(status),
            Event::TurnStarted => self.turn = Some(Turn::begin()),
            Event::Prompt { text } => self.joined(&text),
            Event::Returned { text, withdrawn } => {
                // An earlier one may be in the agent's hands already.
                let prompts: Vec<_> = self
                    .stopped
                    .drain(..)
                    .chain(self.waiting.drain(self.waiting.len().saturating_sub(withdrawn)..))
                    .collect();
                let kept = prompts.len().saturating_sub(withdrawn);
                let images = prompts.into_iter().skip(kept).flat_map(|prompt| prompt.images).collect();
                return Some(Request::Edit(Prompt { text, images, ..Prompt::default() }));
            }
            Event::Retrying { reason, attempt, delay_ms } => {
                let (reason, wait) = (reason.trim_end_matches('.'), elapsed(delay_ms.div_ceil(1000)));
                self.transcript.notice(
                    Level::Warning,
                    &format!("Try {attempt} failed: {reason}. Trying again in {wait}."),
                );
            }
            Event::Question(question) => {
                if let Some(call) = &question.call_id {
                    self.transcript.all_tools().for_each(|tools| tools.asked(call, question.detail.as_ref()));
                }
                self.transcript.tools.cover("Ask");
                self.questions.push_back(question);
                if self.questions.len() == 1 {
                    self.show_question();
                    return Some(Request::Notify("lathe has a question"));
                }
            }
            Event::QuestionWithdrawn { id } => self.close_question(id, "not answered"),
            Event::Todos { todos } if self.turn.is_none() => self.transcript.recall_todos(todos),
            Event::EditFile { path } => return Some(Request::EditFile(path)),
            Event::Menu(menu) => return Some(Request::Pick(menu)),
            Event::TurnEnded(_) => {
                self.turn = None;
                self.transcript.handle(event);
                return Some(Request::Notify("lathe has finished"));
            }
            _ => self.transcript.handle(event),
        }
        None
    }

    /// Sends what the user wrote: a prompt, a slash command or a `!command`.
    pub fn submit(&mut self, prompt: Prompt) -> Option<Request> {
        let line = prompt.text.trim();
        if matches!(line, "exit" | "quit") {
            return Some(Request::Leave);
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
            None => {
                self.waiting.push_back(prompt.clone());
                self.send(Command::Prompt(prompt));
            }
        }
        None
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

    /// Stops the turn. Outside one, it declines the question.
    pub fn interrupt(&mut self) {
        match &mut self.turn {
            Some(turn) => turn.stopping = true,
            None if !self.questions.is_empty() => return self.answer(Answer::No),
            None => self.stopped = self.waiting.drain(..).collect(),
        }
        self.send(Command::Interrupt);
    }

    pub fn next_mode(&mut self) {
        if let Some(status) = &mut self.status {
            status.mode = status.mode.next();
            let mode = status.mode;
            self.send(Command::SetMode(mode));
        }
    }

    pub fn send(&self, command: Command) {
        if let Some(agent) = &self.agent {
            // If the agent has gone its events end, and so does the front end.
            let _ = agent.send(command);
        }
    }

    /// Tells the agent to stop and save.
    pub fn hang_up(&mut self) {
        self.agent = None;
    }

    /// The last lines, ending with the command to resume.
    pub fn farewell(&mut self) -> Vec<Line> {
        self.transcript.end_reply();
        let page = &mut self.transcript.page;
        if let Some(id) = &self.resumable {
            page.begin(Block::Other);
            page.print([
                Line::dim("To pick this session up again:"),
                Line::plain(&format!("lathe --resume {id}")),
            ]);
        }
        page.take()
    }

    pub fn waiting_rows(&self, width: usize) -> Vec<Line> {
        let row =
            |prompt: &Prompt| Line::dim("next: ").with(&words::headline(&prompt.text, width), Style::PLAIN);
        self.waiting.iter().map(row).collect()
    }

    /// Notes that the terminal itself has shown `line`, so that it is not printed again.
    pub fn mark_echoed(&mut self, line: &str) {
        self.echoed = Some(line.trim().to_owned());
    }

    fn joined(&mut self, text: &str) {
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

    pub fn answer(&mut self, answer: Answer) {
        let Some(question) = self.question() else { return };
        let (id, words) = (question.id, dialogs::echo(question, &answer));
        self.send(Command::Answer { question: id, answer });
        self.close_question(id, &words);
    }

    fn close_question(&mut self, id: u64, outcome: &str) {
        let Some(index) = self.questions.iter().position(|question| question.id == id) else { return };
        if let Some(call) = self.questions.remove(index).and_then(|question| question.call_id) {
            self.transcript.all_tools().for_each(|tools| tools.answered(&call));
        }
        if index == 0 {
            let page = &mut self.transcript.page;
            page.print(
                Line::plain(&words::headline(outcome, 500))
                    .behind(&Line::new("→ ", Style::ACCENT), page.width),
            );
            self.transcript.release();
            self.show_question();
        }
    }

    /// Prints the whole question into the scrollback, where any length can be read.
    fn show_question(&mut self) {
        let Some(question) = self.questions.front() else { return };
        self.transcript.hold();
        let page = &mut self.transcript.page;
        page.begin(Block::Other);
        page.print(dialogs::heading(question, page.width));
        if let Some(detail) = &question.detail {
            page.print([Line::default()]);
            page.detail(detail);
        }
    }
}
