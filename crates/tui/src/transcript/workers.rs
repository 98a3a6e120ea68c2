//! Sub-agents: one live row each, in a stable order, and their edits in the transcript.

use std::collections::BTreeMap;
use std::time::Instant;

use lathe_protocol::{Event, WorkerState, WorkerStatus, words};

use super::tools::Tools;
use super::{Block, Page};
use crate::status::elapsed;
use crate::text::{Line, Style};

const LIVE_ROWS: usize = 10;

#[derive(Default)]
pub struct Workers(BTreeMap<u32, Worker>);

struct Worker {
    status: WorkerStatus,
    /// When `status` came, from which its time ticks on.
    heard: Instant,
    tools: Tools,
}

impl Workers {
    pub fn update(&mut self, status: WorkerStatus) {
        let tools =
            self.0.remove(&status.worker).map_or_else(|| Tools::of_worker(status.worker), |old| old.tools);
        self.0.insert(status.worker, Worker { status, heard: Instant::now(), tools });
    }

    /// Moves a worker that has ended from its row into the transcript.
    pub fn retire(&mut self, worker: u32, page: &mut Page) {
        if let Some(worker) = self.0.remove(&worker) {
            page.begin(Block::Tool);
            page.print(worker.last_words(page.width));
        }
    }

    pub fn handle(&mut self, worker: u32, event: Event, page: &mut Page) {
        if let Some(worker) = self.0.get_mut(&worker) {
            worker.tools.handle(event, page);
        }
    }

    /// Prints the task and the latest steps of the first worker whose number ends in `digit`.
    pub fn open(&self, digit: char, page: &mut Page) -> bool {
        let found = self.0.iter().find(|(number, _)| digit.to_digit(10) == Some(*number % 10));
        let Some((number, worker)) = found else { return false };
        let title = format!("worker {number} ({}): {}", worker.status.role, worker.status.task);
        page.begin(Block::Other);
        page.print(Line::new(&title, Style::BOLD).wrap(page.width));
        page.print(worker.tools.steps.iter().cloned().chain(worker.tools.live(page.width)));
        true
    }

    pub fn tools(&mut self) -> impl Iterator<Item = &mut Tools> {
        self.0.values_mut().map(|worker| &mut worker.tools)
    }

    pub fn is_running_command(&self) -> bool {
        self.0.values().any(|worker| worker.tools.is_running_command())
    }

    pub fn live(&self, width: usize) -> Vec<Line> {
        let widest = self.0.values().map(|worker| Line::plain(&worker.status.task).width()).max();
        let task_width = widest.unwrap_or_default().min(width / 4);
        // Where not all fit, those at work are the ones to show.
        let mut shown: Vec<_> = self.0.values().collect();
        shown.sort_by_key(|worker| {
            (worker.status.state.has_ended(), worker.status.state == WorkerState::Queued)
        });
        shown.truncate(LIVE_ROWS);
        shown.sort_by_key(|worker| worker.status.worker);
        let state_width = shown.iter().map(|worker| worker.state().width()).fold(7, usize::max);
        let mut rows = Vec::from_iter((self.0.len() > 1).then(|| self.heading(width)));
        rows.extend(shown.iter().map(|worker| worker.row(task_width, state_width, width)));
        rows.extend(
            (self.0.len() > LIVE_ROWS)
                .then(|| Line::dim(&format!("  and {} more", self.0.len() - LIVE_ROWS))),
        );
        rows
    }

    /// "3 workers, 1 waiting for you".
    fn heading(&self, width: usize) -> Line {
        let mut heading = Line::plain(&words::count(self.0.len(), "worker"));
        let asking = self.0.values().filter(|worker| worker.status.state == WorkerState::Asking).count();
        if asking > 0 {
            heading.push(&format!(", {asking} waiting for you"), Style::MAGENTA);
        }
        let hinted = heading.clone().with("    alt+number prints its steps", Style::DIM);
        if hinted.width() <= width { hinted } else { heading.clip(width) }
    }
}

impl Worker {
    fn row(&self, task_width: usize, state_width: usize, width: usize) -> Line {
        let status = &self.status;
        let task = Line::plain(&status.task).clip(task_width).padded(task_width + 2);
        let head =
            Line::dim(&format!("{:>3} ", status.worker)).join(&task).join(&self.state().padded(state_width));
        let figures = Line::plain("  ").join(&self.figures());
        let action = Line::plain(&format!("  {}", words::headline(&status.action, width)));
        match width.checked_sub(head.width() + figures.width()) {
            Some(room @ 12..) => head.join(&action.clip(room)).join(&figures),
            _ => head.join(&action).clip(width),
        }
    }

    fn last_words(&self, width: usize) -> Vec<Line> {
        let status = &self.status;
        let mark = if status.state == WorkerState::Done {
            Line::new("✓ ", Style::GREEN)
        } else {
            Line::new("✗ ", Style::RED)
        };
        let heading = Line::plain(&format!("worker {} ", status.worker)).join(&self.state());
        let heading = heading.with(&format!("  {}  ", status.task), Style::PLAIN).join(&self.figures());
        let mut lines = heading.behind(&mark, width);
        if !status.action.is_empty() {
            lines.extend(Line::dim(&words::headline(&status.action, 300)).behind(&Line::plain("  "), width));
        }
        lines
    }

    fn state(&self) -> Line {
        let style = match self.status.state {
            WorkerState::Queued => Style::DIM,
            WorkerState::Running => Style::CYAN,
            WorkerState::Asking => Style::MAGENTA.and(Style::BOLD),
            WorkerState::Done => Style::PLAIN,
            WorkerState::Failed | WorkerState::Interrupted => Style::BOLD,
        };
        Line::new(self.status.state.name(), style)
    }

    /// "2 files +9 -3 · 48s · $0.04".
    fn figures(&self) -> Line {
        let status = &self.status;
        let ticked =
            if status.state == WorkerState::Running { self.heard.elapsed().as_millis() as u64 } else { 0 };
        let changes = if status.files.is_empty() { String::new() } else { status.changes() + " · " };
        Line::dim(&format!(
            "{changes}{} · {}",
            elapsed((status.duration_ms + ticked) / 1000),
            words::cost(&status.spend)
        ))
    }
}
