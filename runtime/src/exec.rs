//! Runs a user's program on a node. The program is a child of the calling process, so it has the
//! caller's terminal, environment and descriptors. But it lives in the lab's PID namespace, and so
//! ends with the lab.

use std::fs::File;
use std::io::{self, IsTerminal, stdin, stdout};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, setns};
use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};
use rustix::process::{WaitOptions, waitpid};

use crate::client::Client;
use crate::linux::children;
use crate::linux::entry::Tie;
use crate::watchers;

/// The signals that the caller passes on to the program.
const PASSED_ON: [Signal; 7] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
];

pub enum Ending {
    /// With this code, as a shell would give it.
    Exited(u8),
    NotStarted(io::Error),
}

/// Without a node, the program runs beside the switches. The caller must have only one thread, and
/// is left inside some of the lab's namespaces, so it should exit afterwards.
pub fn run(
    client: &Client,
    node: Option<&str>,
    rootless: bool,
    mut command: Command,
) -> Result<Ending> {
    let (entry, namespaces) = client.enter(node, watchers::only_looks(&command))?;
    let tie = if holds_terminal() {
        Tie::Foreground
    } else {
        Tie::Child
    };
    if rootless {
        setns(namespaces.user, CloneFlags::CLONE_NEWUSER)
            .context("enter the lab's user namespace")?;
    }
    setns(namespaces.pid, CloneFlags::CLONE_NEWPID).context("enter the lab's PID namespace")?;
    let signals = receive_signals()?;

    entry.prepare(&mut command, namespaces.node, Some(namespaces.mount), tie)?;
    let spawned = command.spawn();
    // The command holds the namespaces open, which would keep them alive after the lab.
    drop(command);

    let child = spawned.map(|child| Pid::from_raw(child.id() as i32));
    let child_group = child.as_ref().ok().copied();
    let ending = match child {
        Ok(child) => wait(child, &signals, tie).map(Ending::Exited),
        Err(error) => Ok(Ending::NotStarted(error)),
    };
    if tie == Tie::Foreground {
        take_terminal_back(child_group);
    }
    ending
}

/// Turns the calling process, which is inside the lab already, into a program on the node. It sees
/// the mounts of the process `mounts_of`. Returns only if the program cannot be started.
pub fn replace_self(
    client: &Client,
    node: &str,
    mounts_of: Option<u32>,
    mut command: Command,
) -> Result<io::Error> {
    let (mut entry, namespaces) = client.enter(Some(node), false)?;
    let mut mounts = None;
    if let Some(process) = mounts_of {
        let file =
            File::open(format!("/proc/{process}/ns/mnt")).context("find the node's shell")?;
        mounts = Some(file.into());
        // The private folders are among those mounts.
        entry.binds.clear();
    }
    entry.prepare(&mut command, namespaces.node, mounts, Tie::None)?;
    Ok(command.exec())
}

/// Likewise, for a caller on another host, whose private folders the program must not see.
pub fn move_self(client: &Client, host: &str, mut command: Command) -> Result<io::Error> {
    let (entry, namespaces) = client.enter(Some(host), false)?;
    let mounts = Some(namespaces.mount);
    entry.prepare(&mut command, namespaces.node, mounts, Tie::None)?;
    Ok(command.exec())
}

fn holds_terminal() -> bool {
    stdout().is_terminal() && tcgetpgrp(stdin()) == Ok(getpgrp())
}

/// From now on, signals are read from the file that this returns.
fn receive_signals() -> Result<SignalFd> {
    let mut signals = SigSet::from_iter(PASSED_ON);
    signals.add(Signal::SIGCHLD);
    // SIGTTOU would stop this process when it takes the terminal back.
    (signals | Signal::SIGTTOU).thread_block()?;
    Ok(SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC)?)
}

/// Leaves the terminal alone if a shell has taken it since, as after Ctrl-Z and `bg`.
fn take_terminal_back(child_group: Option<Pid>) {
    let Ok(holder) = tcgetpgrp(stdin()) else {
        return;
    };
    let holder_is_gone = killpg(holder, None).is_err();
    if Some(holder) == child_group || holder_is_gone {
        let _ = tcsetpgrp(stdin(), getpgrp());
    }
}

/// Returns the child's exit code. Ctrl-C and Ctrl-Z reach only the group that has the terminal, but
/// are meant for the caller's job too, so they are repeated for it.
fn wait(child: Pid, signals: &SignalFd, tie: Tie) -> Result<u8> {
    let has_terminal = tie == Tie::Foreground;
    let child_id = rustix::process::Pid::from_raw(child.as_raw());
    loop {
        let change = waitpid(child_id, WaitOptions::NOHANG | WaitOptions::UNTRACED)?;
        if let Some((_, status)) = change {
            if !status.stopped() {
                if has_terminal && status.terminating_signal() == Some(libc::SIGINT) {
                    killpg(getpgrp(), Signal::SIGINT)?;
                }
                return Ok(children::exit_code(status) as u8);
            }
            if has_terminal {
                suspend_with(child)?;
            }
        }

        let Some(received) = signals.read_signal()? else {
            continue;
        };
        let signal = Signal::try_from(received.ssi_signo as i32)?;
        // What a terminal sends to this process's group, a child in that group gets as well.
        let child_has_it = !has_terminal && received.ssi_code == libc::SI_KERNEL;
        if PASSED_ON.contains(&signal) && !child_has_it {
            kill(child, signal)?;
        }
    }
}

/// Stops the caller's job, as the child has been stopped. When the job goes on, so does the child.
fn suspend_with(child: Pid) -> Result<()> {
    tcsetpgrp(stdin(), getpgrp())?;
    killpg(getpgrp(), Signal::SIGTSTP)?;
    if holds_terminal() {
        tcsetpgrp(stdin(), child)?;
    }
    killpg(child, Signal::SIGCONT)?;
    Ok(())
}
