//! The agent: it takes [`lathe_protocol::Command`]s, works with a model and tools, and reports
//! [`lathe_protocol::Event`]s. It never prints and never reads the environment.
//!
//! Start reading at `agent.rs`, the loop.

mod agent;
mod calls;
pub mod context;
pub mod conversation;
mod crew;
pub mod doctor;
mod front;
pub mod hooks;
mod jsonl;
pub mod ledger;
pub mod permissions;
mod plugins;
mod project;
mod request;
mod services;
mod session;
mod table;
mod tools;

pub use crew::CrewLimits;
pub use front::Front;
pub use plugins::Limits;
pub use project::{GitState, ProjectSettings};
pub use session::{Session, Settings, mcp_overview};
pub use table::Table;

/// Runs slow file work off the thread that draws and streams.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) => std::panic::resume_unwind(error.into_panic()),
    }
}
