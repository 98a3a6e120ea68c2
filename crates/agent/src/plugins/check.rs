//! Finishing well: a turn does not end on code that was changed and never tried.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use lathe_protocol::{Content, Level, Outcome, ToolOutcome};
use lathe_tools::{Effect, Output};
use lathe_workspace::Workspace;
use parking_lot::Mutex;
use serde_json::json;

use super::check_suite;
use crate::agent::{Agent, Plugin};
use crate::blocking;
use crate::calls::approval::could_run;
use crate::calls::{Call, CallHook, Opinion, Runner};

const REMINDER: &str = include_str!("../prompts/unchecked.md");
const MOST_FAILURES: u32 = 3;
const CHECK_TIMEOUT_MS: u64 = 600_000;

/// It watches the calls of the lead and its workers, and speaks to the lead alone.
#[derive(Clone)]
pub struct Check {
    /// The user's `check`. An empty one turns off the reminder too.
    command: Option<String>,
    workspace: Arc<Workspace>,
    turn: Arc<Mutex<Progress>>,
}

#[derive(Default)]
struct Progress {
    /// Code was edited, and no command has run since.
    is_untried: bool,
    /// The `check` command has not seen the code as it is now.
    is_unchecked: bool,
    was_reminded: bool,
    /// In a row.
    failures: u32,
}

impl Check {
    pub fn new(command: Option<String>, workspace: Arc<Workspace>) -> Self {
        Self { command: command.map(|command| command.trim().to_owned()), workspace, turn: Arc::default() }
    }

    pub fn for_new_turn(&self) -> Self {
        *self.turn.lock() = Progress::default();
        self.clone()
    }

    fn is_code(&self, path: &Path) -> bool {
        self.workspace.contains(path) && check_suite::is_code(path)
    }

    async fn remind(&self, agent: &mut Agent) -> bool {
        if !self.turn.lock().is_untried {
            return false;
        }
        if self.turn.lock().was_reminded {
            // A weak model answers the reminder by saying that the tests pass.
            agent.services.front.notice(Level::Warning, "No test has run since the last edit.");
            return false;
        }
        let workspace = self.workspace.clone();
        let Some(tests) = blocking(move || check_suite::test_command(&workspace)).await else { return false };
        let call = Runner::new(agent).prepare_own("Bash", &json!({ "command": tests }));
        let is_worth_it = could_run(&agent.services, &call);
        if is_worth_it {
            self.turn.lock().was_reminded = true;
            agent.conversation.add_note(REMINDER);
        }
        is_worth_it
    }

    /// Whether it failed, and the model has been told.
    async fn run(&self, agent: &mut Agent, command: &str) -> Result<bool, Outcome> {
        if !self.turn.lock().is_unchecked {
            if self.turn.lock().failures > 0 {
                agent.services.front.notice(Level::Warning, format!("The check `{command}` still fails."));
            }
            return Ok(false);
        }
        let (runner, gate) = (Runner::new(agent), &agent.services.gate);
        // The subshell keeps the model's folder and the check's apart.
        let line = format!("(cd {} || exit\n{command}\n)", quoted(self.workspace.root()));
        let mut call = runner.prepare_own("Bash", &json!({ "command": line, "timeout": CHECK_TIMEOUT_MS }));
        command.clone_into(&mut call.subject);
        // The user chose the command, but it runs what the model wrote, so only a sandbox spares the question.
        call.opinion = gate.has_sandbox().then_some(Opinion::Allow);
        if !could_run(&agent.services, &call) {
            self.turn.lock().is_unchecked = false;
            let text = format!("The check `{command}` was not run: the mode or a rule does not let it.");
            agent.services.front.notice(Level::Warning, text);
            return Ok(false);
        }
        let (outcome, record) = runner.run_to_outcome(call).await;
        let mut turn = self.turn.lock();
        turn.is_unchecked = false;
        match outcome {
            _ if agent.turn.cancel.is_cancelled() => return Err(Outcome::Interrupted),
            ToolOutcome::Failed => turn.failures += 1,
            _ => turn.failures = 0,
        }
        if turn.failures == 0 {
            return Ok(false);
        }
        if turn.failures > MOST_FAILURES {
            return Err(Outcome::Stopped(format!(
                "The check `{command}` still fails after {MOST_FAILURES} tries to mend it."
            )));
        }
        let output = Content::joined_text(&record.result.content);
        agent.conversation.add_note(format!(
            "The user's check `{command}` failed:\n{output}\n\
             Mend what you broke. If the failure is not yours, change nothing and say so."
        ));
        Ok(true)
    }
}

fn quoted(path: &Path) -> String {
    match path.to_str() {
        Some(text) => format!("'{}'", text.replace('\'', r"'\''")),
        None => format!("$'{}'", path.as_os_str().as_encoded_bytes().escape_ascii()),
    }
}

#[async_trait]
impl CallHook for Check {
    async fn after(&self, call: &Call, output: &mut Output, _: &Runner) {
        let has_passed = !output.failed && call.arguments["run_in_background"] != true;
        let mut turn = self.turn.lock();
        for effect in &call.effects {
            match effect {
                Effect::Write(path) if !output.failed => {
                    turn.is_untried |= self.is_code(path);
                    turn.is_unchecked |= self.is_code(path) || turn.failures > 0;
                }
                Effect::Run(analysis)
                    if has_passed && self.command.as_deref() == Some(analysis.text.trim()) =>
                {
                    (turn.is_unchecked, turn.failures) = (false, 0);
                }
                Effect::Run(analysis) => {
                    let edits = analysis
                        .accesses()
                        .any(|access| access.kind.is_write() && self.is_code(&access.path));
                    turn.is_untried = false;
                    turn.is_unchecked |= edits || (turn.failures > 0 && call.is_changing());
                }
                _ => {}
            }
        }
    }
}

#[async_trait]
impl Plugin for Check {
    async fn carry_on(&mut self, agent: &mut Agent) -> Result<bool, Outcome> {
        match self.command.as_deref() {
            None => Ok(self.remind(agent).await),
            Some("") => Ok(false),
            Some(command) => self.run(agent, command).await,
        }
    }
}
