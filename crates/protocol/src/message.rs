//! The conversation, in a form that belongs to no provider. Session logs store these types.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ToolOutcome, Usage};

/// One entry of a conversation. The results of a reply's calls follow it directly, one each, in order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    User(Vec<Content>),
    Assistant(Reply),
    Result(ToolResult),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Text(String),
    Image(Media),
    Pdf(Media),
}

impl Content {
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Image(_) | Self::Pdf(_) => None,
        }
    }

    /// The text parts of `content`, one after another.
    pub fn joined_text(content: &[Self]) -> String {
        content.iter().filter_map(Self::as_text).collect::<Vec<_>>().join("\n")
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Media {
    pub media_type: String,
    pub base64: String,
}

/// What a model answered to one request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// `provider/id` of the author, the only model that may be sent this reply's `replay` data.
    pub model: String,
    pub blocks: Vec<Block>,
    pub stop: Stop,
    /// `None` when the provider did not say.
    pub usage: Option<Usage>,
}

impl Reply {
    pub fn text(&self) -> String {
        let parts = self.blocks.iter().filter_map(|block| match block {
            Block::Text { text, .. } => Some(text.as_str()),
            Block::Reasoning { .. } | Block::Call(_) => None,
        });
        parts.collect()
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Call(call) => Some(call),
            Block::Text { .. } | Block::Reasoning { .. } => None,
        })
    }

    /// Drops what providers bind to the exact history before it, for when that history has changed.
    pub fn unbind(&mut self) {
        self.blocks.retain_mut(|block| match block {
            Block::Reasoning { .. } => false,
            Block::Text { replay, .. } | Block::Call(ToolCall { replay, .. }) => {
                *replay = None;
                true
            }
        });
    }
}

/// A part of a reply. `replay` is whatever the provider wants back untouched, such as a signature;
/// only its adapter looks inside.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    Text {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        replay: Option<Value>,
    },
    Reasoning {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        replay: Option<Value>,
    },
    Call(ToolCall),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// Always a valid JSON object, so that any API takes the call back: `{}` when there is a `defect`.
    pub arguments: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub defect: Option<Defect>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<Value>,
}

/// Why a call must not run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Defect {
    /// The output limit was reached before the arguments ended.
    CutOff,
    /// The arguments were not a JSON object, for this reason.
    Malformed(String),
}

/// Why a reply ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// The model said all it meant to, with or without calls.
    Finished,
    OutputLimit,
    /// The model or a filter declined, with this explanation.
    Refused(String),
    /// The provider paused a long turn and wants the same conversation again.
    Paused,
    /// The user stopped it, or the stream broke for good. The reply holds what had arrived.
    Interrupted,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call_id: String,
    pub content: Vec<Content>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    /// Tells a refusal or an interruption from a failure. It is for the user: no model is sent it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<ToolOutcome>,
}

impl ToolResult {
    pub fn error(call_id: &str, text: impl Into<String>) -> Self {
        Self {
            call_id: call_id.to_owned(),
            content: vec![Content::Text(text.into())],
            is_error: true,
            cause: None,
        }
    }

    pub fn outcome(&self) -> ToolOutcome {
        self.cause.unwrap_or(if self.is_error { ToolOutcome::Failed } else { ToolOutcome::Succeeded })
    }
}

/// A tool as the model sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema whose root is an object.
    pub parameters: Value,
}
