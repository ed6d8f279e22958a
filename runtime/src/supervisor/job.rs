//! Runs the lab's workload: a worker on each host, agents if the routing wants them, the tracker
//! here, and the timeline and the monitor beside it.

use std::fs::{self, File};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use testbed_controller::policy::Routing;
use testbed_controller::server::Controller;
use testbed_labfile::{BadInput, EventAction, RealLab, tiers};
use testbed_units::{Bytes, HostId, Moment};
use testbed_workloads::job::{Task, TaskKind};
use testbed_workloads::journal::{Journal, Phase, Span};
use testbed_workloads::layout::Footprint;
use testbed_workloads::tracker::{Progress, Tracker};
use testbed_workloads::{WorkerHost, Workload};
use tokio::sync::mpsc::unbounded_channel;

use super::control_plane::agent_socket;
use super::disks::Regime;
use super::monitor::{Monitor, Processes};
use super::timeline::Alarm;
use super::{Supervisor, listen, lock};
use crate::linux::process::own_program;
use crate::protocol::Channel;
use crate::recording::Recording;

impl Supervisor {
    pub(super) fn run_job(self: &Arc<Self>, caller: &Channel) -> Result<Recording> {
        let lab = self.lab();
        let workload = lab.workload.clone().context("the lab has no workload")?;
        let footprints = workload
            .layout(tiers::cluster(&lab), self.options.seed)
            .footprints();
        lab.check_room_for(&footprints).map_err(BadInput)?;
        self.check_memory_for(&footprints)?;

        let controller = self
            .controller
            .as_ref()
            .filter(|_| self.routing(&lab).is_some_and(Routing::places_flows));
        // The first request for a history starts it.
        controller.map(Controller::history).transpose()?;
        let (alarm, mut alarms) = unbounded_channel();
        let is_built_in = !matches!(workload, Workload::Command { .. });
        let (tracker, processes) = is_built_in
            .then(|| self.start_processes(&lab, &workload, &alarm))
            .transpose()?
            .unzip();
        let (job_lasts, job_watch) = UnixStream::pair()?;
        let (mut job_watch, mut monitor, mut observations) = (Some(job_watch), None, None);
        let regime = |regime| {
            if is_built_in {
                self.disks.set_regime(regime)
            } else {
                Ok(())
            }
        };
        let on_progress = |progress| {
            let _ = caller.report(progress);
            if let Progress::Running(_) = progress {
                let Some(job) = job_watch.take() else {
                    return Ok(());
                };
                regime(Regime::Backstop)?;
                let processes = processes.clone().unwrap_or_default();
                monitor = Some(Monitor::start(self, &processes)?);
                let mut in_sight = lock(&self.job);
                (in_sight.started, in_sight.processes) = (Some(Moment::now()), processes);
                self.start_timeline(job, &alarm);
                return Ok(());
            }
            if let Some(monitor) = monitor.take() {
                observations = Some(monitor.stop()?);
                job_lasts.shutdown(Shutdown::Both)?;
            }
            regime(Regime::Lifted)
        };
        let work = async {
            match &workload {
                Workload::Command { hosts, line } => {
                    self.run_command(&lab, hosts, line, on_progress).await
                }
                _ => tracker.context("no tracker")?.run(on_progress).await,
            }
        };
        let journal = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(async {
                tokio::select! {
                    journal = work => journal,
                    Some(why) = alarms.recv() => Err(why),
                }
            })?;
        let history = controller.map(Controller::history).transpose()?;
        let was_disturbed = lock(&self.job).was_disturbed;
        // Rules that have changed since say nothing of the paths that transfers took.
        let links_changed = was_disturbed
            || lab
                .events
                .iter()
                .any(|event| matches!(event.action, EventAction::Link(_)));
        let paths = if links_changed {
            Vec::new()
        } else {
            self.paths_of(&lab, &journal.transfers)?
        };
        Ok(Recording {
            journal,
            observations: observations.context("no samples")?,
            history,
            paths,
            was_disturbed,
        })
    }

    /// `None` under another controller.
    fn routing(&self, lab: &RealLab) -> Option<&'static Routing> {
        self.controller
            .as_ref()
            .and(super::control_plane::built_in_routing(lab))
    }

    /// Disks live in memory, and so do the tasks' buffers.
    fn check_memory_for(&self, footprints: &[Footprint]) -> Result<()> {
        let stored: Bytes = footprints.iter().map(|host| host.stored).sum();
        let working = footprints.iter().map(|host| host.memory).sum();
        let meminfo = fs::read_to_string("/proc/meminfo")?;
        let line = meminfo
            .lines()
            .find_map(|line| line.strip_prefix("MemAvailable:"))
            .context("read /proc/meminfo")?;
        let available = Bytes(line.trim_end_matches("kB").trim().parse::<u64>()? * 1024);
        let tmpfs = nix::sys::statvfs::statvfs(&self.folder.inside())?;
        let room = Bytes(tmpfs.blocks_available() * tmpfs.fragment_size())
            .min(available.saturating_sub(working));
        ensure!(
            stored <= room,
            "the job stores {stored} on disks that live in memory, and this machine has room for {room}; shrink the job, or use \"data: sized\""
        );
        Ok(())
    }

    fn start_processes(
        &self,
        lab: &RealLab,
        workload: &Workload,
        alarm: &Alarm,
    ) -> Result<(Tracker, Processes)> {
        let folder = self.folder.inside().join("job");
        fs::create_dir(&folder).context("a lab runs its workload once")?;
        let (worker_socket, api_socket) = (folder.join("workers"), folder.join("api"));
        let mut tracker = Tracker {
            board: lock(&self.job).board.clone(),
            workload: workload.clone(),
            cluster: tiers::cluster(lab),
            seed: self.options.seed,
            hosts: Vec::new(),
            workers: listen(&worker_socket)?,
            api: listen(&api_socket)?,
        };
        let mut processes = Processes::default();
        for (id, host) in lab.host_ids().zip(&lab.hosts) {
            let log = folder.join(format!("tasktracker-{}.log", host.name));
            File::create(&log)?;
            let mut worker = own_program(&["internal", "worker"]);
            worker.arg(&worker_socket).arg(id.0.to_string());
            let (name, alarm) = (host.name.clone(), alarm.clone());
            processes
                .workers
                .push(self.spawn_on(id, worker, move |code| {
                    drop(alarm.send(anyhow!("the worker on {name} ended with code {code}")))
                })?);
            if let Some(watch) = self.routing(lab).and_then(|routing| routing.agents) {
                // If an agent dies, the job goes on, and the share of transfers that were detected shows it.
                let mut agent = own_program(&["internal", "agent"]);
                agent.arg(serde_json::to_string(&testbed_agents::Setup {
                    watched: testbed_agents::Watched::BuiltInEngine {
                        log: log.clone(),
                        job_tracker: api_socket.clone(),
                    },
                    address: host.ip(),
                    speed: lab.speed,
                    announcing: watch,
                    controller: agent_socket(&self.folder),
                })?);
                processes.agents.push(self.spawn_on(id, agent, drop)?);
            }
            let storage = self.disks.storage_of(id).clone();
            tracker.hosts.push(WorkerHost {
                name: host.name.clone(),
                address: host.ip(),
                storage,
                log,
            });
        }
        Ok((tracker, processes))
    }

    async fn run_command(
        &self,
        lab: &RealLab,
        hosts: &[HostId],
        line: &str,
        mut on_progress: impl FnMut(Progress) -> Result<()>,
    ) -> Result<Journal> {
        on_progress(Progress::Running(0))?;
        let (mut journal, (ending, mut ends)) = (
            Journal {
                started: Moment::now(),
                ..Journal::default()
            },
            unbounded_channel(),
        );
        for (index, &host) in hosts.iter().enumerate() {
            let (task, started, ending) = (
                Task {
                    job: 0,
                    kind: TaskKind::Command,
                    index,
                },
                Moment::now(),
                ending.clone(),
            );
            self.start_shell(host, line, move |code| {
                let (bytes, late) = Default::default();
                let _ = ending.send((
                    code,
                    Span {
                        task,
                        host,
                        phase: Phase::Run,
                        started,
                        ended: Moment::now(),
                        bytes,
                        late,
                    },
                ));
            })?;
        }
        while journal.spans.len() < hosts.len() {
            let (code, span) = ends.recv().await.context("no command is left")?;
            let name = &lab.hosts[span.host.0].name;
            ensure!(
                code == 0,
                "the command on {name} ended with code {code}; --logs DIR keeps what it printed"
            );
            journal.spans.push(span);
            on_progress(Progress::Running(
                (journal.spans.len() * 100 / hosts.len()) as u8,
            ))?;
        }
        journal.ended = Moment::now();
        on_progress(Progress::Verifying).map(|()| journal)
    }
}
