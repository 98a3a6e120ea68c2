//! Finding files by name and lines by content: in parallel, in bounded memory, newest files first.

mod glob;
mod grep;
mod newest;

use std::fs::FileType;
use std::io;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

pub use self::glob::NamePattern;
pub use self::grep::Query;
use self::newest::{Candidate, Hit, Newest};
use crate::read::Cancelled;
use crate::tree::Route;
use crate::{Problem, Workspace, paths};

/// A search that has found this many lines is too broad to be worth finishing.
const ENOUGH_MATCHES: usize = 100_000;

/// Where a search looks, and within what limits.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    /// A resolved folder or file.
    pub path: &'a Path,
    pub most_bytes: usize,
    pub may_read: &'a (dyn Fn(&Path) -> bool + Sync),
    pub cancelled: Cancelled<'a>,
}

#[derive(Debug, Default)]
pub struct Findings {
    /// Whole lines, no longer than the scope allows.
    pub text: String,
    pub files: usize,
    pub matches: usize,
    /// Whether `text` leaves some of them out.
    pub is_cut: bool,
    /// Whether the search gave up, so that the counts are too low.
    pub stopped_early: bool,
    /// Files that `may_read` refused.
    pub withheld: usize,
    pub unreadable: usize,
    /// If ignore rules hid anything, some of what they hid at the top.
    pub ignored: Option<Vec<String>>,
}

impl Workspace {
    /// Shows each `wanted` file of the scope to an inspector. Every thread makes one for itself.
    fn search<Inspector: FnMut(&Candidate) -> io::Result<Option<Hit>>>(
        &self,
        scope: Scope,
        wanted: impl Fn(&Path, FileType) -> bool + Sync,
        make_inspector: impl Fn() -> Inspector + Sync,
    ) -> Result<Findings, Problem> {
        paths::ensure_resolved(scope.path)?;
        let newest = &Mutex::new(Newest::new(scope.most_bytes));
        let [matches, withheld, unreadable] = &<[AtomicUsize; 3]>::default();
        let make_visitor = || {
            let (mut inspect, wanted) = (make_inspector(), &wanted);
            move |path: &Path, kind: FileType| {
                if !kind.is_dir() && wanted(path, kind) {
                    let candidate = Candidate::new(path, newest);
                    match (scope.may_read)(path).then(|| inspect(&candidate)) {
                        None => _ = withheld.fetch_add(1, Relaxed),
                        Some(Err(_)) => _ = unreadable.fetch_add(1, Relaxed),
                        Some(Ok(None)) => {}
                        Some(Ok(Some(hit))) => {
                            matches.fetch_add(hit.matches, Relaxed);
                            candidate.add(hit);
                        }
                    }
                }
                let is_over = matches.load(Relaxed) >= ENOUGH_MATCHES || (scope.cancelled)();
                if is_over { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            }
        };
        let mut ignored = None;
        match scope.path.metadata()?.file_type() {
            kind if kind.is_file() => _ = make_visitor()(scope.path, kind),
            kind if kind.is_dir() => {
                let route = self.route(scope.path)?;
                let left = route.walk(make_visitor);
                unreadable.fetch_add(left.unreadable_folders.into_inner(), Relaxed);
                ignored = left.ignored.into_inner().then(|| self.some_ignored(&route));
            }
            _ => return Err(Problem::Special),
        }
        if (scope.cancelled)() {
            return Err(Problem::Cancelled);
        }
        let [matches, withheld, unreadable] =
            [matches, withheld, unreadable].map(|count| count.load(Relaxed));
        let shown = newest.lock().findings();
        Ok(Findings {
            matches,
            stopped_early: matches >= ENOUGH_MATCHES,
            withheld,
            unreadable,
            ignored,
            ..shown
        })
    }

    /// Folders first, since they hide the most.
    fn some_ignored(&self, route: &Route) -> Vec<String> {
        let mut ignored: Vec<_> = route.ignored_at_start().collect();
        ignored.sort_by_key(|(_, kind)| !kind.is_dir());
        ignored.iter().take(4).map(|(path, kind)| self.display_entry(path, *kind)).collect()
    }
}
