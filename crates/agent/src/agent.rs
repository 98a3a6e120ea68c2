//! The loop: send the conversation, stream the reply, run its calls, and repeat.
//!
//! Everything else that happens during a turn (limits, steering, compaction, fallback models) is a
//! [`Plugin`], so this file knows only a model, the calls and the conversation.

use std::sync::Arc;

use async_trait::async_trait;
use lathe_models::{Model, ModelError};
use lathe_protocol::{Effort, Outcome, Spend};
use tokio_util::sync::CancellationToken;

use crate::blocking;
use crate::calls::Calls;
use crate::conversation::{Conversation, Record};
use crate::request::{self, Unanswered};
use crate::services::Services;

pub struct Agent {
    pub services: Arc<Services>,
    pub conversation: Conversation,
    pub model: Model,
    pub effort: Option<Effort>,
    pub turn: TurnState,
}

/// What starts afresh with each turn.
#[derive(Default)]
pub struct TurnState {
    pub cancel: CancellationToken,
    /// Replies so far.
    pub steps: u64,
    pub spend: Spend,
    /// The text of the latest reply.
    pub answer: String,
}

/// Something that takes part in a turn. Each turn gets fresh ones.
#[async_trait]
pub trait Plugin: Send {
    /// May add to the conversation, or end the turn with an outcome.
    async fn before_request(&mut self, _agent: &mut Agent) -> Result<(), Outcome> {
        Ok(())
    }

    /// Whether it has changed something that makes the failed request worth sending again.
    async fn recover(&mut self, _agent: &mut Agent, _error: &ModelError) -> Result<bool, Outcome> {
        Ok(false)
    }

    /// The model has made no call. Whether it has been given a reason to carry on.
    async fn carry_on(&mut self, _agent: &mut Agent) -> Result<bool, Outcome> {
        Ok(false)
    }
}

impl Agent {
    /// Works until the model has nothing more to do. However it ends, the conversation stays valid.
    pub async fn run(&mut self, plugins: &mut [Box<dyn Plugin>]) -> Result<(), Outcome> {
        'turn: loop {
            for plugin in plugins.iter_mut() {
                plugin.before_request(self).await?;
            }
            match self.step().await {
                Ok(Step::Called) if self.turn.cancel.is_cancelled() => return Err(Outcome::Interrupted),
                Ok(Step::Called) => {}
                Ok(Step::Answered) => {
                    for plugin in plugins.iter_mut() {
                        if plugin.carry_on(self).await? {
                            continue 'turn;
                        }
                    }
                    return Ok(());
                }
                Err(Unanswered::Interrupted) => return Err(Outcome::Interrupted),
                Err(Unanswered::Failed(error)) => {
                    for plugin in plugins.iter_mut() {
                        if plugin.recover(self, &error).await? {
                            continue 'turn;
                        }
                    }
                    return Err(Outcome::Failed(error.to_string()));
                }
            }
        }
    }

    /// One request, and the calls of its reply. Read-only calls start while the reply still streams.
    async fn step(&mut self) -> Result<Step, Unanswered> {
        let mut calls = Calls::new(self);
        let reply = match request::stream(self, &mut calls).await {
            Ok(reply) => reply,
            Err(unanswered) => {
                if calls.abandon().await {
                    // The model never saw what those calls read.
                    self.recall_reads();
                }
                return Err(unanswered);
            }
        };
        let step = if reply.calls().next().is_some() { Step::Called } else { Step::Answered };
        calls.reply_ended(&reply).await;
        self.turn.steps += 1;
        self.turn.answer = reply.text();
        self.conversation.record(Record::Reply(reply));
        self.report_status();

        while let Some(record) = calls.next_record().await {
            self.record(record);
        }
        Ok(step)
    }

    /// Does slow work off the thread that draws and streams. An interrupt ends the wait for it.
    pub async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Outcome> {
        self.turn.cancel.run_until_cancelled(blocking(work)).await.ok_or(Outcome::Interrupted)
    }
}

enum Step {
    Called,
    Answered,
}
