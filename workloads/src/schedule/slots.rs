//! Which waiting task gets a slot that is free.

use std::collections::BTreeSet;

use testbed_units::HostId;

use super::state::{HostState, Schedule};
use crate::engine::Scheduler;
use crate::job::{Task, TaskKind};

/// The first of each job's tasks in a set whose tasks are all of one kind.
fn first_of_each_job(tasks: &BTreeSet<Task>) -> impl Iterator<Item = Task> {
    std::iter::successors(tasks.first().copied(), |task| {
        let next_job = Task::map(task.job + 1, 0);
        tasks.range(next_job..).next().copied()
    })
}

impl Schedule<'_> {
    pub(super) fn fill_slots(&mut self, reporting: &[HostId]) {
        // Every host has its pick of local splits before any split is read from another host.
        for &host in reporting {
            self.start_local_maps(host);
        }
        for &host in reporting {
            if self.layout.engine.remote_reads {
                self.start_remote_maps(host);
            }
            self.start_reduces(host);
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

    fn start_local_maps(&mut self, id: HostId) {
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
                self.jobs[task.job].last_local_map = self.now;
                self.start(task, id, id);
            }
        }
    }

    fn may_read_remotely(&self, job: usize) -> bool {
        let engine = &self.layout.engine;
        !engine.delay_scheduling || self.now >= self.jobs[job].last_local_map + engine.heartbeat
    }

    fn start_remote_maps(&mut self, id: HostId) {
        let free_slots = self.layout.engine.map_slots - self.hosts[id.0].running_maps;
        for _ in 0..self.starts_allowed(free_slots) {
            let waiting = first_of_each_job(&self.waiting_maps);
            let ready = waiting.filter(|map| self.may_read_remotely(map.job));
            let Some(task) = self.choose(ready) else {
                break;
            };
            let source = self.nearest(&self.holders_left(task), id);
            self.start(task, id, source);
        }
    }

    fn start_reduces(&mut self, id: HostId) {
        let free_slots = self.layout.engine.reduce_slots - self.hosts[id.0].running_reduces.len();
        for _ in 0..self.starts_allowed(free_slots) {
            let Some(task) = self.next_reducer(&self.hosts[id.0]) else {
                break;
            };
            self.start(task, id, id);
        }
    }

    fn next_reducer(&self, host: &HostState) -> Option<Task> {
        let waiting = first_of_each_job(&host.waiting_reduces);
        self.choose(waiting.filter(|&task| self.has_slot_for(task, host)))
    }

    pub(super) fn has_slot_for(&self, task: Task, host: &HostState) -> bool {
        let engine = &self.layout.engine;
        if task.kind == TaskKind::Map {
            return host.running_maps < engine.map_slots;
        }
        let running = &host.running_reduces;
        let of_its_job = running.iter().filter(|other| other.job == task.job);
        running.len() < engine.reduce_slots && of_its_job.count() < engine.reduce_slots_of_one_job()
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

    /// The first of `holders` on the reader's rack, or else the first of all. There must be one.
    pub(super) fn nearest(&self, holders: &[HostId], reader: HostId) -> HostId {
        let cluster = &self.layout.cluster;
        let is_near = |holder: &&HostId| cluster.share_rack(**holder, reader);
        *holders.iter().find(is_near).unwrap_or(&holders[0])
    }
}
