//! A call that runs a command.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use lathe_protocol::{Detail, words};
use lathe_shell::{Job, JobState, Launch, Waited};

use super::{Arguments, Bash, job};
use crate::{Action, Context, Output, ToolError};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
/// An interrupt returns after this even if a process takes longer to end.
const INTERRUPT_WAIT: Duration = Duration::from_millis(80);

pub struct Run {
    bash: Bash,
    command: String,
    /// Fixed here, so that the command runs where it was judged.
    folder: PathBuf,
    timeout: Duration,
    in_background: bool,
}

impl Run {
    pub fn new(bash: Bash, command: String, arguments: &Arguments) -> Result<Self, ToolError> {
        if command.contains('\0') {
            return Err(ToolError(r"A command cannot hold a NUL byte. Produce one with printf '\0'.".into()));
        }
        let folder = bash.shell.current_folder();
        let _ = arguments.unsandboxed;
        Ok(Self {
            timeout: arguments.timeout().unwrap_or(DEFAULT_TIMEOUT),
            in_background: arguments.run_in_background == Some(true),
            bash,
            command,
            folder,
        })
    }

    fn launch(&self) -> Launch {
        Launch {
            command: self.command.clone(),
            folder: self.folder.clone(),
            moves_folder: true,
            in_background: self.in_background,
            mask: Arc::new(str::to_owned),
        }
    }

    /// Sees the command to its end, or into the background.
    async fn attend(&self, job: &Job, context: &Context) -> Result<Ending, ToolError> {
        let id = job.id;
        Ok(match (job::wait(&self.bash.shell, job, self.timeout, context).await, job.state()) {
            (Waited::TimedOut, _) => {
                job.stop().await;
                let after = words::duration(self.timeout.as_millis() as u64);
                let advice = "Raise `timeout`, or use `run_in_background` for a server or a long job";
                Ending::failure(
                    format!("timed out after {after}"),
                    format!("Stopped after {after}. {advice}"),
                )
            }
            (Waited::Cancelled, _) => {
                let _ = tokio::time::timeout(INTERRUPT_WAIT, job.stop()).await;
                Ending::failure("interrupted".into(), "Interrupted by the user".into())
            }
            (_, JobState::Running) => Ending::Job(format!("The user moved it to the background as job {id}")),
            (_, JobState::Lingering(code)) => {
                let note = format!("Exit code {code}. What it started still runs, as job {id}");
                if code == 0 { Ending::Job(note) } else { Ending::failure(format!("exit code {code}"), note) }
            }
            (_, JobState::Exited(0)) => Ending::Success,
            (_, JobState::Exited(code)) => {
                Ending::failure(format!("exit code {code}"), format!("Exit code {code}"))
            }
            (_, JobState::Stopped) => Ending::failure("stopped".into(), "Stopped by the user".into()),
            (_, JobState::Failed(reason)) => Ending::failure("failed".into(), format!("Failed: {reason}")),
        })
    }
}

enum Ending {
    Success,
    /// With a note for the model.
    Job(String),
    Failure {
        summary: String,
        note: String,
    },
}

impl Ending {
    fn failure(summary: String, note: String) -> Self {
        Self::Failure { summary, note }
    }
}

#[async_trait]
impl Action for Run {
    fn subject(&self) -> String {
        self.command.clone()
    }

    async fn preview(&mut self) -> Result<Option<Detail>, ToolError> {
        Ok(Some(Detail::Command(self.command.clone())))
    }

    async fn run(self: Box<Self>, context: Context) -> Result<Output, ToolError> {
        let launch = self.launch();
        let moves_folder = launch.moves_folder;
        let job = self.bash.shell.start(launch).await?;
        let as_job = format!("running as job {}", job.id);
        if self.in_background {
            return Ok(Output::text(format!("Started as job {}.", job.id), as_job));
        }
        let (summary, failed, note) = match self.attend(&job, &context).await? {
            Ending::Success => (None, false, None),
            Ending::Job(note) => (Some(as_job), false, Some(note)),
            Ending::Failure { summary, note } => (Some(summary), true, Some(note)),
        };
        let mut notes = Vec::from_iter(note);
        let folder = self.bash.shell.current_folder();
        if moves_folder && folder != self.folder {
            notes.push(format!("The folder is now {}", self.bash.workspace.display(&folder)));
        }
        let output = job::report(&job, &notes, &context);
        Ok(Output { summary: summary.unwrap_or(output.summary), failed, ..output })
    }
}
