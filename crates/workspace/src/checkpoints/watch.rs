//! The surveys of the project and its added folders, which are taken in the background.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::thread::{self, JoinHandle};

use super::history::Store;
use super::survey::{Difference, Look, Survey};
use crate::Workspace;

/// The mode bit of a folder in which everyone keeps files, such as `/tmp`.
const STICKY: u32 = 0o1000;

#[derive(Default)]
pub(super) struct Watch {
    /// Those that have been considered, the project first.
    folders: Vec<PathBuf>,
    surveying: Vec<(PathBuf, JoinHandle<Survey>)>,
    pub surveys: Vec<Survey>,
    pub running_commands: usize,
    /// Dropping it ends the glances at running commands.
    pub glancing: Option<Sender<()>>,
}

impl Watch {
    pub fn begin_surveys(&mut self, store: &Store, workspace: &Workspace) {
        if self.folders.is_empty() {
            let store = store.clone();
            let _ = thread::Builder::new().spawn(move || store.prune());
        }
        for folder in workspace.dirs().into_iter().skip(self.folders.len()) {
            if !is_too_wide(&folder, workspace.home()) {
                let (tree, secrets) = (workspace.tree.clone(), workspace.secrets.clone());
                let (store, elsewhere) = (store.with_project(&folder), self.folders.clone());
                let thread =
                    thread::Builder::new().spawn(move || Survey::take(tree, secrets, store, elsewhere));
                self.surveying.extend(thread.ok().map(|thread| (folder.clone(), thread)));
            }
            self.folders.push(folder);
        }
    }

    pub fn is_ready(&self) -> bool {
        self.surveying.iter().all(|(_, thread)| thread.is_finished())
    }

    /// Whether no survey is still to be taken in.
    pub fn is_whole(&self) -> bool {
        self.surveying.is_empty()
    }

    /// What has changed since the last call, each with the index of its survey.
    pub fn catch_up(&mut self, look: Look) -> Vec<(usize, Difference)> {
        // A survey that ended during a command does not know what was there before it.
        if self.running_commands == 0 {
            let finished = self.surveying.extract_if(.., |(_, thread)| thread.is_finished());
            self.surveys.extend(finished.filter_map(|(_, thread)| thread.join().ok()));
        }
        let of_survey = |(index, survey): (usize, &mut Survey)| {
            survey.catch_up(look).into_iter().map(move |difference| (index, difference))
        };
        self.surveys.iter_mut().enumerate().flat_map(of_survey).collect()
    }

    /// The folders in which changes are not looked for. While a survey is under way, no command runs.
    pub fn blind_spots(&self) -> impl Iterator<Item = &Path> {
        let is_covered = |folder: &Path| {
            self.surveys.iter().any(|survey| survey.root() == folder)
                || self.surveying.iter().any(|(root, _)| root == folder)
        };
        let skipped = self.surveys.iter().flat_map(Survey::skipped_folders);
        self.folders.iter().map(PathBuf::as_path).chain(skipped).filter(move |folder| !is_covered(folder))
    }
}

/// Other programs change files there all the time, and undo must not revert those.
fn is_too_wide(folder: &Path, home: Option<&Path>) -> bool {
    home.unwrap_or(Path::new("/")).starts_with(folder)
        || folder.metadata().is_ok_and(|metadata| metadata.mode() & STICKY != 0)
}
