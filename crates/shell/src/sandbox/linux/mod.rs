//! The two Linux levels, as the helper and the keepers set them up.
#![allow(unsafe_code)]

mod filter;
mod landlock;
mod mounts;
mod namespaces;
mod supervisor;

use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};
use std::thread;

use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

use self::filter::Sockets;
use self::supervisor::Supervisor;
use super::policy::{Access, Policy};
use super::{Level, Status};

/// Moves the helper into the best level up to `wanted`. `clean_up` runs outside the namespaces, if they
/// were entered, after the helper has ended well.
pub fn enter(wanted: Level, private_folder: &Path, clean_up: impl FnOnce()) -> Status {
    if let Err(error) = on_own_thread(|| filter::install(Sockets::Closed)) {
        return Status::none(Some(format!("seccomp is unavailable: {error}")));
    }
    let mut obstacles = Vec::new();
    let mut level = Level::Landlock;
    if wanted != Level::Landlock {
        match namespaces::enter(private_folder, clean_up) {
            Ok(()) => level = Level::Namespaces,
            Err(error) => obstacles.push(format!("user namespaces are unavailable: {error}")),
        }
    }
    if level == Level::Landlock && landlock::require().and_then(|()| landlock::fence_processes()).is_err() {
        obstacles.push("Landlock is off or older than Linux 6.2".to_owned());
        level = Level::None;
    }
    let judges_connections = on_own_thread(supervisor::probe).is_ok();
    // Keepers inherit this. It stops a command from taking control of them, or of the helper.
    if let Err(error) = set_dumpable_behavior(DumpableBehavior::NotDumpable) {
        return Status::none(Some(format!("the helper cannot be shielded: {error}")));
    }
    Status { level, judges_connections, obstacle: (!obstacles.is_empty()).then(|| obstacles.join("; ")) }
}

/// Starts `bash` under `policy` from a keeper, which gives up its own privileges on the way.
pub fn spawn(
    mut bash: Command,
    policy: Policy,
    status: &Status,
    private_folder: &Path,
    channel: &UnixStream,
) -> io::Result<Child> {
    let isolated = status.level == Level::Namespaces;
    if isolated {
        mounts::apply(&policy)?;
    }
    drop_capabilities(&policy)?;
    let sockets = match (policy.online, status.judges_connections) {
        (true, true) => Sockets::Judged { isolated },
        (true, false) if isolated => Sockets::InternetOnly,
        _ => Sockets::Closed,
    };
    // Both mechanisms bind a thread and what it starts, so the rest of the keeper stays free to supervise.
    let (child, calls) = on_own_thread(|| {
        if !isolated {
            landlock::apply(&policy)?;
        } else if !policy.project_is_writable {
            // Otherwise it could write through `/proc/PID/root` of a command with more rights.
            landlock::fence_processes()?;
        }
        let calls = filter::install(sockets)?;
        Ok((bash.spawn()?, calls))
    })?;
    if let Some(calls) = calls {
        let marks = (!isolated).then(|| private_folder.join("listeners"));
        Supervisor { calls, policy, marks, channel: channel.try_clone()? }.start()?;
    }
    Ok(child)
}

/// Root keeps one, and only to work in a folder of another user, as in a container with a mounted project.
fn drop_capabilities(policy: &Policy) -> io::Result<()> {
    let is_foreign = |(path, access): (&std::path::PathBuf, &Access)| {
        *access == Access::Write && path.metadata().is_ok_and(|folder| folder.uid() != 0)
    };
    let mut kept = CapabilitySet::empty();
    if rustix::process::geteuid().is_root() && policy.rules.iter().any(is_foreign) {
        kept = capabilities(None)?.permitted & CapabilitySet::DAC_OVERRIDE;
    }
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    Ok(set_capabilities(None, sets)?)
}

fn on_own_thread<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, work)?;
        thread.join().unwrap_or_else(|_| Err(io::Error::other("a thread of the sandbox failed")))
    })
}

/// The result of a raw system call.
fn checked(result: impl Into<i64>) -> io::Result<i64> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}
