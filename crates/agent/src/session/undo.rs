//! Going back: `/undo`, `/redo`, `/rewind` and `/diff`, and the checkpoints around commands that they rely on.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::tz::TimeZone;
use lathe_protocol::{Detail, Event, FileDiff, MenuItem, words};
use lathe_shell::Shell;
use lathe_tools::{Context, Effect, Output};
use lathe_workspace::checkpoints::{Checkpoints, Report, TurnLabel};

use super::Session;
use super::slash::{Obeyed, item};
use crate::blocking;
use crate::calls::{Call, CallHook, Runner};
use crate::conversation::Turn;

/// Brackets each call that may change files behind the workspace's back.
pub struct Checkpointing {
    pub checkpoints: Checkpoints,
    pub shell: Arc<Shell>,
}

impl Checkpointing {
    fn needs_watching(call: &Call) -> bool {
        call.is_changing() && !call.effects.iter().any(|effect| matches!(effect, Effect::Write(_)))
    }
}

/// While a job runs, a change between commands may be its doing or the user's.
pub fn note_jobs(checkpoints: &Checkpoints, shell: &Shell) {
    checkpoints.set_background_jobs(shell.jobs().iter().any(|job| job.state.has_processes()));
}

#[async_trait]
impl CallHook for Checkpointing {
    async fn before(&self, call: &Call, context: &Context) {
        if Self::needs_watching(call) {
            let (checkpoints, cancel) = (self.checkpoints.clone(), context.cancel.clone());
            blocking(move || checkpoints.before_command(&|| cancel.is_cancelled())).await;
        }
    }

    async fn after(&self, call: &Call, _: &mut Output, _: &Runner) {
        if Self::needs_watching(call) {
            let (checkpoints, command) = (self.checkpoints.clone(), call.subject.clone());
            blocking(move || checkpoints.after_command(&command)).await;
        }
        note_jobs(&self.checkpoints, &self.shell);
    }
}

/// What one `/rewind` took away.
pub struct Rewound {
    /// The log's length just before, if the chat was rewound.
    chat: Option<u64>,
    had_files: bool,
}

impl Session {
    pub(super) fn label(&self, turn: &Turn) -> TurnLabel {
        let session = self.agent.conversation.id().to_owned();
        TurnLabel { session, turn: turn.offset.to_string(), prompt: turn.headline.clone() }
    }

    pub(super) async fn diff(&self) -> Obeyed {
        let diffs = self.ask_checkpoints(Checkpoints::session_diff).await?;
        if diffs.is_empty() {
            return self.front().confirm("This session has changed no files.");
        }
        self.front().send(Event::Report { detail: Detail::Diffs(diffs) });
        Ok(())
    }

    pub(super) async fn undo(&mut self, arguments: &str) -> Obeyed {
        let undo = match arguments.trim_start_matches('-') {
            "" => Checkpoints::undo,
            "force" => Checkpoints::undo_forcibly,
            _ => {
                return Err(
                    "/undo takes back the last turn that changed files. /rewind goes further.".to_owned()
                );
            }
        };
        let report = self.ask_checkpoints(move |checkpoints, _| undo(checkpoints)).await?;
        self.settle(&report, "undid")?;
        if !report.is_empty() {
            self.rewound.push(Rewound { chat: None, had_files: true });
        }
        Ok(())
    }

    pub(super) async fn redo(&mut self) -> Obeyed {
        // Files that were undone before this process started can be redone too.
        let &Rewound { chat, had_files } =
            self.rewound.last().unwrap_or(&Rewound { chat: None, had_files: true });
        if had_files {
            let report = self.ask_checkpoints(|checkpoints, _| checkpoints.redo()).await?;
            self.settle(&report, "brought back")?;
        }
        if let Some(offset) = chat {
            self.rewind_chat(offset)?;
            self.front().confirm("The conversation is back as it was before the rewind.")?;
        }
        self.rewound.pop();
        Ok(())
    }

    /// `/rewind` lists the prompts, `/rewind 3` previews going back to before the third, and
    /// `/rewind 3 files` does it.
    pub(super) async fn rewind(&mut self, arguments: &str) -> Obeyed {
        let turns = self.agent.conversation.state().turns.clone();
        let (number, what) = arguments.split_once(' ').unwrap_or((arguments, ""));
        if number.is_empty() {
            return self.offer_turns(&turns).await;
        }
        let usage =
            "Pick from the list that /rewind shows, or name it all: /rewind 3 files (or chat, or both).";
        let later = number.parse::<usize>().ok().and_then(|number| turns.get(number.checked_sub(1)?..));
        let (first, later) = later.and_then(|later| Some((later.first()?, later))).ok_or(usage)?;
        let ids: Vec<_> = later.iter().map(|turn| self.label(turn).turn).collect();
        let (has_files, has_chat) = match what.trim() {
            "" => return self.offer_ways(number, first, ids).await,
            "files" => (true, false),
            "chat" => (false, true),
            "both" => (true, true),
            _ => return Err(usage.to_owned()),
        };

        let mut had_files = false;
        if has_files {
            let report =
                self.ask_checkpoints(move |checkpoints, session| checkpoints.rewind(session, &ids)).await?;
            self.settle(&report, "undid")?;
            had_files = !report.is_empty();
        }
        if has_chat {
            let prompt = self
                .agent
                .conversation
                .prompt_of(first)
                .map_err(|error| format!("Cannot rewind: {error}."))?;
            let chat = Some(self.rewind_chat(first.offset)?);
            self.rewound.push(Rewound { chat, had_files });
            self.front().confirm(format!(
                "Went back {}. /redo brings it all back.",
                words::count(later.len(), "turn")
            ))?;
            self.front().send(Event::Returned { text: prompt, withdrawn: 0 });
        } else if had_files {
            self.rewound.push(Rewound { chat: None, had_files });
        }
        Ok(())
    }

    async fn offer_turns(&self, turns: &[Turn]) -> Obeyed {
        if turns.is_empty() {
            return self.front().confirm("There is nothing to go back to yet.");
        }
        let changes = self.ask_checkpoints(Checkpoints::turns).await?;
        let entry = |(index, turn): (usize, &Turn)| {
            let label = self.label(turn);
            let files = changes
                .iter()
                .find(|changes| changes.label.turn == label.turn)
                .map_or(&[][..], |found| &found.files);
            let time = turn.time.to_zoned(TimeZone::system()).strftime("%H:%M").to_string();
            let preview = files.iter().take(5).map(|file| tally(std::slice::from_ref(file)) + "\n").collect();
            MenuItem {
                preview,
                ..item(format!("{time}  {}", turn.headline), tally(files), format!("/rewind {}", index + 1))
            }
        };
        self.front().offer(
            "Go back to before…",
            turns.iter().enumerate().map(entry).collect(),
            Some(turns.len() - 1),
        )
    }

    async fn offer_ways(&self, number: &str, first: &Turn, ids: Vec<String>) -> Obeyed {
        let chat = format!("Drops {} from the conversation.", words::count(ids.len(), "turn"));
        let plan =
            self.ask_checkpoints(move |checkpoints, session| checkpoints.plan_rewind(session, &ids)).await?;
        let way = |label: &str, what: &str, preview: String| MenuItem {
            preview: format!("{preview}\n/redo brings everything back."),
            ..item(label, "", format!("/rewind {number} {what}"))
        };
        let files = plan.to_string().trim_end().to_owned();
        let ways = if plan.is_empty() {
            vec![way("Chat", "chat", format!("{chat} They changed no files."))]
        } else {
            vec![
                way("Files and chat", "both", format!("{files}\n{chat}")),
                way("Files only", "files", files),
                way("Chat only", "chat", format!("{chat} Files stay as they are.")),
            ]
        };
        self.front().offer(
            &format!("Go back to before \"{}\"", words::headline(&first.headline, 50)),
            ways,
            None,
        )
    }

    fn rewind_chat(&mut self, offset: u64) -> Result<u64, String> {
        let present =
            self.agent.conversation.rewind(offset).map_err(|error| format!("Cannot rewind: {error}."))?;
        self.agent.services.workspace.forget_reads();
        self.todos.load(self.agent.conversation.state().todos.clone());
        Ok(present)
    }

    /// Tells the user and the model what happened to the files.
    fn settle(&mut self, report: &Report, verb: &str) -> Obeyed {
        if report.has_conflict() {
            return Err(report.to_string());
        }
        if !report.is_empty() && self.agent.conversation.is_saved() {
            self.agent.conversation.add_note(format!("The user {verb} changes to files:\n{report}"));
        }
        self.front().show(report)
    }

    async fn ask_checkpoints<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Checkpoints, &str) -> io::Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let (checkpoints, session) =
            (self.agent.services.checkpoints.clone(), self.agent.conversation.id().to_owned());
        let answer = blocking(move || question(&checkpoints, &session)).await;
        answer.map_err(|error| format!("Cannot use the checkpoints: {error}."))
    }
}

/// "src/cart.py +1 -1", or "3 files +18 -6".
fn tally(files: &[FileDiff]) -> String {
    let name = match files {
        [] => return "no file changes".to_owned(),
        [file] => file.path.clone(),
        _ => words::count(files.len(), "file"),
    };
    let (added, removed) =
        files.iter().fold((0, 0), |(added, removed), file| (added + file.added, removed + file.removed));
    format!("{name} +{added} -{removed}")
}
