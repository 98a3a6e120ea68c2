//! `/mode`, `/permissions` and `/add-dir`: what the agent may do.

use lathe_protocol::Mode;

use super::{Controls, Obeyed, item};
use crate::Table;

impl Controls {
    pub(super) fn pick_mode(&self, name: &str) -> Obeyed {
        if !name.is_empty() {
            return self.enter_mode(name.parse()?, "");
        }
        let items = Mode::ALL.iter().map(|mode| item(mode, mode.summary(), format!("/mode {mode}")));
        let current = Mode::ALL.iter().position(|mode| *mode == self.services.gate.mode());
        self.services.front.offer("Permission mode", items.collect(), current)
    }

    pub(super) fn permissions(&self, arguments: &str) -> Obeyed {
        let (gate, front) = (&self.services.gate, &self.services.front);
        if let Some(rule) = arguments.strip_prefix("remove").map(str::trim) {
            return match gate.forget(rule) {
                Ok(true) => front.confirm(format!("Removed {rule}.")),
                Ok(false) => Err(format!(
                    "No \"always\" is written `{rule}`. Other rules are removed where they are set."
                )),
                Err(error) => Err(format!("Cannot remove {rule}: {error}.")),
            };
        }
        let rules = gate.rules();
        if rules.is_empty() {
            return front.confirm(format!(
                "There are no rules. Mode {}: {}.",
                gate.mode(),
                gate.mode().summary()
            ));
        }
        front.show(Table::new(
            rules
                .iter()
                .map(|entry| [entry.stance.to_string(), entry.rule.to_string(), entry.source.to_string()]),
        ))?;
        let answers = rules.iter().filter(|entry| entry.source.is_an_answer());
        let items: Vec<_> = answers
            .map(|entry| item(&entry.rule, &entry.source, format!("/permissions remove {}", entry.rule)))
            .collect();
        if items.is_empty() { Ok(()) } else { front.offer("Remove a rule", items, None) }
    }

    pub(super) fn add_dir(&self, path: &str) -> Obeyed {
        let workspace = &self.services.workspace;
        if path.is_empty() {
            return Err("Name the folder: /add-dir ../other".to_owned());
        }
        let folder = workspace.resolve(path.trim_matches(['"', '\''])).ok().filter(|folder| folder.is_dir());
        let folder = folder.ok_or_else(|| format!("{path} is not a folder."))?;
        workspace.add_dir(folder.clone());
        self.services.shell.add_writable(folder.clone());
        self.services.front.confirm(format!("{} now counts as part of the project.", folder.display()))
    }
}
