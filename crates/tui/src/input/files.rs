//! Fuzzy search of the project's paths. Listing and matching run on threads, so typing never waits.

use std::sync::Arc;

use lathe_workspace::Workspace;
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

const MOST_FILES: usize = 300_000;
const MOST_MATCHES: usize = 50;

enum Done {
    Listed(Vec<String>),
    Matched(String, Vec<String>),
}

pub struct FileSearch {
    workspace: Arc<Workspace>,
    files: Option<Arc<Vec<String>>>,
    /// The query that still has to be matched. Only the newest is, when the one before it is done.
    next_query: Option<String>,
    last_query: String,
    listing: bool,
    matching: bool,
    sender: UnboundedSender<Done>,
    receiver: UnboundedReceiver<Done>,
}

impl FileSearch {
    pub fn new(workspace: Arc<Workspace>) -> Self {
        let (sender, receiver) = unbounded_channel();
        let last_query = String::new();
        Self {
            workspace,
            files: None,
            next_query: None,
            last_query,
            listing: false,
            matching: false,
            sender,
            receiver,
        }
    }

    /// Lists the files anew. Until that is done, searches use the old list.
    pub fn refresh(&mut self) {
        if !self.listing {
            let workspace = self.workspace.clone();
            self.listing = self.spawn(move || Done::Listed(workspace.list_files(MOST_FILES)));
        }
    }

    pub fn is_listing(&self) -> bool {
        self.listing
    }

    pub fn search(&mut self, query: &str) {
        query.clone_into(&mut self.last_query);
        self.next_query = Some(query.to_owned());
        self.advance();
    }

    /// A query and its best matches. Nothing is lost if it is cancelled.
    pub async fn found(&mut self) -> Option<(String, Vec<String>)> {
        loop {
            match self.receiver.recv().await? {
                Done::Listed(files) => {
                    (self.files, self.listing) = (Some(Arc::new(files)), false);
                    self.search(&self.last_query.clone());
                }
                Done::Matched(query, paths) => {
                    self.matching = false;
                    self.advance();
                    return Some((query, paths));
                }
            }
        }
    }

    fn advance(&mut self) {
        if let Some(files) = self.files.clone().filter(|_| !self.matching)
            && let Some(query) = self.next_query.take()
        {
            self.matching = self.spawn(move || {
                let paths = best_matches(&files, &query);
                Done::Matched(query, paths)
            });
        }
    }

    /// A plain thread, because the runtime would wait for a blocking task before lathe could exit.
    fn spawn(&self, work: impl FnOnce() -> Done + Send + 'static) -> bool {
        let sender = self.sender.clone();
        std::thread::Builder::new().spawn(move || drop(sender.send(work()))).is_ok()
    }
}

/// The best first. A match within the file's own name counts double; of equals, the shallowest wins.
fn best_matches(files: &[String], query: &str) -> Vec<String> {
    let pattern = Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
    let (mut matcher, mut characters) = (Matcher::new(Config::DEFAULT.match_paths()), Vec::new());
    let mut score = |text: &str| pattern.score(Utf32Str::new(text, &mut characters), &mut matcher);
    let mut ranked = Vec::new();
    for path in files.iter().filter(|path| !query.ends_with('/') || *path != query) {
        let Some(whole) = score(path) else { continue };
        let parts = path.trim_end_matches('/').rsplit('/');
        let own = parts.clone().next().and_then(&mut score).unwrap_or_default();
        let length = if query.is_empty() { 0 } else { path.len() };
        ranked.push((
            path != query,
            std::cmp::Reverse(whole + own),
            parts.count(),
            path.starts_with('.'),
            length,
            path,
        ));
    }
    if ranked.len() > MOST_MATCHES {
        ranked.select_nth_unstable(MOST_MATCHES);
        ranked.truncate(MOST_MATCHES);
    }
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., path)| path.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_name_beats_a_folder_and_scattered_letters() {
        let files = ["cargo/x.rs", "docs/calendar.md", "src/cart.py", "tests/test_cart.py", "zoo.rs"]
            .map(String::from);
        assert_eq!(best_matches(&files, "car")[..2], ["src/cart.py", "tests/test_cart.py"]);
        assert_eq!(best_matches(&files, "")[0], "zoo.rs");
    }
}
