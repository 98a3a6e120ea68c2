//! MCP servers in the conversation: what the model is told of them, their resources as mentions, and
//! their prompts as slash commands. The client itself is `lathe_tools::mcp`.

use std::sync::Arc;

use async_trait::async_trait;
use lathe_protocol::slash::SlashCommand;
use lathe_protocol::{Answer, Content, Event, Level, Outcome, Question, ToolSpec, words};
use lathe_tools::mcp::{Mcp, Server, Servers, Status, User, names};
use lathe_tools::{Output, Tool, Toolbox};

use crate::Front;
use crate::agent::{Agent, Plugin};
use crate::calls::Runner;
use crate::conversation::{Epoch, Facts, Reason, Record};
use crate::permissions::Verdict;
use crate::services::Services;

const FACT: &str = "MCP server ";
const GONE: &str = "no longer configured.";
/// Bytes for the outlines of all servers together, however many tools they have.
const ROOM: usize = 1_350;
/// What a server's line takes besides its name and its outline.
const LINE: usize = 50;
const MOST_MENTIONS: usize = 10;

#[async_trait]
impl User for Front {
    fn is_attended(&self) -> bool {
        Self::is_attended(self)
    }

    fn notice(&self, level: Level, text: String) {
        Self::notice(self, level, text);
    }

    async fn ask(&self, question: Question) -> Option<Answer> {
        Self::ask(self, question).await
    }
}

/// `Mcp` is listed whenever a server is configured, ready or not, so that the tools never change.
pub fn with_tool(toolbox: Toolbox, servers: &Arc<Servers>) -> Toolbox {
    if servers.in_use().next().is_some() { toolbox.with(Mcp(servers.clone())) } else { toolbox }
}

/// Appends what has changed about the servers. It never waits for one.
pub struct TellOfServers;

#[async_trait]
impl Plugin for TellOfServers {
    async fn before_request(&mut self, agent: &mut Agent) -> Result<(), Outcome> {
        let lists_mcp = |tools: &[ToolSpec]| tools.iter().any(|tool| tool.name == Mcp::NAME);
        if agent.services.toolbox.find(Mcp::NAME).is_some()
            && !lists_mcp(&agent.conversation.state().prefix.tools)
        {
            let prefix = agent.prefix();
            if lists_mcp(&prefix.tools) {
                agent.conversation.record(Record::Epoch(Epoch { reason: Reason::Tools, prefix }));
            }
        }
        let state = agent.conversation.state();
        if lists_mcp(&state.prefix.tools) {
            let news = news(&agent.services, &state.facts);
            if !news.is_empty() {
                agent.conversation.record(Record::Facts(news));
            }
        }
        Ok(())
    }
}

fn news(services: &Services, told: &Facts) -> Facts {
    let servers = &services.mcp;
    let known = told.keys().filter(|name| name.starts_with(FACT));
    let mut facts: Facts = known.map(|name| (name.clone(), GONE.to_owned())).collect();
    let share = ROOM / servers.in_use().count().max(1);
    for server in servers.in_use() {
        let name = format!("{FACT}{}", server.name());
        let fact = match (server.status(), told.get(&name).filter(|fact| *fact != GONE)) {
            (Status::Ready(catalogue), _) => {
                catalogue.outline(share.saturating_sub(LINE + server.name().len()))
            }
            // A call waits for it or starts it again, so what was said before still holds.
            (Status::Starting | Status::Lost(_), Some(fact)) if !fact.starts_with("not available") => {
                fact.clone()
            }
            (Status::Starting | Status::Lost(_), _) => {
                "starting. A search for its name waits for it.".to_owned()
            }
            (Status::Failed(_) | Status::Off(_), _) => {
                "not available. A search for its name says why.".to_owned()
            }
        };
        facts.insert(name, services.workspace.secrets().mask_known(&fact).into_owned());
    }
    facts.retain(|name, fact| told.get(name) != Some(fact));
    facts
}

/// The resources that `text` mentions as `@server:uri`.
pub async fn attach(agent: &Agent, text: &str) -> Vec<Content> {
    let mut attached = Vec::new();
    for (server, uri) in mentions(&agent.services.mcp, text) {
        let mention = format!("{}:{uri}", server.name());
        // The user has asked for it, so only a rule that forbids it counts.
        let output = match agent.services.gate.judge(&names::whole(server.name(), names::READ_RESOURCE), &[])
        {
            Verdict::Deny { reason } => Output { failed: true, ..Output::text(&reason, &reason) },
            Verdict::Allow | Verdict::Ask { .. } => {
                agent.services.front.send(Event::Activity { text: format!("Reading {mention}") });
                server.read_resource(uri, &Runner::new(agent).context).await
            }
        };
        if output.failed {
            agent
                .services
                .front
                .notice(Level::Warning, format!("@{mention} was left out. {}", output.summary));
        }
        let verb = if output.failed { "could not be attached" } else { "is attached" };
        attached.push(Content::Text(format!("The mention of {mention} {verb}:")));
        attached.extend(output.content);
    }
    attached
}

fn mentions<'a>(servers: &'a Servers, text: &'a str) -> Vec<(&'a Arc<Server>, &'a str)> {
    let mut found: Vec<(&Arc<Server>, &str)> = Vec::new();
    let outside_code = text.split("```").step_by(2);
    for word in outside_code.flat_map(str::split_whitespace) {
        let mention =
            word.trim_start_matches(['(', '[']).strip_prefix('@').and_then(|word| word.split_once(':'));
        let Some((name, uri)) = mention.filter(|(_, uri)| uri.contains(':')) else { continue };
        let uri = uri.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', ']', '。', '，']);
        let is_new = found.len() < MOST_MENTIONS
            && !found.iter().any(|known| (known.0.name(), known.1) == (name, uri));
        found.extend(
            servers.in_use().find(|server| is_new && server.name() == name).map(|server| (server, uri)),
        );
    }
    found
}

/// The prompts of the servers that are ready.
pub fn commands(servers: &Servers) -> Vec<SlashCommand> {
    let mut commands = Vec::new();
    for server in servers.in_use() {
        let Status::Ready(catalogue) = server.status() else { continue };
        commands.extend(catalogue.prompts.iter().map(|prompt| SlashCommand {
            name: prompt.command(server.name()),
            aliases: Vec::new(),
            arguments: prompt.usage(),
            summary: words::headline(prompt.description.as_deref().unwrap_or("An MCP prompt"), 100),
        }));
    }
    commands
}

/// Returns once [`commands`] differs from those `announced`.
pub async fn commands_changed(servers: &Servers, announced: &[SlashCommand]) {
    let mut changes = servers.changes();
    while commands(servers) == announced {
        changes.changed().await.ok();
    }
}
