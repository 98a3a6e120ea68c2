//! What outlives turns and conversations, shared by everything that works in this process.

use std::sync::Arc;

use lathe_models::Client;
use lathe_shell::Shell;
use lathe_tools::Toolbox;
use lathe_tools::mcp::Servers;
use lathe_workspace::Workspace;
use lathe_workspace::checkpoints::Checkpoints;

use crate::Front;
use crate::calls::{CallHook, Journal};
use crate::crew::Remit;
use crate::hooks::Hooks;
use crate::ledger::Ledger;
use crate::permissions::Gate;
use crate::project::Project;

/// A sub-agent works with a copy that has a front and tools of its own.
#[derive(Clone)]
pub struct Services {
    pub front: Front,
    pub client: Client,
    pub toolbox: Toolbox,
    pub gate: Arc<Gate>,
    pub call_hooks: Vec<Arc<dyn CallHook>>,
    pub hooks: Arc<Hooks>,
    pub checkpoints: Checkpoints,
    pub workspace: Arc<Workspace>,
    pub shell: Arc<Shell>,
    pub mcp: Arc<Servers>,
    /// From `--append-system-prompt`.
    pub appended_prompt: Option<String>,
    pub project: Arc<Project>,
    pub ledger: Arc<Ledger>,
    /// The most tokens that a conversation may reach before it is compacted, whatever the window.
    pub compact_at: u64,
    pub journal: Journal,
    /// For a sub-agent: how its rights are narrowed, and what it is for.
    pub remit: Option<Remit>,
    pub role_prompt: Option<String>,
}
