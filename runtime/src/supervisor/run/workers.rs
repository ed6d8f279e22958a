//! The processes of a built-in workload: a worker and an agent on each host, and the workers'
//! tracker in the supervisor.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow};
use nix::unistd::Pid;
use testbed_agents::Watched;
use testbed_labfile::tiers;
use testbed_units::{AnnounceMode, HostId};
use testbed_workloads::tracker::{ActivePhases, Tracker};
use testbed_workloads::{BlockList, Reach, WorkerHost, Workload};
use tokio::sync::watch;

use crate::linux::process::own_program;
use crate::linux::unix_socket::listen;
use crate::registry::LabFolder;
use crate::supervisor::alarm::Alarm;
use crate::supervisor::emulation::{Emulation, EngineLine};

/// Where the engine has its sockets and logs.
struct EngineFolder(PathBuf);

impl EngineFolder {
    fn of(lab: &LabFolder) -> Self {
        Self(lab.inside().join("job"))
    }

    fn worker_socket(&self) -> PathBuf {
        self.0.join("workers")
    }

    /// The tracker's HTTP API.
    fn api_socket(&self) -> PathBuf {
        self.0.join("api")
    }

    fn block_list_of(&self, host: &str) -> PathBuf {
        self.0.join(format!("blocks-{host}"))
    }

    fn log_of(&self, host: &str) -> PathBuf {
        self.0.join(format!("tasktracker-{host}.log"))
    }
}

pub struct Workers {
    pub tracker: Tracker,
    pub processes: Vec<Pid>,
}

impl Workers {
    /// The workers wait until the tracker is run.
    pub fn start(
        emulation: &Emulation,
        workload: &Workload,
        board: ActivePhases,
        alarm: &Alarm,
    ) -> Result<Self> {
        let lab = &emulation.lab;
        let folder = EngineFolder::of(&emulation.folder);
        fs::create_dir(&folder.0).context("a lab runs its workload once")?;
        let (reach, followed_reach) = watch::channel(vec![Reach::Reachable; lab.hosts.len()]);
        let alarm = alarm.clone();
        let engine = emulation.engine.get_or_init(|| EngineLine { reach, alarm });
        let mut tracker = Tracker {
            reach: followed_reach,
            board,
            workload: workload.clone(),
            cluster: tiers::cluster(lab),
            seed: emulation.options.seed,
            hosts: Vec::new(),
            workers: listen(&folder.worker_socket())?,
            api: listen(&folder.api_socket())?,
        };

        let mut processes = Vec::new();
        for (id, host) in lab.worker_ids().zip(lab.workers()) {
            processes.push(start_worker(emulation, id, &engine.alarm)?);
            tracker.hosts.push(WorkerHost {
                name: host.name.clone(),
                address: host.ip(),
                storage: emulation.disks.storage_of(id).clone(),
                log: folder.log_of(&host.name),
                blocks: BlockList::create(folder.block_list_of(&host.name))?,
            });
        }
        Ok(Self { tracker, processes })
    }
}

/// Gives a host that has booted again its worker and its agent, if it had those.
pub fn restart_worker(emulation: &Emulation, host: HostId) -> Result<()> {
    let Some(engine) = emulation.engine.get() else {
        return Ok(());
    };
    start_worker(emulation, host, &engine.alarm)?;
    if let Some(announcing) = mode_of_agents(emulation) {
        start_agent(emulation, host, announcing)?;
    }
    Ok(())
}

/// The worker's log starts out empty, since what an earlier one says is no longer true.
fn start_worker(emulation: &Emulation, host: HostId, alarm: &Alarm) -> Result<Pid> {
    let folder = EngineFolder::of(&emulation.folder);
    let name = emulation.lab.hosts[host.0].name.clone();
    File::create(folder.log_of(&name))?;
    let mut command = own_program(&["internal", "worker"]);
    command.stdin(Stdio::null());
    command.arg(folder.worker_socket()).arg(host.0.to_string());
    let alarm = alarm.clone();
    let process = emulation.hosts.spawn_own(host, command, move |code| {
        alarm.raise(anyhow!("the worker on {name} ended with code {code}"));
    })?;
    emulation.hosts.note_stops(host, process);
    Ok(process)
}

/// Returns the agent on each host, or none at all if the routing listens to none.
pub fn start_agents(emulation: &Emulation) -> Result<Vec<Pid>> {
    let Some(announcing) = mode_of_agents(emulation) else {
        return Ok(emulation.socket_agents.clone());
    };
    let starter = emulation.agent_starter();
    starter.start_on_all(|host| start_agent(emulation, host, announcing))
}

/// `None` if the engine's agents do not run. The user's own take their place.
fn mode_of_agents(emulation: &Emulation) -> Option<AnnounceMode> {
    let mode = emulation.control_plane.announce_mode();
    mode.filter(|_| !emulation.lab.has_socket_agents())
}

fn start_agent(emulation: &Emulation, host: HostId, announcing: AnnounceMode) -> Result<Pid> {
    let folder = EngineFolder::of(&emulation.folder);
    let watched = Watched::BuiltInEngine {
        log: folder.log_of(&emulation.lab.hosts[host.0].name),
        job_tracker: folder.api_socket(),
        announcing,
    };
    emulation.agent_starter().start_watching(host, watched)
}
