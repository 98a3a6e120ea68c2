//! What lathe does besides running the agent.

mod doctor;
mod listings;
mod mcp;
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
        Task::Doctor => print::say(&doctor::report(setup)?).map(|()| Exit::Finished),
        Task::Undo { force: false } => undo::tell(setup.checkpoints().undo()),
        Task::Undo { force: true } => undo::tell(setup.checkpoints().undo_forcibly()),
        Task::Redo => undo::tell(setup.checkpoints().redo()),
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
