//! Gives a task that takes much longer than its peers a second attempt, called its *backup*.
//!
//! Backups only get the slots that no waiting task wants.

use std::time::Duration;

use testbed_units::HostId;

use super::state::{Dispatch, Running, Schedule};
use crate::job::{Attempt, Task, TaskKind};

/// A straggler has run this many times as long as its finished peers did on average.
const STRAGGLER_FACTOR: f64 = 1.5;

impl Schedule<'_> {
    /// A reducer cannot end before the last map has, so its time counts from then.
    pub(super) fn working_since(&self, running: &Running) -> Duration {
        let task = running.attempt.task;
        if task.kind == TaskKind::Map {
            return running.started;
        }
        running.started.max(self.jobs[task.job].last_map_end)
    }

    /// When the attempt becomes a straggler. That is not known until half of its peers are done.
    fn straggles_from(&self, running: &Running) -> Option<Duration> {
        let task = running.attempt.task;
        let job = &self.jobs[task.job];
        let sizes = &self.layout.jobs[task.job];
        let (finished, peers) = if task.kind == TaskKind::Map {
            (job.finished_maps, sizes.map_count())
        } else {
            (job.finished_reduces, sizes.reducers)
        };
        let has_backup = self.hosts_running(task).count() > 1;
        // A reducer's backup would have to fetch everything anew.
        let lacks_input = task.kind == TaskKind::Reduce && job.outputs.len() < sizes.map_count();
        if 2 * finished.count < peers || has_backup || lacks_input {
            return None;
        }
        let mean = finished.total_time / finished.count as u32;
        Some(self.working_since(running) + mean.mul_f64(STRAGGLER_FACTOR))
    }

    pub(super) fn next_straggler(&self) -> Option<Duration> {
        if !self.layout.engine.speculation {
            return None;
        }
        let times = self.running.values().flat_map(|it| self.straggles_from(it));
        times.filter(|&time| time > self.now).min()
    }

    pub(super) fn back_up_stragglers(&mut self, reporting: &[HostId]) {
        if !self.layout.engine.speculation {
            return;
        }
        let mut stragglers = Vec::new();
        for (&(_, host), running) in &self.running {
            let from = self.straggles_from(running);
            if from.is_some_and(|from| from <= self.now) {
                stragglers.push((running.attempt, host));
            }
        }
        let is_straggling = |id: &HostId| stragglers.iter().any(|(_, host)| host == id);
        let helpers = Vec::from_iter(reporting.iter().copied().filter(|id| !is_straggling(id)));
        for &(attempt, host) in &stragglers {
            self.start_backup(attempt, host, &helpers);
        }
    }

    /// Of the helpers that have a slot, this prefers one that has not been slow, then one that has
    /// the map's split, and then one with little to do.
    fn start_backup(&mut self, straggler: Attempt, slow_host: HostId, helpers: &[HostId]) {
        let task = straggler.task;
        let holders = self.holders_for_backup(task, slow_host);
        let rank = |id: &HostId| {
            let host = &self.hosts[id.0];
            let running = host.running_maps + host.running_reduces.len();
            (host.is_slow, !holders.contains(id), running)
        };
        let has_slot = |id: &HostId| self.has_slot_for(task, &self.hosts[id.0]);
        let Some(helper) = helpers.iter().copied().filter(has_slot).min_by_key(rank) else {
            return;
        };
        let source = if holders.is_empty() || holders.contains(&helper) {
            helper
        } else {
            self.nearest(&holders, helper)
        };
        self.note_attempt(straggler);
        self.start(task, helper, source);
    }

    /// Where a map's backup may read: not from the straggler's host, if that can be helped. A
    /// reducer has no split.
    fn holders_for_backup(&self, task: Task, slow_host: HostId) -> Vec<HostId> {
        if task.kind != TaskKind::Map {
            return Vec::new();
        }
        let mut holders = self.holders_left(task);
        if holders.len() > 1 {
            holders.retain(|&holder| holder != slow_host);
        }
        holders
    }

    pub(super) fn kill_rivals_of(&mut self, winner: Attempt) {
        let task = winner.task;
        for host in Vec::from_iter(self.hosts_running(task)) {
            let was_overtaken = self.running[&(task, host)].attempt.number < winner.number;
            // A reducer may only have been waiting for another host.
            if was_overtaken && task.kind == TaskKind::Map && !self.hosts[host.0].is_slow {
                self.hosts[host.0].is_slow = true;
                self.dispatches.push(Dispatch::Slow(host));
            }
            self.kill(task, host);
        }
    }
}
