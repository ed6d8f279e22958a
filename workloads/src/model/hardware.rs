//! What the models know of a lab: its wires, its disks, and the paths that flows take.

use testbed_units::{HostId, JobProgress, QueueId, Rate};

use crate::storage::DiskPerformance;

/// One direction of a link, by its position in [`Hardware::wires`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wire(pub usize);

#[derive(Clone, Debug)]
pub struct Hardware {
    /// The rate of payload that TCP gets through each wire. `None` is no limit.
    pub wires: Vec<Option<Rate>>,
    pub disks: Vec<DiskPerformance>,
    /// For each host, the position of its disk in `disks`.
    pub disk_of: Vec<Option<usize>>,
}

pub trait Router {
    /// The path of a new flow between two hosts. `flows_on` says how many flows a wire has now.
    fn route(&mut self, from: HostId, to: HostId, flows_on: &dyn Fn(Wire) -> usize) -> Vec<Wire>;

    /// `None` if flows share wires whatever their jobs.
    fn job_ranking(&self) -> Option<&dyn JobRanking> {
        None
    }
}

pub trait JobRanking {
    /// The queue of each of the jobs that are sending.
    fn queues(&self, jobs: &[JobProgress]) -> Vec<QueueId>;
}

const BITS_PER_BYTE: f64 = 8.0;

/// Without a rate there is no limit, so a byte takes no time.
pub(super) fn seconds_per_byte(rate: Option<Rate>) -> f64 {
    match rate {
        Some(rate) => BITS_PER_BYTE / rate.bits_per_second() as f64,
        None => 0.0,
    }
}
