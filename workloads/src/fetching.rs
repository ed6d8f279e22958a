//! Which map's output a reducer copies next. Real reducers and the flow model's both follow this.
//!
//! The rules are Hadoop's: a few copies at once, at most one from each host, and the hosts in
//! random order. A batch of copies from one host follow each other over one connection.

use std::collections::BTreeMap;

use testbed_units::{HostId, Rng};

use crate::job::Task;
use crate::layout::Layout;

/// The maps of one job whose output can be fetched.
#[derive(Default)]
pub struct FinishedMaps {
    /// Their indexes, in the order in which they were told.
    by_host: BTreeMap<HostId, Vec<usize>>,
}

impl FinishedMaps {
    pub fn add(&mut self, map: Task, host: HostId) {
        self.by_host.entry(host).or_default().push(map.index);
    }

    fn on(&self, host: HostId) -> &[usize] {
        self.by_host.get(&host).map_or(&[], Vec::as_slice)
    }
}

/// The copy of a reducer's part of one map's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MapCopy {
    pub map: Task,
    pub host: HostId,
    /// How many copies of its batch have come before it.
    place_in_batch: usize,
}

/// How far a reducer is with the maps of one host.
#[derive(Clone, Copy, Default)]
struct Source {
    /// How many of the host's finished maps the reducer has asked for.
    requested: u32,
    /// Whether the host is among the ready ones, or is being fetched from.
    is_active: bool,
}

/// One reducer's copies. Many reducers can share their job's [`FinishedMaps`], so that is handed
/// in.
pub struct Fetches {
    job: usize,
    parallel_copies: usize,
    fetch_batch: usize,
    rng: Rng,
    /// There is one for each host.
    sources: Vec<Source>,
    /// The hosts that have a map to fetch, and no copy under way.
    ready: Vec<HostId>,
    running_copies: usize,
    /// The maps whose segments have not arrived yet.
    maps_left: usize,
}

impl Fetches {
    pub fn new(layout: &Layout, reduce: Task, finished: &FinishedMaps) -> Self {
        let seed = layout.seed.for_purpose("copy order").mix(reduce.number());
        let mut fetches = Self {
            job: reduce.job,
            parallel_copies: layout.engine.parallel_copies,
            fetch_batch: layout.engine.fetch_batch,
            rng: seed.rng(),
            sources: vec![Source::default(); layout.cluster.hosts().count()],
            ready: Vec::new(),
            running_copies: 0,
            maps_left: layout.jobs[reduce.job].map_count(),
        };
        for &host in finished.by_host.keys() {
            fetches.note_finished_map(host);
        }
        fetches
    }

    pub fn needs_more(&self) -> bool {
        self.maps_left > 0
    }

    /// Whether it needs more maps, and is copying none.
    pub fn is_idle(&self) -> bool {
        self.needs_more() && self.running_copies == 0
    }

    pub fn can_begin_batch(&self) -> bool {
        !self.ready.is_empty() && self.running_copies < self.parallel_copies
    }

    /// Call this for each map that is added to the finished ones.
    pub fn note_finished_map(&mut self, host: HostId) {
        let source = &mut self.sources[host.0];
        if !source.is_active {
            source.is_active = true;
            self.ready.push(host);
        }
    }

    /// The first copy of a new batch, if a host is ready and there is room for another copy.
    pub fn begin_batch(&mut self, finished: &FinishedMaps) -> Option<MapCopy> {
        if !self.can_begin_batch() {
            return None;
        }
        let host = self.ready.swap_remove(self.rng.below(self.ready.len()));
        self.running_copies += 1;
        Some(self.take_next(host, 0, finished))
    }

    /// Returns the next copy of the batch. If there is none, its place is free for any host.
    pub fn end_copy(&mut self, copy: MapCopy, finished: &FinishedMaps) -> Option<MapCopy> {
        self.maps_left -= 1;
        self.give_up_copy(copy, finished)
    }

    /// Like [`Self::end_copy`], for a copy that has brought nothing new. A map whose output is lost
    /// is run again, and is then among the finished ones a second time.
    pub fn give_up_copy(&mut self, copy: MapCopy, finished: &FinishedMaps) -> Option<MapCopy> {
        let source = &mut self.sources[copy.host.0];
        let has_more = (source.requested as usize) < finished.on(copy.host).len();
        let next_place = copy.place_in_batch + 1;
        if has_more && next_place < self.fetch_batch {
            return Some(self.take_next(copy.host, next_place, finished));
        }
        self.running_copies -= 1;
        source.is_active = has_more;
        if has_more {
            self.ready.push(copy.host);
        }
        None
    }

    fn take_next(
        &mut self,
        host: HostId,
        place_in_batch: usize,
        finished: &FinishedMaps,
    ) -> MapCopy {
        let source = &mut self.sources[host.0];
        let index = finished.on(host)[source.requested as usize];
        source.requested += 1;
        MapCopy {
            map: Task::map(self.job, index),
            host,
            place_in_batch,
        }
    }
}
