//! Noticing that the model goes round in circles: the same calls, with the same results.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use async_trait::async_trait;
use lathe_protocol::{Content, Level, Outcome, ToolCall, ToolKind, ToolResult};

use crate::agent::{Agent, Plugin};
use crate::context::estimate;
use crate::conversation::prompt_text;

/// In steps that brought nothing new, one after another.
const WARN_AFTER: u32 = 2;
const STOP_AFTER: u32 = 6;
/// Coming back to a call after this many others is not a circle.
const REMEMBERED_CALLS: u64 = 64;
const WARNING: &str = "You are repeating calls and getting the same results, so this makes no progress. \
    Try a different approach, or stop and tell the user what is in the way.";

/// Tells a step's new calls from those that were made before with the same result.
#[derive(Default)]
pub struct Novelty {
    /// Each call's fingerprint, and the count of calls when it was last made.
    seen: HashMap<u64, u64>,
    calls: u64,
    steps_judged: u64,
}

/// The tokens that calls and their results took.
#[derive(Default)]
pub struct News {
    pub new_tokens: u64,
    pub all_tokens: u64,
    pub has_new_edit: bool,
}

impl Novelty {
    /// Adds the step that was taken since the last time, if any, to `news`. A call is new if it is not
    /// among the last `remembered`.
    pub fn judge_latest_step(&mut self, agent: &Agent, remembered: u64, news: &mut News) -> bool {
        let is_judged = std::mem::replace(&mut self.steps_judged, agent.turn.steps) == agent.turn.steps;
        let Some((reply, results)) = agent.conversation.state().last_step().filter(|_| !is_judged) else {
            return false;
        };
        let calls_before = self.calls;
        for (call, result) in reply.calls().zip(results) {
            let tokens = 1 + estimate::text(&call.arguments) + estimate::content(&result.content);
            news.all_tokens += tokens;
            self.calls += 1;
            let last_made = self.seen.insert(fingerprint(call, result), self.calls);
            if last_made.is_none_or(|then| self.calls - then > remembered) {
                news.new_tokens += tokens;
                let is_edit =
                    agent.services.toolbox.find(&call.name).is_some_and(|tool| tool.kind() == ToolKind::Edit);
                news.has_new_edit |= is_edit && !result.is_error;
            }
        }
        self.calls > calls_before
    }
}

fn fingerprint(call: &ToolCall, result: &ToolResult) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&call.name, &call.arguments).hash(&mut hasher);
    for part in &result.content {
        match part {
            // The same failure comes with other timings and process ids.
            Content::Text(text) if result.is_error => {
                text.replace(|c: char| c.is_ascii_digit(), "").hash(&mut hasher)
            }
            Content::Text(text) => text.hash(&mut hasher),
            Content::Image(media) | Content::Pdf(media) => media.base64.hash(&mut hasher),
        }
    }
    hasher.finish()
}

#[derive(Default)]
pub struct Repetition {
    novelty: Novelty,
    stale_steps: u32,
}

#[async_trait]
impl Plugin for Repetition {
    async fn before_request(&mut self, agent: &mut Agent) -> Result<(), Outcome> {
        let mut news = News::default();
        if !self.novelty.judge_latest_step(agent, REMEMBERED_CALLS, &mut news) {
            return Ok(());
        }
        let was_steered = agent.conversation.state().messages.last().and_then(prompt_text).is_some();
        self.stale_steps = if news.new_tokens > 0 || was_steered { 0 } else { self.stale_steps + 1 };
        if self.stale_steps == WARN_AFTER {
            agent.conversation.add_note(WARNING);
            agent
                .services
                .front
                .notice(Level::Warning, "The model is repeating itself, and has been told so.");
        }
        if self.stale_steps >= STOP_AFTER {
            let reason = "Stopped, because the model kept repeating the same calls with no progress. Tell it what to try.";
            return Err(Outcome::Stopped(reason.to_owned()));
        }
        Ok(())
    }
}
