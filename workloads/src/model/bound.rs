//! The time that no routing can beat: some bytes have to cross each cut of the network, and to pass
//! each disk, whatever path they take. It holds if every map runs where its split lies first.

use std::time::Duration;

use testbed_units::{Bytes, HostId, Rate};

use super::{Hardware, cost};
use crate::engine::time_at;
use crate::layout::{Block, Layout};

/// A way to divide all hosts into parts, such as racks.
pub struct Division {
    /// For each host.
    pub part_of: Vec<usize>,
    /// For each part, the payload that can leave it, and that can enter it. `None` is no limit.
    pub capacity: Vec<[Option<Rate>; 2]>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bound {
    /// For the shuffle of all jobs, over the narrowest cut.
    pub shuffle: Duration,
    pub whole: Duration,
}

/// Seconds of work for each way out of and into each part, and for each disk's two budgets.
struct Loads<'a> {
    divisions: &'a [Division],
    hardware: &'a Hardware,
    cuts: Vec<Vec<[f64; 2]>>,
    disks: Vec<[f64; 2]>,
}

impl<'a> Loads<'a> {
    fn new(divisions: &'a [Division], hardware: &'a Hardware) -> Self {
        let cuts = divisions
            .iter()
            .map(|division| vec![[0.0; 2]; division.capacity.len()])
            .collect();
        Self {
            divisions,
            hardware,
            cuts,
            disks: vec![[0.0; 2]; hardware.disks.len()],
        }
    }

    /// Each sender's bytes are spread over the receivers, who take the given shares.
    fn add_shuffle(&mut self, senders: &[(HostId, Bytes)], receivers: &[(HostId, f64)]) {
        let total = senders.iter().map(|sender| sender.1).sum::<Bytes>().0 as f64;
        for (division, loads) in self.divisions.iter().zip(&mut self.cuts) {
            let mut inside = vec![(0.0, 0.0); loads.len()];
            senders
                .iter()
                .for_each(|(host, bytes)| inside[division.part_of[host.0]].0 += bytes.0 as f64);
            receivers
                .iter()
                .for_each(|(host, share)| inside[division.part_of[host.0]].1 += share);
            for ((load, (made, kept)), [out, into]) in
                loads.iter_mut().zip(inside).zip(&division.capacity)
            {
                load[0] += made * (1.0 - kept) * cost(*out);
                load[1] += (total - made) * kept * cost(*into);
            }
        }
    }

    fn add_transfer(&mut self, ends: [HostId; 2], bytes: Bytes) {
        for (division, loads) in self.divisions.iter().zip(&mut self.cuts) {
            let parts = ends.map(|host| division.part_of[host.0]);
            for (way, part) in parts
                .into_iter()
                .enumerate()
                .filter(|_| parts[0] != parts[1])
            {
                loads[part][way] += bytes.0 as f64 * cost(division.capacity[part][way]);
            }
        }
    }

    /// Returns the seconds that this takes at least.
    fn add_disk_work(&mut self, host: HostId, read: Bytes, written: Bytes) -> f64 {
        let Some(index) = self.hardware.disk_of[host.0] else {
            return 0.0;
        };
        let disk = &self.hardware.disks[index];
        let [reading, writing] = [
            read.0 as f64 * cost(disk.read),
            written.0 as f64 * cost(disk.write),
        ];
        self.disks[index][0] += reading;
        self.disks[index][usize::from(!disk.contended)] += writing;
        reading.max(writing)
    }

    fn of_network(&self) -> f64 {
        self.cuts
            .iter()
            .flatten()
            .flatten()
            .copied()
            .fold(0.0, f64::max)
    }
}

pub fn lower_bound(layout: &Layout, hardware: &Hardware, divisions: &[Division]) -> Bound {
    let [mut shuffles, mut everything] = [(); 2].map(|()| Loads::new(divisions, hardware));
    let (compute, start) = (layout.engine.compute, layout.engine.task_start);
    // The soonest that any of the jobs so far has bytes to send, and the least that it must do after
    // its shuffle.
    let (mut whole, mut first_output, mut last_work) = (0f64, f64::MAX, f64::MAX);
    for (index, job) in layout.jobs.iter().enumerate().rev() {
        let (mut senders, mut receivers) = (Vec::new(), Vec::new());
        let has_reducers = layout.reduces(index).next().is_some();
        for map in layout.maps(index) {
            let (host, input, output) = (
                layout.home(map),
                job.split(map.index),
                job.output_of_map(map.index),
            );
            let spilled = if job.reducers > 0 { output } else { Bytes(0) };
            let reading = everything
                .add_disk_work(host, input, Bytes(0))
                .max(time_at(compute.map, input).as_secs_f64());
            let writing = everything
                .add_disk_work(host, Bytes(0), spilled)
                .max(time_at(compute.spill, spilled).as_secs_f64());
            let sorting = time_at(compute.sort, spilled).as_secs_f64();
            let overlaps = spilled > layout.engine.spill_size();
            let mapping = if overlaps {
                reading.max(sorting + writing)
            } else {
                reading + sorting + writing
            };
            let begun = (job.arrival + start).as_secs_f64();
            whole = whole.max(begun + mapping);
            first_output = first_output.min(if job.reducers > 0 {
                begun + mapping
            } else {
                begun
            });
            if has_reducers {
                everything.add_disk_work(host, output, Bytes(0));
                senders.push((host, output));
            }
        }
        for (reduce, [from, to]) in layout.reduces(index).zip(job.cuts().array_windows()) {
            receivers.push((layout.home(reduce), to - from));
        }
        shuffles.add_shuffle(&senders, &receivers);
        everything.add_shuffle(&senders, &receivers);

        let (partitions, writes_output) = (job.partitions(), has_reducers || job.reducers == 0);
        for (task, output) in job.outputs(index).into_iter().filter(|_| writes_output) {
            let host = layout.home(task);
            let writing = everything.add_disk_work(host, Bytes(0), output);
            if let Some(&input) = partitions.get(task.index) {
                last_work =
                    last_work.min(writing.max(time_at(compute.reduce, input).as_secs_f64()));
            }
            for (index, bytes) in job
                .blocks(output)
                .enumerate()
                .filter(|_| job.replication > 1)
            {
                for &[from, to] in layout
                    .holders_of_block(Block { task, index }, host)
                    .array_windows()
                {
                    everything.add_transfer([from, to], bytes);
                    everything.add_disk_work(to, Bytes(0), bytes);
                }
            }
        }
        let busiest_disk = everything
            .disks
            .iter()
            .flatten()
            .copied()
            .fold(0.0, f64::max);
        let via_shuffle = if last_work < f64::MAX {
            shuffles.of_network() + last_work
        } else {
            0.0
        };
        let via_network = first_output + via_shuffle.max(everything.of_network());
        whole = whole
            .max(via_network)
            .max((job.arrival + start).as_secs_f64() + busiest_disk);
    }
    Bound {
        shuffle: Duration::from_secs_f64(shuffles.of_network()),
        whole: Duration::from_secs_f64(whole),
    }
}
