//! Lathe's end of a helper process.

use std::ffi::OsString;
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tokio::io::AsyncReadExt;

use crate::wire::{self, Setup, order};

pub struct Link {
    control: UnixStream,
    process: Child,
}

impl Link {
    pub fn start(program: &Path, env: &[(OsString, OsString)], setup: &Setup) -> io::Result<Self> {
        let (control, theirs) = UnixStream::pair()?;
        let mut helper = Command::new(program);
        helper.arg0("lathe").arg(wire::HELPER_FLAG).arg(serde_json::to_string(setup)?);
        helper.env_clear().envs(env.iter().cloned());
        helper.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { control, process: helper.spawn()? })
    }

    /// Returns the channel to a new keeper, and the pipe that its command will write to.
    pub fn keeper(&self) -> io::Result<(UnixStream, PipeReader)> {
        let (channel, theirs) = UnixStream::pair()?;
        let (output, writer) = io::pipe()?;
        wire::send_fds(&self.control, order::KEEP, &[theirs.as_fd(), writer.as_fd()])?;
        Ok((channel, output))
    }

    pub fn sweep(&self) {
        let _ = wire::send_fds(&self.control, order::SWEEP, &[]);
    }

    /// Collects a helper that has died.
    pub fn bury(mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }

    /// Has the helper end every command and clean up, and waits until it has.
    pub async fn close(self) -> io::Result<()> {
        self.control.shutdown(std::net::Shutdown::Write)?;
        self.control.set_nonblocking(true)?;
        let mut control = tokio::net::UnixStream::from_std(self.control)?;
        tokio::time::timeout(Duration::from_secs(2), control.read_to_end(&mut Vec::new())).await??;
        Ok(())
    }
}
