//! Where the agent finds the user's instructions and memory.

use lathe_agent::ProjectSettings;

use super::Setup;

impl Setup {
    pub(super) fn project_settings(&self) -> ProjectSettings {
        let folders = &self.folders;
        // Subfolders and worktrees share their repository's memory. A home folder under git is no project.
        let checkout = self.git.as_ref().map(|git| git.repository().main_checkout());
        let owner = checkout.filter(|top| Some(*top) != folders.home.as_deref()).unwrap_or(&folders.project);
        ProjectSettings {
            config: folders.config.clone(),
            user_memory: folders.memory(),
            project_memory: folders.memory_of(owner),
            // An answer to the question of trust covers the settings that it showed, and no command.
            is_trusted: self.cli.trust,
            approved_commands: folders.project_data.join("approved-commands-v1"),
            git: self.git.clone(),
        }
    }
}
