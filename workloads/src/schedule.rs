//! Which task starts where, and when. Jobs are served in order of arrival.
//!
//! The schedule does no I/O and reads no clock: it is given the time and the finished tasks, and
//! returns dispatches. The tracker and the simulation can therefore share it.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::HostId;

use crate::engine::round_up;
use crate::job::{Task, TaskKind};
use crate::layout::Layout;

/// Something that the schedule wants done now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dispatch {
    /// `host` starts the task. A map reads its split from `source`. For a reducer, that is `host`.
    Start {
        task: Task,
        host: HostId,
        source: HostId,
    },
    /// A map's output can be fetched from `host`.
    Announce { map: Task, host: HostId },
}

impl Dispatch {
    fn start_locally(task: Task, host: HostId) -> Self {
        Self::Start {
            task,
            host,
            source: host,
        }
    }
}

#[derive(Default)]
struct HostState {
    running_maps: usize,
    running_reduces: usize,
    /// Tasks that have finished, and wait for a heartbeat to report them.
    unreported: Vec<Task>,
    next_heartbeat: Duration,
    /// Maps whose split is here. Another holder may have taken some.
    local_maps: VecDeque<Task>,
    /// Reducers that may start, and wait for a slot here.
    waiting_reduces: BTreeSet<Task>,
}

#[derive(Default)]
struct JobState {
    maps_done: usize,
    tasks_left: usize,
    has_released_reduces: bool,
    ended: Option<Duration>,
}

pub struct Schedule<'a> {
    layout: &'a Layout,
    hosts: Vec<HostState>,
    /// The jobs that have arrived.
    jobs: Vec<JobState>,
    jobs_done: usize,
    waiting_maps: BTreeSet<Task>,
}

impl<'a> Schedule<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        let idle_host = |id| HostState {
            next_heartbeat: layout.first_heartbeat(id),
            ..HostState::default()
        };
        Self {
            layout,
            hosts: layout.cluster.hosts().map(idle_host).collect(),
            jobs: Vec::new(),
            jobs_done: 0,
            waiting_maps: BTreeSet::new(),
        }
    }

    /// Notes that a task has finished. That takes effect at its host's next heartbeat.
    pub fn on_done(&mut self, task: Task, host: HostId) {
        self.hosts[host.0].unreported.push(task);
    }

    /// When each job was known to be done. It is `None` until all of them are.
    pub fn ends(&self) -> Option<Vec<Duration>> {
        if self.jobs_done != self.layout.jobs.len() {
            return None;
        }
        Some(self.jobs.iter().filter_map(|job| job.ended).collect())
    }

    /// When [`Self::step`] is next due, even if no task ends.
    pub fn next_step(&self) -> Option<Duration> {
        let arrival = self.next_arrival();
        if self.is_idle() || self.layout.engine.heartbeat.is_zero() {
            return arrival;
        }
        let heartbeats = self.hosts.iter().map(|host| host.next_heartbeat);
        heartbeats.chain(arrival).min()
    }

    /// Admits the jobs and handles the heartbeats that are due. `now` counts from the start of the
    /// run.
    pub fn step(&mut self, now: Duration) -> Vec<Dispatch> {
        while let Some(arrival) = self.next_arrival()
            && arrival <= now
        {
            if self.is_idle() {
                self.skip_heartbeats_before(arrival);
            }
            self.admit_next_job();
        }

        let reporting = self.take_heartbeats(now);
        let mut dispatches = Vec::new();
        for &host in &reporting {
            self.collect_finished_tasks(host, now, &mut dispatches);
        }
        // Every host has its pick of local splits before any split is read from another host.
        for &host in &reporting {
            self.start_local_maps(host, &mut dispatches);
        }
        for &host in &reporting {
            if self.layout.engine.remote_reads {
                self.start_remote_maps(host, &mut dispatches);
            }
            self.start_reduces(host, &mut dispatches);
        }
        dispatches
    }

    fn next_arrival(&self) -> Option<Duration> {
        let next_job = self.layout.jobs.get(self.jobs.len())?;
        Some(next_job.arrival)
    }

    /// Whether every job that has arrived is done.
    fn is_idle(&self) -> bool {
        self.jobs_done == self.jobs.len()
    }

    /// Nobody asks for steps between jobs. The heartbeats that were missed then must not start the
    /// next job's tasks.
    fn skip_heartbeats_before(&mut self, arrival: Duration) {
        let period = self.layout.engine.heartbeat;
        if period.is_zero() {
            return;
        }
        for host in &mut self.hosts {
            let behind = arrival.saturating_sub(host.next_heartbeat);
            host.next_heartbeat += round_up(behind, period);
        }
    }

    fn admit_next_job(&mut self) {
        let job = self.jobs.len();
        for map in self.layout.maps(job) {
            self.waiting_maps.insert(map);
            for holder in self.layout.holders_of_split(map) {
                self.hosts[holder.0].local_maps.push_back(map);
            }
        }
        self.jobs.push(JobState {
            tasks_left: self.layout.maps(job).count() + self.layout.reducers(job).count(),
            ..JobState::default()
        });
        self.release_reduces(job);
    }

    /// Lets a job's reducers start, as soon as enough of its maps are done.
    fn release_reduces(&mut self, index: usize) {
        let maps_needed =
            self.layout.jobs[index].map_count() as f64 * self.layout.engine.slow_start.0;
        let job = &mut self.jobs[index];
        if job.has_released_reduces || (job.maps_done as f64) < maps_needed {
            return;
        }
        job.has_released_reduces = true;
        for reduce in self.layout.reducers(index) {
            let home = self.layout.home(reduce);
            self.hosts[home.0].waiting_reduces.insert(reduce);
        }
    }

    /// Returns the hosts that send a heartbeat now, and sets the time of their next one.
    fn take_heartbeats(&mut self, now: Duration) -> Vec<HostId> {
        let engine = &self.layout.engine;
        let mut reporting = Vec::new();
        for (id, host) in self.layout.cluster.hosts().zip(&mut self.hosts) {
            let is_due = host.next_heartbeat <= now;
            if is_due && !engine.heartbeat.is_zero() {
                // The extra nanosecond puts the next heartbeat after `now`, and never at it.
                let overdue = now - host.next_heartbeat + Duration::from_nanos(1);
                host.next_heartbeat += round_up(overdue, engine.heartbeat);
            }
            let sends_extra = engine.out_of_band && !host.unreported.is_empty();
            if is_due || sends_extra {
                reporting.push(id);
            }
        }
        reporting
    }

    fn collect_finished_tasks(&mut self, id: HostId, now: Duration, out: &mut Vec<Dispatch>) {
        for task in std::mem::take(&mut self.hosts[id.0].unreported) {
            let host = &mut self.hosts[id.0];
            let job = &mut self.jobs[task.job];
            job.tasks_left -= 1;
            if job.tasks_left == 0 {
                job.ended = Some(now);
                self.jobs_done += 1;
            }
            if task.kind == TaskKind::Map {
                job.maps_done += 1;
                host.running_maps -= 1;
                out.push(Dispatch::Announce {
                    map: task,
                    host: id,
                });
                self.release_reduces(task.job);
            } else {
                host.running_reduces -= 1;
            }
        }
    }

    fn start_local_maps(&mut self, id: HostId, out: &mut Vec<Dispatch>) {
        let host = &mut self.hosts[id.0];
        while host.running_maps < self.layout.engine.map_slots
            && let Some(task) = host.local_maps.pop_front()
        {
            let was_waiting = self.waiting_maps.remove(&task);
            if was_waiting {
                host.running_maps += 1;
                out.push(Dispatch::start_locally(task, id));
            }
        }
    }

    fn start_remote_maps(&mut self, id: HostId, out: &mut Vec<Dispatch>) {
        let free_slots = self.layout.engine.map_slots - self.hosts[id.0].running_maps;
        for _ in 0..self.starts_allowed(free_slots) {
            let Some(task) = self.waiting_maps.pop_first() else {
                break;
            };
            self.hosts[id.0].running_maps += 1;
            out.push(Dispatch::Start {
                task,
                host: id,
                source: self.nearest_holder(task, id),
            });
        }
    }

    fn start_reduces(&mut self, id: HostId, out: &mut Vec<Dispatch>) {
        let free_slots = self.layout.engine.reduce_slots - self.hosts[id.0].running_reduces;
        for _ in 0..self.starts_allowed(free_slots) {
            let host = &mut self.hosts[id.0];
            let Some(task) = host.waiting_reduces.pop_first() else {
                break;
            };
            host.running_reduces += 1;
            out.push(Dispatch::start_locally(task, id));
        }
    }

    /// As in Hadoop, one heartbeat starts at most one remote map and one reducer. An engine without
    /// a heartbeat period fills all free slots at once.
    fn starts_allowed(&self, free_slots: usize) -> usize {
        if self.layout.engine.heartbeat.is_zero() {
            free_slots
        } else {
            free_slots.min(1)
        }
    }

    /// The first holder of the map's split on the reader's rack, or else the first of all.
    fn nearest_holder(&self, map: Task, reader: HostId) -> HostId {
        let cluster = &self.layout.cluster;
        let mut holders = self.layout.holders_of_split(map).into_iter();
        let on_same_rack = holders.find(|&holder| cluster.share_rack(holder, reader));
        on_same_rack.unwrap_or_else(|| self.layout.home(map))
    }
}
