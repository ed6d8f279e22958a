//! What a sort consists of, and where its parts go. All of it follows from the job and the seed.

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, Seed};

use crate::records::RECORD_BYTES;

/// A host's position in the lab's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct HostId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MapId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ReduceId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sort {
    /// This and `block` are rounded down to whole records.
    pub size: Bytes,
    /// The input of one map task.
    pub block: Bytes,
    pub reducers: usize,
    /// Copies of the output, the reducer's own included.
    pub replication: usize,
    /// Map tasks that a host runs at once, and likewise reduce tasks.
    pub slots: usize,
    /// Map outputs that a reducer fetches at once.
    pub parallel_copies: usize,
}

impl Sort {
    pub fn records(&self) -> u64 {
        self.size.0 / RECORD_BYTES as u64
    }

    fn records_per_block(&self) -> u64 {
        (self.block.0 / RECORD_BYTES as u64).max(1)
    }

    pub fn maps(&self) -> usize {
        self.records().div_ceil(self.records_per_block()) as usize
    }
}

/// A sort on a number of hosts.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Layout {
    pub sort: Sort,
    pub hosts: usize,
    pub seed: Seed,
}

impl Layout {
    pub fn records_in(&self, map: MapId) -> usize {
        let block = self.sort.records_per_block();
        block.min(self.sort.records() - map.0 as u64 * block) as usize
    }

    /// Splits are dealt out in turn, and each is mapped where it lies.
    pub fn maps_on(&self, host: HostId) -> impl Iterator<Item = MapId> + use<> {
        (host.0..self.sort.maps()).step_by(self.hosts).map(MapId)
    }

    pub fn host_of_map(&self, map: MapId) -> HostId {
        HostId(map.0 % self.hosts)
    }

    /// Fewer reducers than hosts are spread evenly over the list, and so over the racks.
    pub fn host_of_reduce(&self, reduce: ReduceId) -> HostId {
        HostId(reduce.0 * self.hosts / self.sort.reducers)
    }

    pub fn reduces(&self) -> impl Iterator<Item = ReduceId> + use<> {
        (0..self.sort.reducers).map(ReduceId)
    }

    /// The other hosts that get a copy of a reducer's output, in the order it passes through them.
    pub fn replica_chain(&self, reduce: ReduceId) -> Vec<HostId> {
        let writer = self.host_of_reduce(reduce);
        let mut others: Vec<_> =
            (0..self.hosts).map(HostId).filter(|&host| host != writer).collect();
        self.seed.for_purpose("replicas").mix(reduce.0 as u64).rng().shuffle(&mut others);
        others.truncate(self.sort.replication - 1);
        others
    }

    /// What the host's tasks hold at most: each map its split twice, each reducer its partition.
    pub fn memory_needed(&self, host: HostId) -> Bytes {
        let Sort { size, block, reducers, slots, .. } = self.sort;
        let maps = self.maps_on(host).take(slots).count();
        let reduces =
            self.reduces().filter(|&r| self.host_of_reduce(r) == host).take(slots).count();
        block.min(size).times(2 * maps as u64)
            + Bytes(size.0 / reducers as u64).times(reduces as u64)
    }

    /// What each host's disk holds at the end: splits, map outputs and copies of the output.
    pub fn bytes_stored(&self) -> Vec<Bytes> {
        let split_bytes = |map| Bytes((self.records_in(map) * RECORD_BYTES) as u64);
        let mut stored: Vec<_> = (0..self.hosts)
            .map(|host| self.maps_on(HostId(host)).map(split_bytes).sum::<Bytes>().times(2))
            .collect();
        let part = Bytes(self.sort.size.0 / self.sort.reducers as u64);
        for reduce in self.reduces() {
            stored[self.host_of_reduce(reduce).0] += part;
            self.replica_chain(reduce).into_iter().for_each(|host| stored[host.0] += part);
        }
        stored
    }
}
