//! Which hosts hold each split and each block of output, and where each reducer runs.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{HostId, Seed};

use crate::Cluster;
use crate::engine::Engine;
use crate::job::{Job, Task, TaskKind};

/// One block of a task's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Block {
    pub task: Task,
    pub index: usize,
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
        (0..self.jobs[job].map_count()).map(move |index| Task::map(job, index))
    }

    /// The job's reducers. None of them runs if the engine stops after the maps.
    pub fn reducers(&self, job: usize) -> impl Iterator<Item = Task> + use<> {
        let count = if self.engine.stop_after_maps {
            0
        } else {
            self.jobs[job].reducers
        };
        (0..count).map(move |index| Task::reduce(job, index))
    }

    /// The host that has the first copy of a map's split, or that runs a reducer under even
    /// placement. Splits are dealt out in turn. If there are fewer reducers than hosts, they are
    /// spread evenly over the list of hosts, and so over the racks.
    pub fn home(&self, task: Task) -> HostId {
        let job = &self.jobs[task.job];
        let hosts = self.cluster.size();
        let first = self.first_home(task);
        if task.kind == TaskKind::Reduce {
            let offset = task.index * hosts / job.reducers;
            HostId((first + offset) % hosts)
        } else if job.input_hosts.is_empty() {
            HostId((first + task.index) % hosts)
        } else {
            job.input_hosts[(first + task.index) % job.input_hosts.len()]
        }
    }

    /// The position at which a job starts to deal out its tasks of this kind. It is random for all
    /// jobs but the first, so that small jobs do not all land on the first host.
    fn first_home(&self, task: Task) -> usize {
        if task.job == 0 {
            return 0;
        }
        let seed = self.seed.for_purpose("homes");
        let mut rng = seed.mix(task.job as u64).mix(task.kind as u64).rng();
        rng.below(self.cluster.size())
    }

    /// The hosts that store a map's input, starting with its home.
    pub fn holders_of_split(&self, map: Task) -> Vec<HostId> {
        let seed = self.seed.for_purpose("input copies").mix(map.number());
        self.choose_holders(self.home(map), self.engine.input_copies, seed, &[])
    }

    /// The hosts that store a block, in the order it passes through them.
    pub fn holders_of_block(&self, block: Block, writer: HostId) -> Vec<HostId> {
        self.chain_of_block(block, 0, writer, &[])
    }

    /// The same for any attempt at the block's task, with the `avoided` hosts left out.
    pub fn chain_of_block(
        &self,
        block: Block,
        attempt: u32,
        writer: HostId,
        avoided: &[HostId],
    ) -> Vec<HostId> {
        let mut seed = self
            .seed
            .for_purpose("replicas")
            .mix(block.task.number())
            .mix(block.index as u64);
        // The chain may be what held up the earlier attempt.
        if attempt > 0 {
            seed = seed.mix(attempt.into());
        }
        self.choose_holders(writer, self.jobs[block.task.job].replication, seed, avoided)
    }

    /// Picks a different host at random for each copy after the first, as long as there are any.
    fn choose_holders(
        &self,
        first: HostId,
        copies: usize,
        seed: Seed,
        avoided: &[HostId],
    ) -> Vec<HostId> {
        let mut rng = seed.rng();
        let mut holders = vec![first];
        while holders.len() < copies {
            let usable = self.cluster.hosts().filter(|host| !avoided.contains(host));
            let unused = usable.filter(|host| !holders.contains(host));
            let mut candidates: Vec<_> = unused
                .clone()
                .filter(|&host| self.suits_next_copy(host, &holders))
                .collect();
            if candidates.is_empty() {
                candidates = unused.collect();
            }
            if candidates.is_empty() {
                break;
            }
            holders.push(*rng.pick(&candidates));
        }
        holders
    }

    /// A rack-aware engine does as HDFS does: it puts the second copy on another rack than the
    /// first, and the third on the same rack as the second.
    fn suits_next_copy(&self, host: HostId, holders: &[HostId]) -> bool {
        if !self.engine.rack_aware {
            return true;
        }
        match *holders {
            [first] => !self.cluster.share_rack(host, first),
            [_, second] => self.cluster.share_rack(host, second),
            _ => true,
        }
    }

    /// The hosts' heartbeats are spread evenly over the period.
    pub fn first_heartbeat(&self, host: HostId) -> Duration {
        self.engine.heartbeat * host.0 as u32 / self.cluster.size() as u32
    }
}
