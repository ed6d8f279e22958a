//! The kinds of workload, and what they know of the hosts that they run on.

use serde::{Deserialize, Serialize};
use testbed_units::{HostId, Speed};

use crate::engine::Engine;
use crate::job::Job;
use crate::patterns::{Amount, Streams, Traffic};

/// For each host, a number that it shares with those on its switch, and one for those that it reaches
/// through the next tier of switches.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cluster {
    pub racks: Vec<usize>,
    pub pods: Vec<usize>,
}

impl Cluster {
    pub fn size(&self) -> usize {
        self.racks.len()
    }

    pub fn hosts(&self) -> impl Iterator<Item = HostId> + Clone + use<> {
        (0..self.size()).map(HostId)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Workload {
    /// The jobs are in order of arrival.
    MapReduce {
        jobs: Vec<Job>,
        engine: Box<Engine>,
    },
    Traffic(Traffic),
    Streams(Streams),
    /// A shell command, started on all of `hosts` at once.
    Command {
        hosts: Vec<HostId>,
        line: String,
    },
}

impl Workload {
    /// The same work with all its times and rates in real terms.
    pub fn at_speed(mut self, speed: Speed) -> Self {
        match &mut self {
            Self::MapReduce { jobs, engine } => {
                jobs.iter_mut()
                    .for_each(|job| job.arrival = speed.real_time(job.arrival));
                **engine = engine.at_speed(speed);
            }
            Self::Traffic(Traffic {
                amount: Amount::Lasting(time),
                ..
            }) => *time = speed.real_time(*time),
            _ => {}
        }
        self
    }
}
