//! Settings for the process that runs commands, and for its sandbox.

use std::path::{Path, PathBuf};

use anyhow::Context;
use lathe_shell::{Level, SandboxSettings, ShellSettings};
use lathe_workspace::guarded;
use serde::Deserialize;

use super::Setup;

/// The `[sandbox]` section.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxConfig {
    level: Option<Level>,
    writable: Vec<String>,
    hidden: Vec<String>,
}

impl Setup {
    pub fn shell_settings(&self) -> anyhow::Result<ShellSettings> {
        let temp = self.environment.path("TMPDIR").and_then(|folder| folder.canonicalize().ok());
        Ok(ShellSettings {
            helper_program: own_program()?,
            folder: self.folders.project.clone(),
            temp: temp
                .or_else(|| std::fs::canonicalize("/tmp").ok())
                .context("There is no folder for temporary files. Set TMPDIR")?,
            env: self.environment.for_commands(&self.key_variables()),
            sandbox: self.sandbox_settings()?,
        })
    }

    fn sandbox_settings(&self) -> anyhow::Result<SandboxSettings> {
        // Commands can write a project's config, so it may hide more but never loosen, even when trusted.
        let (user, project) = (&self.config.user.sandbox, &self.config.project.sandbox);
        let in_home = |names: &[&str]| -> Vec<PathBuf> {
            self.folders.home.iter().flat_map(|home| names.iter().map(|name| home.join(name))).collect()
        };
        let resolved = |paths: &[String]| -> anyhow::Result<Vec<PathBuf>> {
            let resolve =
                |path: &String| self.workspace.resolve(path).with_context(|| format!("[sandbox]: {path}"));
            paths.iter().map(resolve).collect()
        };
        let own = vec![self.folders.config.clone(), self.folders.data.clone()];
        Ok(SandboxSettings {
            level: user.level.unwrap_or(Level::BEST),
            home: self.folders.home.clone(),
            writable: resolved(&user.writable)?,
            hidden: [in_home(guarded::CREDENTIALS), own, resolved(&user.hidden)?, resolved(&project.hidden)?]
                .concat(),
            protected: in_home(guarded::PROTECTED_IN_HOME),
            protected_in_git: guarded::PROTECTED_IN_GIT,
            set_aside: self.folders.data.join("set-aside"),
        })
    }
}

/// Linux can run this very build even after an upgrade has replaced its file.
fn own_program() -> anyhow::Result<PathBuf> {
    let running = Path::new("/proc/self/exe");
    if running.exists() {
        return Ok(running.to_owned());
    }
    std::env::current_exe().context("Cannot find lathe's own program file")
}
