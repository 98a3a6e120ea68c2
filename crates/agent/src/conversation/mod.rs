//! The conversation and its log. The log is the truth: the [`State`] changes only by records, so a
//! resumed session sends exactly what the first process would have sent.

pub(crate) mod export;
pub(crate) mod history;
mod log;
mod record;
mod state;
mod store;
mod tags;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use lathe_protocol::{Content, Level, words};

pub use self::log::LogError;
use self::log::{Log, Records};
pub use self::record::{
    Ancestor, CallRecord, Epoch, Facts, Prefix, Reason, Record, Rewound, Snapshot, Summary, TouchedFile,
    Turn, UserPrompt,
};
pub use self::state::State;
pub use self::store::{Listing, SessionError, Sessions};
pub(crate) use self::tags::{PIPED_TAG, as_typed, command_prompt, note, prompt_text};
use crate::Front;

pub struct Conversation {
    id: String,
    state: State,
    log: Log,
    /// The folder that this process runs in, and its inode.
    place: (PathBuf, u64),
    /// Told when the log cannot be written.
    front: Front,
    is_failing: bool,
    is_at_rest: bool,
}

impl Conversation {
    /// A sub-agent's conversation. It counts as part of `session`, and is logged beside that one's `log`.
    pub fn of_worker(session: &str, log: &Path, worker: u32, front: &Front) -> Self {
        let name = format!("{}-{worker}.jsonl", Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f"));
        let log = Log::new(log.with_extension("workers").join(name));
        Self::new(session.to_owned(), State::default(), log, Default::default(), front)
    }

    fn new(id: String, state: State, log: Log, place: (PathBuf, u64), front: &Front) -> Self {
        Self { id, state, log, place, front: front.clone(), is_failing: false, is_at_rest: true }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn path(&self) -> &Path {
        self.log.path()
    }

    pub fn is_saved(&self) -> bool {
        self.log.exists()
    }

    /// Never fails: while the disk refuses, the work goes on and the records wait in memory.
    pub fn record(&mut self, record: Record) {
        self.log.queue(&record);
        self.is_at_rest = matches!(record, Record::Summary(_));
        self.state.apply(record);
        self.flush();
    }

    pub fn add_note(&mut self, text: impl Into<String>) {
        self.record(Record::Note(text.into()));
    }

    /// Marks the present as a point to rewind to.
    pub fn new_turn(&self, prompt: &str) -> Turn {
        Turn { offset: self.log.length(), time: Timestamp::now(), headline: words::headline(prompt, 100) }
    }

    pub fn add_prompt(&mut self, text: String, attachments: Vec<Content>, turn: Option<Turn>) {
        self.record(Record::Prompt(UserPrompt { text, attachments, turn }));
        if self.state.summary.folder.as_os_str().is_empty() {
            // A session that is killed in its first turn must still be listed under its folder.
            self.come_to_rest();
        }
    }

    /// Starts an epoch in which `state` replaces the conversation. What was spent stays spent.
    pub fn replace(&mut self, reason: Reason, mut state: State) {
        state.close_calls();
        state.summary = self.state.summary.clone();
        self.record(Record::Snapshot(Box::new(Snapshot { reason, state })));
    }

    /// Goes back to when the log was `offset` bytes long. The rewind began at `time`.
    pub fn rewind(&mut self, offset: u64, time: Timestamp, had_files: bool) -> Result<(), LogError> {
        let rewound = Some(Rewound { offset: self.log.length(), time, had_files });
        let state = State { rewound, ..self.state_at(offset)? };
        self.replace(Reason::Rewind, state);
        Ok(())
    }

    /// Takes back a rewind.
    pub fn wind_forward(&mut self, rewound: Rewound) -> Result<(), LogError> {
        let state = self.state_at(rewound.offset)?;
        self.replace(Reason::Rewind, state);
        Ok(())
    }

    fn state_at(&mut self, offset: u64) -> Result<State, LogError> {
        self.save()?;
        Ok(log::load(self.path(), offset)?.state)
    }

    /// All that was ever recorded, also what the disk has not taken yet.
    pub(crate) fn records(&self) -> io::Result<impl Records + use<>> {
        self.log.records_from(0)
    }

    /// Fails if the disk still does not have all of it.
    pub(crate) fn save(&mut self) -> Result<(), LogError> {
        self.log.flush()
    }

    /// The whole text of the prompt that began `turn`.
    pub fn prompt_of(&self, turn: &Turn) -> Result<String, LogError> {
        for line in self.log.records_from(turn.offset)? {
            if let Some(Record::Prompt(prompt)) = line? {
                return Ok(as_typed(&prompt.text).to_owned());
            }
        }
        Ok(turn.headline.clone())
    }

    /// Ends the log with a summary, unless it ends with one already.
    pub fn come_to_rest(&mut self) {
        if !self.is_at_rest {
            let (folder, folder_inode) = self.place.clone();
            self.record(Record::Summary(Summary { folder, folder_inode, ..self.state.summary.clone() }));
        } else if self.is_failing {
            self.flush();
        }
    }

    /// For when this process has done with the conversation.
    pub fn close(&mut self) {
        self.come_to_rest();
        if self.is_failing {
            let lost = if self.is_saved() { "The last part of session" } else { "Session" };
            self.front.notice(Level::Warning, format!("{lost} {} could not be saved.", self.id));
        }
    }

    fn flush(&mut self) {
        let result = self.log.flush();
        let was_failing = std::mem::replace(&mut self.is_failing, result.is_err());
        match result {
            Err(error) if !was_failing => {
                let path = self.path().display();
                let advice = "It is kept in memory while lathe runs, and written as soon as that is mended. \
                    /export FILE saves its text elsewhere.";
                self.front
                    .notice(Level::Warning, format!("Cannot save the session to {path}: {error}. {advice}"));
            }
            Ok(()) if was_failing => {
                self.front.notice(Level::Info, "The session is being saved again, in full.")
            }
            _ => {}
        }
    }
}
