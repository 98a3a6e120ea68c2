//! Turns a command's confinement into rules for the paths as they are at this moment.

use std::path::{Path, PathBuf};

use super::policy::{Access, Confinement, Grant, Policy, ProjectAccess};
use super::repository::Survey;
use super::{Level, SandboxSettings, SharedTemp};

pub struct Planner<'a> {
    pub settings: &'a SandboxSettings,
    pub level: Level,
    /// The project, then the added folders.
    pub folders: &'a [PathBuf],
    /// The temp folder and the caches.
    pub scratch: &'a [PathBuf],
    pub shared_temp: &'a SharedTemp,
}

pub struct Plan {
    pub policy: Policy,
    /// Guarded paths that this level cannot keep from changing.
    pub watched: Vec<PathBuf>,
}

impl Planner<'_> {
    pub fn plan(&self, confinement: &Confinement) -> Plan {
        let policy = Policy {
            project_is_writable: confinement.project == ProjectAccess::Writable,
            online: confinement.online,
            grants: confinement.grants.clone(),
            ..Policy::default()
        };
        let mut plan = Plan { policy, watched: Vec::new() };
        let survey = Survey { names: self.settings.protected_in_git, home: self.settings.home.as_deref() };
        let writes_nothing = confinement.project == ProjectAccess::ReadOnlyExcept(Vec::new());
        let folders = self.folders.iter().filter(|_| !writes_nothing);
        let repositories: Vec<_> = folders.flat_map(|folder| survey.around(folder)).collect();

        self.share_temp(&mut plan, confinement);
        for path in self.scratch.iter().chain(&self.settings.writable) {
            plan.allow(path, Access::Write);
        }
        if plan.policy.project_is_writable {
            let storage = repositories.iter().filter_map(|repository| repository.storage.as_ref());
            self.folders.iter().chain(storage).for_each(|folder| plan.allow(folder, Access::Write));
        }
        self.hide(&mut plan);
        self.reveal(&mut plan, confinement);
        self.deny(&mut plan);
        for path in repositories.iter().flat_map(|repository| &repository.guarded) {
            plan.guard_git(path, self.level);
        }
        for path in &self.settings.protected {
            plan.guard(path, self.level);
        }
        if !confinement.grants.contains(&Grant::Dotenv) {
            let files = confinement.env_files.iter().filter_map(|file| file.canonicalize().ok());
            plan.policy.env_files = files.filter(|file| file.is_file()).collect();
        }
        plan
    }

    /// Comes first, since the project and the other writable folders may lie in `/tmp`.
    fn share_temp(&self, plan: &mut Plan, confinement: &Confinement) {
        let folder = self.shared_temp.folder();
        if self.folders.iter().chain(&self.settings.writable).any(|open| folder.starts_with(open)) {
            return;
        }
        let opens = confinement.adds_to_tmp && self.level == Level::Namespaces;
        let Some(foreign) = opens.then(|| self.shared_temp.foreign()).flatten() else {
            return self.shared_temp.claimed().iter().for_each(|path| plan.allow(path, Access::Write));
        };
        plan.policy.rules.extend(foreign.into_iter().map(|path| (path, Access::Read)));
        plan.policy.rules.insert(folder.to_owned(), Access::Write);
        plan.policy.shared_folder = Some(folder.to_owned());
    }

    fn deny(&self, plan: &mut Plan) {
        for path in self.settings.denied.iter().filter(|path| is_real(path)) {
            if self.level != Level::Landlock || plan.policy.access(path) != Access::Write {
                plan.policy.rules.insert(path.clone(), Access::Hidden);
            }
        }
    }

    fn hide(&self, plan: &mut Plan) {
        for path in &self.settings.hidden {
            // Most do not exist, and that is quicker to learn than where a path leads.
            match path.exists().then(|| path.canonicalize()) {
                Some(Ok(real)) => drop(plan.policy.rules.insert(real, Access::Hidden)),
                _ => plan.guard(path, self.level),
            }
        }
    }

    /// Sets the project's own access, also where it lies in a hidden or a writable folder.
    fn reveal(&self, plan: &mut Plan, confinement: &Confinement) {
        let (access, claimed) = match &confinement.project {
            ProjectAccess::Writable => (Access::Write, &[][..]),
            ProjectAccess::ReadOnlyExcept(claimed) => (Access::Read, &claimed[..]),
        };
        self.folders.iter().for_each(|folder| plan.allow(folder, access));
        for path in claimed.iter().filter_map(|path| path.canonicalize().ok()) {
            if self.folders.iter().any(|folder| path.starts_with(folder))
                && plan.policy.access(&path) == Access::Read
            {
                plan.policy.rules.insert(path, Access::Write);
            }
        }
        for grant in &confinement.grants {
            if let Grant::Socket(socket) = grant
                && plan.policy.access(socket) == Access::Hidden
                && !socket.is_dir()
                && !socket.is_file()
            {
                plan.allow(socket, Access::Read);
            }
        }
    }
}

impl Plan {
    /// Skips a path that has become a symlink, which could lead anywhere, and one that is itself hidden.
    fn allow(&mut self, path: &Path, access: Access) {
        let is_hidden = self.policy.rules.get(path) == Some(&Access::Hidden);
        if self.policy.access(path) != access && !is_hidden && is_real(path) {
            self.policy.rules.insert(path.to_owned(), access);
        }
    }

    /// Under Landlock a rule here would keep git from making its lock files beside it.
    fn guard_git(&mut self, path: &Path, level: Level) {
        let target =
            path.exists().then(|| path.canonicalize().ok()).flatten().filter(|target| target != path);
        for path in target.as_deref().into_iter().chain([path]) {
            match level {
                Level::Landlock if self.policy.access(path) == Access::Write => {
                    self.watched.push(path.to_owned())
                }
                _ => self.guard(path, level),
            }
        }
    }

    /// A mount needs something real to sit on. What is missing, or a symlink, is watched instead.
    fn guard(&mut self, path: &Path, level: Level) {
        if self.policy.access(path) != Access::Write {
            return;
        }
        if level == Level::Seatbelt || is_real(path) {
            self.policy.rules.insert(path.to_owned(), Access::Read);
        } else {
            self.watched.push(path.to_owned());
        }
    }
}

/// Whether it exists, with no symlink on the way.
fn is_real(path: &Path) -> bool {
    path.exists() && path.canonicalize().is_ok_and(|real| real == path)
}
