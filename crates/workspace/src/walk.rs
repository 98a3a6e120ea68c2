//! Which files count as the project's: all but those that its ignore rules name.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ignore::{IncrementalIgnore, WalkBuilder, WalkState};
use parking_lot::Mutex;

use crate::Workspace;

/// Whether a version control system keeps its own data under this name.
pub(crate) fn is_history_folder(name: &OsStr) -> bool {
    [".git", ".hg", ".jj", ".svn"].iter().any(|known| name == *known)
}

/// Walks `folder`, hidden files included, by the ignore rules that git would apply there.
pub(crate) fn walker(folder: &Path) -> WalkBuilder {
    let in_repository = folder.ancestors().any(|parent| parent.join(".git").exists());
    let mut walker = WalkBuilder::new(folder);
    // In a repository, rules from above its top must not apply. Outside one, `.gitignore` still should.
    walker.hidden(false).require_git(in_repository).current_dir(folder);
    walker.filter_entry(|entry| !is_history_folder(entry.file_name()));
    walker
}

/// Git's ignore rules, read when they are first needed.
pub(crate) struct IgnoreRules {
    root: PathBuf,
    matcher: Option<IncrementalIgnore>,
}

impl IgnoreRules {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), matcher: None }
    }

    pub fn ignores(&mut self, path: &Path, is_folder: bool) -> bool {
        if self.matcher.is_none() {
            self.matcher = walker(&self.root).ignore(false).build_matchers().pop();
        }
        let inside = path.strip_prefix(&self.root).ok();
        inside
            .zip(self.matcher.as_mut())
            .is_some_and(|(inside, matcher)| matcher.matched(inside, is_folder).is_ignore())
    }

    pub fn reload(&mut self) {
        self.matcher = None;
    }
}

impl Workspace {
    /// About `most` of the root's files and folders (which end in `/`), relative to it and sorted.
    pub fn list_files(&self, most: usize) -> Vec<String> {
        let found = Mutex::new(Vec::new());
        walker(self.root()).build_parallel().run(|| {
            Box::new(|entry| {
                let Some(entry) = entry.ok().filter(|entry| entry.depth() > 0) else {
                    return WalkState::Continue;
                };
                let slash = if entry.file_type().is_some_and(|kind| kind.is_dir()) { "/" } else { "" };
                let name = self.display(entry.path()) + slash;
                let mut found = found.lock();
                found.push(name);
                if found.len() < most { WalkState::Continue } else { WalkState::Quit }
            })
        });
        let mut found = found.into_inner();
        found.sort_unstable();
        found
    }
}
