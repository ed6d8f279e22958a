//! Watches the user's programs during the timed part of a run: whether they get their CPU, whether
//! one is stopped, and whether they live in emulated time. It also keeps their hosts' quotas right.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, anyhow};
use nix::sys::stat::fstat;
use nix::time::ClockId;
use nix::unistd::Pid;
use testbed_labfile::incident::Incident;
use testbed_units::{HostId, Moment};

use super::reach::Reach;
use super::starvation::Starvation;
use super::threads_of_process::Threads;
use crate::linux::cgroup::cpu_period_at;
use crate::linux::load::{self, ProcessState, ProcessUse};
use crate::linux::process;
use crate::recording::Strain;
use crate::supervisor::cpu_account::ThreadUse;
use crate::supervisor::emulation::Emulation;
use crate::supervisor::processes::{is_started_by_hand, lineage, place_of};

const SHORTEST_PERIOD: Duration = Duration::from_millis(30);
/// The period is at least this many times the CPU time of a look.
const LOOK_COST_RATIO: u32 = 50;

/// A process that ends between two looks loses its time since the first of them.
#[derive(Default)]
pub struct ProgramFindings {
    /// The CPU time of each program, by the words that name it.
    totals: BTreeMap<String, Duration>,
    /// The user time of all processes of the lab.
    pub user_time: Duration,
    pub strains: Vec<Strain>,
    /// The CPU time of watching.
    pub cost: Duration,
}

impl ProgramFindings {
    /// The program that has used the most, and how much that is.
    pub fn busiest(&self) -> Option<(String, Duration)> {
        let (name, &time) = self.totals.iter().max_by_key(|&(_, time)| time)?;
        Some((name.clone(), time))
    }

    pub fn total_time(&self) -> Duration {
        self.totals.values().sum()
    }
}

pub struct ProgramWatcher {
    /// Dropping this stops the thread.
    keep_going: mpsc::Sender<()>,
    thread: JoinHandle<Result<ProgramFindings>>,
}

impl ProgramWatcher {
    pub fn start(emulation: &Arc<Emulation>) -> Result<Self> {
        let lab = &emulation.lab;
        let mut hosts_by_namespace = HashMap::new();
        for (id, site) in lab.host_ids().zip(&emulation.network.sites.hosts) {
            hosts_by_namespace.insert(fstat(&site.namespace)?.st_ino, id);
        }
        let mut watch = Watch {
            hosts_by_namespace,
            emulation: emulation.clone(),
            processes: HashMap::new(),
            reach: lab.slows_programs().then(|| Reach::new(lab.speed)),
            starvation: Starvation::new(emulation)?,
            findings: ProgramFindings::default(),
        };
        // The first look only takes the readings from which the others count.
        watch.look_at_processes(Duration::from_nanos(1))?;
        watch.findings = ProgramFindings::default();

        let (keep_going, stop) = mpsc::channel();
        let thread = std::thread::Builder::new().name("programs".into());
        let thread = thread.spawn(move || watch.until_stopped(&stop))?;
        Ok(Self { keep_going, thread })
    }

    pub fn stop(self) -> Result<ProgramFindings> {
        drop(self.keep_going);
        let ended = self.thread.join();
        ended.map_err(|_| anyhow!("the watcher of programs failed"))?
    }
}

/// Where a process of the lab's programs runs.
struct Origin {
    host: HostId,
    /// Such as `in the service worker` or `on h1`.
    place: String,
}

impl Origin {
    fn name_for(&self, process: &ProcessUse) -> String {
        format!("{} {}", process.name, self.place)
    }
}

#[derive(Default)]
struct Watched {
    /// `None` for any other process.
    origin: Option<Origin>,
    user_time: Duration,
    system_time: Duration,
    threads: Threads,
}

struct Watch {
    emulation: Arc<Emulation>,
    /// By the inode of their network namespace.
    hosts_by_namespace: HashMap<u64, HostId>,
    processes: HashMap<i32, Watched>,
    /// `None` unless the lab slows its programs.
    reach: Option<Reach>,
    starvation: Starvation,
    findings: ProgramFindings,
}

impl Watch {
    fn until_stopped(mut self, stop: &mpsc::Receiver<()>) -> Result<ProgramFindings> {
        process::make_thread_punctual();
        // Looks that keep step with the quotas all find the threads equally far into their waits.
        let step = cpu_period_at(self.emulation.lab.speed);
        let mut from = Moment::now();
        let mut due = from;
        let mut period = SHORTEST_PERIOD;
        for looks in 1.. {
            while due.since(from) < period {
                due = due + step;
            }
            let wait = due.since(Moment::now());
            let is_last = stop.recv_timeout(wait) != Err(RecvTimeoutError::Timeout);
            let until = Moment::now();
            let uses = self.look_at_processes(until.since(from))?;
            let strain = self.starvation.weigh(&self.emulation, &uses, from, until);
            self.findings.strains.extend(strain);
            self.findings.cost = ClockId::CLOCK_THREAD_CPUTIME_ID.now()?.into();
            if is_last {
                break;
            }
            from = until;
            period = SHORTEST_PERIOD.max(self.findings.cost / looks * LOOK_COST_RATIO);
        }
        Ok(self.findings)
    }

    /// Returns what the threads of each host have done in the `length` since the last look.
    fn look_at_processes(&mut self, length: Duration) -> Result<HashMap<HostId, Vec<ThreadUse>>> {
        let all = load::processes_in_namespace()?;
        let mut earlier = std::mem::take(&mut self.processes);
        let mut uses: HashMap<HostId, Vec<ThreadUse>> = HashMap::new();
        for (&pid, found) in &all {
            let mut process = earlier.remove(&pid).unwrap_or_default();
            // One that the supervisor has only just forked is on no host yet.
            if process.origin.is_none() {
                process.origin = self.origin_of(pid, &all);
            }
            self.tally(&mut process, found);
            if let Some(origin) = &process.origin {
                self.note_incidents(pid, found, origin, length);
                let of_threads = process.threads.look(pid, found.threads, length);
                uses.entry(origin.host).or_default().extend(of_threads);
            }
            self.processes.insert(pid, process);
        }
        Ok(uses)
    }

    /// A process that has made a network namespace of its own is on its parent's host.
    fn origin_of(&self, pid: i32, all: &HashMap<i32, ProcessUse>) -> Option<Origin> {
        // The monitor knows enough of the lab's workers and agents.
        if self.emulation.hosts.is_own(Pid::from_raw(pid)) || is_started_by_hand(pid, all) {
            return None;
        }
        let host_of = |pid| {
            let namespace = fs::metadata(format!("/proc/{pid}/ns/net")).ok()?;
            self.hosts_by_namespace.get(&namespace.ino()).copied()
        };
        let host = lineage(pid, all).find_map(host_of)?;
        let on_host = || format!("on {}", self.emulation.lab.hosts[host.0].name);
        let place = place_of(pid, all).unwrap_or_else(on_host);
        Some(Origin { host, place })
    }

    fn tally(&mut self, process: &mut Watched, found: &ProcessUse) {
        let as_user = found.user_time.saturating_sub(process.user_time);
        let in_kernel = found.system_time.saturating_sub(process.system_time);
        process.user_time = found.user_time;
        process.system_time = found.system_time;
        self.findings.user_time += as_user;
        if let Some(origin) = &process.origin {
            let total = self.findings.totals.entry(origin.name_for(found));
            *total.or_default() += as_user + in_kernel;
        }
    }

    fn note_incidents(&mut self, pid: i32, found: &ProcessUse, origin: &Origin, length: Duration) {
        let journal = &self.emulation.journal;
        let signaller = &self.emulation.hosts.signaller;
        if found.state == ProcessState::Stopped && !signaller.has_stopped(Pid::from_raw(pid)) {
            journal.note_once(Incident::ProcessStopped(origin.host));
        }
        let is_asleep = found.state == ProcessState::Asleep;
        if let Some(reach) = &mut self.reach
            && let Some(why) = reach.look_at(pid, is_asleep, length)
        {
            journal.note_once(Incident::KeepsRealTime {
                program: origin.name_for(found),
                why: why.into(),
            });
        }
    }
}
