//! A sub-agent as a front end sees it.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{Spend, words};

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct WorkerStatus {
    /// Counts from 1 in each run of lathe.
    pub worker: u32,
    /// `explore`, `plan`, `code` or a custom role.
    pub role: String,
    /// One line.
    pub task: String,
    pub state: WorkerState,
    /// What it is doing or waiting for. At the end, how it went.
    pub action: String,
    /// The files that it has changed, and the lines added and removed in them.
    pub files: Vec<String>,
    pub added: usize,
    pub removed: usize,
    /// Since it began to work, as of this event.
    pub duration_ms: u64,
    pub spend: Spend,
}

impl WorkerStatus {
    /// "2 files +5 -1". Lines that commands change are not counted, so then it may be just "2 files".
    pub fn changes(&self) -> String {
        let files = words::count(self.files.len(), "file");
        if self.added + self.removed == 0 {
            files
        } else {
            format!("{files} +{} -{}", self.added, self.removed)
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WorkerState {
    /// For a free place, or for files that another worker has claimed.
    Queued,
    Running,
    /// It waits for the user's answer to a question.
    Asking,
    Done,
    Failed,
    Interrupted,
}

impl WorkerState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Asking => "waiting for you",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Interrupted => "stopped",
        }
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Interrupted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_were_not_counted_do_not_read_as_none() {
        let by_command = WorkerStatus {
            worker: 1,
            role: "code".into(),
            task: "Format it".into(),
            state: WorkerState::Done,
            action: String::new(),
            files: vec!["a.js".into()],
            added: 0,
            removed: 0,
            duration_ms: 0,
            spend: Spend::default(),
        };
        assert_eq!(by_command.changes(), "1 file");
        assert_eq!(WorkerStatus { removed: 2, ..by_command }.changes(), "1 file +0 -2");
    }
}
