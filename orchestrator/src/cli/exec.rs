//! `exec`. The program is a child of this process, so it has the caller's terminal, environment and
//! descriptors; but it lives in the lab's PID namespace, and so ends with the lab.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, setns};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

use super::Exit;
use super::output::complain;
use crate::lab::client::Client;
use crate::lab::protocol::Request;
use crate::linux::entry::Entry;

const PASSED_ON: [Signal; 7] = {
    use Signal::*;
    [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM]
};

pub(super) fn run(client: &Client, host: &str, words: &[OsString]) -> Result<Exit> {
    let description = client.describe()?;
    let (entry, namespaces): (Entry, _) =
        client.ask_for_files(Request::Enter(description.lab.host(host)?))?;
    let [user, mount, pid, network]: [OwnedFd; 4] =
        namespaces.try_into().ok().context("the lab has gone down")?;
    let folder = std::env::current_dir();
    if description.mechanisms.rootless {
        setns(user, CloneFlags::CLONE_NEWUSER).context("enter the lab's user namespace")?;
    }
    setns(mount, CloneFlags::CLONE_NEWNS).context("enter the lab's mounts")?;
    setns(pid, CloneFlags::CLONE_NEWPID).context("enter the lab's PID namespace")?;
    // Entering the mounts has moved this process to `/`, where it stays if its folder is gone.
    let _ = folder.and_then(std::env::set_current_dir);

    let signals = SigSet::from_iter(PASSED_ON.into_iter().chain([Signal::SIGCHLD]));
    signals.thread_block()?;
    let signals = SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC)?;
    let mut command = Command::new(&words[0]);
    entry.prepare(command.args(&words[1..]), network, true)?;
    let spawned = command.spawn();
    drop(command);
    match spawned {
        Ok(child) => wait(child, &signals),
        // The codes that a shell gives.
        Err(error) => {
            complain(&format!("cannot run {:?} on {host}: {error}", words[0]));
            Ok(Exit(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }))
        }
    }
}

fn wait(mut child: Child, signals: &SignalFd) -> Result<Exit> {
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(Exit(
                status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8,
            ));
        }
        // What a terminal sends, it sends to the child as well.
        if let Some(received) =
            signals.read_signal()?.filter(|received| received.ssi_code != libc::SI_KERNEL)
            && let Some(signal) =
                PASSED_ON.into_iter().find(|&signal| signal as u32 == received.ssi_signo)
        {
            kill(Pid::from_raw(child.id() as i32), signal)?;
        }
    }
}
