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
        .with(Read::new(workspace.clone()))
        .with(Write::new(workspace.clone()))
        .with(Edit::new(workspace.clone()))
        .with(ApplyPatch::new(workspace.clone()))
        .with(bash)
        .with(Glob::new(workspace.clone()))
        .with(Grep::new(workspace.clone()))
}
