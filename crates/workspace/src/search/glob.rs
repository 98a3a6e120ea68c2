//! Finding files by name.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

use super::{Candidate, Findings, Hit, Scope};
use crate::{Problem, Workspace, paths};

/// A glob. One without a slash matches a file's name at any depth, and a leading `!` turns it around.
#[derive(Debug, Clone)]
pub struct NamePattern {
    matcher: GlobMatcher,
    negated: bool,
}

impl NamePattern {
    pub fn new(pattern: &str) -> Result<Self, globset::Error> {
        let (negated, pattern) = pattern.strip_prefix('!').map_or((false, pattern), |rest| (true, rest));
        let depth = if pattern.trim_end_matches('/').contains('/') { "" } else { "**/" };
        let inside = if pattern.ends_with('/') { "**" } else { "" };
        let pattern = format!("{depth}{}{inside}", pattern.strip_prefix("./").unwrap_or(pattern));
        let glob = GlobBuilder::new(&pattern).literal_separator(true).empty_alternates(true).build()?;
        Ok(Self { matcher: glob.compile_matcher(), negated })
    }

    /// Splits off the leading folders that are spelled out, since only they need to be searched.
    pub fn split(pattern: &str) -> Result<(&str, Self), globset::Error> {
        let literal = pattern.find(['*', '?', '[', '{', '\\', '!']).map_or(pattern, |at| &pattern[..at]);
        Ok(match literal.rfind('/').map(|at| pattern.split_at(at + 1)) {
            Some((folder, rest)) => (folder, Self::new(&format!("./{rest}"))?),
            None => ("", Self::new(pattern)?),
        })
    }

    /// Whether `path` matches, seen from any of `folders`.
    pub(super) fn matches(&self, path: &Path, folders: &[&Path]) -> bool {
        let mut relative = folders.iter().filter_map(|folder| paths::below(folder, path));
        relative.any(|path| self.matcher.is_match(path)) != self.negated
    }
}

impl Workspace {
    pub fn glob(&self, pattern: &NamePattern, scope: Scope) -> Result<Findings, Problem> {
        let name = |file: &Candidate| {
            let text = if file.may_be_shown() { self.display(file.path) + "\n" } else { String::new() };
            Ok(Some(Hit { text, matches: 1, is_cut: false }))
        };
        self.search(scope, |path, _| pattern.matches(path, &[scope.path]), || name)
    }
}
