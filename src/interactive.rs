//! `lathe` with no `-p`: the agent behind the terminal front end.

use std::pin::pin;

use lathe_agent::Front;
use lathe_protocol::Command;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::exit::Exit;
use crate::print;
use crate::setup::Setup;

pub async fn run(setup: Setup) -> anyhow::Result<Exit> {
    let (front, events) = Front::new(true);
    let (commands, from_user) = unbounded_channel();
    let mut first_prompt = Some(setup.cli.prompt.join(" ")).filter(|prompt| !prompt.trim().is_empty());
    if setup.cli.resume == Some(None) {
        commands.send(Command::Slash("/resume".to_owned()))?;
        first_prompt = None;
    }
    let terminal = lathe_tui::run(setup.terminal_options(first_prompt), commands, events);
    let (shown, served) = tokio::join!(terminal, serve(setup, front, from_user));
    served?;
    if let Err(error) = &shown {
        print::remark(&format!("lathe: The terminal failed: {error}. `lathe --continue` carries on."));
    }
    Ok(if shown.is_ok() { Exit::Finished } else { Exit::Failed })
}

/// The terminal is already up while the session is built, because building it may take questions.
async fn serve(mut setup: Setup, front: Front, from_user: UnboundedReceiver<Command>) -> anyhow::Result<()> {
    let (to_session, commands) = unbounded_channel();
    let mut relay = pin!(relay(front.clone(), from_user, to_session));
    let building = async {
        setup.ask_for_trust(&front).await;
        setup.session(front).await
    };
    let (session, shell_events) = tokio::select! {
        biased;
        built = building => built?,
        () = &mut relay => return Ok(()),
    };
    let mut serving = pin!(session.serve(commands, shell_events));
    tokio::select! {
        () = &mut serving => {}
        () = relay => serving.await,
    }
    Ok(())
}

/// Delivers answers at once, and leaves other commands for the session. It ends when the user leaves.
async fn relay(
    front: Front,
    mut from_user: UnboundedReceiver<Command>,
    to_session: UnboundedSender<Command>,
) {
    while let Some(command) = from_user.recv().await {
        match command {
            Command::Answer { question, answer } => front.answer(question, answer),
            command => drop(to_session.send(command)),
        }
    }
}
