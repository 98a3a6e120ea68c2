//! Making room: first by dropping old tool output, and by summarising only if that is not enough.
//!
//! Whatever must survive (the user's words, the todo list, the files touched, the recent turns) is
//! carried over by code. The model's summary is a bonus, so compaction succeeds without it.

use async_trait::async_trait;
use lathe_models::{ErrorKind, ModelError, Request};
use lathe_protocol::{Block, Content, Event, Level, Message, Outcome, words};

use super::{estimate, shrink};
use crate::agent::{Agent, Plugin};
use crate::conversation::{Reason, State, note};
use crate::plugins::{News, Novelty};
use crate::request::{self, Unanswered};
use crate::tools::todo;

const SUMMARY_PROMPT: &str = include_str!("../prompts/summary.md");
const HANDOVER: &str = include_str!("../prompts/handover.md");
const NO_SUMMARY: &str =
    "No summary could be made of the latest part. Look at the files to see how far the work has come.";
const MOST_FRUITLESS_ROUNDS: u32 = 3;
const MOST_OVERFLOWS_IN_A_ROW: u32 = 4;
const MOST_INSTRUCTION_TOKENS: u64 = 20_000;

/// Compacts when the threshold is reached or the provider says that the window is full.
#[derive(Default)]
pub struct Compaction {
    novelty: Novelty,
    /// What happened since the last compaction.
    round: News,
    /// How many changes commands had made to files by then.
    changes: usize,
    fruitless_rounds: u32,
    overflows: u32,
}

#[async_trait]
impl Plugin for Compaction {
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

impl Compaction {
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

/// Shrinks the conversation and logs the result as a snapshot. With a `focus`, which may be empty, the
/// user has asked for it, so everything that can be summarised is.
pub async fn compact(agent: &mut Agent, focus: Option<&str>) -> Result<(), Outcome> {
    let hooks = agent.services.hooks.clone();
    hooks.before_compaction(agent, focus).await?;
    agent.services.front.send(Event::Activity { text: "Compacting the conversation".to_owned() });
    let mut state = agent.conversation.state().clone();
    let before = state.tokens;
    let budget = Budget::new(agent, &state);

    let start = shrink::recent_start(&state.messages, if focus.is_some() { 0 } else { budget.room / 4 });
    let mut recent = state.messages.split_off(start);
    shrink::fit_tool_traffic(&mut recent, budget.room / 2);
    let mut pruned = state.messages.clone();
    shrink::drop_bulk(&mut pruned);

    let is_enough = estimate::messages(&pruned) + estimate::messages(&recent) <= budget.room / 5 * 3;
    let wants_summary = !pruned.is_empty() && (!is_enough || focus.is_some());
    let summary = if wants_summary {
        recap(agent, &state, focus.unwrap_or_default(), budget.room).await?
    } else {
        None
    };
    // Without a summary, the conversation itself is given up only if it must be.
    let how = if wants_summary && (summary.is_some() || !is_enough) {
        let last_recap = state.recap.trim_end_matches(NO_SUMMARY).trim_end();
        state.recap = summary.unwrap_or_else(|| format!("{last_recap}\n{NO_SUMMARY}"));
        let room = (budget.room / 4).min(MOST_INSTRUCTION_TOKENS);
        state.instructions = shrink::choose_instructions(&state.instructions, room);
        state.messages = vec![handover(&state, &recent, budget.room)];
        state.facts.clear();
        "summarising"
    } else {
        // More than this would never be carried over, and every snapshot would hold it.
        state.instructions = shrink::choose_instructions(&state.instructions, MOST_INSTRUCTION_TOKENS);
        state.messages = pruned;
        "dropping tool output"
    };
    let space = budget.most.saturating_sub(estimate::messages(&state.messages));
    if estimate::messages(&recent) > space {
        shrink::fit_anything(&mut recent, space);
        let text = "The latest message is too long for this model's window, so its middle was left out.";
        agent.services.front.notice(Level::Warning, text);
    }
    state.messages.append(&mut recent);
    if state.messages == agent.conversation.state().messages {
        return Ok(());
    }
    state.prefix = agent.prefix();
    agent.conversation.replace(Reason::Compaction, state);

    let (before, after) = (words::tokens(before), words::tokens(agent.conversation.state().tokens));
    agent
        .services
        .front
        .notice(Level::Info, format!("Compacted the context from {before} to {after} tokens by {how}."));
    agent.report_status();
    hooks.after_compaction(agent).await
}

/// What the messages may take, in estimated tokens.
struct Budget {
    /// Up to the threshold.
    room: u64,
    /// Up to the window, less some space for the reply.
    most: u64,
}

impl Budget {
    fn new(agent: &Agent, state: &State) -> Self {
        let fixed = estimate::prefix(&state.prefix);
        // Where the provider counts more tokens than we estimate, budgets shrink to match.
        let density = (state.tokens as f64 / (fixed + estimate::messages(&state.messages)).max(1) as f64)
            .clamp(1.0, 2.0);
        let for_messages =
            |tokens: u64| ((tokens as f64 / density) as u64).saturating_sub(fixed).max(tokens / 8);
        let window = agent.window();
        Self { room: for_messages(window.threshold), most: for_messages(window.size / 10 * 9) }
    }
}

/// The model's account of `state.messages`, if it gives one.
async fn recap(agent: &mut Agent, state: &State, focus: &str, room: u64) -> Result<Option<String>, Outcome> {
    let mut older = state.messages.clone();
    shrink::fit_tool_traffic(&mut older, room / 4 * 3);
    let record = estimate::shorten(&transcript(&older), room / 4 * 3);
    let focus = if focus.is_empty() { String::new() } else { format!(" Above all, keep: {focus}") };
    let ask = [Message::User(vec![Content::Text(format!(
        "<record>\n{record}</record>\n\nWrite the summary.{focus}"
    ))])];

    let request = Request { system: SUMMARY_PROMPT, tools: &[], ..agent.request(&ask) };
    let problem = match request::aside(agent, &request).await {
        Ok(reply) => {
            agent.charge(&reply, estimate::messages(&ask));
            match reply.text().trim() {
                "" => "the model wrote nothing.".to_owned(),
                summary => return Ok(Some(estimate::shorten(summary, room / 6))),
            }
        }
        Err(Unanswered::Interrupted) => return Err(Outcome::Interrupted),
        Err(Unanswered::Failed(error)) => error.to_string(),
    };
    agent.services.front.notice(Level::Warning, format!("Compacting without a summary, because {problem}"));
    Ok(None)
}

/// Messages as plain text, which any model can be sent whatever it thinks of their signatures.
fn transcript(messages: &[Message]) -> String {
    let block = |block: &Block| match block {
        Block::Text { text, .. } => format!("ASSISTANT: {text}\n"),
        Block::Call(call) => format!("CALL {}: {}\n", call.name, call.arguments),
        Block::Reasoning { .. } => String::new(),
    };
    let entry = |message: &Message| match message {
        Message::User(content) => format!("USER: {}\n", Content::joined_text(content)),
        Message::Assistant(reply) => reply.blocks.iter().map(block).collect(),
        Message::Result(result) => {
            format!(
                "{}: {}\n",
                if result.is_error { "FAILED" } else { "RESULT" },
                Content::joined_text(&result.content)
            )
        }
    };
    messages.iter().map(entry).collect()
}

/// The one message that stands for all that were removed.
fn handover(state: &State, recent: &[Message], room: u64) -> Message {
    let is_recent = |text: &&String| {
        let says_it = |part: &Content| part.as_text() == Some(text);
        recent.iter().any(|message| matches!(message, Message::User(content) if content.iter().any(says_it)))
    };
    let instructions = state.instructions.iter().filter(|text| !is_recent(text));
    let files = |changed: bool| {
        let paths =
            state.files.iter().rev().filter(|file| file.changed == changed).map(|file| file.path.as_str());
        estimate::shorten(&paths.collect::<Vec<_>>().join(", "), room / 25)
    };
    let sections = [
        ("The user's messages", instructions.map(|text| format!("<user>\n{text}\n</user>\n")).collect()),
        ("Summary", state.recap.clone()),
        ("Todo list", todo::describe(&state.todos)),
        ("Files changed", files(true)),
        ("Files read", files(false)),
    ];
    let sections = sections.iter().filter(|(_, body)| !body.is_empty());
    note(
        &sections
            .fold(HANDOVER.to_owned(), |text, (title, body)| format!("{text}\n# {title}\n{}\n", body.trim())),
    )
}
