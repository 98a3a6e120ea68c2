//! Finding files by name and lines by content: in parallel, in bounded memory, newest files first.

mod glob;
mod grep;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::SystemTime;

use ignore::{DirEntry, WalkState};
use parking_lot::Mutex;

pub use glob::NamePattern;
pub use grep::Query;

use crate::read::Cancelled;
use crate::walk::walker;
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
    /// If ignore rules applied, some of the entries that they hid.
    pub ignored: Option<Vec<String>>,
}

/// What one file adds to the findings.
struct Hit {
    text: String,
    matches: usize,
    is_cut: bool,
}

/// The hits in the newest files, as many as fill the result.
#[derive(Default)]
struct Newest {
    texts: BTreeMap<(Reverse<Option<SystemTime>>, PathBuf), String>,
    bytes: usize,
    findings: Findings,
}

impl Newest {
    fn add(&mut self, modified: Option<SystemTime>, path: PathBuf, hit: Hit, most_bytes: usize) {
        self.findings.files += 1;
        self.findings.matches += hit.matches;
        self.findings.is_cut |= hit.is_cut;
        self.bytes += hit.text.len();
        self.texts.insert((Reverse(modified), path), hit.text);
        while let Some(oldest) =
            self.texts.last_entry().filter(|oldest| self.bytes - oldest.get().len() > most_bytes)
        {
            self.bytes -= oldest.remove().len();
        }
    }

    fn finish(self, most_bytes: usize) -> Findings {
        let mut text: String = self.texts.into_values().collect();
        if text.len() > most_bytes {
            text.truncate(memchr::memrchr(b'\n', &text.as_bytes()[..most_bytes]).map_or(0, |at| at + 1));
        }
        Findings { is_cut: self.findings.is_cut || text.len() < self.bytes, text, ..self.findings }
    }
}

impl Workspace {
    /// Shows each `wanted` file of the scope to an inspector. Every thread makes one for itself.
    fn search<Inspector: FnMut(&Path) -> std::io::Result<Option<Hit>> + Send>(
        &self,
        scope: Scope,
        wanted: impl Fn(&DirEntry) -> bool + Sync,
        make_inspector: impl Fn() -> Inspector,
    ) -> Result<Findings, Problem> {
        paths::ensure_resolved(scope.path)?;
        let hidden = if scope.path.metadata()?.is_dir() { self.hidden_entries(scope.path) } else { None };
        let mut walker = walker(scope.path);
        if hidden.is_none() {
            walker.standard_filters(false);
        }
        let newest = Mutex::new(Newest::default());
        let (withheld, unreadable, saw_rules) =
            (AtomicUsize::new(0), AtomicUsize::new(0), AtomicBool::new(false));
        let visit = |inspect: &mut Inspector, entry: DirEntry| -> std::io::Result<()> {
            if entry.file_name() == ".gitignore" || entry.file_name() == ".ignore" {
                saw_rules.store(true, Relaxed);
            }
            if entry.file_type().is_none_or(|kind| kind.is_dir()) || !wanted(&entry) {
                return Ok(());
            }
            if !(scope.may_read)(entry.path()) {
                withheld.fetch_add(1, Relaxed);
            } else if let Some(hit) = inspect(entry.path())? {
                let modified = entry.metadata().ok().and_then(|metadata| metadata.modified().ok());
                newest.lock().add(modified, entry.into_path(), hit, scope.most_bytes);
            }
            Ok(())
        };
        let is_enough = |findings: &Findings| findings.matches >= ENOUGH_MATCHES;
        walker.build_parallel().run(|| {
            let (mut inspect, visit, newest, unreadable) = (make_inspector(), &visit, &newest, &unreadable);
            Box::new(move |entry| {
                let failed =
                    entry.map_or_else(|error| error.is_io(), |entry| visit(&mut inspect, entry).is_err());
                unreadable.fetch_add(usize::from(failed), Relaxed);
                if (scope.cancelled)() || is_enough(&newest.lock().findings) {
                    WalkState::Quit
                } else {
                    WalkState::Continue
                }
            })
        });
        if (scope.cancelled)() {
            return Err(Problem::Cancelled);
        }
        let findings = newest.into_inner().finish(scope.most_bytes);
        Ok(Findings {
            stopped_early: is_enough(&findings),
            withheld: withheld.into_inner(),
            unreadable: unreadable.into_inner(),
            ignored: hidden.filter(|names| {
                !names.is_empty() || saw_rules.into_inner() || self.has_rules_above(scope.path)
            }),
            ..findings
        })
    }

    /// The entries of `folder` that ignore rules hide, folders first. `None` if they hide all of it: whoever
    /// names such a folder wants to see inside.
    fn hidden_entries(&self, folder: &Path) -> Option<Vec<String>> {
        let top = if folder.starts_with(self.root()) { self.root() } else { folder };
        let mut rules = walker(top).build_matchers().pop()?;
        let (mut hidden, mut any_shown) = (Vec::new(), false);
        for entry in folder.read_dir().ok()?.flatten() {
            let (path, is_folder) = (entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir()));
            if rules.matched(path.strip_prefix(top).ok()?, is_folder).is_ignore() {
                hidden.push((!is_folder, self.display(&path) + if is_folder { "/" } else { "" }));
            } else {
                any_shown |= entry.file_name() != ".gitignore";
            }
        }
        hidden.sort_unstable();
        // A project in which everything is ignored has nothing else to search either.
        any_shown.then(|| hidden.into_iter().take(4).map(|(_, name)| name).collect())
    }

    fn has_rules_above(&self, folder: &Path) -> bool {
        folder
            .ancestors()
            .take_while(|above| above.starts_with(self.root()))
            .any(|above| above.join(".gitignore").exists())
    }
}
