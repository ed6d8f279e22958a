//! Where the parts of the jobs go. All of it follows from the jobs, the cluster and the seed.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, HostId, Seed};

use crate::Cluster;
use crate::engine::Engine;
use crate::job::{Data, Job, Task, TaskKind};

/// One block of a task's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Block {
    pub task: Task,
    pub index: usize,
}

/// The most that real records take on one host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Footprint {
    pub stored: Bytes,
    pub files: u64,
    pub memory: Bytes,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    pub jobs: Vec<Job>,
    pub engine: Engine,
    pub cluster: Cluster,
    pub seed: Seed,
}

impl Layout {
    pub fn maps(&self, job: usize) -> impl Iterator<Item = Task> + use<> {
        (0..self.jobs[job].maps()).map(move |index| Task::map(job, index))
    }

    pub fn reduces(&self, job: usize) -> impl Iterator<Item = Task> + use<> {
        let count = if self.engine.stop_after_maps {
            0
        } else {
            self.jobs[job].reducers
        };
        (0..count).map(move |index| Task::reduce(job, index))
    }

    /// Where a task's split lies first, or its reducer runs. Splits are dealt out in turn. Fewer
    /// reducers than hosts are spread evenly over the list, and so over the racks.
    pub fn home(&self, task: Task) -> HostId {
        let (job, hosts) = (&self.jobs[task.job], self.cluster.size());
        // Small jobs must not all start at the first host.
        let first = match task.job {
            0 => 0,
            later => self
                .seed
                .for_purpose("homes")
                .mix(later as u64)
                .mix(task.kind as u64)
                .rng()
                .below(hosts),
        };
        match (task.kind, &job.input_hosts[..]) {
            (TaskKind::Reduce, _) => HostId((first + task.index * hosts / job.reducers) % hosts),
            (_, []) => HostId((first + task.index) % hosts),
            (_, chosen) => chosen[(first + task.index) % chosen.len()],
        }
    }

    pub fn holders_of_split(&self, map: Task) -> Vec<HostId> {
        let seed = self.seed.for_purpose("input copies").mix(map.number());
        self.chain(self.home(map), self.engine.input_copies, seed)
    }

    /// The hosts that store a block, in the order it passes through them.
    pub fn holders_of_block(&self, block: Block, writer: HostId) -> Vec<HostId> {
        let seed = self
            .seed
            .for_purpose("replicas")
            .mix(block.task.number())
            .mix(block.index as u64);
        self.chain(writer, self.jobs[block.task.job].replication, seed)
    }

    /// With racks, as in HDFS: the second copy on another rack, and the third on that one too.
    fn chain(&self, first: HostId, copies: usize, seed: Seed) -> Vec<HostId> {
        let (mut chain, mut rng) = (vec![first], seed.rng());
        let rack = |host: HostId| self.cluster.racks[host.0];
        while chain.len() < copies.min(self.cluster.size()) {
            let free = self.cluster.hosts().filter(|host| !chain.contains(host));
            let suits = |&host: &HostId| match chain[..] {
                [first] if self.engine.rack_aware => rack(host) != rack(first),
                [_, second] if self.engine.rack_aware => rack(host) == rack(second),
                _ => true,
            };
            let mut candidates: Vec<_> = free.clone().filter(suits).collect();
            if candidates.is_empty() {
                candidates = free.collect();
            }
            chain.push(*rng.pick(&candidates));
        }
        chain
    }

    /// Hosts' heartbeats are spread evenly over the period.
    pub fn first_heartbeat(&self, host: HostId) -> Duration {
        self.engine.heartbeat * host.0 as u32 / self.cluster.size() as u32
    }

    /// For each host, if every map runs where its split lies first.
    pub fn footprints(&self) -> Vec<Footprint> {
        let mut hosts = vec![Footprint::default(); self.cluster.size()];
        let mut largest = vec![[Bytes(0); 2]; hosts.len()];
        let mut tasks = vec![[0; 2]; hosts.len()];
        let mut store = |host: HostId, bytes| {
            hosts[host.0].stored += bytes;
            hosts[host.0].files += 1;
        };
        let mut hold = |host: HostId, side: usize, bytes: Bytes| {
            largest[host.0][side] = largest[host.0][side].max(bytes);
            tasks[host.0][side] += 1;
        };
        let Engine {
            shuffle_buffer,
            merge_at,
            ..
        } = self.engine;
        for (index, job) in self
            .jobs
            .iter()
            .enumerate()
            .filter(|(_, job)| job.data == Data::Real)
        {
            for map in self.maps(index) {
                let (home, split) = (self.home(map), job.split(map.index));
                self.holders_of_split(map)
                    .into_iter()
                    .for_each(|host| store(host, split));
                store(
                    home,
                    split.times(if split > self.engine.spill_size() {
                        2
                    } else {
                        1
                    }),
                );
                hold(home, 0, split.times(2));
            }
            for (reduce, size) in job.outputs(index) {
                let home = self.home(reduce);
                if !self.engine.reduce_from_memory || size > shuffle_buffer.part(merge_at) {
                    store(home, size);
                }
                hold(home, 1, size.min(shuffle_buffer));
                for (index, size) in job.blocks(size).enumerate() {
                    let holders = self.holders_of_block(
                        Block {
                            task: reduce,
                            index,
                        },
                        home,
                    );
                    holders.into_iter().for_each(|host| store(host, size));
                }
            }
        }
        let slots = [self.engine.map_slots, self.engine.reduce_slots];
        for ((host, largest), tasks) in hosts.iter_mut().zip(largest).zip(tasks) {
            host.memory = (0..2)
                .map(|side| largest[side].times(slots[side].min(tasks[side]) as u64))
                .sum();
        }
        hosts
    }
}
