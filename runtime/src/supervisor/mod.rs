//! The process that owns a lab. It is process 1 of the lab's PID namespace and holds its other
//! namespaces open, so when it ends, however that happens, the kernel takes the lab apart.
//! It therefore has no teardown code, and on any failure it simply exits.

mod capture;
mod cgroups;
mod control_plane;
mod descent;
mod disks;
mod governor;
mod hosts;
mod job;
mod monitor;
mod network;
mod open_vswitch;
mod ping;
mod programs;
mod requests;
mod routes;
mod snapshot;
mod switches;
mod throttle;
mod timeline;
mod traffic;

use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use testbed_controller::server::Controller;
use testbed_labfile::RealLab;
use testbed_labfile::mechanisms::Mechanisms;
use testbed_units::Moment;

use crate::linux::namespace::{self, side_by_side};
use crate::linux::{self, children, process};
use crate::protocol::{Channel, Description, Launch, Options};
use crate::registry::LabFolder;
use cgroups::{Cgroups, Homes};
use disks::Disks;
use network::Network;

pub use cgroups::controllers_needed;

struct Supervisor {
    /// Locked for the whole of a live change.
    lab: Mutex<RealLab>,
    options: Options,
    folder: LabFolder,
    rootless: bool,
    network: Network,
    disks: Arc<Disks>,
    cgroups: Cgroups,
    /// `None` under another controller.
    controller: Option<Controller>,
    job: Mutex<snapshot::JobInSight>,
    notes: Vec<String>,
    started: Moment,
}

/// The entry point of `testbed internal supervisor`, whose standard input is the lifeline.
pub fn main() -> Result<()> {
    // A lab with a dead thread would give wrong results quietly.
    std::panic::set_hook(Box::new(|panic| {
        fail(&panic.to_string().replace('\n', " "));
    }));
    process::detach_from_caller()?;
    let lifeline = || {
        anyhow::Ok(Channel::new(UnixStream::from(
            std::io::stdin().as_fd().try_clone_to_owned()?,
        )))
    };
    let mut starter = lifeline()?;
    let mut become_init = || {
        let launch: Launch = starter.receive()?;
        let homes = Homes::prepare(&launch)?;
        let rootless = namespace::isolate()?;
        if namespace::fork_init()?.is_parent() {
            std::process::exit(0);
        }
        children::start_reaper()?;
        let mut lifeline = lifeline()?;
        keep_running("lifeline", move || {
            lifeline.receive::<()>().or_else(|_| std::process::exit(0))
        })?;
        let listener = listen(&launch.folder.control_socket())?;
        anyhow::Ok((Supervisor::build(launch, homes, rootless)?, listener))
    };
    match become_init() {
        Err(why) => starter.answer::<()>(Err(why)),
        Ok((supervisor, listener)) => {
            starter.answer(Ok(supervisor.describe()))?;
            requests::serve(&Arc::new(supervisor), &listener)
        }
    }
}

/// The cause goes out in one write, since another thread may be exiting too.
fn fail(cause: &str) -> ! {
    let _ = std::io::stderr().write_all(format!("{cause}\n").as_bytes());
    std::process::exit(1)
}

/// Runs a part of the lab on a thread. If it fails, the lab ends.
fn keep_running(
    name: &'static str,
    work: impl FnOnce() -> Result<()> + Send + 'static,
) -> Result<()> {
    let run = move || {
        if let Err(why) = work() {
            fail(&format!("{name}: {}", linux::explain(&why)));
        }
    };
    std::thread::Builder::new()
        .name(name.into())
        .spawn(run)
        .context("start a thread")
        .map(drop)
}

/// For a caller who has seen such a thread stop: that thread is about to end the lab, and only it
/// knows why.
fn await_failure() -> ! {
    loop {
        std::thread::park();
    }
}

fn listen(path: &std::path::Path) -> Result<UnixListener> {
    UnixListener::bind(path).with_context(|| format!("listen on {}", path.display()))
}

/// A panic ends the process, so no lock is ever seen poisoned.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Supervisor {
    fn build(launch: Launch, homes: Homes, rootless: bool) -> Result<Self> {
        let Launch {
            lab,
            options,
            folder,
            ..
        } = launch;
        namespace::mount_proc()?;
        namespace::mount_tmpfs(&folder.inside(), "mode=0700")?;
        hosts::publish_names(&lab, &folder)?;
        // Its thread must start while this one is still in the caller's network namespace.
        let relay = options
            .controller
            .map(|address| control_plane::Relay::start(address, &lab, &folder))
            .transpose()?;

        let mut notes = homes.notes.clone();
        let storage = || {
            let cgroups = Cgroups::create(&lab, &folder, homes)?;
            Ok((Disks::create(&lab, &folder, &cgroups, rootless)?, cgroups))
        };
        let ((disks, cgroups), network) =
            side_by_side(storage, || Network::build(&lab, &options, &folder))?;
        let controller = match relay {
            Some(relay) => relay.connect(&network).map(|()| None)?,
            None => control_plane::start(&lab, &options, &network, &folder)?,
        };
        notes.extend(network.note.clone());
        notes.extend(disks.check_capacity(&lab, options.probes_disks)?);
        let disks = disks.govern(&lab)?;

        let (lab, started) = (Mutex::new(lab), Moment::now());
        let supervisor = Self {
            lab,
            options,
            folder,
            rootless,
            network,
            disks,
            cgroups,
            controller,
            job: Mutex::default(),
            notes,
            started,
        };
        supervisor.start_host_commands()?;
        Ok(supervisor)
    }

    fn lab(&self) -> RealLab {
        lock(&self.lab).clone()
    }

    fn describe(&self) -> Description {
        let lab = self.lab();
        let delay = if self.network.plan.uses_netem() {
            "netem"
        } else {
            "delay line"
        };
        let mechanisms = Mechanisms {
            rootless: self.rootless,
            switch: lab.switch,
            datapath: self.network.kind,
            disks: self.disks.mechanism().map(Into::into),
            delay: lab.is_ever_impaired().then(|| delay.into()),
        };
        Description {
            lab,
            options: self.options.clone(),
            mechanisms,
            notes: self.notes.clone(),
            age: Moment::now().since(self.started),
        }
    }
}
