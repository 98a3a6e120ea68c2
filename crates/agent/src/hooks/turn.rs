//! The hooks around sessions, prompts, turns and compaction.

use std::convert::Infallible;
use std::time::Duration;

use async_trait::async_trait;
use lathe_protocol::{Level, Outcome};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::{Answer, Hooks, Occasion, as_part_of_turn, show_activity};
use crate::agent::{Agent, Plugin};
use crate::services::Services;

const MOST_STOP_BLOCKS: u32 = 8;
const IDLE_AFTER: Duration = Duration::from_secs(60);

impl Hooks {
    /// Starts the SessionStart hooks for the agent's conversation. The next prompt waits for them.
    pub(crate) fn session_began(&self, agent: &Agent) {
        let mut state = self.state.lock();
        let source = match (agent.conversation.is_saved(), state.session_id.is_empty()) {
            (true, _) => "resume",
            (false, true) => "startup",
            (false, false) => "clear",
        };
        let (services, model) = (agent.services.clone(), agent.model.name());
        let start = async move { services.hooks.greet(&services, source, &model).await };
        let has_hooks = !self.on(Occasion::SessionStart, source).is_empty();
        state.starting = has_hooks.then(|| AbortOnDropHandle::new(tokio::spawn(start)));
        state.greeting = None;
        agent.conversation.id().clone_into(&mut state.session_id);
        agent.conversation.path().clone_into(&mut state.transcript);
    }

    pub(crate) fn session_ended(&self) {
        self.state.lock().starting = None;
    }

    pub(crate) fn turn_began(&self) {
        self.state.lock().halt = None;
        self.has_turn_ended.send_replace(false);
    }

    pub(crate) fn turn_ended(&self) {
        self.has_turn_ended.send_replace(true);
    }

    /// What the model is to know when a conversation starts, or starts again from a summary.
    async fn greet(&self, services: &Services, source: &str, model: &str) -> Option<String> {
        let details = json!({ "source": source, "model": model });
        self.tell(services, Occasion::SessionStart, source, details).await.note(Occasion::SessionStart)
    }

    /// For an occasion that cannot be blocked, so that an objection is only for the user to read.
    async fn tell(&self, services: &Services, occasion: Occasion, subject: &str, details: Value) -> Answer {
        let mut answer = Answer::default();
        self.ask(services, &self.on(occasion, subject), details, &mut answer).await;
        if let Some(objection) = answer.objection() {
            services.front.notice(Level::Warning, format!("A {occasion} hook says: {objection}"));
        }
        answer
    }

    /// For an occasion that the turn waits on.
    async fn consult(
        &self,
        agent: &Agent,
        occasion: Occasion,
        subject: &str,
        details: Value,
    ) -> Result<Answer, Outcome> {
        let (hooks, mut answer) = (self.on(occasion, subject), Answer::default());
        if !hooks.is_empty() {
            show_activity(&agent.services, &hooks);
            interruptibly(agent, self.ask(&agent.services, &hooks, details, &mut answer)).await?;
        }
        answer.halt.take().map_or(Ok(answer), |reason| Err(Outcome::Stopped(reason)))
    }

    /// The notes that go with a prompt, or why it must not be sent.
    pub(crate) async fn before_prompt(&self, agent: &Agent, prompt: &str) -> Result<Vec<String>, Outcome> {
        let starting = self.state.lock().starting.take();
        if let Some(starting) = starting {
            agent.services.front.send(super::activity(Occasion::SessionStart));
            let greeting = interruptibly(agent, starting).await?.unwrap_or_default();
            self.state.lock().greeting = greeting;
        }
        let answer = self.consult(agent, Occasion::UserPromptSubmit, "", json!({ "prompt": prompt })).await?;
        if let Some(objection) = answer.objection() {
            return Err(Outcome::Failed(format!(
                "A hook blocked this prompt, so it was not sent. {objection}"
            )));
        }
        Ok(self
            .state
            .lock()
            .greeting
            .take()
            .into_iter()
            .chain(answer.note(Occasion::UserPromptSubmit))
            .collect())
    }

    /// With a `focus`, the user has asked for it. Only then can a hook refuse: a full window leaves no choice.
    pub(crate) async fn before_compaction(&self, agent: &Agent, focus: Option<&str>) -> Result<(), Outcome> {
        if agent.services.remit.is_some() {
            return Ok(());
        }
        let trigger = if focus.is_some() { "manual" } else { "auto" };
        let details = json!({ "trigger": trigger, "custom_instructions": focus.unwrap_or_default() });
        let Some(objection) = self.consult(agent, Occasion::PreCompact, trigger, details).await?.objection()
        else {
            return Ok(());
        };
        if focus.is_some() {
            return Err(Outcome::Failed(format!("A hook blocked the compaction. {objection}")));
        }
        let text = format!("The context is full, so it is compacted although a hook objects. {objection}");
        agent.services.front.notice(Level::Warning, text);
        Ok(())
    }

    pub(crate) async fn after_compaction(&self, agent: &mut Agent) -> Result<(), Outcome> {
        if agent.services.remit.is_none() {
            let note =
                interruptibly(agent, self.greet(&agent.services, "compact", &agent.model.name())).await?;
            note.into_iter().for_each(|note| agent.conversation.add_note(note));
        }
        Ok(())
    }

    /// Runs the Notification hooks when the user is asked something, or does not come back to a finished turn.
    pub(crate) async fn call_for_attention(&self, services: &Services) -> Infallible {
        let (mut questions, mut turns) = (services.front.watch_questions(), self.has_turn_ended.subscribe());
        let (mut is_idle, is_wanted) =
            (false, self.all.iter().any(|hook| hook.occasion == Occasion::Notification));
        loop {
            tokio::select! {
                Ok(()) = questions.changed(), if is_wanted => {
                    let message = format!("lathe asks: {}", *questions.borrow_and_update());
                    self.notify(services, "permission_prompt", &message).await;
                }
                Ok(()) = turns.changed(), if is_wanted => is_idle = *turns.borrow_and_update(),
                () = tokio::time::sleep(IDLE_AFTER), if is_idle => {
                    is_idle = false;
                    self.notify(services, "idle_prompt", "lathe is waiting for your input").await;
                }
                else => return std::future::pending().await,
            }
        }
    }

    async fn notify(&self, services: &Services, kind: &str, message: &str) {
        let details = json!({ "notification_type": kind, "title": "lathe", "message": message });
        self.tell(services, Occasion::Notification, kind, details).await;
    }
}

async fn interruptibly<T>(agent: &Agent, work: impl Future<Output = T>) -> Result<T, Outcome> {
    tokio::select! {
        biased;
        done = work => Ok(done),
        () = agent.turn.cancel.cancelled() => Err(Outcome::Interrupted),
    }
}

/// Ends the turn after a call's hook has said `continue: false`.
pub struct Halt;

#[async_trait]
impl Plugin for Halt {
    async fn before_request(&mut self, agent: &mut Agent) -> Result<(), Outcome> {
        agent.services.hooks.state.lock().halt.clone().map_or(Ok(()), |reason| Err(Outcome::Stopped(reason)))
    }
}

/// Lets the Stop hooks send the model back to work.
#[derive(Default)]
pub struct StopHooks {
    blocks: u32,
}

#[async_trait]
impl Plugin for StopHooks {
    async fn carry_on(&mut self, agent: &mut Agent) -> Result<bool, Outcome> {
        let (services, mut answer) = (agent.services.clone(), Answer::default());
        let hooks = services.hooks.on(Occasion::Stop, "");
        if hooks.is_empty() {
            return Ok(false);
        }
        show_activity(&services, &hooks);
        let details =
            json!({ "stop_hook_active": self.blocks > 0, "last_assistant_message": agent.turn.answer });
        let asked = services.hooks.ask(&services, &hooks, details, &mut answer);
        as_part_of_turn(&services, &agent.turn.cancel, asked).await.ok_or(Outcome::Interrupted)?;
        if let Some(reason) = answer.halt {
            services.front.notice(Level::Info, reason);
            return Ok(false);
        }
        let Some(objection) = answer.objection() else { return Ok(false) };
        if self.blocks == MOST_STOP_BLOCKS {
            let cause = format!("A Stop hook still objects after {MOST_STOP_BLOCKS} tries: {objection}");
            return Err(Outcome::Stopped(cause));
        }
        self.blocks += 1;
        services.front.notice(Level::Info, format!("A Stop hook sends the model back to work: {objection}"));
        agent.conversation.add_note(format!("The user's Stop hook says that you are not done:\n{objection}"));
        Ok(true)
    }
}
