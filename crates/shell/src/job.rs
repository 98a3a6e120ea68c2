//! One command, from lathe's side: its state, its output, and the task that follows both.

use std::io::{self, PipeReader};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{fmt, future};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf, pipe};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::capture::Capture;
use crate::lock;
use crate::wire::{self, Report, Request};

pub type JobId = u32;

/// A pipe of the usual size would wake lathe for every few lines of a flood.
const FLOOD_PIPE: usize = 1 << 20;
/// This much at once may be the start of a flood.
const BUSY: usize = 4096;
const READ_SIZE: usize = 64 * 1024;
/// Processes that end this soon after their shell were only finishing.
const STRAGGLER_GRACE: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum JobState {
    Running,
    /// The shell exited with this code, and processes that it started still run.
    Lingering(i32),
    Exited(i32),
    Stopped,
    /// It could not be started, or was lost.
    Failed(String),
}

impl JobState {
    pub fn has_processes(&self) -> bool {
        matches!(self, Self::Running | Self::Lingering(_))
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Running => write!(f, "running"),
            Self::Lingering(code) => write!(f, "exit code {code}, with processes still running"),
            Self::Exited(code) => write!(f, "exit code {code}"),
            Self::Stopped => write!(f, "stopped"),
            Self::Failed(reason) => write!(f, "failed: {reason}"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobInfo {
    pub id: JobId,
    pub command: String,
    pub state: JobState,
    pub age: Duration,
}

/// Why a wait was over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Waited {
    Changed,
    TimedOut,
    Cancelled,
    Backgrounded,
}

pub struct Job {
    pub id: JobId,
    pub command: String,
    started: Instant,
    state: watch::Sender<JobState>,
    capture: Mutex<Capture>,
    printed: Notify,
    stop: CancellationToken,
    pub(crate) attention: Mutex<Attention>,
}

/// What the model knows of a job.
#[derive(Default)]
pub(crate) struct Attention {
    /// It has a number that the model and the user can name it by.
    pub in_background: bool,
    /// A call is waiting for it, and will report its end.
    pub awaited: bool,
    pub end_announced: bool,
    pub end_seen: bool,
}

impl Job {
    pub(crate) fn new(id: JobId, command: String, capture: Capture, in_background: bool) -> Self {
        Self {
            id,
            command,
            started: Instant::now(),
            state: watch::Sender::new(JobState::Running),
            capture: Mutex::new(capture),
            printed: Notify::new(),
            stop: CancellationToken::new(),
            attention: Mutex::new(Attention {
                in_background,
                awaited: !in_background,
                ..Attention::default()
            }),
        }
    }

    pub fn state(&self) -> JobState {
        self.state.borrow().clone()
    }

    pub fn info(&self) -> JobInfo {
        JobInfo {
            id: self.id,
            command: self.command.clone(),
            state: self.state(),
            age: self.started.elapsed(),
        }
    }

    /// The output that the model has not seen yet, masked, in at most about `limit` bytes.
    pub fn take_output(&self, limit: usize) -> String {
        lock(&self.attention).end_seen = !self.state().has_processes();
        lock(&self.capture).take(limit)
    }

    pub fn tail(&self, limit: usize) -> String {
        lock(&self.capture).tail(limit)
    }

    /// Returns once there has been output since the last call.
    pub async fn printed(&self) {
        self.printed.notified().await;
    }

    /// Ends every process of the job, and returns when they are gone.
    pub async fn stop(&self) {
        self.ask_to_stop();
        self.until(|state| !state.has_processes()).await;
    }

    pub(crate) fn ask_to_stop(&self) {
        self.stop.cancel();
    }

    pub(crate) async fn until(&self, holds: impl FnMut(&JobState) -> bool) {
        let _ = self.state.subscribe().wait_for(holds).await;
    }

    pub(crate) fn set_state(&self, state: JobState) {
        self.state.send_replace(state);
    }
}

/// What a [`Follower`] learns.
pub(crate) enum News {
    /// The shell ended up in this folder.
    Folder(PathBuf),
    State(JobState),
    KeeperLost,
}

/// Reads a keeper's reports and its command's output.
pub(crate) struct Follower {
    reports: Lines<BufReader<OwnedReadHalf>>,
    /// Closing it tells the keeper to stop the command.
    leash: Option<OwnedWriteHalf>,
    output: Output,
}

impl Follower {
    pub async fn send(
        keeper: (std::os::unix::net::UnixStream, PipeReader),
        request: &Request,
    ) -> io::Result<Self> {
        let (channel, output) = keeper;
        channel.set_nonblocking(true)?;
        let (reports, mut leash) = tokio::net::UnixStream::from_std(channel)?.into_split();
        let line = wire::line(request)?;
        // A new socket has room: writing at once saves a turn of the event loop.
        let sent = rustix::io::write(leash.as_ref(), &line).unwrap_or(0);
        leash.write_all(&line[sent..]).await?;
        let output = Output { pipe: Some(pipe::Receiver::from_owned_fd(output.into())?), buffer: Vec::new() };
        Ok(Self { reports: BufReader::new(reports).lines(), leash: Some(leash), output })
    }

    /// Runs until the job's last process is gone.
    pub async fn follow(mut self, job: &Job, mut tell: impl FnMut(News)) {
        let mut code = None;
        let mut lingers_from = None;
        let end = loop {
            let line = tokio::select! {
                line = self.reports.next_line() => line.ok().flatten(),
                () = self.output.read(job) => continue,
                () = job.stop.cancelled(), if self.leash.is_some() => {
                    self.leash = None;
                    continue;
                }
                () = sleep_until(lingers_from), if self.leash.is_some() => {
                    lingers_from = None;
                    self.output.drain(job);
                    tell(News::State(JobState::Lingering(code.unwrap_or_default())));
                    continue;
                }
            };
            match line.and_then(|line| serde_json::from_str(&line).ok()) {
                Some(Report::Exited { code: exited, folder, left_processes }) => {
                    code = Some(exited);
                    if let Some(folder) = folder {
                        tell(News::Folder(folder));
                    }
                    if !left_processes {
                        break JobState::Exited(exited);
                    }
                    lingers_from = Some(Instant::now() + STRAGGLER_GRACE);
                }
                Some(Report::AllGone) => break JobState::Exited(code.unwrap_or_default()),
                Some(Report::NotStarted(reason)) => break JobState::Failed(reason),
                None => {
                    tell(News::KeeperLost);
                    break JobState::Failed("the process that watched over it was killed".to_owned());
                }
            }
        };
        self.output.drain(job);
        tell(News::State(if self.leash.is_some() { end } else { JobState::Stopped }));
    }
}

async fn sleep_until(moment: Option<Instant>) {
    match moment {
        Some(moment) => tokio::time::sleep_until(moment.into()).await,
        None => future::pending().await,
    }
}

struct Output {
    /// `None` once every writer has closed it.
    pipe: Option<pipe::Receiver>,
    buffer: Vec<u8>,
}

impl Output {
    async fn read(&mut self, job: &Job) {
        let Some(pipe) = &self.pipe else { return future::pending().await };
        let _ = pipe.readable().await;
        let mut bytes = 0;
        let read = pipe.try_io(|| read_available(pipe, &mut self.buffer, job, &mut bytes));
        #[cfg(target_os = "linux")]
        if bytes >= BUSY {
            let _ = rustix::pipe::fcntl_setpipe_size(pipe, FLOOD_PIPE);
        }
        if !read.unwrap_or_else(|error| error.kind() == io::ErrorKind::WouldBlock) {
            self.pipe = None;
        }
        if cfg!(target_os = "linux") && (BUSY..FLOOD_PIPE * 3 / 4).contains(&bytes) {
            // Letting the pipe fill costs the writer far less than waking this thread for each write.
            tokio::time::sleep(Duration::ZERO).await;
        } else {
            tokio::task::yield_now().await;
        }
    }

    /// Takes what the pipe holds now, without waiting for processes that keep it open.
    fn drain(&mut self, job: &Job) {
        if let Some(pipe) = &self.pipe {
            let _ = read_available(pipe, &mut self.buffer, job, &mut 0);
        }
    }
}

/// Reads at most one pipeful, counting into `bytes`. Returns whether the pipe is still open.
fn read_available(
    pipe: &pipe::Receiver,
    buffer: &mut Vec<u8>,
    job: &Job,
    bytes: &mut usize,
) -> io::Result<bool> {
    buffer.reserve_exact(READ_SIZE - buffer.len());
    while *bytes < FLOOD_PIPE {
        buffer.clear();
        if rustix::io::read(pipe, rustix::buffer::spare_capacity(buffer))? == 0 {
            return Ok(false);
        }
        *bytes += buffer.len();
        lock(&job.capture).push(buffer);
        job.printed.notify_one();
    }
    Ok(true)
}
