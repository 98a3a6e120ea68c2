//! Finding files by name.

use std::sync::Arc;

use lathe_protocol::ToolKind;
use lathe_workspace::Workspace;
use lathe_workspace::search::NamePattern;
use schemars::JsonSchema;
use serde::Deserialize;

use super::resolve;
use super::searching::{Searching, Target};
use crate::{Action, Tool, ToolError};

pub struct Glob {
    workspace: Arc<Workspace>,
}

impl Glob {
    pub fn new(workspace: Arc<Workspace>) -> Self {
        Self { workspace }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    pattern: String,
    path: Option<String>,
}

impl Tool for Glob {
    const NAME: &str = "Glob";
    const KIND: ToolKind = ToolKind::Search;
    const DESCRIPTION: &str = include_str!("glob.txt");
    type Arguments = Arguments;

    fn prepare(&self, Arguments { pattern, path }: Arguments) -> Result<Box<dyn Action>, ToolError> {
        let (folder, names) = NamePattern::split(&pattern)?;
        let start = std::path::Path::new(path.as_deref().unwrap_or_default());
        let folder = resolve(&self.workspace, &start.join(folder).to_string_lossy())?;
        Ok(Box::new(Searching {
            workspace: self.workspace.clone(),
            pattern,
            path: folder,
            target: Target::Names(names),
        }))
    }
}
