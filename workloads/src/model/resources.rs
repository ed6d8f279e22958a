//! A lab's wires and disks as the resources of a [`Fluid`], and a task's work as a flow over them.
//!
//! The wires are numbered first. Then each disk has two resources: one for reading, and one for
//! writing. A contended disk does both on the first.

use testbed_units::{Bytes, HostId};

use super::fluid::{Advance, Flow, Fluid, Usage};
use super::hardware::{Hardware, Router, Wire, seconds_per_byte};
use super::priorities::{Priorities, Tagged};
use super::steps::Work;
use crate::coflow::ShuffleFlow;
use crate::storage::Direction;

const RESOURCES_PER_DISK: usize = 2;

/// One stream of reads or writes on a host's disk.
struct DiskStream {
    host: HostId,
    direction: Direction,
    bytes: Bytes,
    pays_startup: bool,
}

pub(super) struct Resources<'a, T> {
    hardware: &'a Hardware,
    router: &'a mut dyn Router,
    fluid: Fluid<Tagged<T>>,
    priorities: Priorities,
    /// How long the flows have run.
    seconds: f64,
}

impl<'a, T> Resources<'a, T> {
    pub fn new(hardware: &'a Hardware, router: &'a mut dyn Router) -> Self {
        // A wire is as fast with many flows as with one.
        let mut slowdowns = vec![0.0; hardware.wires.len()];
        for disk in &hardware.disks {
            slowdowns.extend([disk.slowdown.0; RESOURCES_PER_DISK]);
        }
        Self {
            hardware,
            router,
            fluid: Fluid::new(slowdowns),
            priorities: Priorities::new(hardware.wires.len()),
            seconds: 0.0,
        }
    }

    /// Runs until some work is done, or the jobs need ranking anew, or for `most_seconds`.
    pub fn advance(&mut self, most_seconds: f64) -> Advance<T> {
        let advance = match self.router.job_ranking() {
            Some(ranking) => {
                let ceilings = self
                    .priorities
                    .ceilings(self.fluid.flows(), ranking, self.seconds);
                self.fluid
                    .advance(most_seconds.min(ceilings.valid_seconds), &ceilings.rates)
            }
            None => self.fluid.advance(most_seconds, &[]),
        };
        self.seconds += advance.seconds;
        Advance {
            seconds: advance.seconds,
            ended: advance.ended.into_iter().map(|ended| ended.tag).collect(),
        }
    }

    /// Notes that a job has so many more bytes to shuffle, as an agent would.
    pub fn announce(&mut self, job: usize, bytes: Bytes) {
        self.priorities.note_announced(job, bytes, self.seconds);
    }

    /// Starts the work of a task on `host`. [`Self::advance`] returns `tag` when it is done.
    pub fn start(&mut self, work: &Work, host: HostId, tag: T) {
        let flow = self.flow_of(work, host, Tagged { tag, job: None });
        self.fluid.add(flow);
    }

    /// Like [`Self::start`], for a fetch of what has been announced for `job`.
    pub fn start_fetch(&mut self, work: &Work, host: HostId, job: usize, tag: T) {
        let flow = self.flow_of(
            work,
            host,
            Tagged {
                tag,
                job: Some(job),
            },
        );
        self.priorities.note_started(job, flow.bytes);
        self.fluid.add(flow);
    }

    /// Like [`Self::start_fetch`], without any disk.
    pub fn start_transfer(&mut self, transfer: ShuffleFlow, job: usize, tag: T) {
        let mut flow = Flow {
            tag: Tagged {
                tag,
                job: Some(job),
            },
            bytes: transfer.size.0 as f64,
            least_cost: 0.0,
            uses: Vec::new(),
        };
        self.use_path(
            &mut flow,
            transfer.source,
            transfer.destination,
            transfer.size,
        );
        self.priorities.note_started(job, flow.bytes);
        self.fluid.add(flow);
    }

    fn flow_of(&mut self, work: &Work, host: HostId, tag: Tagged<T>) -> Flow<Tagged<T>> {
        // Every cost is divided by this, so even empty work counts as one byte.
        let bytes = work.bytes.0.max(1) as f64;
        let mut flow = Flow {
            tag,
            bytes,
            least_cost: seconds_per_byte(work.compute),
            uses: Vec::new(),
        };
        self.use_disks(&mut flow, work, host);
        if let Some(read) = work.read {
            self.use_path(&mut flow, read.host, host, read.bytes);
        }
        for &[from, to] in work.writers.array_windows() {
            self.use_path(&mut flow, from, to, work.written);
        }
        flow
    }

    fn use_disks(&self, flow: &mut Flow<Tagged<T>>, work: &Work, host: HostId) {
        let read = work.read.map(|read| DiskStream {
            host: read.host,
            direction: Direction::Read,
            bytes: read.bytes,
            pays_startup: read.is_new_stream,
        });
        let writes = work.writers.iter().map(|&writer| DiskStream {
            host: writer,
            direction: Direction::Write,
            bytes: work.written,
            pays_startup: false,
        });
        // One thread makes the requests to the task's own disk in turn, so their costs add up.
        let mut own_disk_cost = 0.0;
        for stream in read.into_iter().chain(writes) {
            let Some(usage) = self.disk_usage(&stream, flow.bytes) else {
                continue;
            };
            flow.uses.push(usage);
            if stream.host == host {
                own_disk_cost += usage.cost;
            }
        }
        flow.least_cost = flow.least_cost.max(own_disk_cost);
    }

    /// An empty stream uses nothing, and neither does one on a host without a disk.
    fn disk_usage(&self, stream: &DiskStream, flow_bytes: f64) -> Option<Usage> {
        let index = self.hardware.disk_of[stream.host.0]?;
        if stream.bytes == Bytes(0) {
            return None;
        }
        let disk = &self.hardware.disks[index];
        let mut seconds = stream.bytes.0 as f64 * seconds_per_byte(disk.rate(stream.direction));
        if stream.pays_startup {
            seconds += disk.startup.as_secs_f64();
        }
        let mut resource = self.hardware.wires.len() + RESOURCES_PER_DISK * index;
        if stream.direction == Direction::Write && !disk.contended {
            resource += 1;
        }
        Some(Usage {
            resource,
            cost: seconds / flow_bytes,
        })
    }

    fn use_path(&mut self, flow: &mut Flow<Tagged<T>>, from: HostId, to: HostId, bytes: Bytes) {
        if from == to {
            return;
        }
        let flows_on = |wire: Wire| self.fluid.users(wire.0);
        for Wire(wire) in self.router.route(from, to, &flows_on) {
            let seconds = bytes.0 as f64 * seconds_per_byte(self.hardware.wires[wire]);
            flow.uses.push(Usage {
                resource: wire,
                cost: seconds / flow.bytes,
            });
        }
    }
}
