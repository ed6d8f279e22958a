//! Starts a lab, which lives no longer than the process that started it unless it is detached.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use nix::unistd::geteuid;
use testbed_labfile::RealLab;

use crate::client::{Client, PATIENCE, explain_death};
use crate::linux::cgroup::{Group, Version};
use crate::linux::process::{self, ProcessHandle};
use crate::linux::signals::{self, CutOnInterrupt};
use crate::protocol::{Channel, Description, Launch, Options};
use crate::registry::Registry;
use crate::supervisor::controllers_needed;

/// Dropping this takes the lab down and cleans up.
pub struct OwnedLab {
    pub client: Client,
    registry: Registry,
    /// The supervisor exits when this closes, so even SIGKILL of this process ends the lab.
    lifeline: Option<CutOnInterrupt>,
    supervisor: Option<ProcessHandle>,
}

impl OwnedLab {
    /// Returns once the lab forwards.
    pub fn start(lab: RealLab, options: Options) -> Result<(Self, Description)> {
        signals::catch(&[Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP])?;
        let registry = Registry::open()?;
        let (ours, theirs) = UnixStream::pair().context("open a socket")?;
        let mut channel = Channel::new(ours.try_clone().context("open a socket")?);
        let (folder, log) = registry.claim(&lab.name)?;
        let client = Client {
            folder: folder.clone(),
        };
        let mut owned = Self {
            client,
            registry,
            lifeline: Some(CutOnInterrupt::new(ours)),
            supervisor: None,
        };

        let has_own_cgroup = systemd_owns_cgroups(&lab);
        // The command holds copies of the log, which must all be closed before `owned` is dropped.
        let spawn = move || -> Result<_> {
            let mut command = if has_own_cgroup {
                in_delegated_scope()?
            } else {
                process::own_program(&["internal", "supervisor"])
            };
            Ok(command
                .stdin(OwnedFd::from(theirs))
                .stdout(log.try_clone()?)
                .stderr(log)
                .spawn()?)
        };
        let mut launcher = spawn().context("start the lab's supervisor")?;
        // If this fails, the launcher has given up, and its answer says why.
        let _ = channel.send(&Launch {
            lab,
            options,
            folder,
            has_own_cgroup,
        });
        let description = channel
            .await_answer(drop)
            .map_err(|why| explain_death(why, &owned.client.folder));
        launcher.wait()?;
        owned.supervisor = description
            .is_ok()
            .then(|| owned.client.supervisor())
            .transpose()?;
        Ok((owned, description?))
    }

    /// Leaves the lab running.
    pub fn detach(mut self) -> Result<()> {
        if let Some(lifeline) = &self.lifeline {
            Channel::new(lifeline.0.try_clone()?).send(&())?;
        }
        self.lifeline = None;
        Ok(())
    }
}

impl Drop for OwnedLab {
    fn drop(&mut self) {
        let Some(lifeline) = self.lifeline.take() else {
            return;
        };
        let _ = lifeline.0.shutdown(std::net::Shutdown::Both);
        if let Some(supervisor) = &self.supervisor {
            let _ = self.client.end(supervisor);
        } else {
            let start = Instant::now();
            while self.client.folder.is_alive().unwrap_or(false) && start.elapsed() < PATIENCE {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
        // Whatever this leaves, the next command removes.
        let _ = self.registry.sweep();
    }
}

/// On cgroup v2, systemd undoes changes to the tree outside the groups that it has delegated.
fn systemd_owns_cgroups(lab: &RealLab) -> bool {
    let is_on_v2 =
        |controller| Group::home(controller, false).is_ok_and(|home| home.version == Version::V2);
    geteuid().is_root()
        && Path::new("/run/systemd/system").exists()
        && controllers_needed(lab).into_iter().any(is_on_v2)
}

fn in_delegated_scope() -> Result<Command> {
    let mut command = Command::new("systemd-run");
    command.args([
        "--scope",
        "--quiet",
        "--collect",
        "--description=testbed lab",
    ]);
    command.args([
        "--property=Delegate=yes",
        "--property=TasksMax=infinity",
        "--",
    ]);
    command
        .arg(std::env::current_exe()?)
        .args(["internal", "supervisor"]);
    Ok(command)
}
