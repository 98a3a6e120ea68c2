//! The tools that work on the agent itself rather than on the project, and the whole set.

mod ask;
pub mod todo;

use std::sync::Arc;

use lathe_shell::Shell;
use lathe_tools::files::{ApplyPatch, Edit, Glob, Grep, Read, Write};
use lathe_tools::{Bash, Toolbox};
use lathe_workspace::Workspace;

use self::ask::Ask;
use self::todo::TodoList;
use crate::Front;

pub fn built_in(workspace: &Arc<Workspace>, shell: &Arc<Shell>, front: &Front, todos: &TodoList) -> Toolbox {
    Toolbox::default()
        .with(Read::new(workspace.clone()))
        .with(Write::new(workspace.clone()))
        .with(Edit::new(workspace.clone()))
        .with(ApplyPatch::new(workspace.clone()))
        .with(Bash::new(shell.clone(), workspace.clone()))
        .with(Glob::new(workspace.clone()))
        .with(Grep::new(workspace.clone()))
        .with(todos.clone())
        .with(Ask(front.clone()))
}
