//! `exec`. The program is a child of this process, so it has the caller's terminal, environment and
//! descriptors; but it lives in the lab's PID namespace, and so ends with the lab.

use std::ffi::OsString;
use std::io::{ErrorKind, IsTerminal, stdin, stdout};
use std::process::Command;

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, setns};
use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};
use rustix::process::{WaitOptions, waitpid};
use testbed_labfile::Node;
use testbed_runtime::client::Client;
use testbed_runtime::client::Namespaces;
use testbed_runtime::linux::children;
use testbed_runtime::linux::entry::Tie;

use super::Exit;
use super::output::complain;

const PASSED_ON: [Signal; 7] = {
    use Signal::*;
    [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM]
};

pub(super) fn run(client: &Client, host: &str, words: &[OsString]) -> Result<Exit> {
    let description = client.describe()?;
    // Most who mistype a name meant a host.
    let node = description
        .lab
        .node(host)
        .or_else(|_| description.lab.host(host).map(Node::Host))?;
    let (
        entry,
        Namespaces {
            user,
            mount,
            pid,
            network,
        },
    ) = client.enter(node)?;
    let tie = if holds_terminal() {
        Tie::Foreground
    } else {
        Tie::Child
    };
    if description.mechanisms.rootless {
        setns(user, CloneFlags::CLONE_NEWUSER).context("enter the lab's user namespace")?;
    }
    setns(pid, CloneFlags::CLONE_NEWPID).context("enter the lab's PID namespace")?;

    let signals = SigSet::from_iter(PASSED_ON.into_iter().chain([Signal::SIGCHLD]));
    (signals | Signal::SIGTTOU).thread_block()?;
    let signals = SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC)?;
    let mut command = Command::new(&words[0]);
    entry.prepare(command.args(&words[1..]), network, Some(mount), tie)?;
    let spawned = command.spawn();
    drop(command);
    let child = spawned.map(|child| Pid::from_raw(child.id() as i32));
    let exit = match &child {
        Ok(child) => wait(*child, &signals, tie),
        // The codes that a shell gives.
        Err(error) => {
            complain(&format!("cannot run {:?} on {host}: {error}", words[0]));
            Ok(Exit(if error.kind() == ErrorKind::NotFound {
                127
            } else {
                126
            }))
        }
    };
    // Unless a shell has since taken the terminal, as after Ctrl-Z and `bg`.
    let is_ours =
        |holder| child.is_ok_and(|child| child == holder) || killpg(holder, None).is_err();
    if tie == Tie::Foreground && tcgetpgrp(stdin()).is_ok_and(is_ours) {
        let _ = tcsetpgrp(stdin(), getpgrp());
    }
    exit
}

fn holds_terminal() -> bool {
    stdout().is_terminal() && tcgetpgrp(stdin()) == Ok(getpgrp())
}

fn wait(child: Pid, signals: &SignalFd, tie: Tie) -> Result<Exit> {
    let has_terminal = tie == Tie::Foreground;
    loop {
        match waitpid(
            rustix::process::Pid::from_raw(child.as_raw()),
            WaitOptions::NOHANG | WaitOptions::UNTRACED,
        )? {
            Some((_, status)) if !status.stopped() => {
                // Ctrl-C and Ctrl-Z have reached the child alone, but are meant for the caller's job too.
                if has_terminal && status.terminating_signal() == Some(libc::SIGINT) {
                    killpg(getpgrp(), Signal::SIGINT)?;
                }
                return Ok(Exit(children::exit_code(status) as u8));
            }
            Some(_) if has_terminal => {
                tcsetpgrp(stdin(), getpgrp())?;
                killpg(getpgrp(), Signal::SIGTSTP)?;
                if holds_terminal() {
                    tcsetpgrp(stdin(), child)?;
                }
                killpg(child, Signal::SIGCONT)?;
            }
            _ => {}
        }
        // What a terminal sends to this process's group, a child in that group gets as well.
        if let Some(received) = signals.read_signal()?
            && (has_terminal || received.ssi_code != libc::SI_KERNEL)
            && let Some(signal) = PASSED_ON
                .into_iter()
                .find(|&signal| signal as u32 == received.ssi_signo)
        {
            kill(child, signal)?;
        }
    }
}
