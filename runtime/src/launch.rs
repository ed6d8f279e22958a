//! Starts a lab, which lives no longer than the process that started it unless it is detached.

use std::fs::File;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Instant;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use nix::unistd::geteuid;
use testbed_labfile::RealLab;
use testbed_workloads::tracker::Progress;

use crate::client::{Client, RETRY_PERIOD, SUPERVISOR_TIMEOUT};
use crate::linux::cgroup::Group;
use crate::linux::process::{self, ProcessHandle};
use crate::linux::signals::{self, CutOnInterrupt};
use crate::logging;
use crate::outputs::{self, Outputs};
use crate::protocol::requests::Launch;
use crate::protocol::{Channel, Description, Options};
use crate::recording::Recording;
use crate::registry::Registry;
use crate::supervisor::controllers_needed;

const SUPERVISOR_ARGUMENTS: [&str; 2] = ["internal", "supervisor"];

/// The program that was to become the supervisor could not be run.
#[derive(Debug, thiserror::Error)]
#[error("start the lab's supervisor")]
pub struct CannotStart(#[source] pub std::io::Error);

/// Dropping this takes the lab down and cleans up.
#[derive(Debug)]
pub struct OwnedLab {
    pub client: Client,
    registry: Registry,
    /// The supervisor exits when this closes, so even SIGKILL of this process ends the lab.
    /// A detached lab has none.
    lifeline: Option<CutOnInterrupt>,
    supervisor: Option<ProcessHandle>,
}

impl OwnedLab {
    /// For the `testbed` program itself. Returns once the lab forwards. From now on, Ctrl-C ends
    /// the lab and not the process, which can then clean up.
    pub fn start(lab: RealLab, options: Options) -> Result<(Self, Description)> {
        catch_interrupts()?;
        Self::launch(None, lab, options)
    }

    /// For any other program, whose signals are left alone. `program` is the `testbed` program.
    pub fn start_with(
        program: &Path,
        lab: RealLab,
        options: Options,
    ) -> Result<(Self, Description)> {
        Self::launch(Some(program), lab, options)
    }

    /// Like [`Self::start`], and then runs the workload and takes the lab down. `outputs` is filled
    /// however that ends.
    pub fn run(
        lab: RealLab,
        options: Options,
        on_progress: &mut dyn FnMut(Progress),
        outputs: &mut Outputs,
    ) -> Result<(Description, Recording)> {
        catch_interrupts()?;
        let (mut owned, log) = Self::claim(&lab.name)?;
        let outcome = owned
            .build(None, lab, options, log)
            .and_then(|description| {
                let client = &owned.client;
                let supervisor = client.pid()?;
                let recording = client.run_workload(on_progress);
                let saved = outputs::add_out(outputs, &client.folder, supervisor);
                let recording = recording?;
                saved.context("save $TESTBED_OUT")?;
                Ok((description, recording))
            });
        outputs::add_logs(outputs, &owned.client.folder);
        outcome
    }

    fn launch(
        program: Option<&Path>,
        lab: RealLab,
        options: Options,
    ) -> Result<(Self, Description)> {
        let (mut owned, log) = Self::claim(&lab.name)?;
        let description = owned.build(program, lab, options, log)?;
        Ok((owned, description))
    }

    /// Reserves the name. The lab counts as alive while the returned log is open.
    fn claim(name: &str) -> Result<(Self, File)> {
        let registry = Registry::open()?;
        let (folder, log) = registry.claim(name)?;
        let owned = Self {
            client: Client { folder },
            registry,
            lifeline: None,
            supervisor: None,
        };
        Ok((owned, log))
    }

    fn build(
        &mut self,
        program: Option<&Path>,
        lab: RealLab,
        options: Options,
        log: File,
    ) -> Result<Description> {
        let (ours, theirs) = UnixStream::pair().context("open a socket")?;
        let mut channel = Channel::new(ours.try_clone().context("open a socket")?);
        self.lifeline = Some(CutOnInterrupt::new(ours));

        let has_own_cgroup = systemd_owns_cgroups(&lab, &options);
        tracing::info!(lab = lab.name, has_own_cgroup, "starting the supervisor");
        let mut launcher =
            spawn_supervisor(program, has_own_cgroup, theirs, log).map_err(CannotStart)?;
        let launch = Launch {
            lab,
            options,
            folder: self.client.folder.clone(),
            has_own_cgroup,
            log_filter: logging::filter(),
        };
        let description =
            send_launch(&mut channel, &launch).map_err(|why| self.client.explain_death(why));
        // The launcher forks the supervisor into its namespaces, and then exits.
        launcher.wait()?;
        let description = description?;
        let supervisor = self.client.supervisor();
        self.supervisor = Some(supervisor.map_err(|why| self.client.explain_death(why))?);
        Ok(description)
    }

    /// Leaves the lab running.
    pub fn detach(mut self) -> Result<()> {
        if let Some(lifeline) = &self.lifeline {
            Channel::new(lifeline.0.try_clone()?).send(&())?;
        }
        self.lifeline = None;
        Ok(())
    }

    /// For a supervisor that has failed half way, and exits by itself.
    fn wait_until_gone(&self) {
        let start = Instant::now();
        while self.client.folder.is_alive().unwrap_or(false) && start.elapsed() < SUPERVISOR_TIMEOUT
        {
            std::thread::sleep(RETRY_PERIOD);
        }
    }
}

impl Drop for OwnedLab {
    /// Errors are ignored, since the next command removes whatever is left.
    fn drop(&mut self) {
        let Some(lifeline) = self.lifeline.take() else {
            return;
        };
        let _ = lifeline.0.shutdown(Shutdown::Both);
        if let Some(supervisor) = &self.supervisor {
            let _ = self.client.kill(supervisor);
        } else {
            self.wait_until_gone();
        }
        let _ = self.registry.sweep();
    }
}

fn catch_interrupts() -> Result<()> {
    signals::catch(&[Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP])?;
    Ok(())
}

fn send_launch(channel: &mut Channel, launch: &Launch) -> Result<Description> {
    // If this fails, the launcher has given up, and its answer says why.
    let _ = channel.send(launch);
    if launch.log_filter.is_some() {
        channel.send_file_when_asked(std::io::stderr().as_fd())?;
    }
    channel.await_reply::<Launch>()
}

/// On return this process has closed its copies of the log, whose lock says that the lab is alive.
fn spawn_supervisor(
    program: Option<&Path>,
    has_own_cgroup: bool,
    lifeline: UnixStream,
    log: File,
) -> std::io::Result<Child> {
    let mut command = match program {
        Some(program) if has_own_cgroup => in_delegated_scope(program),
        Some(program) => Command::new(program),
        None if has_own_cgroup => in_delegated_scope(&std::env::current_exe()?),
        None => process::own_program(&[]),
    };
    command.args(SUPERVISOR_ARGUMENTS);
    command.stdin(OwnedFd::from(lifeline));
    command.stdout(log.try_clone()?);
    command.stderr(log);
    command.spawn()
}

/// On cgroup v2, systemd undoes changes to the tree outside the groups that it has delegated.
fn systemd_owns_cgroups(lab: &RealLab, options: &Options) -> bool {
    let is_on_v2 = |controller| Group::home(controller, false).is_ok_and(|home| home.is_v2());
    geteuid().is_root()
        && Path::new("/run/systemd/system").exists()
        && controllers_needed(lab, options.purpose)
            .into_iter()
            .any(is_on_v2)
}

fn in_delegated_scope(program: &Path) -> Command {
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
    command.arg(program);
    command
}
