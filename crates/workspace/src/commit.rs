//! The one place where tools change the project's files.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::plan::{Change, Plan, load};
use crate::{FileError, Problem, Workspace, atomic};

impl Workspace {
    /// Makes every change of the plan that `make_plan` gives, or none. No other tool writes meanwhile.
    /// A plan that was made earlier fails if one of its files has changed since.
    pub fn commit(&self, make_plan: impl FnOnce() -> Result<Plan, FileError>) -> Result<Plan, FileError> {
        let _writing = self.writing.lock();
        let plan = make_plan()?;
        let mut changes: Vec<_> =
            plan.changes.iter().filter(|change| change.before != change.after).collect();
        // Deletions go last, so that a crash in the middle of a move leaves two copies and not none.
        changes.sort_by_key(|change| change.after.is_none());
        for change in &changes {
            self.about(&change.path, || match load(&change.path)?.map(|(bytes, _)| bytes) {
                now if now == change.before => Ok(()),
                _ => Err(Problem::ChangedMeanwhile),
            })?;
        }
        match self.recorder.lock().as_ref().filter(|_| !changes.is_empty()) {
            Some(recorder) => recorder.record(&changes, || self.write_all(&changes))?,
            None => self.write_all(&changes)?,
        }

        for change in &plan.changes {
            change.after.iter().for_each(|content| self.note_change(&change.path, content, change.knowledge));
        }
        Ok(plan)
    }

    fn write_all(&self, changes: &[&Change]) -> Result<(), FileError> {
        let new_folders: Vec<_> = changes.iter().flat_map(|change| missing_folders(&change.path)).collect();
        for (done, change) in changes.iter().enumerate() {
            let Err(mut error) = put(change, change.after.as_deref()) else { continue };
            for earlier in &changes[..done] {
                if put(earlier, earlier.before.as_deref()).is_err() {
                    let kept = self.display(&earlier.path);
                    error =
                        io::Error::other(format!("{error}; {kept} was changed and could not be put back"));
                }
            }
            new_folders.iter().for_each(|folder| drop(fs::remove_dir(folder)));
            return self.about(&change.path, || Err(Problem::Io(error)));
        }
        Ok(())
    }
}

/// The folders above `path` that do not exist, deepest first.
pub(crate) fn missing_folders(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).take_while(|folder| !folder.exists())
}

fn put(change: &Change, content: Option<&[u8]>) -> io::Result<()> {
    let Some(bytes) = content else { return fs::remove_file(&change.path) };
    let is_new = !change.path.exists();
    if is_new && let Some(folder) = change.path.parent() {
        fs::create_dir_all(folder)?;
    }
    atomic::write(&change.path, bytes, change.mode.unwrap_or(0o666))?;
    match change.mode {
        Some(mode) if is_new => fs::set_permissions(&change.path, Permissions::from_mode(mode)),
        _ => Ok(()),
    }
}
