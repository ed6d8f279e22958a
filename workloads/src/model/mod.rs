//! Predictions of MapReduce jobs, made without running them. No emulation reads any of this, so where
//! the two agree, that is a finding.

pub mod bound;
pub mod fluid;
pub mod interference;
mod simulation;
mod steps;

use testbed_units::{HostId, Rate};

use crate::storage::Performance;

pub use simulation::{Times, simulate};

/// One direction of a link, by its position in [`Hardware::wires`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wire(pub usize);

#[derive(Clone, Debug)]
pub struct Hardware {
    /// The payload that TCP gets through each. `None` is no limit.
    pub wires: Vec<Option<Rate>>,
    pub disks: Vec<Performance>,
    /// For each host, its position in `disks`.
    pub disk_of: Vec<Option<usize>>,
}

pub trait Router {
    /// The way of a new flow between two hosts. `flows_on` says how many a wire has now.
    fn route(&mut self, from: HostId, to: HostId, flows_on: &dyn Fn(Wire) -> usize) -> Vec<Wire>;
}

/// Seconds for each byte. No rate is no time.
fn cost(rate: Option<Rate>) -> f64 {
    rate.map_or(0.0, |rate| 8.0 / rate.bits_per_second() as f64)
}
