//! The project's files and folders as last seen, and how they differ now. The [`Tree`] knows only the present.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::coverage::{Coverage, has_more_entries_than};
use super::entry::{Difference, Entry, Kind, Saved};
use crate::checkpoints::history::Store;
use crate::tree::{GitRules, Tree, is_history_folder};
use crate::watcher::Watcher;
use crate::{Secrets, guarded};

/// Folders that are found after this many entries are skipped.
const MOST_ENTRIES: usize = 300_000;

/// A folder's entries, sorted by name.
type Listing = Vec<(Box<OsStr>, Entry)>;

fn position(listing: &Listing, name: &OsStr) -> Result<usize, usize> {
    listing.binary_search_by(|(known, _)| known.as_ref().cmp(name))
}

/// A name in a folder whose listing is taken out of the inventory meanwhile, to spare a look-up for each file.
struct Place<'a> {
    listing: &'a mut Listing,
    folder: &'a Path,
    name: &'a OsStr,
    path: &'a Path,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Look {
    Full,
    /// Leaves new folders for later, since it cannot yet be told whether they will fill with build output.
    Glance,
}

pub(super) struct Inventory {
    tree: Arc<Tree>,
    /// Is told of each `.env` file, as nothing else sees the whole project.
    secrets: Arc<Secrets>,
    root: PathBuf,
    folders: HashMap<OsString, Listing>,
    entries: usize,
    coverage: Coverage,
    /// Without one, each refresh looks at everything.
    watcher: Option<Watcher>,
    /// The size from which watching pays. Out of reach once watching has been tried.
    watch_from: usize,
    /// Files with several names can change without an event under this one.
    hard_links: BTreeSet<PathBuf>,
    has_new_hard_link: bool,
    skipped: BTreeSet<PathBuf>,
    /// During a glance and until the next look, the new folders that it passed over.
    passed_over: Option<BTreeSet<PathBuf>>,
    repository_tops: BTreeSet<PathBuf>,
    folders_with_news: Vec<OsString>,
    /// `None` during the first scan, when everything is new.
    differences: Option<Vec<Difference>>,
}

impl Inventory {
    pub fn scan(tree: Arc<Tree>, secrets: Arc<Secrets>, store: &Store, elsewhere: Vec<PathBuf>) -> Self {
        let mut inventory = Self {
            tree,
            secrets,
            root: store.project.clone(),
            folders: HashMap::new(),
            entries: 0,
            coverage: Coverage::new(store, elsewhere),
            watcher: None,
            watch_from: store.limits.unwatched_entries,
            hard_links: BTreeSet::new(),
            has_new_hard_link: false,
            skipped: BTreeSet::new(),
            passed_over: None,
            repository_tops: BTreeSet::new(),
            folders_with_news: Vec::new(),
            differences: None,
        };
        if has_more_entries_than(&store.project, inventory.watch_from) {
            inventory.begin_watching();
        }
        inventory.visit_folder(&store.project);
        (inventory.differences, inventory.has_new_hard_link) = (Some(Vec::new()), false);
        inventory
    }

    fn begin_watching(&mut self) {
        (self.watcher, self.watch_from) = (Watcher::new(&self.root), usize::MAX);
    }

    pub fn refresh(&mut self, look: Look) -> Vec<Difference> {
        let root = self.root.clone();
        let passed_over =
            std::mem::replace(&mut self.passed_over, (look == Look::Glance).then(BTreeSet::new));
        let Some(mut changed) = self.watcher.as_mut().and_then(Watcher::drain) else {
            if self.entries >= self.watch_from {
                self.begin_watching();
            }
            self.visit_folder(&root);
            return self.take_differences();
        };
        changed.extend(passed_over.unwrap_or_default());
        let hard_links: Vec<_> = self.hard_links.difference(&changed).cloned().collect();
        // A folder comes before its entries, so none is looked for through what has become a link.
        changed.iter().for_each(|path| self.visit(path, true));
        hard_links.iter().for_each(|path| self.visit(path, false));
        // Making a hard link raises no event under the file's old name.
        if std::mem::take(&mut self.has_new_hard_link) {
            self.visit_folder(&root);
        }
        self.take_differences()
    }

    pub fn look_at(&mut self, paths: BTreeSet<PathBuf>) -> Vec<Difference> {
        paths.iter().for_each(|path| self.visit(path, true));
        self.take_differences()
    }

    /// A path can be visited twice. Its first difference has what was there before.
    fn take_differences(&mut self) -> Vec<Difference> {
        let mut differences = self.differences.replace(Vec::new()).unwrap_or_default();
        differences.sort_by(|a, b| a.path.cmp(&b.path));
        differences.dedup_by(|later, first| later.path == first.path);
        differences
    }

    fn visit_folder(&mut self, folder: &Path) {
        // Watching comes first, so that no change falls between the look and the watch.
        self.watcher.take_if(|watcher| !watcher.add(folder));
        let found = match self.tree.list(folder) {
            Ok(found) => Some(found),
            Err(error) if is_absence(&error) => None,
            // What cannot be listed must not pass for deleted.
            Err(_) => {
                self.folders.entry(folder.into()).or_default();
                return;
            }
        };
        let listing = &mut self.folders.remove(folder.as_os_str()).unwrap_or_default();
        self.forget(folder, listing, |name| found.as_ref().is_some_and(|found| found.has(name)));
        listing.reserve_exact(found.as_ref().map_or(0, |found| found.len()).saturating_sub(listing.len()));
        let path = &mut PathBuf::new();
        for (name, _) in found.iter().flat_map(|found| found.entries()) {
            folder.clone_into(path);
            path.push(name);
            self.compare(Place { listing, folder, name, path }, false);
        }
        self.folders.insert(folder.into(), std::mem::take(listing));
    }

    /// Takes every entry of `folder` for deleted, but those that `stay`.
    fn forget(&mut self, folder: &Path, listing: &mut Listing, stays: impl Fn(&OsStr) -> bool) {
        let gone: Vec<_> =
            listing.iter().map(|(name, _)| name).filter(|name| !stays(name)).cloned().collect();
        for name in gone.iter().rev() {
            self.set(Place { listing, folder, name, path: &folder.join(name.as_ref()) }, None);
        }
    }

    fn visit(&mut self, path: &Path, had_event: bool) {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return };
        let Some((key, mut listing)) = self.folders.remove_entry(folder.as_os_str()) else { return };
        self.compare(Place { listing: &mut listing, folder, name, path }, had_event);
        self.folders.insert(key, listing);
    }

    /// A racy file counts as changed if it `had_event`, or if there are no events to go by.
    fn compare(&mut self, place: Place, had_event: bool) {
        let Place { folder, name, path, .. } = place;
        let metadata = match path.symlink_metadata() {
            Ok(metadata) => metadata,
            Err(error) if is_absence(&error) => return self.set(place, None),
            Err(_) => return,
        };
        if name == ".git" {
            self.repository_tops.insert(folder.to_owned());
        }
        let old = position(place.listing, name).ok().map(|index| &place.listing[index].1);
        let kind = match old.map(|old| &old.kind) {
            _ if metadata.is_symlink() => Kind::Link(Box::new(path.read_link().unwrap_or_default())),
            _ if metadata.is_file() && !self.coverage.is_own_output(&metadata) => Kind::File(Saved::NotYet),
            _ if !metadata.is_dir() || is_history_folder(name) => {
                return self.set(place, None);
            }
            // A folder keeps its verdict. Else a change of ignore rules would make old files look new.
            Some(kind @ (Kind::Folder | Kind::Skipped)) => kind.clone(),
            _ if self.passed_over.is_some() => {
                return self.passed_over.iter_mut().for_each(|folders| _ = folders.insert(path.to_owned()));
            }
            _ if self.entries < MOST_ENTRIES && self.coverage.covers(path, &metadata) => Kind::Folder,
            _ => Kind::Skipped,
        };
        let (is_folder, new) = (kind == Kind::Folder, Entry::new(kind, &metadata));
        if metadata.is_file() && metadata.nlink() > 1 {
            self.has_new_hard_link |= self.hard_links.insert(path.to_owned());
        }
        let is_unchanged = old.is_some_and(|old| match (&old.kind, &new.kind) {
            (Kind::File(_), Kind::File(_)) => {
                old.stamp == new.stamp
                    && old.mode == new.mode
                    && !(old.racy && (had_event || self.watcher.is_none()))
            }
            _ => old.kind == new.kind && (old.mode == new.mode || !is_folder),
        });
        if !is_unchanged {
            self.set(place, Some(new));
        }
        if is_folder {
            self.visit_folder(path);
        }
    }

    fn set(&mut self, Place { listing, folder, name, path }: Place, new: Option<Entry>) {
        let kind = new.as_ref().map(|new| &new.kind);
        let before = match (position(listing, name), new.clone()) {
            (Ok(index), Some(new)) => Some(std::mem::replace(&mut listing[index].1, new)),
            (Ok(index), None) => Some(listing.remove(index).1),
            (Err(index), Some(new)) => {
                listing.insert(index, (name.into(), new));
                None
            }
            (Err(_), None) => return,
        };
        self.entries = self.entries + usize::from(new.is_some()) - usize::from(before.is_some());
        if before.is_some() {
            self.skipped.remove(path);
            if kind != Some(&Kind::Folder)
                && let Some(mut inside) = self.folders.remove(path.as_os_str())
            {
                self.forget(path, &mut inside, |_| false);
            }
        }
        if matches!(kind, Some(Kind::File(_) | Kind::Link(_))) && guarded::is_env_name(name) {
            self.secrets.notice_env_file(path);
        }
        match kind {
            Some(Kind::Skipped) => _ = self.skipped.insert(path.to_owned()),
            Some(Kind::File(_))
                if self.folders_with_news.last().is_some_and(|last| last == folder.as_os_str()) => {}
            Some(Kind::File(_)) => self.folders_with_news.push(folder.into()),
            _ => _ = self.hard_links.remove(path),
        }
        if let Some(differences) = &mut self.differences {
            if name == ".gitignore" {
                self.coverage.rules.reload();
            }
            differences.push(Difference { path: path.to_owned(), before, after: new });
        }
    }

    pub fn get(&self, path: &Path) -> Option<&Entry> {
        let listing = self.folders.get(path.parent()?.as_os_str())?;
        Some(&listing[position(listing, path.file_name()?).ok()?].1)
    }

    pub fn unsaved(&self, folders: &[OsString]) -> impl Iterator<Item = &Entry> {
        let entries = folders.iter().filter_map(|folder| self.folders.get(folder)).flatten();
        entries.map(|(_, entry)| entry).filter(|entry| entry.is_unsaved())
    }

    /// Asks `save` where the content of each unsaved file in `folders` is to be had.
    pub fn save_each(
        &mut self,
        folders: &[OsString],
        mut save: impl FnMut(&Path, &Entry, &mut GitRules) -> Saved,
    ) {
        let mut path = PathBuf::new();
        for folder in folders {
            let entries = self.folders.get_mut(folder).into_iter().flatten();
            for (name, entry) in entries.filter(|(_, entry)| entry.is_unsaved()) {
                path.as_mut_os_string().clone_from(folder);
                path.push(name.as_ref());
                entry.kind = Kind::File(save(&path, entry, &mut self.coverage.rules));
            }
        }
    }

    pub fn shelved(&mut self) -> impl Iterator<Item = (&mut u64, u64)> {
        self.folders.values_mut().flatten().filter_map(|(_, entry)| match &mut entry.kind {
            Kind::File(Saved::Shelved { offset, length }) => Some((offset, *length)),
            _ => None,
        })
    }

    pub fn skipped_folders(&self) -> impl Iterator<Item = &Path> {
        self.skipped.iter().map(PathBuf::as_path)
    }

    pub fn take_repository_tops(&mut self) -> BTreeSet<PathBuf> {
        std::mem::take(&mut self.repository_tops)
    }

    /// The folders that have new or changed files, those nearest the top first.
    pub fn take_folders_with_news(&mut self) -> Vec<OsString> {
        let mut folders = std::mem::take(&mut self.folders_with_news);
        folders.sort_unstable();
        folders.dedup();
        folders.sort_by_cached_key(|folder| Path::new(folder).components().count());
        folders
    }
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}
