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
        if self.sort.replication == 1 {
            return Vec::new();
        }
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

    /// How many files [`Self::bytes_stored`] are in, for each host.
    pub fn files_stored(&self) -> Vec<u64> {
        let mut files: Vec<_> =
            (0..self.hosts).map(|host| 2 * self.maps_on(HostId(host)).count() as u64).collect();
        self.reduces()
            .flat_map(|reduce| self.holders_of(reduce))
            .for_each(|host| files[host.0] += 1);
        files
    }

    /// The hosts that end up with a copy of a reducer's output.
    pub fn holders_of(&self, reduce: ReduceId) -> impl Iterator<Item = HostId> + use<> {
        std::iter::once(self.host_of_reduce(reduce)).chain(self.replica_chain(reduce))
    }

    /// What each host's disk holds at the end: splits, map outputs and copies of the output.
    pub fn bytes_stored(&self) -> Vec<Bytes> {
        let split_bytes = |map| Bytes((self.records_in(map) * RECORD_BYTES) as u64);
        let mut stored: Vec<_> = (0..self.hosts)
            .map(|host| self.maps_on(HostId(host)).map(split_bytes).sum::<Bytes>().times(2))
            .collect();
        let part = Bytes(self.sort.size.0 / self.sort.reducers as u64);
        self.reduces()
            .flat_map(|reduce| self.holders_of(reduce))
            .for_each(|host| stored[host.0] += part);
        stored
    }
}
