//! Following one worker's events: they are passed on under its number, and summed up in its status.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use lathe_protocol::{Event, Question, WorkerState, WorkerStatus, words};

use super::Crew;
use crate::Front;

const THINKING: &str = "thinking";

pub struct Row {
    pub status: WorkerStatus,
    /// The lead's.
    front: Front,
    crew: Crew,
    started: Option<Instant>,
    open_calls: HashMap<String, String>,
    /// Those of `status`.
    files: HashSet<String>,
}

impl Row {
    pub fn new(worker: u32, role: &str, task: &str, front: Front, crew: Crew) -> Self {
        let status = WorkerStatus {
            worker,
            role: role.to_owned(),
            task: words::headline(task, 80),
            state: WorkerState::Queued,
            action: String::new(),
            files: Vec::new(),
            added: 0,
            removed: 0,
            duration_ms: 0,
            spend: Default::default(),
        };
        Self { status, front, crew, started: None, open_calls: HashMap::new(), files: HashSet::new() }
    }

    pub fn begin(&mut self) {
        self.started = Some(Instant::now());
        self.show(WorkerState::Running, THINKING);
    }

    pub fn show(&mut self, state: WorkerState, action: &str) {
        self.status.state = state;
        self.status.action = words::headline(action, 120);
        self.status.duration_ms = self.started.map_or(0, |started| started.elapsed().as_millis() as u64);
        self.crew.remember(self.status.clone());
        self.front.send(Event::WorkerStatus(self.status.clone()));
    }

    pub fn follow(&mut self, event: Event) {
        let worker = self.status.worker;
        match &event {
            Event::Question(question) => {
                self.show(WorkerState::Asking, &question.title);
                let title = format!(
                    "Worker {worker} ({}) asks: {}",
                    words::headline(&self.status.task, 30),
                    question.title
                );
                return self.front.send(Event::Question(Question { title, ..question.clone() }));
            }
            Event::QuestionWithdrawn { .. } => {
                self.show_work();
                return self.front.send(event);
            }
            Event::Notice { level, text } => {
                return self.front.notice(*level, format!("Worker {worker}: {text}"));
            }
            Event::Status(status) => return self.status.spend = status.spend,
            Event::Retrying { reason, .. } => self.show(WorkerState::Running, &format!("retrying: {reason}")),
            Event::ToolStarted { id, name, subject, .. } => {
                self.open_calls.insert(id.clone(), format!("{name} {subject}"));
                self.show_work();
            }
            Event::ToolEnded { id, diffs, .. } => {
                self.open_calls.remove(id);
                for diff in diffs {
                    self.status.added += diff.added;
                    self.status.removed += diff.removed;
                }
                self.add_files(diffs.iter().map(|diff| diff.path.clone()));
                self.show_work();
            }
            _ => {}
        }
        self.front.send(Event::Worker { worker, event: Box::new(event) });
    }

    pub fn add_files(&mut self, paths: impl Iterator<Item = String>) {
        self.status.files.extend(paths.filter(|path| self.files.insert(path.clone())));
    }

    fn show_work(&mut self) {
        let action = self.open_calls.values().next().map_or(THINKING, String::as_str).to_owned();
        self.show(WorkerState::Running, &action);
    }
}
