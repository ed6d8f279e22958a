//! A workload's own record of what it did, and when: the phases of its tasks, the transfers between
//! its hosts, and the check of its output.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, HostId, Moment};

use crate::job::{Attempt, Task};
use crate::metrics::ReportedJob;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Init,
    /// A map reads its split, maps it, and collects the output.
    Map,
    Sort,
    Spill,
    Shuffle,
    Merge,
    /// A reducer reduces its input, and writes the output with its replicas.
    Reduce,
    Shutdown,
    /// A flow, a disk stream or a command has only this phase.
    Run,
}

/// The time by which the machine fell behind the emulated schedule, and did not catch up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lateness {
    pub compute: Duration,
    pub disk: Duration,
}

/// A stretch that a task spent in one phase. Background spills and merges overlap others.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub task: Task,
    /// See [`Attempt::number`].
    pub attempt: u32,
    /// Whether the attempt was cut off, or its output was lost and had to be made again.
    pub is_wasted: bool,
    pub host: HostId,
    pub phase: Phase,
    pub started: Moment,
    pub ended: Moment,
    pub bytes: Bytes,
    pub late: Lateness,
}

impl Span {
    pub fn attempt(&self) -> Attempt {
        Attempt {
            task: self.task,
            number: self.attempt,
        }
    }
}

/// Why bytes went from one host to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    /// A map read its input from another host.
    Split,
    Shuffle,
    Replica,
    Traffic,
    /// TCP that is only there to load the links: of an event, beside a job, or around the flows
    /// that are counted.
    Background,
    /// The datagrams of an event.
    Udp,
    /// One byte, sent before the clock starts, which shows how long the emulation takes for a flow.
    Probe,
}

/// Bytes that went over one connection, or over several if it had to be retried.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transfer {
    pub purpose: Purpose,
    /// The task that needed it.
    pub task: Task,
    pub source: HostId,
    pub source_port: u16,
    pub destination: HostId,
    pub destination_port: u16,
    pub bytes: Bytes,
    /// This is the moment just before the first connection was opened.
    pub started: Moment,
    pub ended: Moment,
    pub retries: u32,
}

/// What could be checked of the output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// The Sort Benchmark's checksum of the input, if all of it was real records.
    pub checksum: Option<u128>,
    /// What is wrong, if anything is.
    pub fault: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WorkLog {
    pub started: Moment,
    pub ended: Moment,
    /// When the tracker knew each MapReduce job to be done, or when each coflow's last flow ended.
    pub job_ends: Vec<Moment>,
    /// The jobs that commands have reported, in the order of their arrival.
    pub reported_jobs: Vec<ReportedJob>,
    /// The value of each of the lab's own metrics.
    pub metrics: BTreeMap<String, f64>,
    pub spans: Vec<Span>,
    pub transfers: Vec<Transfer>,
    /// A workload without output has no check.
    pub check: Option<Check>,
}
