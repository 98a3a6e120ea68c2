//! Replies that end without a call and without being finished.

use async_trait::async_trait;
use lathe_protocol::{Outcome, Stop};

use crate::agent::{Agent, Plugin};

const MOST_CONTINUATIONS: u32 = 3;

#[derive(Default)]
pub struct Ending {
    /// The parts of an answer that has had to be continued, and the step at which it goes on.
    earlier_parts: String,
    continues_at: u64,
    continuations: u32,
}

#[async_trait]
impl Plugin for Ending {
    async fn carry_on(&mut self, agent: &mut Agent) -> Result<bool, Outcome> {
        if self.continues_at != agent.turn.steps {
            *self = Self::default();
        }
        agent.turn.answer.insert_str(0, &std::mem::take(&mut self.earlier_parts));
        match agent.conversation.state().last_step().map(|(reply, _)| reply.stop.clone()) {
            Some(Stop::Refused(explanation)) => Err(Outcome::Failed(
                format!("The model declined to go on. Rephrase the request or pick another model. {explanation}")
                    .trim_end()
                    .to_owned(),
            )),
            Some(Stop::OutputLimit | Stop::Paused) if self.continuations == MOST_CONTINUATIONS => Err(Outcome::OutOfTokens(
                "The model keeps running into its output limit. Ask for less at a time, or lower the effort.".into(),
            )),
            Some(Stop::OutputLimit | Stop::Paused) => {
                self.continuations += 1;
                self.continues_at = agent.turn.steps + 1;
                self.earlier_parts.clone_from(&agent.turn.answer);
                agent.conversation.add_note("Your reply was cut off by the output limit. Continue exactly where it stopped.");
                Ok(true)
            }
            Some(Stop::Finished | Stop::Interrupted) | None => Ok(false),
        }
    }
}
