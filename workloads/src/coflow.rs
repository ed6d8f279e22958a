//! Coflows: jobs that only shuffle, as a trace gives them.
//!
//! A [`Coflow`] is as compact as its line of the trace. It is spelt out as a [`Shuffle`], which has
//! a size for each pair of hosts, only when that is needed.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, HostId, Share};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coflows {
    /// The coflows are in order of arrival.
    pub jobs: Vec<Coflow>,
    /// The share of each size in `jobs` that is really sent.
    pub size_scale: Share,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coflow {
    /// When the coflow arrives, counted from the start of the run.
    pub arrival: Duration,
    /// The host of each mapper, in the order of the hosts. A host may have several.
    pub mappers: Vec<HostId>,
    /// Each host that has reducers is here once, in the order of the hosts.
    pub receivers: Vec<Receiver>,
}

/// All of a coflow's reducers on one host.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receiver {
    pub host: HostId,
    /// What they get from all mappers together, before any scaling.
    pub size: Bytes,
}

/// What a coflow sends between hosts, as a job with one map on each host that sends something, and
/// one reducer on each host that receives something.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shuffle {
    pub maps: Vec<ShuffleMap>,
    /// The host of each reducer.
    pub reducers: Vec<HostId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ShuffleMap {
    pub host: HostId,
    /// The bytes for each reducer. One on the map's own host gets none.
    pub segments: Vec<Bytes>,
}

/// The bytes of one coflow from one host to another, which share one connection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ShuffleFlow {
    pub source: HostId,
    pub destination: HostId,
    pub size: Bytes,
}

impl Coflows {
    pub fn shuffles(&self) -> impl Iterator<Item = Shuffle> {
        self.jobs.iter().map(|job| job.shuffle(self.size_scale))
    }

    /// How many pairs of a mapper's and a reducer's host the coflows have. No run has more flows.
    pub fn host_pairs(&self) -> usize {
        let pairs = |job: &Coflow| job.mappers_by_host().count() * job.receivers.len();
        self.jobs.iter().map(pairs).sum()
    }
}

impl Coflow {
    /// Each slice has the mappers of one host.
    fn mappers_by_host(&self) -> impl Iterator<Item = &[HostId]> {
        self.mappers.chunk_by(|a, b| a == b)
    }

    pub fn shuffle(&self, size_scale: Share) -> Shuffle {
        // `mappers` are those of one host.
        let segment = |mappers: &[HostId], receiver: &Receiver| {
            if mappers[0] == receiver.host {
                return Bytes(0);
            }
            let of_all_mappers = mappers.len() as f64 / self.mappers.len() as f64;
            receiver.size.part(Share(size_scale.0 * of_all_mappers))
        };

        let mut receivers = self.receivers.clone();
        receivers.retain(|receiver| {
            self.mappers_by_host()
                .any(|mappers| segment(mappers, receiver) > Bytes(0))
        });
        let mut maps = Vec::new();
        for mappers in self.mappers_by_host() {
            let segments: Vec<_> = receivers.iter().map(|to| segment(mappers, to)).collect();
            if segments.iter().any(|&size| size > Bytes(0)) {
                let host = mappers[0];
                maps.push(ShuffleMap { host, segments });
            }
        }
        let reducers = receivers.iter().map(|receiver| receiver.host).collect();
        Shuffle { maps, reducers }
    }
}

impl Shuffle {
    pub fn flows(&self) -> Vec<ShuffleFlow> {
        let mut flows = Vec::new();
        for map in &self.maps {
            for (&destination, &size) in self.reducers.iter().zip(&map.segments) {
                if size > Bytes(0) {
                    flows.push(ShuffleFlow {
                        source: map.host,
                        destination,
                        size,
                    });
                }
            }
        }
        flows
    }

    /// The bytes of all flows.
    pub fn size(&self) -> Bytes {
        let segments = self.maps.iter().flat_map(|map| &map.segments);
        segments.copied().sum()
    }
}
