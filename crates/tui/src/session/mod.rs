//! The front end's side of the conversation, whatever the display: what the agent has said, and what is sent to it.

mod prompts;
mod questions;

use std::collections::VecDeque;
use std::path::PathBuf;

use lathe_protocol::slash::{Builtin, SlashCommand};
use lathe_protocol::{Answer, Command, Event, Level, Menu, Prompt, Question, Status};
use tokio::sync::mpsc::UnboundedSender;

use crate::Options;
use crate::status::{Turn, elapsed};
use crate::text::{Line, Style};
use crate::transcript::{Block, Transcript};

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
    /// Whether the prompts that are handed back next are to be sent again at once.
    resends: bool,
    /// The first is the one on screen.
    questions: VecDeque<Question>,
    /// Which of the page's blocks it is.
    question_block: usize,
    /// The session's id, once there is something to resume.
    resumable: Option<String>,
    resume_command: String,
    /// The line printed last, if the agent may repeat it as a prompt.
    echoed: Option<String>,
}

impl Session {
    pub fn new(agent: UnboundedSender<Command>, options: &Options, width: usize) -> Self {
        let workspace = &options.workspace;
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
            resends: false,
            questions: VecDeque::new(),
            question_block: 0,
            resumable: None,
            resume_command: options.resume_command.clone(),
            echoed: None,
        }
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
                let prompt = self.returned(text, withdrawn);
                if !std::mem::take(&mut self.resends) {
                    return Some(Request::Edit(prompt));
                }
                self.prompt(prompt);
            }
            Event::Retrying { reason, attempt, delay_ms } => {
                let (reason, wait) = (reason.trim_end_matches('.'), elapsed(delay_ms.div_ceil(1000)));
                self.transcript.notice(
                    Level::Warning,
                    &format!("Try {attempt} failed: {reason}. Trying again in {wait}."),
                );
            }
            Event::Question(question) => return self.ask(question),
            Event::QuestionWithdrawn { id } => self.close_question(id, "not answered"),
            Event::Todos { todos } if self.turn.is_none() => self.transcript.recall_todos(todos),
            Event::EditFile { path } => return Some(Request::EditFile(path)),
            Event::Menu(menu) => return Some(Request::Pick(menu)),
            Event::TurnEnded(_) => {
                (self.turn, self.resends) = (None, false);
                self.transcript.handle(event);
                return Some(Request::Notify("lathe has finished"));
            }
            _ => self.transcript.handle(event),
        }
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
                Line::plain(&format!("{} {id}", self.resume_command)),
            ]);
        }
        page.finished.take_all()
    }
}
