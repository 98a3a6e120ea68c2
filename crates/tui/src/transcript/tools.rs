//! A line for each tool call: live while it runs, and in the past tense only once it has happened.

use std::time::Instant;

use lathe_protocol::{Detail, Event, FileDiff, ToolKind, ToolOutcome, words};

use super::{Block, Page};
use crate::diff;
use crate::text::{Line, Style, output_lines};

const LIVE_TAIL: usize = 5;
const FAILURE_TAIL: usize = 12;
/// The user ran a `!command` to read its output.
const OWN_TAIL: usize = 200;
const DIFF_LINES: usize = 40;
const COMMAND_LINES: usize = 4;
const OUTPUT_COLUMNS: usize = 500;
const VERB_WIDTH: usize = 10;

#[derive(Default)]
pub struct Tools {
    open: Vec<Call>,
    /// The `!commands` that were sent and have not started yet.
    own_commands: Vec<String>,
    /// The sub-agent whose calls these are.
    worker: Option<u32>,
}

struct Call {
    id: String,
    name: String,
    kind: ToolKind,
    subject: String,
    is_own: bool,
    started: Instant,
    tail: String,
    /// What its question showed, which need not be printed again.
    shown: Option<Detail>,
    awaits_answer: bool,
    /// Whether a question or a worker's row shows this call, which then needs no line of its own.
    is_covered: bool,
}

struct Ending {
    outcome: ToolOutcome,
    summary: String,
    output: String,
    diffs: Vec<FileDiff>,
    duration_ms: u64,
}

impl Tools {
    pub fn of_worker(worker: u32) -> Self {
        Self { worker: Some(worker), ..Self::default() }
    }

    pub fn expect_own(&mut self, command: &str) {
        self.own_commands.push(command.to_owned());
    }

    pub fn handle(&mut self, event: Event, page: &mut Page) {
        match event {
            Event::ToolStarted { id, name, kind, subject, .. } => {
                let is_own = self
                    .own_commands
                    .iter()
                    .position(|own| *own == subject)
                    .map(|at| self.own_commands.remove(at))
                    .is_some();
                let (started, tail) = (Instant::now(), String::new());
                self.open.push(Call {
                    id,
                    name,
                    kind,
                    subject,
                    is_own,
                    started,
                    tail,
                    shown: None,
                    awaits_answer: false,
                    is_covered: false,
                });
            }
            Event::ToolProgress { id, tail } => {
                if let Some(call) = self.call(&id) {
                    call.tail = tail;
                }
            }
            Event::ToolEnded { id, outcome, summary, output, diffs, duration_ms } => {
                self.end(&id, Ending { outcome, summary, output, diffs, duration_ms }, page);
            }
            _ => {}
        }
    }

    pub fn forget_calls(&mut self) {
        self.open.clear();
    }

    pub fn asked(&mut self, id: &str, shown: Option<&Detail>) {
        if let Some(call) = self.call(id) {
            (call.shown, call.awaits_answer) = (shown.cloned(), true);
        }
    }

    pub fn cover(&mut self, tool: &str) {
        self.open.iter_mut().filter(|call| call.name == tool).for_each(|call| call.is_covered = true);
    }

    pub fn answered(&mut self, id: &str) {
        if let Some(call) = self.call(id) {
            (call.started, call.awaits_answer) = (Instant::now(), false);
        }
    }

    pub fn is_running_command(&self) -> bool {
        self.open.iter().any(|call| call.kind == ToolKind::Run && !call.awaits_answer)
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn live(&self, width: usize) -> Vec<Line> {
        self.open
            .iter()
            .filter(|call| !call.awaits_answer && !call.is_covered)
            .flat_map(|call| call.live(width))
            .collect()
    }

    /// A worker's calls show in its own row, so only its edits are printed.
    fn end(&mut self, id: &str, ending: Ending, page: &mut Page) {
        let Some(index) = self.open.iter().position(|call| call.id == id) else { return };
        let mut call = self.open.remove(index);
        if let Some(worker) = self.worker {
            call.subject = format!("{} (worker {worker})", call.subject);
        }
        let Body { mut lines, hidden } = call.body(&ending);
        let is_covered =
            call.is_covered && matches!(ending.outcome, ToolOutcome::Succeeded | ToolOutcome::Interrupted);
        let is_printed = self.worker.is_none() && !is_covered || !ending.diffs.is_empty();
        if is_printed {
            page.begin(Block::Tool);
            page.print(call.heading(&ending, page.width));
        }
        if is_printed && !lines.is_empty() {
            if hidden > 0 {
                let (at, which) =
                    if ending.diffs.is_empty() { (0, "earlier line") } else { (lines.len(), "more line") };
                lines.insert(at, Line::dim(&format!("… {}: ctrl+o", words::count(hidden, which))));
            }
            page.print(lines);
            page.close();
        }
        if hidden > 0 || !is_printed {
            let whole = if ending.diffs.is_empty() {
                Detail::Text(output_lines(&ending.output).map(|line| line + "\n").collect())
            } else {
                Detail::Diffs(ending.diffs)
            };
            page.fold(&format!("{} {}", call.name, call.subject), whole);
        }
    }

    fn call(&mut self, id: &str) -> Option<&mut Call> {
        self.open.iter_mut().find(|call| call.id == id)
    }
}

/// What is printed under a call's heading, and how many lines of it are left for Ctrl+O.
#[derive(Default)]
struct Body {
    lines: Vec<Line>,
    hidden: usize,
}

impl Call {
    /// The verb while it runs, and once it has succeeded.
    fn verbs(&self) -> (&str, &str) {
        match self.kind {
            ToolKind::Read => ("reading", "read"),
            ToolKind::Search => ("searching", "searched"),
            ToolKind::Edit => ("editing", "edited"),
            ToolKind::Run => ("running", "ran"),
            ToolKind::Fetch => ("fetching", "fetched"),
            ToolKind::Other => (&self.name, &self.name),
        }
    }

    fn live(&self, width: usize) -> Vec<Line> {
        let seconds = self.started.elapsed().as_secs();
        let time =
            if seconds == 0 { String::new() } else { format!("  {}", crate::status::elapsed(seconds)) };
        let heading = label(Line::dim("· "), self.verbs().0, Style::PLAIN);
        let heading = heading.with(&words::headline(&self.subject, width), Style::PLAIN);
        let mut rows: Vec<_> =
            output_lines(&self.tail).rev().take(LIVE_TAIL).map(|line| Line::dim(&line).clip(width)).collect();
        rows.push(heading.clip(width.saturating_sub(time.len())).with(&time, Style::DIM));
        rows.reverse();
        rows
    }

    fn heading(&self, ending: &Ending, width: usize) -> Vec<Line> {
        let (mark, colour, verb) = match ending.outcome {
            ToolOutcome::Succeeded => ("✓ ", Style::GREEN, self.verbs().1),
            ToolOutcome::Failed => ("✗ ", Style::RED, "failed"),
            ToolOutcome::Refused => ("✗ ", Style::YELLOW, "refused"),
            ToolOutcome::Interrupted => ("✗ ", Style::YELLOW, "stopped"),
        };
        let succeeded = ending.outcome == ToolOutcome::Succeeded;
        let mut heading =
            label(Line::new(mark, colour), verb, if succeeded { Style::PLAIN } else { Style::BOLD });
        if !succeeded && self.kind != ToolKind::Run {
            heading.push(&format!("{} ", self.name), Style::PLAIN);
        }
        let figures = figures(ending);
        let subject = Line::plain(&words::headline(&self.subject, 2 * width));
        let whole = heading
            .clone()
            .join(&subject)
            .with(if subject.is_empty() { "" } else { "  " }, Style::PLAIN)
            .join(&figures);
        let was_shown = matches!(self.shown, Some(Detail::Command(_)));
        if whole.width() <= width && (was_shown || !self.subject.trim().contains('\n')) {
            return vec![whole];
        }
        let indent = Line::plain("  ");
        if self.kind != ToolKind::Run {
            let mut lines = heading.join(&subject).hang(&Line::default(), &indent, width.saturating_sub(2));
            lines.extend(figures.behind(&indent, width));
            return lines;
        }
        // A command that does not fit goes below, where the terminal wraps it and it copies whole.
        let mut lines = figures.behind(&heading, width);
        lines
            .extend(self.subject.trim().lines().take(COMMAND_LINES).map(|line| Line::new(line, Style::CYAN)));
        lines.extend((self.subject.trim().lines().count() > COMMAND_LINES).then(|| Line::dim("…")));
        lines
    }

    fn body(&self, ending: &Ending) -> Body {
        if !ending.diffs.is_empty() {
            let mut lines = match (&self.shown, ending.diffs.as_slice()) {
                (Some(Detail::Diffs(shown)), diffs) if shown == diffs => return Body::default(),
                (_, [only]) => diff::hunks(&only.hunks),
                (_, diffs) => diff::render(diffs),
            };
            let hidden = lines.len().saturating_sub(DIFF_LINES);
            lines.truncate(DIFF_LINES);
            return Body { lines, hidden };
        }
        let most = match (ending.outcome, self.kind) {
            _ if self.is_own => OWN_TAIL,
            (ToolOutcome::Failed | ToolOutcome::Interrupted, ToolKind::Run) => FAILURE_TAIL,
            _ => 0,
        };
        let shorten = |line: String| {
            let line = Line::plain(&line);
            if line.width() > OUTPUT_COLUMNS { line.clip(OUTPUT_COLUMNS) } else { line }
        };
        // The exit code ends the output for the model's sake, and already stands in the heading.
        let (mut output, repeated) = (ending.output.trim_end(), format!("[{}]", ending.summary));
        if output.lines().next_back().is_some_and(|last| last.eq_ignore_ascii_case(&repeated)) {
            output = output[..output.len() - repeated.len()].trim_end();
        }
        let mut lines: Vec<_> = output_lines(output).rev().take(most).map(shorten).collect();
        lines.reverse();
        let whole = lines.iter().filter(|line| line.width() < OUTPUT_COLUMNS - 1).count();
        Body { hidden: output.lines().count() - whole, lines }
    }
}

fn label(mark: Line, verb: &str, style: Style) -> Line {
    let verb = Line::new(verb, style).with(" ", Style::PLAIN);
    mark.join(&verb.padded(VERB_WIDTH))
}

/// "exit 1 · 2.7s". A call that never ran, or took no time to speak of, has no duration.
fn figures(ending: &Ending) -> Line {
    let summary = match ending.diffs.as_slice() {
        [only] => diff::counts(only),
        _ => Line::dim(&ending.summary.trim().replace('\n', " ")),
    };
    if ending.outcome == ToolOutcome::Refused || ending.duration_ms == 0 {
        return summary;
    }
    let separator = if summary.is_empty() { "" } else { " · " };
    summary.with(separator, Style::DIM).with(&words::duration(ending.duration_ms), Style::DIM)
}
