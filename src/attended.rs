//! Building and serving a session for a front end that has a user: the terminal, or an editor.

use std::pin::pin;

use lathe_agent::Front;
use lathe_protocol::Command;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::setup::Setup;

/// The front end is already up while the session is built, because building it may take questions.
pub async fn serve(
    mut setup: Setup,
    front: Front,
    from_user: UnboundedReceiver<Command>,
) -> anyhow::Result<()> {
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
            Command::Dismiss { question } => front.dismiss(question),
            command => drop(to_session.send(command)),
        }
    }
}
