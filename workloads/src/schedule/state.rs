//! What the schedule knows of hosts, jobs and attempts, and how an attempt starts and ends.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::HostId;

use crate::job::{Attempt, Task, TaskKind};
use crate::layout::{Layout, ReducerPlacer};

/// Something that the schedule wants done now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dispatch {
    /// `host` starts the attempt. A map reads its split from `source`. For a reducer, that is
    /// `host`.
    Start {
        attempt: Attempt,
        host: HostId,
        source: HostId,
    },
    /// A map's output can be fetched from `host`.
    Announce { map: Attempt, host: HostId },
    /// The attempt is to stop. If it is a finished map, its output is no longer offered.
    Kill { attempt: Attempt, host: HostId },
    /// A map on this host has been overtaken by its backup, so replicas had better go elsewhere.
    Slow(HostId),
    /// Nobody is to wait for this host, or to send it anything.
    Lost(HostId),
    /// A lost host takes part again. It has its splits and blocks, and no output of maps.
    Back(HostId),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Presence {
    #[default]
    Heard,
    SilentSince(Duration),
    Lost,
}

#[derive(Default)]
pub(super) struct HostState {
    pub presence: Presence,
    /// Whether a map here has been overtaken by its backup.
    pub is_slow: bool,
    pub running_maps: usize,
    pub running_reduces: Vec<Task>,
    /// Tasks that have finished, and wait for a heartbeat to report them.
    pub unreported: Vec<Task>,
    pub next_heartbeat: Duration,
    /// Maps whose split is here. Another holder may have taken some.
    pub local_maps: BTreeSet<Task>,
    /// Reducers that may start, and wait for a slot here.
    pub waiting_reduces: BTreeSet<Task>,
}

/// The tasks of one kind that a job has finished.
#[derive(Clone, Copy, Default)]
pub(super) struct Finished {
    pub count: usize,
    pub total_time: Duration,
}

#[derive(Default)]
pub(super) struct JobState {
    pub running_maps: usize,
    pub running_reduces: usize,
    pub finished_maps: Finished,
    pub finished_reduces: Finished,
    /// The maps whose output can be fetched, and where.
    pub outputs: BTreeMap<Attempt, HostId>,
    /// The maps whose output is lost, and that no reducer has needed since.
    pub lost_outputs: BTreeSet<Task>,
    pub has_released_reduces: bool,
    /// When the job last started a map beside its split, or else when it arrived.
    pub last_local_map: Duration,
    /// When a map of the job last finished.
    pub last_map_end: Duration,
    pub ended: Option<Duration>,
}

/// An attempt that has a slot.
pub(super) struct Running {
    pub attempt: Attempt,
    pub source: HostId,
    pub started: Duration,
    /// For a reducer, whether it has its part of each map's output.
    pub has_fetched: Vec<bool>,
}

pub struct Schedule<'a> {
    pub(super) layout: &'a Layout,
    /// The time of the latest step.
    pub(super) now: Duration,
    pub(super) hosts: Vec<HostState>,
    /// The jobs that have arrived.
    pub(super) jobs: Vec<JobState>,
    pub(super) jobs_done: usize,
    pub(super) waiting_maps: BTreeSet<Task>,
    /// The maps that wait for a lost host, since no other has their split, and since when.
    pub(super) stranded_maps: BTreeMap<Task, Duration>,
    /// No host runs two attempts at one task at once.
    pub(super) running: BTreeMap<(Task, HostId), Running>,
    pub(super) placer: ReducerPlacer<'a>,
    /// What the next step is to return.
    pub(super) dispatches: Vec<Dispatch>,
    /// How many attempts a task has had. This leaves out those that have only had one, and kept it.
    attempt_counts: BTreeMap<Task, u32>,
    /// The number of the attempt that has finished a task last, if that is not its first.
    later_winners: BTreeMap<Task, u32>,
}

impl<'a> Schedule<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        let idle_host = |id| HostState {
            next_heartbeat: layout.first_heartbeat(id),
            ..HostState::default()
        };
        Self {
            layout,
            now: Duration::ZERO,
            hosts: layout.cluster.hosts().map(idle_host).collect(),
            jobs: Vec::new(),
            jobs_done: 0,
            waiting_maps: BTreeSet::new(),
            stranded_maps: BTreeMap::new(),
            running: BTreeMap::new(),
            placer: ReducerPlacer::new(layout),
            dispatches: Vec::new(),
            attempt_counts: BTreeMap::new(),
            later_winners: BTreeMap::new(),
        }
    }

    /// Whether the job's result rests on this attempt. Ask once all jobs are done.
    pub fn has_won(&self, attempt: Attempt) -> bool {
        let winner = self.later_winners.get(&attempt.task);
        attempt.number == winner.copied().unwrap_or(0)
    }

    pub(super) fn note_winner(&mut self, attempt: Attempt) {
        if attempt.number > 0 {
            self.later_winners.insert(attempt.task, attempt.number);
        }
    }

    /// The hosts on which the task is running.
    pub(super) fn hosts_running(&self, task: Task) -> impl Iterator<Item = HostId> {
        let on_any_host = (task, HostId(0))..=(task, HostId(usize::MAX));
        self.running.range(on_any_host).map(|(&(_, host), _)| host)
    }

    /// Call this before a task gets another attempt than `attempt`.
    pub(super) fn note_attempt(&mut self, attempt: Attempt) {
        let count = self.attempt_counts.entry(attempt.task).or_default();
        *count = (*count).max(attempt.number + 1);
    }

    pub(super) fn start(&mut self, task: Task, id: HostId, source: HostId) {
        let number = self.attempt_counts.get(&task).copied().unwrap_or(0);
        let attempt = Attempt { task, number };
        if number > 0 {
            self.note_attempt(attempt);
        }

        let host = &mut self.hosts[id.0];
        let job = &mut self.jobs[task.job];
        let mut has_fetched = Vec::new();
        if task.kind == TaskKind::Map {
            host.running_maps += 1;
            job.running_maps += 1;
            self.waiting_maps.remove(&task);
            self.placer.on_map_started(task, id);
        } else {
            host.waiting_reduces.remove(&task);
            host.running_reduces.push(task);
            job.running_reduces += 1;
            has_fetched.resize(self.layout.jobs[task.job].map_count(), false);
        }
        let running = Running {
            attempt,
            source,
            started: self.now,
            has_fetched,
        };
        self.running.insert((task, id), running);
        self.dispatches.push(Dispatch::Start {
            attempt,
            host: id,
            source,
        });
    }

    /// Returns the attempt that had the slot, unless it is gone already.
    pub(super) fn free_slot(&mut self, task: Task, id: HostId) -> Option<Running> {
        let running = self.running.remove(&(task, id))?;
        let host = &mut self.hosts[id.0];
        let job = &mut self.jobs[task.job];
        if task.kind == TaskKind::Map {
            host.running_maps -= 1;
            job.running_maps -= 1;
        } else {
            host.running_reduces.retain(|&other| other != task);
            job.running_reduces -= 1;
        }
        Some(running)
    }

    pub(super) fn kill(&mut self, task: Task, host: HostId) {
        if let Some(Running { attempt, .. }) = self.free_slot(task, host) {
            self.hosts[host.0].unreported.retain(|&other| other != task);
            self.note_attempt(attempt);
            self.dispatches.push(Dispatch::Kill { attempt, host });
        }
    }

    /// The holders of a map's split that are not lost.
    pub(super) fn holders_left(&self, map: Task) -> Vec<HostId> {
        let mut holders = self.layout.holders_of_split(map);
        holders.retain(|holder| self.hosts[holder.0].presence != Presence::Lost);
        holders
    }

    pub(super) fn queue_map(&mut self, map: Task) {
        let holders = self.layout.holders_of_split(map);
        for holder in &holders {
            self.hosts[holder.0].local_maps.insert(map);
        }
        if holders.iter().all(|&holder| self.is_lost(holder)) {
            self.stranded_maps.entry(map).or_insert(self.now);
        } else {
            self.stranded_maps.remove(&map);
            self.waiting_maps.insert(map);
        }
    }

    /// If the wanted host is lost, the reducer goes to the one that has the fewest others.
    pub(super) fn queue_reducer(&mut self, reduce: Task, wanted: HostId) {
        let mut host = wanted;
        if self.is_lost(wanted) {
            let reducers_on = |id: &HostId| {
                let host = &self.hosts[id.0];
                host.running_reduces.len() + host.waiting_reduces.len()
            };
            let left = self.layout.cluster.hosts().filter(|&id| !self.is_lost(id));
            host = left.min_by_key(reducers_on).unwrap_or(wanted);
        }
        self.hosts[host.0].waiting_reduces.insert(reduce);
    }

    pub fn is_lost(&self, host: HostId) -> bool {
        self.hosts[host.0].presence == Presence::Lost
    }
}
