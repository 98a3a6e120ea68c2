//! What lathe does besides running the agent.

pub mod doctor;
mod listings;
mod login;
mod mcp;
mod models;
mod undo;

use std::io;

use clap::CommandFactory;

pub use self::mcp::McpTask;
use crate::cli::{Cli, Task};
use crate::exit::Exit;
use crate::print;
use crate::setup::Setup;

pub async fn run(task: Task, setup: &Setup) -> anyhow::Result<Exit> {
    let done = match task {
        Task::Sessions { all, listing } => listings::sessions(&setup.folders, all, listing.json),
        Task::Usage { by, listing } => listings::usage(&setup.folders, by, listing.json),
        Task::Mcp(task) => mcp::run(task, setup).await?,
        Task::Doctor => Ok(doctor::run(Ok(setup)).await),
        Task::Login { provider: Some(provider), remove: true } => Ok(login::remove(setup, &provider)?),
        Task::Login { provider, .. } => Ok(login::run(setup, provider).await?),
        Task::Models { provider, listing } => models::run(setup, provider.as_deref(), listing.json).await?,
        Task::Undo { force: false } => undo::tell(setup.checkpoints().undo()),
        Task::Undo { force: true } => undo::tell(setup.checkpoints().undo_forcibly()),
        Task::Redo => undo::tell(setup.checkpoints().redo()),
        Task::Acp => unreachable!("it is started before any project is loaded"),
        Task::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "lathe", &mut script);
            print::say(&String::from_utf8_lossy(&script)).map(|()| Exit::Finished)
        }
    };
    Ok(done.unwrap_or_else(|error| {
        if error.kind() == io::ErrorKind::BrokenPipe {
            return Exit::Finished;
        }
        print::remark(&format!("lathe: {error}"));
        Exit::Failed
    }))
}
