//! What goes to a model, and what is reported while it answers.

use std::time::Duration;

use lathe_protocol::{Effort, Message, ToolCall, ToolSpec};

use crate::{Api, Extras, ModelInfo, Provider, WindowSource, catalogue, wire};

#[derive(Debug, Clone)]
pub struct Model {
    pub provider: Provider,
    pub id: String,
    pub info: ModelInfo,
    /// Its server has yet to be asked about it: see [`crate::Client::inspect`].
    pub needs_inspection: bool,
    pub extras: Extras,
}

impl Model {
    /// The model as the catalogue knows it.
    pub fn new(provider: Provider, id: &str) -> Self {
        let info = catalogue::lookup(&provider, id);
        let is_unknown = info.window_source == WindowSource::Guess;
        let can_tell = || provider.is_self_hosted() || provider.lists_limits();
        let needs_inspection = provider.api == Api::Ollama || is_unknown && can_tell();
        Self { provider, id: id.to_owned(), info, needs_inspection, extras: Extras::default() }
    }

    /// `provider/id`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.provider.name, self.id)
    }

    /// Wherever Mistral's models are served, their tokeniser has rules of its own for a conversation.
    pub(crate) fn is_mistral(&self) -> bool {
        let id = self.id.to_ascii_lowercase();
        self.provider.is_on("mistral.ai")
            || ["istral", "devstral", "codestral"].iter().any(|name| id.contains(name))
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    /// Each reply's calls must be followed by their results.
    pub messages: &'a [Message],
    /// `None` leaves it to the model.
    pub effort: Option<Effort>,
    /// The same for all requests of one conversation.
    pub cache_key: &'a str,
}

impl Request<'_> {
    /// The JSON body for `model`. The same request always gives the same bytes.
    pub fn encode(&self, model: &Model) -> serde_json::Result<Vec<u8>> {
        wire::encode(model, self)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Progress<'a> {
    Text(&'a str),
    Reasoning(&'a str),
    CallBegan {
        name: &'a str,
    },
    /// A call is complete and valid, and so are all before it. The reply will hold it unchanged.
    Call(&'a ToolCall),
    /// Attempt number `attempt` failed, which voids its calls. Text that the next repeats is not reported.
    Retrying {
        reason: String,
        attempt: u32,
        delay: Duration,
    },
    /// The new attempt says something else, so the text so far is void. The new text follows whole.
    Restarted,
}

pub(crate) type Listener<'a> = &'a mut (dyn FnMut(Progress<'_>) + Send);
