//! Workloads that only move bytes: between hosts in a pattern, or to and from disks.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, HostId, Rng, Seed, Share, Speed};

use crate::Cluster;
use crate::storage::Direction;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Pattern {
    /// Each host sends to the one this many places further on.
    Stride(usize),
    /// Each host sends within its rack with the chance `rack`, to another rack of its pod with the
    /// chance `pod`, and otherwise to another pod.
    Staggered { rack: Share, pod: Share },
    /// Each host sends to one other, and receives from one.
    Permutation,
    /// Each host sends to every other.
    AllToAll,
    /// All others send to this host.
    Incast(HostId),
}

/// How much each flow sends, or for how long.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Amount {
    Size(Bytes),
    Lasting(Duration),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Traffic {
    /// All flows start at once.
    InPattern(Pattern, Amount),
    Listed(Vec<LongFlow>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LongFlow {
    pub from: HostId,
    pub to: HostId,
    pub start: Duration,
    pub amount: Amount,
}

impl Amount {
    pub fn time(self) -> Option<Duration> {
        match self {
            Self::Size(_) => None,
            Self::Lasting(time) => Some(time),
        }
    }

    fn at_speed(self, speed: Speed) -> Self {
        self.time()
            .map_or(self, |time| Self::Lasting(speed.real_time(time)))
    }
}

impl Traffic {
    pub fn flows(&self, cluster: &Cluster, seed: Seed) -> Vec<LongFlow> {
        let (pattern, amount) = match *self {
            Self::InPattern(pattern, amount) => (pattern, amount),
            Self::Listed(ref flows) => return flows.clone(),
        };
        let flow = |[from, to]: [HostId; 2]| LongFlow {
            from,
            to,
            start: Duration::ZERO,
            amount,
        };
        pattern.flows(cluster, seed).into_iter().map(flow).collect()
    }

    /// Whether any flow ends after a fixed time.
    pub fn is_cut_off(&self) -> bool {
        match self {
            Self::InPattern(_, amount) => amount.time().is_some(),
            Self::Listed(flows) => flows.iter().any(|flow| flow.amount.time().is_some()),
        }
    }

    pub(crate) fn change_speed(&mut self, speed: Speed) {
        match self {
            Self::InPattern(_, amount) => *amount = amount.at_speed(speed),
            Self::Listed(flows) => {
                for flow in flows {
                    flow.start = speed.real_time(flow.start);
                    flow.amount = flow.amount.at_speed(speed);
                }
            }
        }
    }
}

/// Each of `hosts` reads or writes `count` sequential streams of `size`, all at once.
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
        let mut rng = seed.for_purpose("pattern").rng();
        match self {
            Self::Stride(step) => stride(cluster, step),
            Self::Staggered { rack, pod } => staggered(cluster, rack, pod, &mut rng),
            Self::Permutation => permutation(cluster, &mut rng),
            Self::AllToAll => all_to_all(cluster),
            Self::Incast(to) => others(cluster, to).map(|from| [from, to]).collect(),
        }
    }
}

/// All hosts but this one.
fn others(cluster: &Cluster, host: HostId) -> impl Iterator<Item = HostId> {
    cluster.hosts().filter(move |&other| other != host)
}

fn stride(cluster: &Cluster, step: usize) -> Vec<[HostId; 2]> {
    let receiver = |from: HostId| HostId((from.0 + step) % cluster.size());
    cluster.hosts().map(|from| [from, receiver(from)]).collect()
}

fn all_to_all(cluster: &Cluster) -> Vec<[HostId; 2]> {
    let mut flows = Vec::new();
    for from in cluster.hosts() {
        for to in others(cluster, from) {
            flows.push([from, to]);
        }
    }
    flows
}

fn permutation(cluster: &Cluster, rng: &mut Rng) -> Vec<[HostId; 2]> {
    if cluster.size() < 2 {
        return Vec::new();
    }
    let mut receivers: Vec<_> = cluster.hosts().collect();
    // No host may send to itself.
    while cluster.hosts().any(|host| receivers[host.0] == host) {
        rng.shuffle(&mut receivers);
    }
    let flow = |from: HostId| [from, receivers[from.0]];
    cluster.hosts().map(flow).collect()
}

fn staggered(cluster: &Cluster, rack: Share, pod: Share, rng: &mut Rng) -> Vec<[HostId; 2]> {
    let mut flows = Vec::new();
    for from in cluster.hosts() {
        let wanted = Distance::draw(rack, pod, rng);
        // Not every network has hosts at every distance, so those that come closest will do.
        let error = |to| Distance::between(cluster, from, to).steps_from(wanted);
        let Some(least_error) = others(cluster, from).map(error).min() else {
            continue;
        };
        let candidates: Vec<_> = others(cluster, from)
            .filter(|&to| error(to) == least_error)
            .collect();
        flows.push([from, *rng.pick(&candidates)]);
    }
    flows
}

/// How far apart two hosts are, from the nearest to the farthest.
#[derive(Clone, Copy)]
enum Distance {
    SameRack,
    SamePod,
    OtherPod,
}

impl Distance {
    fn between(cluster: &Cluster, a: HostId, b: HostId) -> Self {
        if cluster.share_rack(a, b) {
            Self::SameRack
        } else if cluster.share_pod(a, b) {
            Self::SamePod
        } else {
            Self::OtherPod
        }
    }

    /// A random distance, with these chances for the two nearer ones.
    fn draw(rack: Share, pod: Share, rng: &mut Rng) -> Self {
        let draw = rng.fraction();
        if draw < rack.0 {
            Self::SameRack
        } else if draw < rack.0 + pod.0 {
            Self::SamePod
        } else {
            Self::OtherPod
        }
    }

    fn steps_from(self, other: Self) -> usize {
        (self as usize).abs_diff(other as usize)
    }
}
