//! Runs the lab's workload: a worker on each host, agents if the routing wants them, the tracker
//! here, and the timeline of events beside it.

use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use testbed_controller::policy::Routing;
use testbed_units::{Bytes, Moment};
use testbed_workloads::WorkerHost;
use testbed_workloads::job::Layout;
use testbed_workloads::tracker::{Progress, Tracker};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::control_plane::agent_socket;
use super::{Supervisor, listen, traffic};
use crate::BadInput;
use crate::experiment::RunResult;
use crate::lab::protocol::{Channel, Stream};
use crate::linux::process::own_program;
use crate::topology::{Event, Happening, HostId, Lab};

/// Ends the run with a cause.
type Alarm = UnboundedSender<anyhow::Error>;

impl Supervisor {
    pub(super) fn run_job(self: &Arc<Self>, caller: &Channel) -> Result<RunResult> {
        let lab = self.lab();
        let layout = Layout {
            sort: lab.workload.context("the lab has no workload")?,
            hosts: lab.hosts.len(),
            seed: self.options.seed,
        };
        lab.check_room_for(&layout).map_err(BadInput)?;
        self.check_memory_for(&layout)?;

        let (alarm, mut alarms) = unbounded_channel();
        let tracker = self.start_processes(&lab, layout, &alarm)?;
        // Background traffic ends when `job_lasts` is closed.
        let (job_lasts, job_watch) = UnixStream::pair()?;
        let mut timeline = Some((lab.events.clone(), Arc::new(job_watch)));
        let on_progress = |progress| {
            let _ = caller.report(progress);
            match (progress, timeline.take_if(|_| progress != Progress::WritingInput)) {
                (Progress::Verifying, _) => drop(job_lasts.shutdown(std::net::Shutdown::Both)),
                (_, Some((events, job))) => {
                    self.in_background(&alarm, move |lab, alarm| lab.play(events, &job, alarm))
                }
                _ => {}
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(async {
            tokio::select! {
                outcome = tracker.run(on_progress) => outcome,
                Some(why) = alarms.recv() => Err(why),
            }
        })?;
        let placements = match self.controller.as_ref().filter(|_| self.uses_agents(&lab)) {
            Some(controller) => Some(controller.placements()?),
            None => None,
        };
        let frames_lost = self.network.datapath.health()?.frames_lost;
        Ok(RunResult::new(self.describe(), &outcome, placements.as_deref(), frames_lost))
    }

    fn uses_agents(&self, lab: &Lab) -> bool {
        self.controller.is_some()
            && Routing::named(&lab.routing).is_some_and(|routing| routing.uses_agents)
    }

    /// Disks live in memory, and each reducer holds its whole partition there too.
    fn check_memory_for(&self, layout: &Layout) -> Result<()> {
        let stored: Bytes = layout.bytes_stored().into_iter().sum();
        let working = (0..layout.hosts).map(|host| layout.memory_needed(HostId(host))).sum();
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
            "the job stores {stored} on disks that live in memory, and this machine has room for {room}; shrink the job"
        );
        Ok(())
    }

    fn start_processes(&self, lab: &Lab, layout: Layout, alarm: &Alarm) -> Result<Tracker> {
        let folder = self.folder.inside().join("job");
        fs::create_dir(&folder).context("a lab runs its workload once")?;
        let (worker_socket, api_socket) = (folder.join("workers"), folder.join("api"));
        let mut tracker = Tracker {
            layout,
            hosts: Vec::new(),
            workers: listen(&worker_socket)?,
            api: listen(&api_socket)?,
        };
        for (id, host) in lab.host_ids().zip(&lab.hosts) {
            let log = folder.join(format!("tasktracker-{}.log", host.name));
            File::create(&log)?;
            let mut worker = own_program(&["internal", "worker"]);
            worker.arg(&worker_socket).arg(id.0.to_string());
            let (name, alarm) = (host.name.clone(), alarm.clone());
            self.spawn_on(id, worker, move |code| {
                drop(alarm.send(anyhow!("the worker on {name} ended with code {code}")))
            })?;
            if self.uses_agents(lab) {
                // If an agent dies, its host's traffic is hashed, and the share placed in advance shows it.
                let mut agent = own_program(&["internal", "agent"]);
                agent.arg(host.ip().to_string()).args([
                    &log,
                    &api_socket,
                    &agent_socket(&self.folder),
                ]);
                self.spawn_on(id, agent, drop)?;
            }
            let storage = self.disks.storage_of(id).clone();
            tracker
                .hosts
                .push((host.name.clone(), WorkerHost { address: host.ip(), storage, log }));
        }
        Ok(tracker)
    }

    fn in_background(
        self: &Arc<Self>,
        alarm: &Alarm,
        work: impl FnOnce(&Arc<Self>, &Alarm) -> Result<()> + Send + 'static,
    ) {
        let (supervisor, own_alarm) = (self.clone(), alarm.clone());
        let run = move || work(&supervisor, &own_alarm).or_else(|why| own_alarm.send(why));
        if let Err(error) = std::thread::Builder::new().spawn(run) {
            let _ = alarm.send(anyhow!(error).context("start a thread"));
        }
    }

    /// An event that fails ends the run: it would not be the experiment that was asked for.
    fn play(
        self: &Arc<Self>,
        events: Vec<Event>,
        job: &Arc<UnixStream>,
        alarm: &Alarm,
    ) -> Result<()> {
        let start = Moment::now();
        for Event { at, happening } in events {
            if traffic::hangs_up_within(job, (start + at).since(Moment::now())) {
                break;
            }
            match happening {
                Happening::Link(changes) => self.change_links(&changes),
                Happening::Disk(disk, change) => self.change_disk(disk, change),
                Happening::Traffic { from, to, rate, lasting } => {
                    let (stream, job) = (Stream { from, to, rate, lasting }, job.clone());
                    self.in_background(alarm, move |lab, _| {
                        traffic::send(&lab.lab(), &lab.network, stream, &job).map(drop)
                    });
                    Ok(())
                }
                Happening::Command(host, line) => {
                    let (alarm, failure) = (
                        alarm.clone(),
                        format!("the command {line:?} of the event at {at:?} ended with code"),
                    );
                    self.start_shell(host, &line, move |code| {
                        if code != 0 {
                            let _ = alarm.send(anyhow!("{failure} {code}"));
                        }
                    })
                }
            }
            .with_context(|| format!("the event at {at:?}"))?;
        }
        Ok(())
    }
}
