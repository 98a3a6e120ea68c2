//! Knowing what each of the project's files holds, cheaply enough to ask around every command.
//!
//! A command can destroy a file without warning, so its content must be at hand beforehand. For a file that
//! matches git's index, git has it. Any other is copied to the [`shelf`].

mod coverage;
mod entry;
mod git;
mod mirror;
mod repository;
mod shelf;
mod tree;
mod watcher;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use self::entry::Saved;
pub(super) use self::entry::{Difference, Entry, Kind};
pub(super) use self::mirror::{copy_folder, prune_mirrors};
pub(super) use self::repository::Repository;
use self::shelf::Shelf;
pub(super) use self::tree::Look;
use self::tree::Tree;
use super::history::Store;

/// In a folder full of repositories, the rest are covered like any other files but their histories are not.
const MOST_REPOSITORIES: usize = 16;

pub(super) struct Survey {
    store: Store,
    tree: Tree,
    shelf: Shelf,
    repositories: Vec<Repository>,
}

impl Survey {
    /// Leaves out the folders that are surveyed `elsewhere`.
    pub fn take(store: Store, elsewhere: Vec<PathBuf>) -> Self {
        let _ = Store::make_private(&store.folder);
        let (tree, shelf) = (Tree::scan(&store, elsewhere), Shelf::new(&store.folder));
        let above = store.project.ancestors().find(|folder| folder.join(".git").exists());
        let repositories = above.and_then(|top| Repository::open(&store, top)).into_iter().collect();
        let mut survey = Self { store, tree, shelf, repositories };
        survey.save_contents();
        survey
    }

    pub fn root(&self) -> &Path {
        &self.store.project
    }

    /// What has changed since the last call.
    pub fn catch_up(&mut self, look: Look) -> Vec<Difference> {
        // Only now are the contents of the last call's differences no longer needed.
        self.shelf.compact_if_due(self.tree.shelved());
        let mut differences = self.tree.refresh(look);
        for before in differences.iter().filter_map(|difference| difference.before.as_ref()) {
            self.shelf.release(before);
        }
        self.save_contents();
        for difference in &mut differences {
            difference.after = self.tree.get(&difference.path).cloned();
        }
        differences
    }

    /// Takes these paths as they are now, so that their changes are never reported.
    pub fn accept(&mut self, paths: BTreeSet<PathBuf>) {
        for before in self.tree.look_at(paths).into_iter().filter_map(|difference| difference.before) {
            self.shelf.release(&before);
        }
        self.save_contents();
    }

    pub fn content(&mut self, entry: &Entry) -> Option<Vec<u8>> {
        match entry.kind {
            Kind::File(Saved::Shelved { offset, length }) => self.shelf.get(offset, length).ok(),
            Kind::File(Saved::InGit { repository, id }) => {
                self.repositories.get_mut(usize::from(repository))?.blob(id).ok()
            }
            _ => None,
        }
    }

    /// Whether a file was only touched or written again as it was, or a build folder appeared.
    pub fn is_trivial(&mut self, difference: &Difference) -> bool {
        let (before, after) = match (&difference.before, &difference.after) {
            (Some(before), Some(after)) => (before, after),
            (None, after) => return after.as_ref().is_none_or(|after| after.kind == Kind::Skipped),
            (Some(_), None) => return false,
        };
        if (before.mode, before.size) != (after.mode, after.size) {
            return false;
        }
        self.content(before)
            .zip(self.content(after))
            .map_or(!difference.is_certain(), |(before, after)| before == after)
    }

    pub fn skipped_folders(&self) -> impl Iterator<Item = &Path> {
        self.tree.skipped_folders()
    }

    pub fn repositories(&mut self) -> &mut [Repository] {
        &mut self.repositories
    }

    pub fn mirror_repositories(&mut self) {
        self.repositories.iter_mut().for_each(Repository::update_mirror);
    }

    /// Makes sure of the content of each file that is new or changed, as far as the limits allow.
    fn save_contents(&mut self) {
        for top in self.tree.take_repository_tops() {
            if self.repositories.len() < MOST_REPOSITORIES
                && !self.repositories.iter().any(|known| known.top() == top)
            {
                self.repositories.extend(Repository::open(&self.store, &top));
            }
        }
        let (folders, limits) = (self.tree.take_folders_with_news(), self.store.limits);
        let mut bytes = 0;
        self.tree.for_each_unsaved(&folders, |_, entry, _| bytes += entry.size);
        if bytes > limits.without_git {
            for (number, repository) in (0..).zip(&self.repositories) {
                repository.find_contents(number, &mut self.tree, &folders);
            }
        }
        // In order of worth: small files, large files, ignored files.
        for (largest, with_ignored) in
            [(limits.ignored_file, false), (limits.file, false), (limits.ignored_file, true)]
        {
            let room = limits.copies.min(if with_ignored {
                self.shelf.bytes() + limits.ignored_copies
            } else {
                u64::MAX
            });
            self.tree.for_each_unsaved(&folders, |path, entry, rules| {
                let fits = entry.size <= largest && self.shelf.bytes() + entry.size <= room;
                if fits && (with_ignored || !rules.ignores(path, false)) {
                    entry.kind = Kind::File(self.shelf.put(path, largest).unwrap_or(Saved::No));
                }
            });
        }
        self.tree.for_each_unsaved(&folders, |_, entry, _| entry.kind = Kind::File(Saved::No));
    }
}
