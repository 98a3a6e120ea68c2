//! The hooks at the start and end of a session, and those that call the user back to it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::{EnvFile, Hooks, Occasion};
use crate::agent::Agent;
use crate::services::Services;

const IDLE_AFTER: Duration = Duration::from_secs(60);

impl Hooks {
    /// Starts the SessionStart hooks for the agent's conversation. The next prompt waits for them.
    pub(crate) fn session_began(&self, agent: &Agent) {
        let source = match (agent.conversation.is_saved(), self.state.lock().session_id.is_empty()) {
            (true, _) => "resume",
            (false, true) => "startup",
            (false, false) => "clear",
        };
        self.switch_to(agent, source);
    }

    pub(crate) fn session_forked(&self, agent: &Agent) {
        self.switch_to(agent, "fork");
    }

    /// Returns once the SessionEnd hooks have run.
    pub(crate) async fn session_ended(&self, services: &Arc<Services>) {
        self.state.lock().starting = None;
        self.end(services, if services.front.is_attended() { "prompt_input_exit" } else { "other" });
        self.endings.wait().await;
    }

    fn switch_to(&self, agent: &Agent, source: &'static str) {
        self.end(&agent.services, if source == "clear" { "clear" } else { "resume" });
        let (services, model) = (agent.services.clone(), agent.model.name());
        let start = async move {
            services.hooks.endings.wait().await;
            services.hooks.greet(&services, source, &model).await
        };
        let has_hooks = !self.on(Occasion::SessionStart, source).is_empty();
        let mut state = self.state.lock();
        state.starting = has_hooks.then(|| AbortOnDropHandle::new(tokio::spawn(start)));
        state.greeting = None;
        agent.conversation.id().clone_into(&mut state.session_id);
        agent.conversation.path().clone_into(&mut state.transcript);
    }

    /// Starts the SessionEnd hooks of the current session, if there is one.
    fn end(&self, services: &Arc<Services>, reason: &'static str) {
        let state = self.state.lock();
        if !state.session_id.is_empty() && !self.on(Occasion::SessionEnd, reason).is_empty() {
            let (services, mut details) = (services.clone(), state.identity());
            details["reason"] = json!(reason);
            self.endings.spawn(async move {
                services.hooks.tell(&services, Occasion::SessionEnd, reason, details).await;
            });
        }
    }

    /// What the model is to know when a conversation starts, or starts again from a summary.
    pub(super) async fn greet(&self, services: &Services, source: &str, model: &str) -> Option<String> {
        let details = json!({ "source": source, "model": model });
        EnvFile::clear(&services.shell);
        let answer = self.tell(services, Occasion::SessionStart, source, details).await;
        self.env_file.take(services);
        answer.note(Occasion::SessionStart)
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
