//! The things outside the sandbox that a command can ask for, as the model, the gate and the shell name them.

use lathe_shell::Grant;
use lathe_workspace::{Workspace, guarded};
use serde::Deserialize;

use crate::{Effect, ToolError};

/// An item of `allow`. Models write a port both with quotes and without.
#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub enum Wanted {
    Port(u16),
    Named(String),
}

impl Wanted {
    /// Some models fill every parameter.
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Named(name) if name.trim().is_empty())
    }

    pub fn effect(&self, workspace: &Workspace) -> Result<Effect, ToolError> {
        let name = match self {
            Self::Port(port) => return Ok(Effect::Port(*port)),
            Self::Named(name) => name.trim().trim_start_matches("unix://"),
        };
        if let Ok(port) = name.trim_start_matches("localhost:").trim_start_matches("127.0.0.1:").parse() {
            Ok(Effect::Port(port))
        } else if guarded::is_env_file(name.as_ref()) {
            Ok(Effect::Dotenv)
        } else if name.starts_with(['/', '~']) {
            Ok(Effect::Socket(workspace.resolve(name)?))
        } else {
            Err(ToolError(format!(
                "`allow` takes a port of this machine, a socket's absolute path, or \".env\", not {name:?}. \
                 Other hosts need no entry: the user is asked when the command connects."
            )))
        }
    }
}

pub fn grant_of(effect: &Effect) -> Option<Grant> {
    match effect {
        Effect::Port(port) => Some(Grant::Port(*port)),
        // A rule may name it through a symlink, as in `/var/run`.
        Effect::Socket(path) => path.canonicalize().ok().map(Grant::Socket),
        Effect::Dotenv => Some(Grant::Dotenv),
        _ => None,
    }
}
