//! The gate's mode and rules, from flags, the environment and config files.

use anyhow::anyhow;
use lathe_agent::permissions::{Entry, Gate, GateSettings, Source, Stance, Store};
use lathe_shell::Shell;
use serde::Deserialize;

use super::Setup;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PermissionsConfig {
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
}

impl Setup {
    pub fn gate(&self, shell: &std::sync::Arc<Shell>) -> anyhow::Result<Gate> {
        let (user, file) =
            (&self.config.user.permissions, Source::File(self.folders.config.join("config.toml")));
        let lists = [
            (&self.cli.allow, Stance::Allow, Source::Flag),
            (&self.cli.deny, Stance::Deny, Source::Flag),
            (&user.allow, Stance::Allow, file.clone()),
            (&user.ask, Stance::Ask, file.clone()),
            (&user.deny, Stance::Deny, file),
        ];
        let mut rules = Vec::new();
        for (texts, stance, source) in lists {
            for text in texts {
                let rule = text.parse().map_err(|error| anyhow!("{source}: {error}"))?;
                rules.push(Entry { stance, rule, source: source.clone() });
            }
        }
        let mode = self.cli.permission_mode.or(self.environment.parsed("LATHE_PERMISSION_MODE")?);
        Ok(Gate::new(GateSettings {
            workspace: self.workspace.clone(),
            mode: mode.or(self.config.user.permission_mode).unwrap_or_default(),
            rules,
            has_sandbox: Box::new({
                let shell = shell.clone();
                move || shell.level() != lathe_shell::Level::None
            }),
            scratch: shell.output_folder().to_owned(),
            own_folders: vec![self.folders.config.clone(), self.folders.data.clone()],
            store: Store::new(self.folders.project_data.clone()),
        }))
    }
}
