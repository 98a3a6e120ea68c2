//! Settings for the process that runs commands.

use anyhow::Context;
use lathe_shell::{SandboxSettings, ShellSettings};

use super::Setup;

impl Setup {
    pub fn shell_settings(&self) -> anyhow::Result<ShellSettings> {
        let temp = self.environment.path("TMPDIR").and_then(|folder| folder.canonicalize().ok());
        Ok(ShellSettings {
            helper_program: std::env::current_exe().context("Cannot find lathe's own program file")?,
            folder: self.folders.project.clone(),
            temp: temp
                .or_else(|| std::fs::canonicalize("/tmp").ok())
                .context("There is no folder for temporary files. Set TMPDIR")?,
            env: self.environment.for_commands(&self.key_variables()),
            sandbox: SandboxSettings::default(),
        })
    }
}
