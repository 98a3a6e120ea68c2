//! `CLAUDE_ENV_FILE`: shell text that the SessionStart hooks leave for later commands, such as `export` lines.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;

use lathe_protocol::Level;
use lathe_shell::Shell;
use parking_lot::Mutex;

use crate::services::Services;

const MOST_BYTES: usize = 100_000;

/// The file exists only while the hooks run. Commands get its text, so the model cannot add to it.
#[derive(Default)]
pub struct EnvFile {
    taken: Mutex<String>,
}

impl EnvFile {
    pub fn path(shell: &Shell) -> PathBuf {
        shell.output_folder().join("session-env.sh")
    }

    pub fn clear(shell: &Shell) {
        fs::remove_file(Self::path(shell)).ok();
    }

    /// Adds what the hooks have written to what earlier ones wrote.
    pub fn take(&self, services: &Services) {
        let Ok(file) = File::open(Self::path(&services.shell)) else { return };
        Self::clear(&services.shell);
        if let Err(error) = self.add(file, services) {
            services.front.notice(Level::Warning, format!("CLAUDE_ENV_FILE is left out: {error}."));
        }
    }

    fn add(&self, file: File, services: &Services) -> io::Result<()> {
        let (text, mut taken) = (io::read_to_string(file.take(MOST_BYTES as u64))?, self.taken.lock());
        // The same hooks run again after /clear and compaction.
        if taken.contains(&text) {
            return Ok(());
        }
        if taken.len() + text.len() >= MOST_BYTES || text.contains('\0') {
            return Err(io::Error::other(format!("it must be text of under {} KB", MOST_BYTES / 1000)));
        }
        for (start, value) in text.lines().filter_map(|line| line.split_once('=')) {
            let name = start.rsplit(' ').next().unwrap_or_default();
            services.workspace.secrets().learn(name, value.trim().trim_matches(['"', '\'']));
        }
        *taken += &(text + "\n");
        services.shell.set_preamble(taken.clone());
        Ok(())
    }
}
