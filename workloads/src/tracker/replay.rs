//! The course of a replay of coflows: which orders go out when, and when each coflow has ended.
//! This does no I/O.
//!
//! At a coflow's arrival its senders publish their map outputs. Its receivers are told to fetch
//! only when all of those have answered, so that no fetch comes too early.

use std::collections::BTreeMap;
use std::time::Duration;

use testbed_units::{Bytes, HostId, Moment};

use crate::coflow::{Coflows, Shuffle};
use crate::job::{Attempt, Task, TaskKind};
use crate::protocol::{FinishedMap, Order};
use crate::work_log::WorkLog;

pub(super) struct Replay<'a> {
    coflows: &'a Coflows,
    /// How many coflows have arrived.
    arrived: usize,
    /// The coflows that have arrived, and whose fetches have not started.
    publishing: BTreeMap<usize, Publishing>,
    running_tasks: usize,
}

struct Publishing {
    shuffle: Shuffle,
    maps_left: usize,
}

/// A coflow that has just arrived.
pub(super) struct Arrival {
    /// The host of each reducer.
    pub reducers: Vec<HostId>,
    /// An order for each map, with the host that gets it.
    pub orders: Vec<(HostId, Order)>,
}

impl<'a> Replay<'a> {
    pub fn new(coflows: &'a Coflows) -> Self {
        Self {
            coflows,
            arrived: 0,
            publishing: BTreeMap::new(),
            running_tasks: 0,
        }
    }

    pub fn is_over(&self) -> bool {
        self.next_arrival().is_none() && self.running_tasks == 0
    }

    pub fn next_arrival(&self) -> Option<Duration> {
        Some(self.coflows.jobs.get(self.arrived)?.arrival)
    }

    /// Lets the next coflow arrive, if it is due at `now`.
    pub fn arrive(&mut self, now: Duration) -> Option<Arrival> {
        if self.next_arrival()? > now {
            return None;
        }
        let job = self.arrived;
        self.arrived += 1;
        let shuffle = self.coflows.jobs[job].shuffle(self.coflows.size_scale);
        self.running_tasks += shuffle.maps.len() + shuffle.reducers.len();

        let mut orders = Vec::new();
        for (index, map) in shuffle.maps.iter().enumerate() {
            let order = Order::Publish {
                map: Task::map(job, index),
                segments: map.segments.clone(),
            };
            orders.push((map.host, order));
        }
        let reducers = shuffle.reducers.clone();
        let maps_left = shuffle.maps.len();
        if maps_left > 0 {
            let publishing = Publishing { shuffle, maps_left };
            self.publishing.insert(job, publishing);
        }
        Some(Arrival { reducers, orders })
    }

    /// Returns the orders that the end of `task` lets go out, each with the host that gets it.
    pub fn on_done(&mut self, task: Task) -> Vec<(HostId, Order)> {
        self.running_tasks = self.running_tasks.saturating_sub(1);
        if task.kind != TaskKind::Map {
            return Vec::new();
        }
        let Some(publishing) = self.publishing.get_mut(&task.job) else {
            return Vec::new();
        };
        publishing.maps_left -= 1;
        if publishing.maps_left > 0 {
            return Vec::new();
        }
        let orders = fetch_orders(task.job, &publishing.shuffle);
        self.publishing.remove(&task.job);
        orders
    }
}

fn fetch_orders(job: usize, shuffle: &Shuffle) -> Vec<(HostId, Order)> {
    let mut orders = Vec::new();
    for (reducer, &host) in shuffle.reducers.iter().enumerate() {
        let mut maps = Vec::new();
        for (index, map) in shuffle.maps.iter().enumerate() {
            if map.segments[reducer] > Bytes(0) {
                maps.push(FinishedMap {
                    map: Attempt::first(Task::map(job, index)),
                    host: map.host,
                });
            }
        }
        let reduce = Task::reduce(job, reducer);
        orders.push((host, Order::Fetch { reduce, maps }));
    }
    orders
}

/// Counts all tasks and all flows.
pub(super) fn count_steps(coflows: &Coflows) -> usize {
    let steps = |job: Shuffle| job.maps.len() + job.reducers.len() + job.flows().len();
    coflows.shuffles().map(steps).sum()
}

/// A coflow ends with its last flow, or at its arrival if it has none.
pub(super) fn job_ends(coflows: &Coflows, work_log: &WorkLog) -> Vec<Moment> {
    let jobs = coflows.jobs.iter();
    let mut ends: Vec<_> = jobs.map(|job| work_log.started + job.arrival).collect();
    for transfer in &work_log.transfers {
        let end = &mut ends[transfer.task.job];
        *end = transfer.ended.max(*end);
    }
    ends
}
