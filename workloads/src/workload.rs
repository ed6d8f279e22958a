//! The kinds of workload. Every `match` on them names each kind, so that the compiler lists the
//! places that a new one needs.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{HostId, Seed, Speed};

use crate::Cluster;
use crate::coflow::Coflows;
use crate::engine::Engine;
use crate::flows::Flows;
use crate::job::Job;
use crate::layout::Layout;
use crate::patterns::{Streams, Traffic};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Workload {
    /// The jobs are in order of arrival.
    MapReduce {
        jobs: Vec<Job>,
        engine: Box<Engine>,
    },
    Coflows(Coflows),
    Traffic(Traffic),
    Flows(Flows),
    Streams(Streams),
    /// Shell commands, each started on all of `hosts` at once. Only `line` is timed.
    Command {
        hosts: Vec<HostId>,
        setup: Option<String>,
        line: String,
        check: Option<String>,
        /// How long each of the three may take.
        timeout: Option<Duration>,
    },
}

impl Workload {
    /// The hosts that run the user's command. A built-in workload has none.
    pub fn command_hosts(&self) -> &[HostId] {
        match self {
            Self::Command { hosts, .. } => hosts,
            Self::MapReduce { .. }
            | Self::Coflows(_)
            | Self::Traffic(_)
            | Self::Flows(_)
            | Self::Streams(_) => &[],
        }
    }

    /// The MapReduce jobs. Coflows are not among them.
    pub fn jobs(&self) -> &[Job] {
        match self {
            Self::MapReduce { jobs, .. } => jobs,
            Self::Coflows(_)
            | Self::Traffic(_)
            | Self::Flows(_)
            | Self::Streams(_)
            | Self::Command { .. } => &[],
        }
    }

    pub fn coflows(&self) -> Option<&Coflows> {
        match self {
            Self::Coflows(coflows) => Some(coflows),
            Self::MapReduce { .. }
            | Self::Traffic(_)
            | Self::Flows(_)
            | Self::Streams(_)
            | Self::Command { .. } => None,
        }
    }

    pub fn traffic(&self) -> Option<&Traffic> {
        match self {
            Self::Traffic(traffic) => Some(traffic),
            Self::MapReduce { .. }
            | Self::Coflows(_)
            | Self::Flows(_)
            | Self::Streams(_)
            | Self::Command { .. } => None,
        }
    }

    pub fn streams(&self) -> Option<&Streams> {
        match self {
            Self::Streams(streams) => Some(streams),
            Self::MapReduce { .. }
            | Self::Coflows(_)
            | Self::Traffic(_)
            | Self::Flows(_)
            | Self::Command { .. } => None,
        }
    }

    pub fn flows(&self) -> Option<&Flows> {
        match self {
            Self::Flows(flows) => Some(flows),
            Self::MapReduce { .. }
            | Self::Coflows(_)
            | Self::Traffic(_)
            | Self::Streams(_)
            | Self::Command { .. } => None,
        }
    }

    /// When each MapReduce job or coflow arrives. Other workloads have no jobs.
    pub fn arrivals(&self) -> Vec<Duration> {
        match self {
            Self::MapReduce { jobs, .. } => jobs.iter().map(|job| job.arrival).collect(),
            Self::Coflows(coflows) => coflows.jobs.iter().map(|job| job.arrival).collect(),
            Self::Traffic(_) | Self::Flows(_) | Self::Streams(_) | Self::Command { .. } => {
                Vec::new()
            }
        }
    }

    /// Only MapReduce has an engine.
    pub fn engine(&self) -> Option<&Engine> {
        match self {
            Self::MapReduce { engine, .. } => Some(engine),
            Self::Coflows(_)
            | Self::Traffic(_)
            | Self::Flows(_)
            | Self::Streams(_)
            | Self::Command { .. } => None,
        }
    }

    pub fn engine_mut(&mut self) -> Option<&mut Engine> {
        match self {
            Self::MapReduce { engine, .. } => Some(engine),
            Self::Coflows(_)
            | Self::Traffic(_)
            | Self::Flows(_)
            | Self::Streams(_)
            | Self::Command { .. } => None,
        }
    }

    /// Whether testbed's own code carries it out. That paces its disks and follows the lab's speed,
    /// which a program of the user's does not.
    pub fn is_built_in(&self) -> bool {
        match self {
            Self::MapReduce { .. }
            | Self::Coflows(_)
            | Self::Traffic(_)
            | Self::Flows(_)
            | Self::Streams(_) => true,
            Self::Command { .. } => false,
        }
    }

    /// Whether some of its flows are cut off, with data still on the way.
    pub fn is_cut_off(&self) -> bool {
        match self {
            Self::Traffic(traffic) => traffic.is_cut_off(),
            Self::Flows(_) => true,
            Self::MapReduce { .. } | Self::Coflows(_) | Self::Streams(_) | Self::Command { .. } => {
                false
            }
        }
    }

    /// Where the jobs' input and output will lie.
    pub fn layout(&self, cluster: Cluster, seed: Seed) -> Layout {
        Layout {
            jobs: self.jobs().to_vec(),
            engine: self.engine().copied().unwrap_or(Engine::LEAN),
            cluster,
            seed,
        }
    }

    /// The same work with all its times and rates as they really are at this speed.
    pub fn at_speed(mut self, speed: Speed) -> Self {
        match &mut self {
            Self::MapReduce { jobs, engine } => {
                for job in jobs {
                    job.arrival = speed.real_time(job.arrival);
                }
                **engine = engine.at_speed(speed);
            }
            Self::Coflows(coflows) => {
                for job in &mut coflows.jobs {
                    job.arrival = speed.real_time(job.arrival);
                }
            }
            Self::Traffic(traffic) => traffic.change_speed(speed),
            Self::Flows(flows) => flows.change_speed(speed),
            Self::Command { timeout, .. } => *timeout = timeout.map(|it| speed.real_time(it)),
            Self::Streams(_) => {}
        }
        self
    }
}
