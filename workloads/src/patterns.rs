//! Workloads that only move bytes: between hosts in a pattern, or to and from disks.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, HostId, Seed, Share};

use crate::Cluster;
use crate::storage::Direction;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Pattern {
    /// Each host sends to the one this many places further on.
    Stride(usize),
    /// Each host sends within its rack, or else within its pod, with these chances, or else further.
    Staggered {
        rack: Share,
        pod: Share,
    },
    /// Each host sends to one other, and receives from one.
    Permutation,
    AllToAll,
    /// All others send to this host.
    Incast(HostId),
}

/// Of each flow.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Amount {
    Size(Bytes),
    Lasting(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub pattern: Pattern,
    pub amount: Amount,
}

/// `count` sequential streams of `size` on each of `hosts`, all at once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Streams {
    pub hosts: Vec<HostId>,
    pub direction: Direction,
    pub count: usize,
    pub size: Bytes,
}

impl Pattern {
    /// Each flow's sender and receiver.
    pub fn flows(self, cluster: &Cluster, seed: Seed) -> Vec<[HostId; 2]> {
        let (hosts, mut rng) = (cluster.hosts(), seed.for_purpose("pattern").rng());
        let others = |host| cluster.hosts().filter(move |&other| other != host);
        match self {
            Self::Stride(step) => hosts
                .map(|from| [from, HostId((from.0 + step) % cluster.size())])
                .collect(),
            Self::AllToAll => hosts
                .flat_map(|from| others(from).map(move |to| [from, to]))
                .collect(),
            Self::Incast(to) => others(to).map(|from| [from, to]).collect(),
            Self::Permutation if cluster.size() < 2 => Vec::new(),
            Self::Permutation => {
                let mut receivers: Vec<_> = hosts.clone().collect();
                while hosts.clone().any(|host| receivers[host.0] == host) {
                    rng.shuffle(&mut receivers);
                }
                hosts.zip(receivers).map(Into::into).collect()
            }
            Self::Staggered { rack, pod } => {
                let distance = |a: HostId, b: HostId| {
                    [&cluster.racks, &cluster.pods]
                        .iter()
                        .filter(|of| of[a.0] != of[b.0])
                        .count()
                };
                let flow = |from| {
                    let draw = rng.fraction();
                    let wanted = usize::from(draw >= rack.0) + usize::from(draw >= rack.0 + pod.0);
                    // Not every network has hosts at every distance.
                    let miss = |&to: &HostId| distance(from, to).abs_diff(wanted);
                    let least = others(from).map(|to| miss(&to)).min()?;
                    let candidates: Vec<_> = others(from).filter(|to| miss(to) == least).collect();
                    Some([from, *rng.pick(&candidates)])
                };
                hosts.filter_map(flow).collect()
            }
        }
    }
}
