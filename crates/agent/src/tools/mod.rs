//! The tools that work on the agent itself rather than on the project, and the whole set.

mod ask;
mod delegate;
pub mod memory;
pub mod todo;

use std::sync::Arc;

use lathe_tools::files::{ApplyPatch, Edit, Glob, Grep, Read, Write};
use lathe_tools::{Bash, Toolbox};
use lathe_workspace::Workspace;

pub use self::ask::Ask;
pub use self::delegate::Delegate;

/// Adds the tools that act on the project, or replaces them with ones that act through these.
pub fn with_project_tools(toolbox: Toolbox, workspace: &Arc<Workspace>, bash: Bash) -> Toolbox {
    toolbox
        .with(Read(workspace.clone()))
        .with(Write(workspace.clone()))
        .with(Edit(workspace.clone()))
        .with(ApplyPatch(workspace.clone()))
        .with(bash)
        .with(Glob(workspace.clone()))
        .with(Grep(workspace.clone()))
}
