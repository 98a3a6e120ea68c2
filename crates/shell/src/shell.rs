//! A session's commands: the folder they start in, the jobs among them, and the helper that runs them.

use std::ffi::OsString;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;

use crate::capture::{Capture, Mask};
use crate::job::{Follower, Job, JobId, JobInfo, JobState, News, Waited};
use crate::link::Link;
use crate::spill::SpillFolder;
use crate::wire::{Request, Setup};
use crate::{SandboxSettings, lock};

/// Linux passes no single value of over 128 KiB to a program.
const LONGEST_COMMAND: usize = 120_000;
const ENDED_JOBS_KEPT: usize = 20;
const ANNOUNCED_TAIL: usize = 2_000;

/// There is no terminal, so nothing may wait for an editor, a pager or a password.
const UNATTENDED: &[(&str, &str)] = &[
    ("TERM", "dumb"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GPG_TTY", ""),
    ("PYTHONUNBUFFERED", "1"),
];

#[derive(Debug, Clone)]
pub struct ShellSettings {
    /// A program whose `main` begins with [`crate::helper::run_if_asked`].
    pub helper_program: PathBuf,
    /// The project, with symlinks resolved.
    pub folder: PathBuf,
    /// The system's folder for temporary files, with symlinks resolved.
    pub temp: PathBuf,
    /// The commands' whole environment, without provider keys.
    pub env: Vec<(OsString, OsString)>,
    pub sandbox: SandboxSettings,
}

#[derive(Debug)]
pub enum ShellEvent {
    /// A background job ended while no call was waiting for it.
    JobEnded { id: JobId, command: String, status: JobState, tail: String },
}

/// A command to start.
pub struct Launch {
    pub command: String,
    pub folder: PathBuf,
    /// Whether later commands start where this one ends up.
    pub moves_folder: bool,
    pub in_background: bool,
    pub mask: Mask,
}

#[derive(Debug, thiserror::Error)]
pub enum ShellError {
    #[error("The command is over {LONGEST_COMMAND} bytes long. Put the text in a file first.")]
    TooLong,
    #[error("The folder {} no longer exists, so nothing ran. The next command starts in the project.", .0.display())]
    FolderGone(PathBuf),
    #[error("The command could not be started: {0}")]
    Io(#[from] io::Error),
}

pub struct Shell {
    settings: ShellSettings,
    private_folder: PathBuf,
    spills: Arc<SpillFolder>,
    events: UnboundedSender<ShellEvent>,
    to_background: Notify,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    folder: PathBuf,
    added_folders: Vec<PathBuf>,
    has_private_folder: bool,
    link: Option<Link>,
    last_id: JobId,
    jobs: Vec<Arc<Job>>,
}

impl Shell {
    /// Touches nothing until the first command or [`Self::warm_up`].
    pub fn new(settings: ShellSettings) -> (Arc<Self>, UnboundedReceiver<ShellEvent>) {
        let (events, receiver) = unbounded_channel();
        let name: String = std::iter::repeat_with(fastrand::alphanumeric).take(10).collect();
        let private_folder = settings.temp.join(format!("lathe-{name}"));
        let shell = Self {
            state: Mutex::new(State { folder: settings.folder.clone(), ..State::default() }),
            spills: Arc::new(SpillFolder::new(private_folder.clone())),
            to_background: Notify::new(),
            settings,
            private_folder,
            events,
        };
        (Arc::new(shell), receiver)
    }

    /// Starts the helper ahead of the first command, which reports any failure.
    pub fn warm_up(&self) {
        let _ = self.link(&mut lock(&self.state));
    }

    /// Private to this session and removed with it. Holds long output, and [`Self::temp_folder`].
    pub fn output_folder(&self) -> &Path {
        &self.private_folder
    }

    /// The `TMPDIR` of commands.
    pub fn temp_folder(&self) -> PathBuf {
        self.private_folder.join("tmp")
    }

    pub fn current_folder(&self) -> PathBuf {
        lock(&self.state).folder.clone()
    }

    /// Lets later commands write in another folder, as they do in the project.
    pub fn add_writable(&self, folder: PathBuf) {
        lock(&self.state).added_folders.push(folder);
    }

    /// The background jobs: those that run, and the last few that ended.
    pub fn jobs(&self) -> Vec<JobInfo> {
        let state = lock(&self.state);
        state.jobs.iter().filter(|job| lock(&job.attention).in_background).map(|job| job.info()).collect()
    }

    pub fn job(&self, id: JobId) -> Option<Arc<Job>> {
        lock(&self.state).jobs.iter().find(|job| job.id == id).cloned()
    }

    /// Returns at once, with whether such a job was running.
    pub fn stop_job(&self, id: JobId) -> bool {
        self.job(id).filter(|job| job.state().has_processes()).inspect(|job| job.ask_to_stop()).is_some()
    }

    /// Whether the model has read this job's end, so that a queued [`ShellEvent::JobEnded`] is old news.
    pub fn was_seen(&self, id: JobId) -> bool {
        self.job(id).is_some_and(|job| lock(&job.attention).end_seen)
    }

    /// Ends the wait for running commands and leaves them as jobs. Returns whether there were any.
    pub fn move_to_background(&self) -> bool {
        self.to_background.notify_waiters();
        lock(&self.state).jobs.iter().any(|job| lock(&job.attention).awaited)
    }

    /// Ends every command and removes the private folder.
    pub async fn shut_down(&self) {
        let link = {
            let mut state = lock(&self.state);
            state.jobs.iter().for_each(|job| job.ask_to_stop());
            state.link.take()
        };
        if let Some(link) = link {
            let _ = link.close().await;
        }
    }

    /// A command in the foreground must be [waited for](Self::wait) next.
    pub async fn start(self: &Arc<Self>, launch: Launch) -> Result<Arc<Job>, ShellError> {
        let Launch { command, folder, moves_folder, in_background, mask } = launch;
        if command.len() > LONGEST_COMMAND {
            return Err(ShellError::TooLong);
        }
        if !folder.is_dir() {
            lock(&self.state).folder.clone_from(&self.settings.folder);
            return Err(ShellError::FolderGone(folder));
        }
        let request = Request { command, folder, reports_folder: moves_folder && !in_background };
        let follower = Follower::send(self.keeper()?, &request).await?;
        let job = self.register(request.command, mask, in_background);
        let (shell, followed) = (self.clone(), job.clone());
        tokio::spawn(async move { follower.follow(&followed, |news| shell.hear(&followed, news)).await });
        Ok(job)
    }

    /// Waits for the job's state to change. If it still has processes then, it is a background job.
    pub async fn wait(&self, job: &Job, timeout: Duration, cancel: &CancellationToken) -> Waited {
        lock(&job.attention).awaited = true;
        let before = job.state();
        let waited = tokio::select! {
            biased;
            () = job.until(|state| !state.has_processes() || *state != before) => Waited::Changed,
            () = cancel.cancelled() => Waited::Cancelled,
            () = self.to_background.notified() => Waited::Backgrounded,
            () = tokio::time::sleep(timeout) => Waited::TimedOut,
        };
        let mut attention = lock(&job.attention);
        attention.awaited = false;
        attention.in_background |=
            matches!(waited, Waited::Changed | Waited::Backgrounded) && job.state().has_processes();
        waited
    }

    fn register(&self, command: String, mask: Mask, in_background: bool) -> Arc<Job> {
        let mut state = lock(&self.state);
        state.last_id += 1;
        let capture = Capture::new(state.last_id, mask, self.spills.clone());
        let job = Arc::new(Job::new(state.last_id, command, capture, in_background));
        state.jobs.retain(|job| job.state().has_processes() || lock(&job.attention).in_background);
        let has_ended = |job: &Arc<Job>| !job.state().has_processes();
        let excess = state.jobs.iter().filter(|job| has_ended(job)).count().saturating_sub(ENDED_JOBS_KEPT);
        state.jobs.extract_if(.., |job| has_ended(job)).take(excess).for_each(drop);
        state.jobs.push(job.clone());
        job
    }

    fn hear(&self, job: &Job, news: News) {
        match news {
            News::Folder(folder) => {
                let in_background = lock(&job.attention).in_background;
                if !in_background {
                    lock(&self.state).folder = folder;
                }
            }
            News::State(state) => {
                job.set_state(state.clone());
                self.announce(job, state);
            }
            News::KeeperLost => lock(&self.state).link.iter().for_each(Link::sweep),
        }
    }

    fn announce(&self, job: &Job, status: JobState) {
        let mut attention = lock(&job.attention);
        if attention.in_background
            && !attention.awaited
            && !attention.end_announced
            && status != JobState::Stopped
        {
            attention.end_announced = true;
            let (id, command, tail) = (job.id, job.command.clone(), job.tail(ANNOUNCED_TAIL));
            let _ = self.events.send(ShellEvent::JobEnded { id, command, status, tail });
        }
    }

    /// Starts the helper again if it has died.
    fn keeper(&self) -> io::Result<(std::os::unix::net::UnixStream, io::PipeReader)> {
        let mut state = lock(&self.state);
        self.link(&mut state)?.keeper().or_else(|_| {
            state.link.take().into_iter().for_each(Link::bury);
            self.link(&mut state)?.keeper()
        })
    }

    fn link<'a>(&self, state: &'a mut State) -> io::Result<&'a Link> {
        if let Some(link) = state.link.take() {
            return Ok(state.link.insert(link));
        }
        // The first time, the name must be new: the system's temp folder is open to other users.
        DirBuilder::new().mode(0o700).recursive(state.has_private_folder).create(&self.private_folder)?;
        state.has_private_folder = true;
        DirBuilder::new().recursive(true).create(self.temp_folder())?;
        let mut env = self.settings.env.clone();
        env.extend(UNATTENDED.iter().map(|(name, value)| (name.into(), value.into())));
        env.push(("TMPDIR".into(), self.temp_folder().into()));
        let setup = Setup { private_folder: self.private_folder.clone() };
        Ok(state.link.insert(Link::start(&self.settings.helper_program, &env, &setup)?))
    }
}
