//! Which task starts where, and when. Jobs are served in order of arrival, or share the slots.
//! Reducers wait for maps, but a map never needs a reducer's slot, so there can be no deadlock.
//!
//! The schedule does no I/O and reads no clock: it is given the time and the finished tasks, and
//! returns dispatches. The tracker and the simulation can therefore share it.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::HostId;

use crate::engine::{ReducerPlacement, Scheduler, round_up};
use crate::job::{Task, TaskKind};
use crate::layout::{Layout, ReducerPlacer};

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
    running_reduces: Vec<Task>,
    /// Tasks that have finished, and wait for a heartbeat to report them.
    unreported: Vec<Task>,
    next_heartbeat: Duration,
    /// Maps whose split is here. Another holder may have taken some.
    local_maps: BTreeSet<Task>,
    /// Reducers that may start, and wait for a slot here.
    waiting_reduces: BTreeSet<Task>,
}

impl HostState {
    fn running_reduces_of(&self, job: usize) -> usize {
        let running = self.running_reduces.iter();
        running.filter(|task| task.job == job).count()
    }
}

#[derive(Default)]
struct JobState {
    running_maps: usize,
    running_reduces: usize,
    maps_done: usize,
    tasks_left: usize,
    has_released_reduces: bool,
    /// When the job last started a map beside its split, or else when it arrived.
    last_local_map: Duration,
    ended: Option<Duration>,
}

/// The first of each job's tasks in a set whose tasks are all of one kind.
fn first_of_each_job(tasks: &BTreeSet<Task>) -> impl Iterator<Item = Task> {
    std::iter::successors(tasks.first().copied(), |task| {
        let next_job = Task::map(task.job + 1, 0);
        tasks.range(next_job..).next().copied()
    })
}

pub struct Schedule<'a> {
    layout: &'a Layout,
    hosts: Vec<HostState>,
    /// The jobs that have arrived.
    jobs: Vec<JobState>,
    jobs_done: usize,
    waiting_maps: BTreeSet<Task>,
    placer: ReducerPlacer<'a>,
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
            placer: ReducerPlacer::new(layout),
        }
    }

    /// Notes that a task has finished. That takes effect at its host's next heartbeat.
    pub fn on_done(&mut self, task: Task, host: HostId) {
        self.hosts[host.0].unreported.push(task);
    }

    /// Notes that a reducer has fetched its part of one more map's output.
    pub fn on_segment_fetched(&mut self, reduce: Task) {
        self.placer.on_segment_fetched(reduce);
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
            self.admit_next_job(arrival);
        }

        let reporting = self.take_heartbeats(now);
        let mut dispatches = Vec::new();
        for &host in &reporting {
            self.collect_finished_tasks(host, now, &mut dispatches);
        }
        // Every host has its pick of local splits before any split is read from another host.
        for &host in &reporting {
            self.start_local_maps(host, now, &mut dispatches);
        }
        for &host in &reporting {
            if self.layout.engine.remote_reads {
                self.start_remote_maps(host, now, &mut dispatches);
            }
            self.start_reduces(host, &mut dispatches);
        }
        dispatches
    }

    fn next_arrival(&self) -> Option<Duration> {
        let next_job = self.layout.jobs.get(self.jobs.len())?;
        Some(next_job.arrival + self.layout.engine.job_start)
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

    fn admit_next_job(&mut self, arrival: Duration) {
        let job = self.jobs.len();
        for map in self.layout.maps(job) {
            self.waiting_maps.insert(map);
            for holder in self.layout.holders_of_split(map) {
                self.hosts[holder.0].local_maps.insert(map);
            }
        }
        self.jobs.push(JobState {
            tasks_left: self.layout.maps(job).count() + self.layout.reducers(job).count(),
            last_local_map: arrival,
            ..JobState::default()
        });
        self.release_reduces(job);
    }

    /// Lets a job's reducers start, as soon as enough of its maps are done.
    fn release_reduces(&mut self, index: usize) {
        let engine = &self.layout.engine;
        let maps = self.layout.jobs[index].map_count() as f64;
        let mut maps_needed = maps * engine.slow_start.0;
        if engine.reducer_placement == ReducerPlacement::NetworkAware {
            // Only a finished map tells how large the partitions are.
            maps_needed = maps_needed.max(1.0).min(maps);
        }
        let job = &mut self.jobs[index];
        if job.has_released_reduces || (job.maps_done as f64) < maps_needed {
            return;
        }
        job.has_released_reduces = true;
        let hosts = self.placer.place(index);
        for (reduce, host) in self.layout.reducers(index).zip(hosts) {
            self.hosts[host.0].waiting_reduces.insert(reduce);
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
                job.running_maps -= 1;
                host.running_maps -= 1;
                out.push(Dispatch::Announce {
                    map: task,
                    host: id,
                });
                self.release_reduces(task.job);
            } else {
                job.running_reduces -= 1;
                host.running_reduces.retain(|&running| running != task);
                self.placer.on_reducer_ended(task);
            }
        }
    }

    /// The task that gets a free slot. `candidates` has one of each job, in order of arrival.
    fn choose(&self, mut candidates: impl Iterator<Item = Task>) -> Option<Task> {
        match self.layout.engine.scheduler {
            Scheduler::Fifo => candidates.next(),
            Scheduler::Fair => candidates.min_by_key(|&task| self.running_like(task)),
        }
    }

    /// How many tasks of the same job and kind are running.
    fn running_like(&self, task: Task) -> usize {
        let job = &self.jobs[task.job];
        if task.kind == TaskKind::Map {
            job.running_maps
        } else {
            job.running_reduces
        }
    }

    fn start_local_maps(&mut self, id: HostId, now: Duration, out: &mut Vec<Dispatch>) {
        let engine = &self.layout.engine;
        let mut starts_left = engine.map_slots - self.hosts[id.0].running_maps;
        if engine.delay_scheduling {
            starts_left = self.starts_allowed(starts_left);
        }
        while starts_left > 0
            && let Some(task) = self.choose(first_of_each_job(&self.hosts[id.0].local_maps))
        {
            self.hosts[id.0].local_maps.remove(&task);
            if self.waiting_maps.contains(&task) {
                starts_left -= 1;
                self.jobs[task.job].last_local_map = now;
                self.occupy_map_slot(task, id);
                out.push(Dispatch::start_locally(task, id));
            }
        }
    }

    fn may_read_remotely(&self, job: usize, now: Duration) -> bool {
        let engine = &self.layout.engine;
        !engine.delay_scheduling || now >= self.jobs[job].last_local_map + engine.heartbeat
    }

    fn start_remote_maps(&mut self, id: HostId, now: Duration, out: &mut Vec<Dispatch>) {
        let free_slots = self.layout.engine.map_slots - self.hosts[id.0].running_maps;
        for _ in 0..self.starts_allowed(free_slots) {
            let waiting = first_of_each_job(&self.waiting_maps);
            let ready = waiting.filter(|map| self.may_read_remotely(map.job, now));
            let Some(task) = self.choose(ready) else {
                break;
            };
            self.occupy_map_slot(task, id);
            out.push(Dispatch::Start {
                task,
                host: id,
                source: self.nearest_holder(task, id),
            });
        }
    }

    fn occupy_map_slot(&mut self, map: Task, id: HostId) {
        self.waiting_maps.remove(&map);
        self.hosts[id.0].running_maps += 1;
        self.jobs[map.job].running_maps += 1;
        self.placer.on_map_started(map, id);
    }

    fn start_reduces(&mut self, id: HostId, out: &mut Vec<Dispatch>) {
        let free_slots = self.layout.engine.reduce_slots - self.hosts[id.0].running_reduces.len();
        for _ in 0..self.starts_allowed(free_slots) {
            let Some(task) = self.next_reducer(&self.hosts[id.0]) else {
                break;
            };
            let host = &mut self.hosts[id.0];
            host.waiting_reduces.remove(&task);
            host.running_reduces.push(task);
            self.jobs[task.job].running_reduces += 1;
            out.push(Dispatch::start_locally(task, id));
        }
    }

    fn next_reducer(&self, host: &HostState) -> Option<Task> {
        let limit = self.layout.engine.reduce_slots_of_one_job();
        let waiting = first_of_each_job(&host.waiting_reduces);
        self.choose(waiting.filter(|task| host.running_reduces_of(task.job) < limit))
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
