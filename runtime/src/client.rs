//! A command's way to a lab that is up.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::geteuid;
use serde::de::DeserializeOwned;
use testbed_labfile::{BadInput, names};
use testbed_workloads::tracker::Progress;

use crate::linux::process::ProcessHandle;
use crate::linux::{descriptors, load};
use crate::protocol::{Channel, Description, Gone, Request};
use crate::registry::{LabFolder, Registry};

/// For a supervisor to open its socket, or for the kernel to end one.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Client {
    pub folder: LabFolder,
}

impl Client {
    /// The lab of that name, or else the only one that is up.
    pub fn find(name: Option<&str>) -> Result<Self> {
        let registry = Registry::open()?;
        let mut labs = registry.labs()?;
        let known = || labs.iter().map(|lab| &*lab.name);
        let position = match (name, labs.len()) {
            (_, 0) if !registry.causes_of_death.is_empty() => {
                bail!(BadInput(format!(
                    "no lab is up: {}",
                    registry.causes_of_death.join("; ")
                )))
            }
            (_, 0) => {
                let hint = if geteuid().is_root() {
                    ""
                } else {
                    " (a lab started with sudo needs sudo here too)"
                };
                bail!(BadInput(format!(
                    "no lab is up; start one with `testbed up fig2`{hint}"
                )));
            }
            (Some(name), _) => known()
                .position(|lab| lab == name)
                .ok_or_else(|| BadInput(names::unknown("lab", name, known())))?,
            (None, 1) => 0,
            (None, _) => {
                let all = known().collect::<Vec<_>>().join(", ");
                bail!(BadInput(format!(
                    "several labs are up ({all}); choose one with --lab {}",
                    labs[0].name
                )));
            }
        };
        Ok(Self {
            folder: labs.swap_remove(position),
        })
    }

    /// A lab is listed a moment before its supervisor listens, and a moment after it stops to.
    fn connect(&self) -> Result<UnixStream> {
        let start = Instant::now();
        loop {
            match UnixStream::connect(self.folder.control_socket()) {
                Ok(socket) => return Ok(socket),
                Err(_) if !self.folder.is_alive()? => bail!(Gone),
                Err(error) if start.elapsed() > PATIENCE => {
                    return Err(error).context("reach the lab's supervisor");
                }
                Err(_) => std::thread::sleep(Duration::from_millis(2)),
            }
        }
    }

    pub fn open(&self, request: &Request) -> Result<Channel> {
        let (socket, name) = (self.connect()?, &self.folder.name);
        let pid = getsockopt(&socket, sockopt::PeerCredentials)?.pid();
        ensure!(
            !load::is_stopped(pid),
            "the lab {name} is suspended; resume it with `kill -CONT {pid}`, or end it with `testbed down {name}`"
        );
        let channel = Channel::new(socket);
        channel.send(request).map(|()| channel)
    }

    pub fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        self.ask_with_progress(request, drop)
    }

    pub fn ask_with_progress<T: DeserializeOwned>(
        &self,
        request: Request,
        on_progress: impl FnMut(Progress),
    ) -> Result<T> {
        self.open(&request)?
            .await_answer(on_progress)
            .map_err(|why| explain_death(why, &self.folder))
    }

    pub fn ask_for_files<T: DeserializeOwned>(
        &self,
        request: Request,
    ) -> Result<(T, Vec<OwnedFd>)> {
        let mut channel = self.open(&request)?;
        let answer = channel.await_answer(drop)?;
        // Only now may they be sent: a buffered read of the answer would have dropped them.
        channel.send(&())?;
        Ok((
            answer,
            descriptors::receive(channel.socket()).context("receive open files from the lab")?,
        ))
    }

    pub fn describe(&self) -> Result<Description> {
        self.ask(Request::Describe)
    }

    /// The supervisor's PID as this process sees it. The kernel vouches for it.
    pub fn pid(&self) -> Result<i32> {
        Ok(getsockopt(&self.connect()?, sockopt::PeerCredentials)?.pid())
    }

    pub(crate) fn supervisor(&self) -> Result<ProcessHandle> {
        let pid = self.pid()?;
        ensure!(
            pid != 0,
            "the lab {} runs in another PID namespace; take it down from there",
            self.folder.name
        );
        let handle = ProcessHandle::open(pid);
        // If it still answers, it was alive when the handle was opened, and the PID still its own.
        ensure!(self.pid()? == pid, Gone);
        handle.context("open the supervisor's process")
    }

    /// Ends the lab the way a crash would, so that there is only one way of cleaning up.
    pub fn take_down(&self) -> Result<()> {
        match self.supervisor() {
            Err(why) if why.is::<Gone>() => Ok(()),
            other => self.end(&other?),
        }
    }

    pub(crate) fn end(&self, supervisor: &ProcessHandle) -> Result<()> {
        supervisor.kill();
        self.folder.unthrottle()?;
        let (start, mut lingered) = (Instant::now(), 0);
        // A suspended `exec` cannot reap its dead child, which keeps the supervisor from finishing
        // its exit. By then neither holds anything, so a while after the lock is free is enough.
        while !supervisor.ends_within(Duration::from_millis(100)) && lingered < 20 {
            ensure!(
                start.elapsed() < PATIENCE,
                "the lab {} is still ending; try again",
                self.folder.name
            );
            lingered += u32::from(!self.folder.is_alive()?);
        }
        Ok(())
    }
}

pub(crate) fn explain_death(why: anyhow::Error, folder: &LabFolder) -> anyhow::Error {
    match folder.final_log_line() {
        _ if !why.is::<Gone>() => why,
        Some(words) => anyhow::anyhow!("the lab's supervisor ended: {words}"),
        None => anyhow::anyhow!(
            "the lab's supervisor was killed, by `down`, a signal or lack of memory"
        ),
    }
}
