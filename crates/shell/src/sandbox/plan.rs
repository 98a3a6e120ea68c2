//! Turns a command's confinement into rules for the paths as they are at this moment.

use std::path::{Path, PathBuf};

use super::policy::{Access, Confinement, Grant, Policy, ProjectAccess};
use super::repository::{Repository, Survey};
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
    /// The same for agents' settings.
    pub watched_settings: Vec<PathBuf>,
}

impl Planner<'_> {
    pub fn plan(&self, confinement: &Confinement) -> Plan {
        let policy = Policy {
            project_is_writable: !matches!(confinement.project, ProjectAccess::ReadOnlyExcept(_)),
            online: confinement.online,
            grants: confinement.grants.clone(),
            ..Policy::default()
        };
        let mut plan = Plan { policy, watched: Vec::new(), watched_settings: Vec::new() };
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
        self.protect(&mut plan, &repositories, confinement.project == ProjectAccess::WritableByGit);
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
            for path in self.shared_temp.claimed() {
                match self.level {
                    // Its rules go by name, so the command can make the file or folder itself.
                    Level::Seatbelt => drop(plan.policy.rules.insert(path, Access::Write)),
                    _ => plan.allow(&path, Access::Write),
                }
            }
            return;
        };
        plan.policy.rules.extend(foreign.into_iter().map(|path| (path, Access::Read)));
        plan.policy.rules.insert(folder.to_owned(), Access::Write);
        plan.policy.shared_folder = Some(folder.to_owned());
    }

    /// Keeps unchanged what decides which programs run outside the sandbox.
    fn protect(&self, plan: &mut Plan, repositories: &[Repository], is_for_git: bool) {
        // Under Landlock a rule in the project would keep any file from being made beside it.
        let can_lock = self.level != Level::Landlock;
        for path in repositories.iter().flat_map(|repository| &repository.guarded) {
            let is_left_to_git = is_for_git && path.ends_with("config");
            let unlocked = plan.guard_with_target(path, self.level, can_lock && !is_left_to_git);
            plan.watched.extend(unlocked);
        }
        for path in &self.settings.hook_scripts {
            let unlocked = plan.guard_with_target(path, self.level, can_lock);
            plan.watched.extend(unlocked);
        }
        for path in &self.settings.protected {
            let unlocked = plan.guard(path, self.level, true);
            plan.watched.extend(unlocked);
        }
        for folder in self.folders {
            for name in self.settings.agent_settings {
                let unlocked =
                    plan.guard_with_target(&folder.join(name), self.level, can_lock && !is_for_git);
                plan.watched_settings.extend(unlocked);
            }
        }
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
                _ => {
                    let unlocked = plan.guard(path, self.level, true);
                    plan.watched.extend(unlocked);
                }
            }
        }
    }

    /// Sets the project's own access, also where it lies in a hidden or a writable folder.
    fn reveal(&self, plan: &mut Plan, confinement: &Confinement) {
        let (access, claimed) = match &confinement.project {
            ProjectAccess::Writable | ProjectAccess::WritableByGit => (Access::Write, &[][..]),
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

    /// Guards also what a symlink leads to.
    fn guard_with_target(&mut self, path: &Path, level: Level, locks: bool) -> Vec<PathBuf> {
        let target =
            path.exists().then(|| path.canonicalize().ok()).flatten().filter(|target| target != path);
        target
            .as_deref()
            .into_iter()
            .chain([path])
            .filter_map(|path| self.guard(path, level, locks))
            .collect()
    }

    /// Returns the path if it must be watched. A mount needs something real to sit on. Seatbelt does not,
    /// but lets a missing file arrive inside a folder that is renamed.
    fn guard(&mut self, path: &Path, level: Level, locks: bool) -> Option<PathBuf> {
        if self.policy.access(path) != Access::Write {
            return None;
        }
        let is_locked = locks && is_real(path);
        if is_locked || (locks && level == Level::Seatbelt) {
            self.policy.rules.insert(path.to_owned(), Access::Read);
        }
        (!is_locked).then(|| path.to_owned())
    }
}

/// Whether it exists, with no symlink on the way.
fn is_real(path: &Path) -> bool {
    path.exists() && path.canonicalize().is_ok_and(|real| real == path)
}
