//! Print mode (`-p`): one prompt, no questions, and a result that a script can rely on.

mod progress;
mod report;
#[cfg(test)]
mod schema;
mod stdin;

use std::io::{self, Write};

use anyhow::ensure;
use lathe_agent::Front;
use lathe_protocol::slash::{self, Builtin};
use lathe_protocol::{Command, Event, Prompt};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use self::progress::Progress;
use self::report::Report;
use crate::cli::OutputFormat;
use crate::exit::Exit;
use crate::setup::Setup;

pub async fn run(setup: Setup) -> anyhow::Result<Exit> {
    let format = setup.cli.output_format;
    let (front, events) = Front::new(false);
    let (session, shell_events) = setup.session(front).await?;
    let command = command_for(setup.cli.prompt.join(" ")).await?;

    let (commands, receiver) = unbounded_channel();
    for command in [command, Command::EndWhenIdle] {
        commands.send(command)?;
    }
    let stop = interruption()?;
    let (_, report) =
        tokio::join!(session.serve(receiver, shell_events), follow(events, commands, stop, format));
    Ok(report.map_or_else(cut_short, |report| report.finish(format)))
}

fn cut_short(error: io::Error) -> Exit {
    remark(&format!("lathe: {error}. The run was stopped, and --continue carries on from here."));
    Exit::Failed
}

/// Reports an error of usage or configuration, in a form that a reader of JSON also understands.
pub fn refuse_to_start(error: &anyhow::Error, format: OutputFormat) -> Exit {
    Report::of_bad_usage(format!("{error:#}")).finish(format)
}

async fn command_for(text: String) -> anyhow::Result<Command> {
    let is_command = slash::split(&text)
        .is_some_and(|(name, _)| Builtin::named(name).is_some() || name.starts_with("mcp__"));
    if is_command {
        return Ok(Command::Slash(text));
    }
    let prompt = match stdin::piped().await? {
        Some(piped) if text.trim().is_empty() => Prompt { text: piped, ..Prompt::default() },
        piped => Prompt { text, piped, ..Prompt::default() },
    };
    ensure!(
        !prompt.text.trim().is_empty(),
        "There is no prompt. Give one, as in: lathe -p \"fix the failing test\""
    );
    Ok(Command::Prompt(prompt))
}

/// Follows the events to their end, unless nobody reads them. Dropping `commands` makes the session stop and save.
async fn follow(
    mut events: UnboundedReceiver<Event>,
    commands: UnboundedSender<Command>,
    stop: impl Future<Output = ()>,
    format: OutputFormat,
) -> io::Result<Report> {
    let (mut report, mut progress, mut commands) = (Report::default(), Progress::default(), Some(commands));
    let mut stop = std::pin::pin!(stop);
    loop {
        let event = tokio::select! {
            event = events.recv() => match event {
                Some(event) => event,
                None => return Ok(report),
            },
            () = &mut stop, if commands.is_some() => {
                commands = None;
                report.interrupt();
                continue;
            }
        };
        if format == OutputFormat::StreamJson {
            json_line(&event)?;
        }
        progress.show(&event, format);
        report.note(event);
    }
}

/// Resolves at the first signal that asks lathe to end.
pub fn interruption() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

pub fn json_line(value: &impl serde::Serialize) -> io::Result<()> {
    write_out(&(serde_json::to_string(value)? + "\n"))
}

/// Text on stdout, with nothing in it that a terminal would obey.
pub fn say(text: &str) -> io::Result<()> {
    write_out(&line(text))
}

/// The same on stderr, where a failure has nowhere left to be reported.
pub fn remark(text: &str) {
    io::stderr().write_all(line(text).as_bytes()).ok();
}

fn write_out(text: &str) -> io::Result<()> {
    let written = io::stdout().write_all(text.as_bytes());
    written.map_err(|error| io::Error::new(error.kind(), format!("Cannot write to stdout: {error}")))
}

fn line(text: &str) -> String {
    format!("{}\n", lathe_tui::sanitize(text.trim_end()))
}
