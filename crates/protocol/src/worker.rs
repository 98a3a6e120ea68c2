//! A sub-agent as a front end sees it.

use schemars::JsonSchema;
use serde::Serialize;

use crate::Spend;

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
