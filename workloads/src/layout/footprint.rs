//! How much disk and memory the jobs need on each host. Only real records take any room.

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, HostId};

use super::placement::{Block, Layout};
use crate::engine::Engine;
use crate::job::{Data, Task};

/// The most that real records take on one host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Footprint {
    pub stored: Bytes,
    pub files: u64,
    pub memory: Bytes,
}

impl Layout {
    /// The footprint on each host, if every map runs where its split lies first, and every reducer
    /// where it is planned.
    pub fn footprints(&self) -> Vec<Footprint> {
        let mut hosts = vec![HostNeeds::default(); self.cluster.size()];
        for (index, job) in self.jobs.iter().enumerate() {
            if job.data != Data::Real {
                continue;
            }
            for map in self.maps(index) {
                self.count_map(map, &mut hosts);
            }
            let writers = self.planned_writers(index);
            for ((task, output), writer) in job.outputs(index).into_iter().zip(writers) {
                self.count_output(task, writer, output, &mut hosts);
            }
        }
        let footprint = |host: &HostNeeds| host.footprint(&self.engine);
        hosts.iter().map(footprint).collect()
    }

    fn count_map(&self, map: Task, hosts: &mut [HostNeeds]) {
        let split = self.jobs[map.job].split_size(map.index);
        store_on_each(&self.holders_of_split(map), split, hosts);

        let home = &mut hosts[self.home(map).0];
        if split > self.engine.spill_size() {
            // The spills are still there while they are merged into the map's output.
            home.store(split.times(2));
        } else {
            home.store(split);
        }
        // Sorting copies the records, so a map has them in memory twice.
        home.maps.add_task(split.times(2));
    }

    /// Counts a task that writes a part of the job's output. Its input is taken to be as large.
    fn count_output(&self, task: Task, writer: HostId, output: Bytes, hosts: &mut [HostNeeds]) {
        let engine = &self.engine;
        let merge_threshold = engine.shuffle_buffer.part(engine.merge_at);
        if !engine.reduce_from_memory || output > merge_threshold {
            hosts[writer.0].store(output);
        }
        let buffered = output.min(engine.shuffle_buffer);
        hosts[writer.0].reducers.add_task(buffered);

        for (index, size) in self.jobs[task.job].block_sizes(output).enumerate() {
            let holders = self.holders_of_block(Block { task, index }, writer);
            store_on_each(&holders, size, hosts);
        }
    }
}

fn store_on_each(holders: &[HostId], size: Bytes, hosts: &mut [HostNeeds]) {
    for holder in holders {
        hosts[holder.0].store(size);
    }
}

/// What has been counted for one host so far.
#[derive(Clone, Default)]
struct HostNeeds {
    stored: Bytes,
    files: u64,
    maps: MemoryNeeds,
    reducers: MemoryNeeds,
}

impl HostNeeds {
    fn store(&mut self, size: Bytes) {
        self.stored += size;
        self.files += 1;
    }

    fn footprint(&self, engine: &Engine) -> Footprint {
        Footprint {
            stored: self.stored,
            files: self.files,
            memory: self.maps.peak(engine.map_slots) + self.reducers.peak(engine.reduce_slots),
        }
    }
}

/// The memory that a host's tasks of one kind need.
#[derive(Clone, Default)]
struct MemoryNeeds {
    tasks: usize,
    largest: Bytes,
}

impl MemoryNeeds {
    fn add_task(&mut self, memory: Bytes) {
        self.tasks += 1;
        self.largest = self.largest.max(memory);
    }

    /// At worst, each slot that can be filled has a task as large as the largest.
    fn peak(&self, slots: usize) -> Bytes {
        self.largest.times(slots.min(self.tasks) as u64)
    }
}
