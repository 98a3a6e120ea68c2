//! Knowing what each of the project's files holds, cheaply enough to ask around every command.
//!
//! A command can destroy a file without warning, so its content must be at hand beforehand. For a file that
//! matches git's index, git has it. Any other is copied to the [`shelf`].

mod coverage;
mod entry;
mod git;
mod inventory;
mod mirror;
mod repository;
mod shelf;

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use self::entry::Saved;
pub(super) use self::entry::{Difference, Entry, Kind};
use self::git::Blobs;
use self::inventory::Inventory;
pub(super) use self::inventory::Look;
pub(super) use self::mirror::{copy_folder, prune_mirrors};
pub(super) use self::repository::Repository;
use self::shelf::Shelf;
use super::history::Store;
use crate::Secrets;
use crate::tree::Tree;

/// In a folder full of repositories, the rest are covered like any other files but their histories are not.
const MOST_REPOSITORIES: usize = 16;

pub(super) struct Survey {
    store: Store,
    inventory: Inventory,
    shelf: Shelf,
    repositories: Vec<Repository>,
}

impl Survey {
    /// Leaves out the folders that are surveyed `elsewhere`.
    pub fn take(tree: Arc<Tree>, secrets: Arc<Secrets>, store: Store, elsewhere: Vec<PathBuf>) -> Self {
        let _ = Store::make_private(&store.folder);
        let above = store.project.ancestors().find(|folder| folder.join(".git").exists());
        let repository = above.and_then(|top| Repository::open(&store, top));
        // In a large repository git takes as long as the scan, so the two go side by side.
        let (inventory, blobs) = thread::scope(|scope| {
            let large = repository.as_ref().filter(|repository| repository.is_large());
            let asking = large
                .and_then(|large| thread::Builder::new().spawn_scoped(scope, || large.blobs(|_| true)).ok());
            (Inventory::scan(tree, secrets, &store, elsewhere), asking.and_then(|asking| asking.join().ok()))
        });
        let (shelf, repositories) = (Shelf::new(&store.folder), repository.into_iter().collect());
        let mut survey = Self { store, inventory, shelf, repositories };
        survey.save_contents(blobs);
        survey
    }

    pub fn root(&self) -> &Path {
        &self.store.project
    }

    /// What has changed since the last call.
    pub fn catch_up(&mut self, look: Look) -> Vec<Difference> {
        // Only now are the contents of the last call's differences no longer needed.
        self.shelf.compact_if_due(self.inventory.shelved());
        let mut differences = self.inventory.refresh(look);
        for before in differences.iter().filter_map(|difference| difference.before.as_ref()) {
            self.shelf.release(before);
        }
        self.save_contents(None);
        for difference in &mut differences {
            difference.after = self.inventory.get(&difference.path).cloned();
        }
        differences
    }

    /// Takes these paths as they are now, so that their changes are never reported.
    pub fn accept(&mut self, paths: BTreeSet<PathBuf>) {
        for before in self.inventory.look_at(paths).into_iter().filter_map(|difference| difference.before) {
            self.shelf.release(&before);
        }
        self.save_contents(None);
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
        self.inventory.skipped_folders()
    }

    pub fn repositories(&mut self) -> &mut [Repository] {
        &mut self.repositories
    }

    pub fn mirror_repositories(&mut self) {
        self.repositories.iter_mut().for_each(Repository::update_mirror);
    }

    /// Makes sure of the content of each file that is new or changed, as far as the limits allow.
    /// The first repository's blobs may be `known` already.
    fn save_contents(&mut self, known: Option<Blobs>) {
        for top in self.inventory.take_repository_tops() {
            if self.repositories.len() < MOST_REPOSITORIES
                && !self.repositories.iter().any(|known| known.top() == top)
            {
                self.repositories.extend(Repository::open(&self.store, &top));
            }
        }
        let folders = self.inventory.take_folders_with_news();
        if !folders.is_empty() {
            self.find_in_git(&folders, known);
            self.shelve(&folders);
        }
    }

    fn find_in_git(&mut self, folders: &[OsString], mut known: Option<Blobs>) {
        if self.inventory.unsaved(folders).map(|entry| entry.size).sum::<u64>()
            <= self.store.limits.without_git
        {
            return;
        }
        for (number, repository) in (0..).zip(&self.repositories) {
            let blobs = known.take().unwrap_or_else(|| {
                let wanted: HashSet<_> = self.inventory.unsaved(folders).map(|entry| entry.stamp).collect();
                repository.blobs(|stamp| wanted.contains(&stamp))
            });
            self.inventory.save_each(folders, |_, entry, _| {
                blobs.get(&entry.stamp).map_or(Saved::NotYet, |&id| Saved::InGit { repository: number, id })
            });
        }
    }

    /// In order of worth: small files, large files, ignored files.
    fn shelve(&mut self, folders: &[OsString]) {
        let (limits, shelf) = (self.store.limits, &mut self.shelf);
        let most = limits.copies.min(shelf.room());
        for (largest, with_ignored) in
            [(limits.ignored_file, false), (limits.file, false), (limits.ignored_file, true)]
        {
            let room = if with_ignored { most.min(shelf.bytes() + limits.ignored_copies) } else { most };
            self.inventory.save_each(folders, |path, entry, rules| {
                let fits = entry.size <= largest && shelf.bytes() + entry.size <= room;
                if fits && (with_ignored || !rules.ignores(path, false)) {
                    shelf.put(path, largest).unwrap_or(Saved::No)
                } else {
                    Saved::NotYet
                }
            });
        }
        self.inventory.save_each(folders, |_, _, _| Saved::No);
    }
}
