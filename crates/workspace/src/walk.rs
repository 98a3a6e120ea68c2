//! Which files count as the project's: all but those that its ignore rules name.

use std::path::Path;

use ignore::{WalkBuilder, WalkState};
use parking_lot::Mutex;

use crate::Workspace;

/// Where version control systems keep their own data.
const HISTORY_FOLDERS: [&str; 4] = [".git", ".hg", ".jj", ".svn"];

/// Walks `folder`, hidden files included, by the ignore rules that git would apply there.
pub(crate) fn walker(folder: &Path) -> WalkBuilder {
    let in_repository = folder.ancestors().any(|parent| parent.join(".git").exists());
    let mut walker = WalkBuilder::new(folder);
    // In a repository, rules from above its top must not apply. Outside one, `.gitignore` still should.
    walker.hidden(false).require_git(in_repository).current_dir(folder);
    walker.filter_entry(|entry| !HISTORY_FOLDERS.iter().any(|name| entry.file_name() == *name));
    walker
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
