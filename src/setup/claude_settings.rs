//! The `permissions` and `hooks` in Claude Code's settings files.
//!
//! These files belong to another program, so a fault in one is a warning and never stops lathe.

use std::path::Path;

use lathe_agent::permissions::{Entry, RuleError, Source, Stance};
use lathe_protocol::Mode;
use serde::Deserialize;

use super::hooks;
use super::permissions::Policy;
use crate::config;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    permissions: Permissions,
    hooks: serde_json::Value,
    disable_all_hooks: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Permissions {
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<String>,
    default_mode: String,
    additional_directories: Vec<String>,
}

pub fn read(path: &Path, warnings: &mut Vec<String>) -> Policy {
    let settings = match parse(path) {
        Ok(settings) => settings,
        Err(error) => {
            warnings.push(format!(
                "No rule or hook in {} applies, not even a deny rule: {error:#}.",
                path.display()
            ));
            return Policy::default();
        }
    };
    let Permissions { allow, ask, deny, default_mode, additional_directories } = settings.permissions;
    let mut rules = Vec::new();
    for (stance, written) in [(Stance::Allow, allow), (Stance::Ask, ask), (Stance::Deny, deny)] {
        for rule in written {
            match rule.parse() {
                Ok(rule) => rules.push(Entry { stance, rule, source: Source::File(path.to_owned()) }),
                Err(RuleError::Foreign(_)) => {}
                Err(error) => warnings.push(format!("{}: {error}. It is left out.", path.display())),
            }
        }
    }
    // Here bypass also turns the sandbox off, which the user has not chosen by choosing it there.
    let mode = default_mode.parse().ok().filter(|mode| *mode != Mode::Bypass);
    let hooks = hooks::read(&settings.hooks, path, warnings);
    Policy { rules, mode, folders: additional_directories, hooks, disables_hooks: settings.disable_all_hooks }
}

fn parse(path: &Path) -> anyhow::Result<Settings> {
    let text = if path.is_file() { config::read_text(path)? } else { String::new() };
    Ok(config::loose_json(text)?.unwrap_or_default())
}
