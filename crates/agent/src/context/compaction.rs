//! Making room: first by dropping old tool output, and by summarising only if that is not enough.
//!
//! Whatever must survive (the user's words, the todo list, the files touched, the recent turns) is
//! carried over by code. The model's summary is a bonus, so compaction succeeds without it.

use lathe_protocol::{Event, Level, Message, Outcome, words};

use super::{estimate, handover, shrink};
use crate::agent::Agent;
use crate::conversation::{Reason, State};

const NO_SUMMARY: &str =
    "No summary could be made of the latest part. Look at the files to see how far the work has come.";
const MOST_INSTRUCTION_TOKENS: u64 = 20_000;

/// Shrinks the conversation and logs the result as a snapshot. With a `focus`, which may be empty, the
/// user has asked for it, so everything that can be summarised is.
pub async fn compact(agent: &mut Agent, focus: Option<&str>) -> Result<(), Outcome> {
    let (hooks, front) = (agent.services.hooks.clone(), agent.services.front.clone());
    hooks.before_compaction(agent, focus).await?;
    front.send(Event::Activity { text: "Compacting the conversation".to_owned() });
    // The screen gets its turn before the conversation, which can be large, is copied.
    tokio::task::yield_now().await;
    let mut state = agent.conversation.state().clone();
    let (before, Budget { room, most }) = (state.tokens, Budget::new(agent, &state));

    let (messages, recent_room) = (std::mem::take(&mut state.messages), focus.map_or(room / 4, |_| 0));
    let Parts { older, pruned, mut recent } =
        agent.off_thread(move || Parts::of(messages, recent_room, room)).await?;
    let is_enough = estimate::messages(&pruned) + estimate::messages(&recent) <= room / 5 * 3;
    let wants_summary = !older.is_empty() && (!is_enough || focus.is_some());
    let summary = match wants_summary {
        true => handover::summary(agent, older, focus.unwrap_or_default(), room).await?,
        false => None,
    };
    // Without a summary, the conversation itself is given up only if it must be.
    let how = if wants_summary && (summary.is_some() || !is_enough) {
        hand_over(&mut state, summary, &recent, room);
        "summarising"
    } else {
        // More than this would never be carried over, and every snapshot would hold it.
        state.instructions = shrink::choose_instructions(&state.instructions, MOST_INSTRUCTION_TOKENS);
        state.messages = pruned;
        "dropping tool output"
    };

    let space = most.saturating_sub(estimate::messages(&state.messages));
    if estimate::messages(&recent) > space {
        recent = agent.off_thread(move || shrink::fit_anything(recent, space)).await?;
        let text = "The latest message is too long for this model's window, so its middle was left out.";
        front.notice(Level::Warning, text);
    }
    state.messages.append(&mut recent);
    if state.messages == agent.conversation.state().messages {
        return Ok(());
    }
    state.prefix = agent.prefix();
    agent.conversation.replace(Reason::Compaction, state);

    let [before, after] = [before, agent.conversation.state().tokens].map(words::tokens);
    front.notice(Level::Info, format!("Compacted the context from {before} to {after} tokens by {how}."));
    agent.report_status();
    hooks.after_compaction(agent).await
}

struct Parts {
    older: Vec<Message>,
    /// The older messages without their tool output.
    pruned: Vec<Message>,
    /// What is kept in any case.
    recent: Vec<Message>,
}

impl Parts {
    fn of(mut older: Vec<Message>, recent_room: u64, room: u64) -> Self {
        let mut recent = older.split_off(shrink::recent_start(&older, recent_room));
        shrink::fit_tool_traffic(&mut recent, room / 2);
        let mut pruned = older.clone();
        shrink::drop_bulk(&mut pruned);
        Self { older, pruned, recent }
    }
}

/// Puts one message in the place of all the older ones.
fn hand_over(state: &mut State, summary: Option<String>, recent: &[Message], room: u64) {
    let last_recap = state.recap.trim_end_matches(NO_SUMMARY).trim_end();
    state.recap = summary.unwrap_or_else(|| format!("{last_recap}\n{NO_SUMMARY}"));
    state.instructions =
        shrink::choose_instructions(&state.instructions, (room / 4).min(MOST_INSTRUCTION_TOKENS));
    state.messages = vec![handover::message(state, recent, room)];
    state.facts.clear();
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
