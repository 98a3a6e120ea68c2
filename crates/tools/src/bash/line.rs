//! A command line on its way to being understood: at once or, if that is much work, on another thread.

use std::path::PathBuf;

use async_trait::async_trait;
use lathe_shell::analysis::{Analysis, MOST_BYTES, analyse, analyse_quickly};
use lathe_workspace::guarded;

use super::run::Run;
use super::{Arguments, Bash};
use crate::{Action, Context, Output, Preparation, ToolError};

#[derive(Clone)]
struct Line {
    bash: Bash,
    command: String,
    arguments: Arguments,
    folder: PathBuf,
}

pub fn prepare(bash: Bash, command: String, arguments: Arguments) -> Result<Box<dyn Action>, ToolError> {
    if command.contains('\0') {
        return Err(ToolError(r"A command cannot hold a NUL byte. Produce one with printf '\0'.".into()));
    }
    if command.len() > MOST_BYTES {
        return Err(ToolError(format!(
            "The command is over {MOST_BYTES} bytes long. Put the text in a file first."
        )));
    }
    let line = Line { folder: bash.folder.get(), bash, command, arguments };
    match analyse_quickly(&line.command, &line.folder, line.bash.workspace.home()) {
        // Whether such a file is hidden takes a search of the project.
        Some(analysis) if !analysis.accesses().any(|access| guarded::is_env_file(&access.path)) => {
            line.understood(analysis)
        }
        _ => Ok(Box::new(line)),
    }
}

impl Line {
    fn understood(self, analysis: Analysis) -> Result<Box<dyn Action>, ToolError> {
        Ok(Box::new(Run::new(self.bash, analysis, self.folder, &self.arguments)?))
    }
}

#[async_trait]
impl Action for Line {
    fn subject(&self) -> String {
        self.command.trim().to_owned()
    }

    fn slow_preparation(&self) -> Option<Preparation> {
        let line = self.clone();
        Some(Box::new(move || {
            let analysis = analyse(&line.command, &line.folder, line.bash.workspace.home());
            line.understood(analysis)
        }))
    }

    async fn run(self: Box<Self>, _: Context) -> Result<Output, ToolError> {
        Err(ToolError("The command was not checked, so it did not run.".into()))
    }
}
