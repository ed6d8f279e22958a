//! The segments that a reducer has fetched so far, each of them its part of one map's output.
//!
//! While the shuffle goes on, one thread merges what outgrows the shuffle buffer to disk, and
//! another merges files when there are too many.

use std::sync::Arc;

use anyhow::Result;
use testbed_units::Bytes;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinSet;

use super::activity::Activity;
use super::state::Worker;
use crate::job::Attempt;
use crate::runs::Run;
use crate::work_log::Phase;

/// A share of the shuffle buffer, counted in records. Dropping it frees that share.
pub(super) type Reservation = OwnedSemaphorePermit;

pub(super) enum Segment {
    InMemory(Run, Reservation),
    OnDisk(Run),
}

/// All of a reducer's input.
pub(super) struct Shuffled {
    pub in_memory: Vec<Run>,
    pub on_disk: Vec<Run>,
}

impl Shuffled {
    pub fn size(&self) -> Bytes {
        let runs = self.in_memory.iter().chain(&self.on_disk);
        runs.map(Run::size).sum()
    }
}

#[derive(Default)]
pub(super) struct Segments {
    in_memory: Vec<Run>,
    /// The size of the runs in memory.
    in_memory_size: Bytes,
    /// The shares of the shuffle buffer that the runs in memory take up.
    reservations: Vec<Reservation>,
    pub on_disk: Vec<Run>,
    /// Each set has at most one merge, whose result belongs in `on_disk`.
    pub memory_merge: JoinSet<Result<Run>>,
    pub disk_merge: JoinSet<Result<Run>>,
}

impl Segments {
    pub fn add(&mut self, segment: Segment) {
        match segment {
            Segment::InMemory(run, reservation) => {
                self.in_memory_size += run.size();
                self.in_memory.push(run);
                self.reservations.push(reservation);
            }
            Segment::OnDisk(run) => self.on_disk.push(run),
        }
    }

    /// Starts each kind of merge that is due and not already running.
    pub fn start_merges(&mut self, worker: &Arc<Worker>, reduce: Attempt) {
        let engine = &worker.layout.engine;

        let is_buffer_filling = self.in_memory_size >= engine.shuffle_buffer.part(engine.merge_at);
        if self.memory_merge.is_empty() && is_buffer_filling {
            let runs = std::mem::take(&mut self.in_memory);
            let reservations = std::mem::take(&mut self.reservations);
            self.in_memory_size = Bytes(0);
            let merge = move |activity| merge_to_disk(activity, runs, reservations);
            self.memory_merge
                .spawn(Activity::spawn(worker, reduce, merge));
        }

        // From this number on, a full pass still leaves enough files for a full final merge.
        let has_many_files = self.on_disk.len() >= 2 * engine.merge_factor - 1;
        if self.disk_merge.is_empty() && has_many_files {
            self.on_disk.sort_by_cached_key(Run::size);
            let smallest = self.on_disk.drain(..engine.merge_factor).collect();
            let merge = move |activity| merge_to_disk(activity, smallest, Vec::new());
            self.disk_merge
                .spawn(Activity::spawn(worker, reduce, merge));
        }
    }

    pub fn is_merging(&self) -> bool {
        !self.memory_merge.is_empty() || !self.disk_merge.is_empty()
    }

    pub fn finish(self) -> Shuffled {
        Shuffled {
            in_memory: self.in_memory,
            on_disk: self.on_disk,
        }
    }
}

/// The runs keep their share of the shuffle buffer until the merge is over.
fn merge_to_disk(
    mut activity: Activity,
    runs: Vec<Run>,
    reservations: Vec<Reservation>,
) -> Result<Run> {
    let file = activity.merge(runs)?;
    activity.pace.stop_catching_up();
    activity.end_phase(Phase::Merge, file.size());
    drop(reservations);
    Ok(Run::Disk(file))
}
