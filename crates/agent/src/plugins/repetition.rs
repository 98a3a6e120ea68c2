//! Noticing that the model goes round in circles: the same calls, with the same results.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use async_trait::async_trait;
use lathe_protocol::{Content, Level, Outcome};

use crate::agent::{Agent, Plugin};
use crate::conversation::prompt_text;

/// In steps that brought nothing new, one after another.
const WARN_AFTER: u32 = 2;
const STOP_AFTER: u32 = 6;
/// Coming back to a call after this many others is not a circle.
const REMEMBERED_CALLS: usize = 64;
const WARNING: &str = "You are repeating calls and getting the same results, so this makes no progress. \
    Try a different approach, or stop and tell the user what is in the way.";

/// Tells whether a step made any call that is not a repeat.
#[derive(Default)]
pub struct Novelty {
    seen: VecDeque<u64>,
    steps_judged: u64,
}

impl Novelty {
    /// `None` unless a step with calls has been taken since the last time.
    pub fn of_latest_step(&mut self, agent: &Agent) -> Option<bool> {
        if std::mem::replace(&mut self.steps_judged, agent.turn.steps) == agent.turn.steps {
            return None;
        }
        let (reply, results) = agent.conversation.state().last_step()?;
        let mut verdict = None;
        for (call, result) in reply.calls().zip(results) {
            let mut hasher = DefaultHasher::new();
            (&call.name, &call.arguments).hash(&mut hasher);
            let mut text = Content::joined_text(&result.content);
            if result.is_error {
                // The same failure comes with other timings and process ids.
                text.retain(|character| !character.is_ascii_digit());
            }
            text.hash(&mut hasher);
            *verdict.get_or_insert(false) |= self.is_new(hasher.finish());
        }
        verdict
    }

    fn is_new(&mut self, fingerprint: u64) -> bool {
        let is_new = !self.seen.contains(&fingerprint);
        self.seen.push_front(fingerprint);
        self.seen.truncate(REMEMBERED_CALLS);
        is_new
    }
}

#[derive(Default)]
pub struct Repetition {
    novelty: Novelty,
    stale_steps: u32,
}

#[async_trait]
impl Plugin for Repetition {
    async fn before_request(&mut self, agent: &mut Agent) -> Result<(), Outcome> {
        let Some(is_new) = self.novelty.of_latest_step(agent) else { return Ok(()) };
        let was_steered = agent.conversation.state().messages.last().and_then(prompt_text).is_some();
        self.stale_steps = if is_new || was_steered { 0 } else { self.stale_steps + 1 };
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
