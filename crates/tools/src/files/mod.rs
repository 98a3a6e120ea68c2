//! The tools that read, change and search files. The hard parts are in [`lathe_workspace`].

mod apply_patch;
mod changing;
mod edit;
mod glob;
mod grep;
pub mod image;
mod pdf;
mod read;
mod searching;
mod write;

use std::path::PathBuf;

use lathe_workspace::Workspace;

pub use apply_patch::ApplyPatch;
pub use edit::Edit;
pub use glob::Glob;
pub use grep::Grep;
pub use read::Read;
pub use write::Write;

use crate::ToolError;

/// The part of a result that is kept free for remarks on what was left out.
const NOTES_BYTES: usize = 400;

fn resolve(workspace: &Workspace, path: &str) -> Result<PathBuf, ToolError> {
    workspace.resolve(path).map_err(|error| ToolError(format!("{path}: {error}")))
}

/// Runs `work` where it cannot hold up the screen or the model's stream.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    tokio::task::spawn_blocking(work).await?
}

#[cfg(test)]
mod tests;
