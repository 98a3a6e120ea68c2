//! What print mode says on stderr while it works.

use std::collections::HashMap;

use lathe_protocol::{Event, Level, ToolOutcome, words};

use super::remark;
use crate::cli::OutputFormat;

#[derive(Default)]
pub struct Progress {
    /// The model's words, held back until it is known that they are not the answer.
    said: String,
    is_reply_over: bool,
    open_calls: HashMap<String, String>,
}

impl Progress {
    pub fn show(&mut self, event: &Event, format: OutputFormat) {
        match event {
            Event::Notice { level: Level::Warning, text } => remark(&format!("lathe: warning: {text}")),
            Event::Notice { level: Level::Info, text } => remark(&format!("lathe: {text}")),
            Event::Retrying { reason, attempt, delay_ms } => {
                let (reason, delay) = (reason.trim_end_matches('.'), words::duration(*delay_ms));
                remark(&format!("lathe: {reason}. Retrying in {delay} (attempt {attempt})."));
            }
            _ if format == OutputFormat::Text => self.show_work(event),
            _ => {}
        }
    }

    fn show_work(&mut self, event: &Event) {
        match event {
            Event::Text { text } => {
                if std::mem::take(&mut self.is_reply_over) {
                    self.said.clear();
                }
                self.said.push_str(text);
            }
            Event::WorkerStatus(status) if status.state.has_ended() => {
                remark(&format!("  worker {} {}: {}", status.worker, status.state.name(), status.action));
            }
            Event::Worker { worker, event } => self.show_call(event, &format!("worker {worker}: ")),
            Event::ReplyRestarted => self.said.clear(),
            Event::ReplyEnded => self.is_reply_over = true,
            Event::ToolStarted { .. } if !self.said.trim().is_empty() => {
                remark(std::mem::take(&mut self.said).trim())
            }
            _ => {}
        }
        self.show_call(event, "");
    }

    fn show_call(&mut self, event: &Event, caller: &str) {
        match event {
            Event::ToolStarted { id, name, subject, .. } => {
                self.open_calls.insert(
                    format!("{caller}{id}"),
                    format!("{caller}{name} {}", words::headline(subject, 100)),
                );
            }
            Event::ToolEnded { id, outcome, summary, output, duration_ms, .. } => {
                let call = self.open_calls.remove(&format!("{caller}{id}")).unwrap_or_default();
                let how = match outcome {
                    ToolOutcome::Succeeded => format!("{summary}, {}", words::duration(*duration_ms)),
                    ToolOutcome::Failed => format!("failed: {summary}"),
                    ToolOutcome::Refused => output.lines().take(2).collect::<Vec<_>>().join(" "),
                    ToolOutcome::Interrupted => "interrupted".to_owned(),
                };
                remark(&format!("  {}: {how}", call.trim_end()));
            }
            _ => {}
        }
    }
}
