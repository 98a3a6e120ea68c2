//! The `lathe` binary: it turns flags, the environment and config files into plain settings, and
//! attaches a front end to the agent.

mod acp;
mod attended;
mod cli;
mod config;
mod environment;
mod exit;
mod folders;
mod interactive;
mod print;
mod setup;
mod subcommands;

use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;

use crate::cli::{Cli, Task};
use crate::exit::Exit;
use crate::setup::Setup;

fn main() -> ExitCode {
    lathe_shell::helper::run_if_asked();
    let cli = Cli::parse();
    let format = cli.output_format;
    run(cli).unwrap_or_else(|error| print::refuse_to_start(&error, format)).into()
}

/// An error here is one of usage or configuration. Once the agent runs, its failures are events.
fn run(cli: Cli) -> anyhow::Result<Exit> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().context("Cannot start")?;
    let exit = runtime.block_on(async {
        if matches!(cli.subcommand, Some(Task::Acp)) {
            return acp::run(cli).await;
        }
        let is_doctor = matches!(cli.subcommand, Some(Task::Doctor));
        let mut setup = match Setup::load(cli) {
            Err(error) if is_doctor => return Ok(subcommands::doctor::run(Err(error)).await),
            setup => setup?,
        };
        match setup.cli.subcommand.take() {
            Some(subcommand) => subcommands::run(subcommand, &setup).await,
            None if setup.cli.print => print::run(setup).await,
            None => interactive::run(setup).await,
        }
    });
    // Whatever still runs on the pool, such as a read of stdin, is no longer wanted.
    runtime.shutdown_background();
    exit
}
