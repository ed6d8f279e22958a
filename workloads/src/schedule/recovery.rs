//! What happens when a host falls silent, is given up as lost, and comes back.
//!
//! A lost host's running tasks go back to the queue. So do its finished maps, but only once a
//! reducer needs their output. Finished reducers have their output in the replicated file system.

use std::time::Duration;

use testbed_units::HostId;

use super::state::{Dispatch, Presence, Schedule};
use crate::job::{Task, TaskKind};

impl Schedule<'_> {
    /// Notes that the host's heartbeats no longer arrive.
    pub fn on_silent(&mut self, host: HostId, now: Duration) {
        let presence = &mut self.hosts[host.0].presence;
        if *presence == Presence::Heard {
            *presence = Presence::SilentSince(now);
        }
    }

    /// Notes that they arrive. A host that was not given up goes on as if nothing had happened.
    pub fn on_heard(&mut self, host: HostId) {
        let before = std::mem::replace(&mut self.hosts[host.0].presence, Presence::Heard);
        if before == Presence::Lost {
            self.dispatches.push(Dispatch::Back(host));
            self.move_waiting_tasks();
        }
    }

    /// Takes the host for lost, without waiting for its timeout.
    pub fn give_up_on(&mut self, host: HostId, now: Duration) {
        if self.is_lost(host) {
            return;
        }
        self.now = now;
        self.hosts[host.0].presence = Presence::Lost;
        self.requeue_attempts_that_need(host);
        self.withdraw_outputs_on(host);
        // This comes last, so that no attempt fails of it before it is known to be killed.
        self.dispatches.push(Dispatch::Lost(host));
        self.move_waiting_tasks();
        for job in 0..self.jobs.len() {
            self.requeue_needed_maps(job);
        }
    }

    /// A map that has waited in vain for any host that has its split. The jobs cannot end then.
    pub fn hopeless_map(&self) -> Option<Task> {
        let patience = self.layout.engine.patience;
        let mut stranded = self.stranded_maps.iter();
        let (&map, _) = stranded.find(|&(_, &since)| since + patience <= self.now)?;
        Some(map)
    }

    /// When the next silent host is given up, or the next stranded map.
    pub(super) fn next_timeout(&self) -> Option<Duration> {
        let patience = self.layout.engine.patience;
        let of_maps = self.stranded_maps.values().map(|&since| since + patience);
        let hosts = self.layout.cluster.hosts();
        let of_hosts = hosts.filter_map(|host| self.timeout_of(host));
        of_hosts.chain(of_maps).min()
    }

    /// The timeout counts from the first heartbeat that can be missed.
    fn timeout_of(&self, host: HostId) -> Option<Duration> {
        let engine = &self.layout.engine;
        match self.hosts[host.0].presence {
            Presence::SilentSince(since) => Some(since + engine.host_timeout.max(engine.heartbeat)),
            Presence::Heard | Presence::Lost => None,
        }
    }

    pub(super) fn give_up_on_silent_hosts(&mut self) {
        for host in self.layout.cluster.hosts() {
            if self.timeout_of(host).is_some_and(|due| due <= self.now) {
                self.give_up_on(host, self.now);
            }
        }
    }

    /// Those are the attempts that run on the host, or that read their split from it.
    fn requeue_attempts_that_need(&mut self, lost: HostId) {
        let mut doomed = Vec::new();
        for (&(task, host), running) in &self.running {
            if host == lost || running.source == lost {
                doomed.push((task, host));
            }
        }
        for (task, host) in doomed {
            self.kill(task, host);
            if self.hosts_running(task).next().is_some() {
                continue;
            }
            if task.kind == TaskKind::Map {
                self.queue_map(task);
            } else {
                self.queue_reducer(task, host);
            }
        }
    }

    fn withdraw_outputs_on(&mut self, host: HostId) {
        for index in 0..self.jobs.len() {
            // Without reducers, what the maps put out is the job's output.
            if self.layout.reducers(index).next().is_none() {
                continue;
            }
            let outputs = &mut self.jobs[index].outputs;
            let on_host = outputs.extract_if(.., |_, &mut holder| holder == host);
            for (attempt, _) in Vec::from_iter(on_host) {
                self.note_attempt(attempt);
                self.jobs[index].lost_outputs.insert(attempt.task);
                self.dispatches.push(Dispatch::Kill { attempt, host });
            }
        }
    }

    /// Queues all tasks anew whose hosts may have come or gone.
    fn move_waiting_tasks(&mut self) {
        let mut maps = std::mem::take(&mut self.waiting_maps);
        maps.extend(self.stranded_maps.keys());
        for map in maps {
            self.queue_map(map);
        }
        for host in self.layout.cluster.hosts() {
            for reduce in std::mem::take(&mut self.hosts[host.0].waiting_reduces) {
                self.queue_reducer(reduce, host);
            }
        }
    }

    fn requeue_needed_maps(&mut self, job: usize) {
        for map in std::mem::take(&mut self.jobs[job].lost_outputs) {
            if self.is_output_needed(map) {
                self.queue_map(map);
            } else {
                self.jobs[job].lost_outputs.insert(map);
            }
        }
    }

    fn is_output_needed(&self, map: Task) -> bool {
        let is_of_job = |task: &Task| task.job == map.job && task.kind == TaskKind::Reduce;
        let mut waiting = self.hosts.iter().flat_map(|host| &host.waiting_reduces);
        let running = self.running.values();
        let mut reducers = running.filter(|running| is_of_job(&running.attempt.task));
        !self.jobs[map.job].has_released_reduces
            || waiting.any(is_of_job)
            || reducers.any(|reducer| !reducer.has_fetched[map.index])
    }
}
