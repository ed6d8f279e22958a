//! What is expected of one service for one host, job by job, and what is left of it.

use std::collections::VecDeque;
use std::time::Duration;

use testbed_units::{Bytes, JobId, Moment};

/// Bytes may leave a moment before they are expected. They are set against a demand that comes this
/// soon after them.
const LONGEST_HEAD_START: Duration = Duration::from_secs(1);

/// What one service has for one host, or this host for one service.
#[derive(Default)]
pub(crate) struct Volume {
    pub total: Bytes,
    /// What each job has yet to send, the oldest first. None of them is zero.
    unsent: VecDeque<(JobId, Bytes)>,
    /// What was sent lately without being expected.
    head_start: Bytes,
    pub last_change: Moment,
}

impl Volume {
    pub fn outstanding(&self) -> Bytes {
        let parts = self.unsent.iter().map(|&(_, bytes)| bytes);
        parts.fold(Bytes(0), saturating_sum)
    }

    pub fn unsent_of(&self, job: JobId) -> Bytes {
        let part = self.unsent.iter().find(|&&(id, _)| id == job);
        part.map_or(Bytes(0), |&(_, bytes)| bytes)
    }

    /// Those that have something left to send, the oldest first.
    pub fn jobs(&self) -> impl Iterator<Item = JobId> {
        self.unsent.iter().map(|&(job, _)| job)
    }

    pub fn oldest_job(&self) -> Option<JobId> {
        self.jobs().next()
    }

    pub fn expect(&mut self, job: JobId, bytes: Bytes, now: Moment) {
        self.note_change(now);
        self.total = saturating_sum(self.total, bytes);
        let unsent = bytes.saturating_sub(self.head_start);
        self.head_start = self.head_start.saturating_sub(bytes);
        match self.unsent.iter_mut().find(|(id, _)| *id == job) {
            Some((_, part)) => *part = saturating_sum(*part, unsent),
            None if unsent > Bytes(0) => self.unsent.push_back((job, unsent)),
            None => {}
        }
    }

    /// Returns whether the job had anything left to send.
    pub fn withdraw(&mut self, job: JobId) -> bool {
        let unsent = self.unsent_of(job);
        self.total = self.total.saturating_sub(unsent);
        self.unsent.retain(|&(id, _)| id != job);
        unsent > Bytes(0)
    }

    /// Takes `bytes` off one job alone.
    pub fn send_for(&mut self, job: JobId, bytes: Bytes, now: Moment) {
        self.note_change(now);
        let unexpected = bytes.saturating_sub(self.unsent_of(job));
        self.head_start = saturating_sum(self.head_start, unexpected);
        for (_, unsent) in self.unsent.iter_mut().filter(|(id, _)| *id == job) {
            *unsent = unsent.saturating_sub(bytes);
        }
        self.unsent.retain(|&(_, unsent)| unsent > Bytes(0));
    }

    /// Takes `bytes` off the oldest jobs. Returns those that have nothing left to send after this.
    pub fn send(&mut self, mut bytes: Bytes, now: Moment) -> Vec<JobId> {
        self.note_change(now);
        let mut finished = Vec::new();
        while let Some((job, unsent)) = self.unsent.front_mut() {
            if *unsent > bytes {
                *unsent = unsent.saturating_sub(bytes);
                return finished;
            }
            bytes = bytes.saturating_sub(*unsent);
            finished.push(*job);
            self.unsent.pop_front();
        }
        self.head_start = saturating_sum(self.head_start, bytes);
        finished
    }

    fn note_change(&mut self, now: Moment) {
        if now.since(self.last_change) > LONGEST_HEAD_START {
            self.head_start = Bytes(0);
        }
        self.last_change = now;
    }
}

/// Sizes come from files that anybody may have written.
pub(crate) fn saturating_sum(one: Bytes, other: Bytes) -> Bytes {
    Bytes(one.0.saturating_add(other.0))
}
