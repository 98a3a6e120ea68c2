//! Going through everything below a folder that is not ignored, on all cores, nearest first.

use std::fs::FileType;
use std::io;
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;

use parking_lot::Mutex;

use super::{Listing, Rules, Tree, is_history_folder};
use crate::Workspace;

const MOST_THREADS: usize = 12;
/// A folder with more entries is shared among the threads.
const BATCH: usize = 64;

/// Where a walk starts, and by which rules it goes.
pub(crate) struct Route<'a> {
    tree: &'a Tree,
    start: Arc<Folder>,
}

/// What a walk passed over.
#[derive(Default)]
pub(crate) struct Left {
    pub ignored: AtomicBool,
    pub unreadable_folders: AtomicUsize,
}

struct Folder {
    path: PathBuf,
    listing: Arc<Listing>,
    /// With their verdict on each entry. `None` where everything is shown.
    rules: Option<(Rules, Arc<[bool]>)>,
}

impl Folder {
    fn open(tree: &Tree, path: PathBuf, above: Option<&Rules>) -> io::Result<Self> {
        let listing = tree.list(&path)?;
        let rules = above.map(|rules| rules.clone().inside(&path, |name| listing.has(name)));
        let ignored = rules.as_ref().map(|rules| listing.ignored(&path, rules));
        Ok(Self { path, listing, rules: rules.zip(ignored) })
    }

    fn open_inner(&self, tree: &Tree, path: PathBuf) -> io::Result<Self> {
        Self::open(tree, path, self.rules.as_ref().map(|(rules, _)| rules))
    }

    fn ignores(&self, index: usize) -> bool {
        self.rules.as_ref().is_some_and(|(_, ignored)| ignored[index])
    }
}

enum Work {
    Open { parent: Arc<Folder>, path: PathBuf },
    Visit(Arc<Folder>, Range<usize>),
}

/// Each job holds the queue open, so the queue closes by itself when the last job is done.
struct Job(Work, mpsc::Sender<Job>);

impl Workspace {
    /// Whoever names a folder that is ignored, or all of whose entries are, wants to see inside. So on the
    /// route from there nothing is ignored.
    pub(crate) fn route(&self, start: &Path) -> io::Result<Route<'_>> {
        let (tree, top) = (&*self.tree, if start.starts_with(self.root()) { self.root() } else { start });
        let mut folder = Folder::open(tree, top.to_owned(), Some(&Rules::above(top)))?;
        for name in start.components().skip(top.components().count()) {
            if folder.listing.position(name.as_os_str()).is_some_and(|index| folder.ignores(index)) {
                folder.rules = None;
            }
            folder = folder.open_inner(tree, folder.path.join(name))?;
        }
        let is_hidden = |(index, (name, _))| folder.ignores(index) || name == ".gitignore";
        if folder.listing.entries().enumerate().all(is_hidden) {
            folder.rules = None;
        }
        Ok(Route { tree, start: Arc::new(folder) })
    }

    /// The root's files and folders (which end in `/`), relative to it and sorted. If there are more than
    /// `most`, about as many of those nearest the top.
    pub fn list_files(&self, most: usize) -> Vec<String> {
        let Ok(route) = self.route(self.root()) else { return Vec::new() };
        let found = Mutex::new(Vec::new());
        route.walk(|| {
            |path: &Path, kind: FileType| {
                let name = self.display_entry(path, kind);
                let mut found = found.lock();
                found.push(name);
                if found.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            }
        });
        let mut found = found.into_inner();
        // Each batch is in order already, which this sort makes use of.
        found.sort();
        found
    }

    pub(crate) fn display_entry(&self, path: &Path, kind: FileType) -> String {
        self.display(path) + if kind.is_dir() { "/" } else { "" }
    }
}

impl Route<'_> {
    /// The ignored entries of the first folder.
    pub fn ignored_at_start(&self) -> impl Iterator<Item = (PathBuf, FileType)> {
        let ignored =
            self.start.listing.entries().enumerate().filter(|(index, _)| self.start.ignores(*index));
        ignored.map(|(_, (name, kind))| (self.start.path.join(name), kind))
    }

    /// Shows each entry to a visitor, until one has had enough. Every thread makes a visitor for itself.
    pub fn walk<Visitor>(&self, make_visitor: impl Fn() -> Visitor + Sync) -> Left
    where
        Visitor: FnMut(&Path, FileType) -> ControlFlow<()>,
    {
        let (queue, jobs) = mpsc::channel();
        share_out(&self.start, 0, &queue);
        drop(queue);
        let (jobs, left, has_stopped) = (Mutex::new(jobs), Left::default(), AtomicBool::new(false));
        let next_job = || jobs.lock().recv().ok();
        let work = || {
            let mut visitor = make_visitor();
            while let Some(job) = next_job() {
                if !has_stopped.load(Relaxed) && self.carry_out(job, &mut visitor, &left).is_break() {
                    has_stopped.store(true, Relaxed);
                }
            }
        };
        thread::scope(|scope| {
            let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
            (1..threads).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, work)));
            work();
        });
        left
    }

    fn carry_out(
        &self,
        Job(work, queue): Job,
        visitor: &mut impl FnMut(&Path, FileType) -> ControlFlow<()>,
        left: &Left,
    ) -> ControlFlow<()> {
        let (folder, batch) = match work {
            Work::Visit(folder, batch) => (folder, batch),
            Work::Open { parent, path } => match parent.open_inner(self.tree, path).map(Arc::new) {
                Ok(folder) => {
                    share_out(&folder, BATCH, &queue);
                    let first_batch = 0..BATCH.min(folder.listing.len());
                    (folder, first_batch)
                }
                Err(error) => {
                    left.unreadable_folders
                        .fetch_add((error.kind() != io::ErrorKind::NotFound).into(), Relaxed);
                    return ControlFlow::Continue(());
                }
            },
        };
        let mut path = PathBuf::new();
        for index in batch {
            let (name, kind) = folder.listing.entry(index);
            if folder.ignores(index) {
                left.ignored.store(true, Relaxed);
            } else if !is_history_folder(name) {
                path.clone_from(&folder.path);
                path.push(name);
                visitor(&path, kind)?;
                if kind.is_dir() {
                    let _ = queue
                        .send(Job(Work::Open { parent: folder.clone(), path: path.clone() }, queue.clone()));
                }
            }
        }
        ControlFlow::Continue(())
    }
}

/// Queues the entries of `folder` from `first` on.
fn share_out(folder: &Arc<Folder>, first: usize, queue: &mpsc::Sender<Job>) {
    let end = folder.listing.len();
    for start in (first..end).step_by(BATCH) {
        let _ = queue.send(Job(Work::Visit(folder.clone(), start..end.min(start + BATCH)), queue.clone()));
    }
}
