//! The lines of a session log. Changing what these types store means a new [`FORMAT_VERSION`].

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use lathe_protocol::{Content, Reply, Spend, Todo, ToolResult, ToolSpec};
use serde::{Deserialize, Serialize};

use super::State;

pub const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// The first line.
    Session(Header),
    /// A new prefix for the same messages.
    Epoch(Epoch),
    /// An epoch that also replaces the messages. Loading starts at the last one.
    Snapshot(Box<Snapshot>),
    Prompt(UserPrompt),
    /// Something that lathe tells the model.
    Note(String),
    /// Facts that have changed since the model was last told.
    Facts(Facts),
    Reply(Reply),
    /// Logged when the call ends, so not always in the order of the calls.
    Result(CallRecord),
    Todos(Vec<Todo>),
    Spent(Spend),
    Title(String),
    /// Written whenever the session comes to rest, so that a listing reads one short line.
    Summary(Summary),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    pub created: Timestamp,
}

/// What may change during a session, such as the date, by name.
pub type Facts = BTreeMap<String, String>;

/// What every request of an epoch starts with.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Prefix {
    /// `provider/id`.
    pub model: String,
    pub system: String,
    pub tools: Vec<ToolSpec>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    pub reason: Reason,
    pub prefix: Prefix,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub reason: Reason,
    pub state: State,
}

/// Why requests stop extending the ones before.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Start,
    Model,
    /// A session was resumed with MCP servers that it did not have.
    Tools,
    Compaction,
    Rewind,
    Repair,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UserPrompt {
    /// The user's own words.
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Content>,
    /// Absent for a prompt that steered a running turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<Turn>,
}

/// A point that the conversation can be rewound to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// How long the log was before the turn, in bytes. Also its id within the session.
    pub offset: u64,
    pub time: Timestamp,
    pub headline: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallRecord {
    pub result: ToolResult,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<TouchedFile>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TouchedFile {
    pub path: String,
    pub changed: bool,
    /// Stands for the content that the model knows, so that a resumed session can tell if it is stale.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<String>,
}

/// The way forward again from a rewind of the chat.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Rewound {
    /// How long the log was before the rewind.
    pub offset: u64,
    /// When it began.
    pub time: Timestamp,
    pub had_files: bool,
}

/// A session that this one was forked from, and with which it shares the first `length` bytes of its log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ancestor {
    pub id: String,
    pub length: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub title: String,
    /// Where the session last ran.
    pub folder: PathBuf,
    /// That folder's inode, by which it is recognised after a rename.
    pub folder_inode: u64,
    /// Prompts and replies, since the very start.
    pub messages: u64,
    pub last_prompt: String,
    pub spend: Spend,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ancestors: Vec<Ancestor>,
}
