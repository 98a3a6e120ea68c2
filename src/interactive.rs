//! `lathe` with no `-p`: the agent behind the terminal front end.

use lathe_agent::Front;
use lathe_protocol::Command;
use tokio::sync::mpsc::unbounded_channel;

use crate::exit::Exit;
use crate::print;
use crate::setup::Setup;

pub async fn run(setup: Setup) -> anyhow::Result<Exit> {
    let (front, events) = Front::new(true);
    let (session, shell_events) = setup.session(front).await?;
    let (commands, receiver) = unbounded_channel();
    let mut first_prompt = Some(setup.cli.prompt.join(" ")).filter(|prompt| !prompt.trim().is_empty());
    if setup.cli.resume == Some(None) {
        commands.send(Command::Slash("/resume".to_owned()))?;
        first_prompt = None;
    }
    let options = setup.terminal_options(first_prompt);
    let (_, ended) =
        tokio::join!(session.serve(receiver, shell_events), lathe_tui::run(options, commands, events));
    Ok(ended.map_or_else(
        |error| {
            print::remark(&format!("lathe: The terminal failed: {error}. `lathe --continue` carries on."));
            Exit::Failed
        },
        |()| Exit::Finished,
    ))
}
