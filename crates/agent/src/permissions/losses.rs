//! Saying what a dangerous command would cost.

use std::path::Path;

use lathe_protocol::words::count;
use lathe_shell::analysis::{Danger, Stake};
use lathe_workspace::{git, resolve};

use super::Gate;

const MOST_NAMED: usize = 8;

pub fn describe(danger: &Danger) -> String {
    let lost = match &danger.stake {
        Stake::Changes { folder, pathspecs } => git::changed(folder, pathspecs),
        Stake::Untracked { folder, pathspecs, ignored_too } => {
            git::untracked(folder, pathspecs, *ignored_too)
        }
        Stake::Trees(_) | Stake::Unlisted => None,
    };
    let consequence = &danger.consequence;
    match lost.as_deref().map(|files| files.split_at(files.len().min(MOST_NAMED))) {
        None => consequence.clone(),
        Some(([], _)) => format!("{consequence}, of which there are none now"),
        Some((named, [])) => format!("{consequence}: {}", named.join(", ")),
        Some((named, others)) => {
            format!("{consequence}: {} and {}", named.join(", "), count(others.len(), "other"))
        }
    }
}

/// Whether all that is at stake is the session's own temporary files.
pub fn is_scratch(danger: &Danger, gate: &Gate) -> bool {
    let is_temporary = |path: &Path| resolve(path).is_ok_and(|resolved| gate.is_scratch(&resolved));
    matches!(&danger.stake, Stake::Trees(paths) if paths.iter().all(|path| is_temporary(path)))
}
