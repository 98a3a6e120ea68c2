//! What the model is told besides the conversation: the system prompt, the tools and the facts of the day.
//!
//! These are fixed when an epoch starts, which keeps the provider's cache warm and its signatures valid.
//! A fact that changes later is appended.

use std::path::PathBuf;

use async_trait::async_trait;
use lathe_protocol::{Mode, Outcome, ToolSpec};

use crate::agent::{Agent, Plugin};
use crate::context::profile;
use crate::conversation::{Epoch, Facts, Prefix, Reason, Record, State};
use crate::crew::Role;
use crate::project::Fact;

impl Agent {
    /// The prefix that an epoch starting now would have.
    pub fn prefix(&self) -> Prefix {
        let facts: String =
            self.facts().iter().map(|Fact { name, value }| format!("{name}: {value}\n")).collect();
        let role =
            self.services.role_prompt.as_ref().map(|prompt| format!("\n{prompt}\n")).unwrap_or_default();
        let is_offered = |tool: &ToolSpec| match tool.name.as_str() {
            "Edit" => !self.model.info.apply_patch,
            "apply_patch" => self.model.info.apply_patch,
            "Ask" => self.services.front.is_attended(),
            _ => true,
        };
        let tools = self.services.toolbox.specs().into_iter().filter(is_offered).collect();
        let (prompt, tools) = (profile::system_prompt(self.window()), profile::tools(self.window(), tools));
        Prefix { model: self.model.name(), system: format!("{prompt}{role}\n{facts}"), tools }
    }

    /// What changes least comes first, so that sessions share as much of the provider's cache as they can.
    fn facts(&self) -> Vec<Fact> {
        let services = &self.services;
        let name_of = |folder: &PathBuf| match folder.to_str() {
            Some(name) => name.to_owned(),
            None => format!("{} (not valid UTF-8, so use relative paths)", folder.display()),
        };
        let folders: Vec<_> = services.workspace.dirs().iter().map(name_of).collect();
        let mode = match services.gate.mode() {
            Mode::Plan => "plan (change nothing: investigate, then propose a plan)",
            mode => mode.name(),
        };
        let is_small = self.window().is_small();
        let roles = Role::advertise(&services.project).filter(|_| services.remit.is_none() && !is_small);
        let facts = [
            ("More values for Agent's subagent_type", roles),
            ("Date", Some(chrono::Local::now().date_naive().to_string())),
            ("Platform", Some(std::env::consts::OS.to_owned())),
            ("Permission mode", Some(mode.to_owned())),
            // A small model copies a long path wrongly, and does better with relative ones.
            ("Project folder", Some(folders.join(", also ")).filter(|_| !is_small || folders.len() > 1)),
            ("Standing instructions", services.appended_prompt.clone()),
        ];
        let of_the_day = facts.into_iter().filter_map(|(name, value)| Some(Fact::new(name, value?)));
        let git = services.project.git_facts(is_small);
        services.project.facts().into_iter().chain(of_the_day).chain(git).collect()
    }

    /// Starts an epoch if this model has none, and appends the facts that have changed.
    pub fn brief(&mut self) {
        let briefed_model = &self.conversation.state().prefix.model;
        if *briefed_model != self.model.name() {
            let reason = if briefed_model.is_empty() { Reason::Start } else { Reason::Model };
            self.conversation.record(Record::Epoch(Epoch { reason, prefix: self.prefix() }));
        }
        let state = self.conversation.state();
        let mut news: Facts = self.facts().into_iter().map(|Fact { name, value }| (name, value)).collect();
        for name in files_told(state) {
            news.entry(name.to_owned()).or_insert_with(|| "gone, so it no longer holds".to_owned());
        }
        news.retain(|name, value| match state.facts.get(name) {
            Some(told) => told != value,
            None => !state.prefix.system.contains(&format!("\n{name}: {value}\n")),
        });
        if !news.is_empty() {
            self.conversation.record(Record::Facts(news));
        }
    }
}

/// The names of the facts that came from files, which may have been deleted since.
fn files_told(state: &State) -> impl Iterator<Item = &str> {
    let in_prefix =
        state.prefix.system.lines().filter_map(|line| line.strip_suffix(Fact::OPENING)?.strip_suffix(": "));
    in_prefix.chain(state.facts.keys().map(String::as_str)).filter(|name| Fact::is_from_files(name))
}

/// Holds the model and the facts that it last briefed with, as they seldom change within a turn.
#[derive(Default)]
pub struct KeepBriefed(Option<(String, Vec<Fact>)>);

#[async_trait]
impl Plugin for KeepBriefed {
    async fn before_request(&mut self, agent: &mut Agent) -> Result<(), Outcome> {
        let now = Some((agent.model.name(), agent.facts()));
        if self.0 != now {
            self.0 = now;
            agent.brief();
        }
        Ok(())
    }
}

/// Adds the instructions for the places where the model works. It goes after compaction, which may remove them.
pub struct LocalInstructions;

#[async_trait]
impl Plugin for LocalInstructions {
    async fn before_request(&mut self, agent: &mut Agent) -> Result<(), Outcome> {
        let (workspace, files) = (&agent.services.workspace, &agent.conversation.state().files);
        let touched = files.iter().rev().map(|file| workspace.root().join(&file.path));
        let places: Vec<_> = touched.chain([agent.services.shell.current_folder()]).collect();
        for instructions in agent.instructions_for(&places).await {
            agent.conversation.add_note(instructions);
        }
        Ok(())
    }
}
