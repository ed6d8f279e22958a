//! One step of the schedule: jobs arrive, hosts report what they have finished, and get more to do.

use std::time::Duration;

use testbed_units::HostId;

use super::state::{Dispatch, JobState, Presence, Schedule};
use crate::engine::{ReducerPlacement, round_up};
use crate::job::{Task, TaskKind};

impl Schedule<'_> {
    /// Notes that a task has finished. That takes effect at its host's next heartbeat.
    pub fn on_done(&mut self, task: Task, host: HostId) {
        self.hosts[host.0].unreported.push(task);
    }

    /// Notes that the reducer on `host` has fetched its part of one more map's output.
    pub fn on_segment_fetched(&mut self, reduce: Task, host: HostId, map: Task) {
        if let Some(running) = self.running.get_mut(&(reduce, host)) {
            running.has_fetched[map.index] = true;
            self.placer.on_segment_fetched(reduce);
        }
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
        let mut heartbeat = None;
        if !self.is_idle() && !self.layout.engine.heartbeat.is_zero() {
            heartbeat = self.hosts.iter().map(|host| host.next_heartbeat).min();
        }
        let times = [
            self.next_arrival(),
            heartbeat,
            self.next_timeout(),
            self.next_straggler(),
        ];
        times.into_iter().flatten().min()
    }

    /// Admits the jobs and handles the heartbeats that are due. `now` counts from the start of the
    /// run.
    pub fn step(&mut self, now: Duration) -> Vec<Dispatch> {
        self.now = now;
        while let Some(arrival) = self.next_arrival()
            && arrival <= now
        {
            if self.is_idle() {
                self.skip_heartbeats_before(arrival);
            }
            self.admit_next_job(arrival);
        }
        self.give_up_on_silent_hosts();

        let reporting = self.take_heartbeats();
        for &host in &reporting {
            for task in std::mem::take(&mut self.hosts[host.0].unreported) {
                self.finish(task, host);
            }
        }
        self.fill_slots(&reporting);
        self.back_up_stragglers(&reporting);
        std::mem::take(&mut self.dispatches)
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
        self.jobs.push(JobState {
            last_local_map: arrival,
            ..JobState::default()
        });
        for map in self.layout.maps(job) {
            self.queue_map(map);
        }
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
        if job.has_released_reduces || (job.outputs.len() as f64) < maps_needed {
            return;
        }
        job.has_released_reduces = true;
        let hosts = self.placer.place(index);
        for (reduce, host) in self.layout.reducers(index).zip(hosts) {
            self.queue_reducer(reduce, host);
        }
    }

    /// Returns the hosts whose heartbeat is heard now, and sets the time of each host's next one.
    fn take_heartbeats(&mut self) -> Vec<HostId> {
        let engine = &self.layout.engine;
        let mut reporting = Vec::new();
        for (id, host) in self.layout.cluster.hosts().zip(&mut self.hosts) {
            let is_due = host.next_heartbeat <= self.now;
            if is_due && !engine.heartbeat.is_zero() {
                // The extra nanosecond puts the next heartbeat after now, and never at it.
                let overdue = self.now - host.next_heartbeat + Duration::from_nanos(1);
                host.next_heartbeat += round_up(overdue, engine.heartbeat);
            }
            let sends_extra = engine.out_of_band && !host.unreported.is_empty();
            if (is_due || sends_extra) && host.presence == Presence::Heard {
                reporting.push(id);
            }
        }
        reporting
    }

    /// The first attempt at a task that is reported wins.
    fn finish(&mut self, task: Task, host: HostId) {
        let Some(running) = self.free_slot(task, host) else {
            return;
        };
        let time = self.now.saturating_sub(self.working_since(&running));
        self.note_winner(running.attempt);
        self.kill_rivals_of(running.attempt);

        let job = &mut self.jobs[task.job];
        if task.kind == TaskKind::Map {
            job.finished_maps.count += 1;
            job.finished_maps.total_time += time;
            job.last_map_end = self.now;
            let map = running.attempt;
            job.outputs.insert(map, host);
            self.dispatches.push(Dispatch::Announce { map, host });
            self.release_reduces(task.job);
        } else {
            job.finished_reduces.count += 1;
            job.finished_reduces.total_time += time;
            self.placer.on_reducer_ended(task);
        }
        if self.has_all_output(task.job) {
            self.end_job(task.job);
        }
    }

    fn has_all_output(&self, index: usize) -> bool {
        let job = &self.jobs[index];
        match self.layout.reducers(index).count() {
            0 => job.outputs.len() == self.layout.jobs[index].map_count(),
            reducers => job.finished_reduces.count == reducers,
        }
    }

    /// A map may still be making an output again that its last reducer turned out to have.
    fn end_job(&mut self, index: usize) {
        let running = self.running.keys().copied();
        for (task, host) in Vec::from_iter(running.filter(|(task, _)| task.job == index)) {
            self.kill(task, host);
        }
        for map in self.layout.maps(index) {
            self.waiting_maps.remove(&map);
            self.stranded_maps.remove(&map);
        }
        self.jobs[index] = JobState {
            ended: Some(self.now),
            ..JobState::default()
        };
        self.jobs_done += 1;
    }
}
