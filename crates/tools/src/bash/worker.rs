//! What sets a worker's commands apart from the main agent's.

use std::path::PathBuf;
use std::sync::Arc;

use lathe_shell::{JobId, Shell};
use parking_lot::Mutex;

/// Gives the folders of the project that may be written at this moment.
pub type Writable = Arc<dyn Fn() -> Vec<PathBuf> + Send + Sync>;

/// Dropping it stops the worker's jobs.
pub struct Worker {
    shell: Arc<Shell>,
    pub writable: Writable,
    jobs: Mutex<Vec<JobId>>,
}

impl Worker {
    pub fn new(shell: Arc<Shell>, writable: Writable) -> Self {
        Self { shell, writable, jobs: Mutex::default() }
    }

    pub fn adopt(&self, job: JobId) {
        self.jobs.lock().push(job);
    }

    pub fn owns(&self, job: JobId) -> bool {
        self.jobs.lock().contains(&job)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        for job in self.shell.jobs().into_iter().filter(|job| self.owns(job.id)) {
            self.shell.stop_job(job.id);
        }
    }
}
