//! Which task starts where, and when. Pure: the time and finished tasks in, decisions out. Jobs are
//! served in order of arrival.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::HostId;

use crate::engine::round_up;
use crate::job::{Task, TaskKind};
use crate::layout::Layout;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dispatch {
    /// A map reads its split from `source`. For a reducer that is `host` too.
    Start {
        task: Task,
        host: HostId,
        source: HostId,
    },
    /// A map's output can be fetched.
    Announce { map: Task, host: HostId },
}

#[derive(Default)]
struct Host {
    running_maps: usize,
    running_reduces: usize,
    /// Finished, and waiting for a heartbeat.
    unreported: Vec<Task>,
    next_heartbeat: Duration,
    /// Maps whose split is here. Another holder may have taken some.
    local_maps: VecDeque<Task>,
    reduces: BTreeSet<Task>,
}

#[derive(Clone, Default)]
struct Job {
    maps_done: usize,
    tasks_left: usize,
    has_started_reduces: bool,
    ended: Option<Duration>,
}

pub struct Schedule<'a> {
    layout: &'a Layout,
    hosts: Vec<Host>,
    /// Those that have arrived.
    jobs: Vec<Job>,
    jobs_done: usize,
    waiting_maps: BTreeSet<Task>,
}

impl<'a> Schedule<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        let host = |id| Host {
            next_heartbeat: layout.first_heartbeat(id),
            ..Host::default()
        };
        let hosts = layout.cluster.hosts().map(host).collect();
        Self {
            layout,
            hosts,
            jobs: Vec::new(),
            jobs_done: 0,
            waiting_maps: BTreeSet::new(),
        }
    }

    pub fn on_done(&mut self, task: Task, host: HostId) {
        self.hosts[host.0].unreported.push(task);
    }

    /// When each job was known to be done, once all are.
    pub fn ends(&self) -> Option<Vec<Duration>> {
        (self.jobs_done == self.layout.jobs.len())
            .then(|| self.jobs.iter().flat_map(|job| job.ended).collect())
    }

    /// When [`Self::step`] is next due, even if no task ends.
    pub fn next_step(&self) -> Option<Duration> {
        let beats = self.hosts.iter().map(|host| host.next_heartbeat);
        let is_idle = self.jobs_done == self.jobs.len();
        let beat = beats
            .min()
            .filter(|_| !is_idle && !self.layout.engine.heartbeat.is_zero());
        self.layout
            .jobs
            .get(self.jobs.len())
            .map(|job| job.arrival)
            .into_iter()
            .chain(beat)
            .min()
    }

    /// `now` counts from the start of the run.
    pub fn step(&mut self, now: Duration) -> Vec<Dispatch> {
        while let Some(job) = self
            .layout
            .jobs
            .get(self.jobs.len())
            .filter(|job| job.arrival <= now)
        {
            // Between jobs nobody asks for steps, and the beats that were missed then must not start tasks.
            let period = self.layout.engine.heartbeat;
            if self.jobs_done == self.jobs.len() && !period.is_zero() {
                for host in &mut self.hosts {
                    host.next_heartbeat +=
                        round_up(job.arrival.saturating_sub(host.next_heartbeat), period);
                }
            }
            self.admit(self.jobs.len());
        }
        let engine = &self.layout.engine;
        let mut beating = Vec::new();
        for (id, host) in self.layout.cluster.hosts().zip(&mut self.hosts) {
            if host.next_heartbeat <= now {
                let overdue = now - host.next_heartbeat + Duration::from_nanos(1);
                host.next_heartbeat += if engine.heartbeat.is_zero() {
                    Duration::ZERO
                } else {
                    round_up(overdue, engine.heartbeat)
                };
            } else if !engine.out_of_band || host.unreported.is_empty() {
                continue;
            }
            beating.push(id);
        }
        let mut decisions = Vec::new();
        beating
            .iter()
            .for_each(|&host| self.hear(host, now, &mut decisions));
        // Every host has its pick of local splits before any is read from afar.
        beating
            .iter()
            .for_each(|&host| self.start_local_maps(host, &mut decisions));
        beating
            .iter()
            .for_each(|&host| self.start_others(host, &mut decisions));
        decisions
    }

    fn admit(&mut self, job: usize) {
        for map in self.layout.maps(job) {
            self.waiting_maps.insert(map);
            for holder in self.layout.holders_of_split(map) {
                self.hosts[holder.0].local_maps.push_back(map);
            }
        }
        let tasks_left = self.layout.maps(job).count() + self.layout.reduces(job).count();
        self.jobs.push(Job {
            tasks_left,
            ..Job::default()
        });
        self.release_reduces(job);
    }

    fn release_reduces(&mut self, index: usize) {
        let needed = self.layout.jobs[index].maps() as f64 * self.layout.engine.slow_start.0;
        let job = &mut self.jobs[index];
        if job.maps_done as f64 >= needed && !std::mem::replace(&mut job.has_started_reduces, true)
        {
            for reduce in self.layout.reduces(index) {
                self.hosts[self.layout.home(reduce).0]
                    .reduces
                    .insert(reduce);
            }
        }
    }

    fn hear(&mut self, host: HostId, now: Duration, decisions: &mut Vec<Dispatch>) {
        for task in std::mem::take(&mut self.hosts[host.0].unreported) {
            let job = &mut self.jobs[task.job];
            job.tasks_left -= 1;
            if job.tasks_left == 0 {
                job.ended = Some(now);
                self.jobs_done += 1;
            }
            if task.kind == TaskKind::Map {
                job.maps_done += 1;
                self.hosts[host.0].running_maps -= 1;
                decisions.push(Dispatch::Announce { map: task, host });
                self.release_reduces(task.job);
            } else {
                self.hosts[host.0].running_reduces -= 1;
            }
        }
    }

    fn start_local_maps(&mut self, id: HostId, decisions: &mut Vec<Dispatch>) {
        let host = &mut self.hosts[id.0];
        while host.running_maps < self.layout.engine.map_slots
            && let Some(task) = host.local_maps.pop_front()
        {
            if self.waiting_maps.remove(&task) {
                host.running_maps += 1;
                decisions.push(Dispatch::Start {
                    task,
                    host: id,
                    source: id,
                });
            }
        }
    }

    /// As in Hadoop, one heartbeat starts at most one remote map and one reducer.
    fn start_others(&mut self, id: HostId, decisions: &mut Vec<Dispatch>) {
        let (layout, host) = (self.layout, &mut self.hosts[id.0]);
        let engine = &layout.engine;
        let most = if engine.heartbeat.is_zero() {
            usize::MAX
        } else {
            1
        };
        let remote = if engine.remote_reads {
            (engine.map_slots - host.running_maps).min(most)
        } else {
            0
        };
        for task in std::iter::from_fn(|| self.waiting_maps.pop_first()).take(remote) {
            let is_far =
                |holder: &HostId| layout.cluster.racks[holder.0] != layout.cluster.racks[id.0];
            let source = layout
                .holders_of_split(task)
                .into_iter()
                .min_by_key(is_far)
                .unwrap_or(id);
            host.running_maps += 1;
            decisions.push(Dispatch::Start {
                task,
                host: id,
                source,
            });
        }
        let reduces = (engine.reduce_slots - host.running_reduces).min(most);
        for task in std::iter::from_fn(|| host.reduces.pop_first()).take(reduces) {
            host.running_reduces += 1;
            decisions.push(Dispatch::Start {
                task,
                host: id,
                source: id,
            });
        }
    }
}
