//! A simulated reducer in its shuffle. Like a real one, it makes a few copies at once, at most one
//! from each host, and picks the hosts at random. What outgrows its buffer is merged to disk.

use std::collections::BTreeMap;
use std::ops::Range;

use testbed_units::{Bytes, HostId, Rng};

use super::steps::{Fetched, Read, Work};
use crate::engine::Engine;
use crate::job::{Job, Task};
use crate::layout::Layout;

/// The maps whose output can be fetched.
#[derive(Default)]
pub(super) struct FinishedMaps {
    by_job_and_host: BTreeMap<(usize, HostId), Vec<usize>>,
}

impl FinishedMaps {
    pub fn add(&mut self, map: Task, host: HostId) {
        let maps = self.by_job_and_host.entry((map.job, host)).or_default();
        maps.push(map.index);
    }

    /// The indexes of the job's maps that ran on `host`, in order of announcement.
    fn on(&self, job: usize, host: HostId) -> &[usize] {
        match self.by_job_and_host.get(&(job, host)) {
            Some(maps) => maps,
            None => &[],
        }
    }
}

/// What a reducer copies over one connection: its part of one map's output, or of a batch of them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Segment {
    source: HostId,
    bytes: Bytes,
    pub maps: usize,
}

impl Segment {
    fn goes_to_disk(self, engine: &Engine) -> bool {
        let of_one_map = Bytes(self.bytes.0 / self.maps as u64);
        of_one_map > engine.shuffle_buffer.part(Engine::LARGEST_SEGMENT)
    }

    /// The work of copying it to a reducer on `host`.
    pub fn copy_to(self, host: HostId, engine: &Engine) -> Work {
        let mut work = if self.goes_to_disk(engine) {
            Work::local_write(host, self.bytes, None)
        } else {
            Work {
                bytes: self.bytes,
                ..Work::default()
            }
        };
        work.read = Some(Read::new_stream(self.source, self.bytes));
        work
    }
}

/// How far a reducer is with the maps of one host.
struct Source {
    /// How many of the host's finished maps the reducer has asked for.
    requested: u32,
    /// Whether the host is among the ready ones, or is being fetched from.
    is_active: bool,
}

pub(super) struct Fetcher<'a> {
    engine: &'a Engine,
    job: &'a Job,
    task: Task,
    /// The reducer's share of the keys.
    keys: Range<f64>,
    /// There is one for each host.
    sources: Vec<Source>,
    /// The hosts that have a map to fetch, and no copy under way.
    ready: Vec<HostId>,
    running_copies: usize,
    running_merges: usize,
    /// The maps whose segments have not arrived yet.
    maps_left: usize,
    pub is_asleep: bool,
    pub fetched: Fetched,
}

impl<'a> Fetcher<'a> {
    pub fn new(layout: &'a Layout, task: Task, keys: Range<f64>, finished: &FinishedMaps) -> Self {
        let has_maps = |host| !finished.on(task.job, host).is_empty();
        let source = |host| Source {
            requested: 0,
            is_active: has_maps(host),
        };
        let hosts = layout.cluster.hosts();
        let job = &layout.jobs[task.job];
        Self {
            engine: &layout.engine,
            job,
            task,
            keys,
            sources: hosts.clone().map(source).collect(),
            ready: hosts.filter(|&host| has_maps(host)).collect(),
            running_copies: 0,
            running_merges: 0,
            maps_left: job.map_count(),
            is_asleep: false,
            fetched: Fetched::default(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.maps_left == 0 && self.running_merges == 0
    }

    /// Whether it needs more maps, and is copying none.
    pub fn is_idle(&self) -> bool {
        self.maps_left > 0 && self.running_copies == 0
    }

    fn has_room_for_copy(&self) -> bool {
        self.running_copies < self.engine.parallel_copies
    }

    /// Notes that a map has finished on `host`. Returns whether that allows a further copy.
    pub fn on_finished_map(&mut self, host: HostId) -> bool {
        let source = &mut self.sources[host.0];
        if source.is_active {
            return false;
        }
        source.is_active = true;
        self.ready.push(host);
        self.has_room_for_copy()
    }

    /// Picks the next segment to copy, if a host is ready and there is room for another copy.
    pub fn begin_copy(&mut self, finished: &FinishedMaps, rng: &mut Rng) -> Option<Segment> {
        if self.ready.is_empty() || !self.has_room_for_copy() {
            return None;
        }
        let host = self.ready.swap_remove(rng.below(self.ready.len()));
        let source = &mut self.sources[host.0];
        let waiting = &finished.on(self.task.job, host)[source.requested as usize..];
        let batch = &waiting[..waiting.len().min(self.engine.fetch_batch)];
        source.requested += batch.len() as u32;
        self.running_copies += 1;
        let sizes = batch.iter().map(|&map| self.job.segment(map, &self.keys));
        Some(Segment {
            source: host,
            bytes: sizes.sum(),
            maps: batch.len(),
        })
    }

    pub fn end_copy(&mut self, segment: Segment, finished: &FinishedMaps) {
        self.running_copies -= 1;
        self.maps_left -= segment.maps;

        let host = segment.source;
        let source = &mut self.sources[host.0];
        source.is_active = (source.requested as usize) < finished.on(self.task.job, host).len();
        if source.is_active {
            self.ready.push(host);
        }

        if segment.goes_to_disk(self.engine) {
            self.fetched.add_file(segment.bytes);
        } else {
            self.fetched.in_memory += segment.bytes;
        }
    }

    /// Returns the work of merging the buffer to the disk of `host`, if the buffer is full enough
    /// and more segments are to come.
    pub fn begin_merge(&mut self, host: HostId) -> Option<Work> {
        let threshold = self.engine.shuffle_buffer.part(self.engine.merge_at);
        if self.fetched.in_memory < threshold || self.maps_left == 0 {
            return None;
        }
        self.running_merges += 1;
        Some(self.fetched.merge_to_disk(host, self.engine))
    }

    pub fn end_merge(&mut self) {
        self.running_merges -= 1;
    }
}
