//! Waiting for a command and reporting on it, in the foreground or later as a job.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use lathe_protocol::words;
use lathe_shell::{Job, JobId, JobState, Shell, Waited};

use super::{Arguments, Bash};
use crate::{Action, Context, Effect, Output, ToolError};

const LONGEST_RESULT: usize = 12_000;
const ROOM_FOR_NOTES: usize = 1_000;
const LIVE_TAIL: usize = 1_000;
const LIVE_INTERVAL: Duration = Duration::from_millis(100);

/// A call that reads or stops a background job.
pub struct Visit {
    shell: Arc<Shell>,
    job: Arc<Job>,
    timeout: Duration,
    stops: bool,
}

impl Visit {
    pub fn new(bash: &Bash, id: JobId, arguments: &Arguments) -> Result<Self, ToolError> {
        let job = bash.shell.job(id).filter(|_| bash.may_visit(id)).ok_or_else(|| no_such_job(bash, id))?;
        let (timeout, stops) = (arguments.timeout().unwrap_or_default(), arguments.stop == Some(true));
        Ok(Self { shell: bash.shell.clone(), job, timeout, stops })
    }
}

#[async_trait]
impl Action for Visit {
    fn subject(&self) -> String {
        let verb = if self.stops { "stop" } else { "read" };
        format!("{verb} job {}: {}", self.job.id, words::headline(&self.job.command, 60))
    }

    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Session]
    }

    async fn run(self: Box<Self>, context: Context) -> Result<Output, ToolError> {
        if self.stops {
            self.job.stop().await;
        } else {
            wait(&self.shell, &self.job, self.timeout, &context).await;
        }
        let state = self.job.state();
        let mut output =
            report(&self.shell, &self.job, vec![format!("Job {}: {state}", self.job.id)], &context);
        output.summary = state.to_string();
        output.failed = matches!(state, JobState::Exited(1..) | JobState::Failed(_)) && !self.stops;
        Ok(output)
    }
}

fn no_such_job(bash: &Bash, id: JobId) -> ToolError {
    let jobs = bash.shell.jobs().into_iter().filter(|job| bash.may_visit(job.id));
    let listed =
        jobs.map(|job| format!("\n{}: {} ({})", job.id, words::headline(&job.command, 60), job.state));
    match listed.collect::<String>().as_str() {
        "" => ToolError(format!("There is no job {id}, and no other. Jobs end when lathe exits.")),
        list => ToolError(format!("There is no job {id}. The jobs are:{list}")),
    }
}

/// Shows the user the end of the output meanwhile.
pub async fn wait(shell: &Shell, job: &Job, timeout: Duration, context: &Context) -> Waited {
    let show_progress = async {
        loop {
            job.printed().await;
            tokio::time::sleep(LIVE_INTERVAL).await;
            (context.progress)(job.tail(LIVE_TAIL));
        }
    };
    tokio::select! {
        waited = shell.wait(job, timeout, &context.cancel) => waited,
        never = show_progress => never,
    }
}

/// The job's unread output, then `notes` and the sandbox's own in brackets.
pub fn report(shell: &Shell, job: &Job, mut notes: Vec<String>, context: &Context) -> Output {
    let limit = context.output_limit.min(LONGEST_RESULT);
    let printed = job.take_output(limit - ROOM_FOR_NOTES.min(limit / 2));
    notes.extend(shell.explain(job, &printed));
    let mut notes: String = notes.iter().map(|note| format!("\n[{note}]")).collect();
    notes.truncate(notes.floor_char_boundary(limit.saturating_sub(printed.len())));
    let (text, summary) = match printed.trim_end() {
        "" => ("(no output)", "no output".to_owned()),
        text => (text, words::count(text.lines().count(), "line")),
    };
    Output::text(format!("{text}{notes}"), summary)
}
