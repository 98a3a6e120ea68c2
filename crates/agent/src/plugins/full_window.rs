//! When to compact the conversation, and when to give up because it fills again with nothing new.

use async_trait::async_trait;
use lathe_models::{ErrorKind, ModelError};
use lathe_protocol::Outcome;

use super::repetition::{News, Novelty};
use crate::agent::{Agent, Plugin};
use crate::context::compact;

const MOST_FRUITLESS_ROUNDS: u32 = 3;
const MOST_OVERFLOWS_IN_A_ROW: u32 = 4;

/// Compacts when the threshold is reached or the provider says that the window is full.
#[derive(Default)]
pub struct FullWindow {
    novelty: Novelty,
    /// What happened since the last compaction.
    round: News,
    /// How many changes commands had made to files by then.
    changes: usize,
    fruitless_rounds: u32,
    overflows: u32,
}

#[async_trait]
impl Plugin for FullWindow {
    async fn before_request(&mut self, agent: &mut Agent) -> Result<(), Outcome> {
        if self.novelty.judge_latest_step(agent, u64::MAX, &mut self.round) {
            self.overflows = 0;
        }
        let is_full = agent.conversation.state().tokens >= agent.window().threshold;
        if is_full && self.overflows == 0 {
            self.end_round(agent)?;
            compact(agent, None).await?;
        }
        Ok(())
    }

    async fn recover(&mut self, agent: &mut Agent, error: &ModelError) -> Result<bool, Outcome> {
        let ErrorKind::Overflow { window } = error.kind else { return Ok(false) };
        self.overflows += 1;
        if self.overflows > MOST_OVERFLOWS_IN_A_ROW {
            return Ok(false);
        }
        // The window is smaller than believed, or the text is denser. Either way, aim lower.
        let refused = agent.conversation.state().tokens;
        let stated = window.filter(|stated| *stated < refused);
        agent.model.info.window = agent.model.info.window.min(stated.unwrap_or(refused / 4 * 3));
        if self.overflows == 1 {
            self.end_round(agent)?;
        }
        compact(agent, None).await?;
        Ok(true)
    }
}

impl FullWindow {
    /// A round is fruitless if it changed no file, and nine tenths of what filled it had been there before.
    fn end_round(&mut self, agent: &Agent) -> Result<(), Outcome> {
        let round = std::mem::take(&mut self.round);
        let changes = agent.services.checkpoints.changed_so_far().len();
        let changed_files = std::mem::replace(&mut self.changes, changes) != changes || round.has_new_edit;
        let was_fruitless = !changed_files && round.new_tokens * 10 < round.all_tokens;
        self.fruitless_rounds = if was_fruitless { self.fruitless_rounds + 1 } else { 0 };
        if self.fruitless_rounds < MOST_FRUITLESS_ROUNDS {
            return Ok(());
        }
        Err(Outcome::OutOfTokens(format!(
            "The context filled up {MOST_FRUITLESS_ROUNDS} times in a row with no progress in between. \
             Split the task, or pick a model with a larger window."
        )))
    }
}
