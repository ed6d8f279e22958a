//! Plays whole jobs through with fluid flows in place of packets and disk requests. Tasks start as the
//! real schedule says. TCP is ideal here: no slow start, no delay, no loss.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::time::Duration;

use testbed_units::{Bytes, HostId, Rng};

use super::fluid::{Flow, Fluid};
use super::steps::{self, Holdings, Step, Work};
use super::{Hardware, Router, Wire, cost};
use crate::engine::{Engine, round_up};
use crate::job::{Task, TaskKind};
use crate::layout::Layout;
use crate::schedule::{Dispatch, Schedule};
use crate::storage::Direction;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Times {
    /// Until the last map has ended.
    pub map_stage: Duration,
    pub whole: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Wakeup {
    StepDone(Task),
    Fetched(Task, HostId, Bytes),
    Merged(Task),
    Woke(Task),
}

struct Running {
    host: HostId,
    reporter_began: Duration,
    steps: VecDeque<Step>,
}

/// A reducer in its shuffle.
struct Fetcher {
    cuts: [f64; 2],
    /// For each host, how many of its finished maps have been asked for, and whether it is among `free`
    /// or being fetched from.
    taken: Vec<(u32, bool)>,
    free: Vec<HostId>,
    copies: usize,
    merges: usize,
    left: usize,
    is_asleep: bool,
    has: Holdings,
}

struct Simulation<'a> {
    layout: &'a Layout,
    hardware: &'a Hardware,
    router: &'a mut dyn Router,
    schedule: Schedule<'a>,
    fluid: Fluid<Wakeup>,
    timers: BinaryHeap<Reverse<(Duration, Wakeup)>>,
    now: Duration,
    rng: Rng,
    running: BTreeMap<Task, Running>,
    fetchers: BTreeMap<Task, Fetcher>,
    /// By job and host, in order of announcement.
    finished_maps: BTreeMap<(usize, HostId), Vec<usize>>,
    cuts: Vec<Vec<f64>>,
    last_map_end: Duration,
}

pub fn simulate(layout: &Layout, hardware: &Hardware, router: &mut dyn Router) -> Times {
    let of_disks = hardware.disks.iter().flat_map(|disk| [disk.slowdown.0; 2]);
    let (timers, now, running, fetchers, finished_maps, last_map_end) = Default::default();
    let mut simulation = Simulation {
        layout,
        hardware,
        router,
        schedule: Schedule::new(layout),
        fluid: Fluid::new(hardware.wires.iter().map(|_| 0.0).chain(of_disks).collect()),
        rng: layout.seed.for_purpose("model").rng(),
        cuts: layout.jobs.iter().map(|job| job.cuts()).collect(),
        timers,
        now,
        running,
        fetchers,
        finished_maps,
        last_map_end,
    };
    loop {
        simulation
            .schedule
            .step(simulation.now)
            .into_iter()
            .for_each(|decision| simulation.follow(decision));
        if simulation.schedule.ends().is_some() {
            return Times {
                map_stage: simulation.last_map_end,
                whole: simulation.now,
            };
        }
        simulation.advance();
    }
}

impl Simulation<'_> {
    fn advance(&mut self) {
        let timer = self.timers.peek().map(|Reverse((due, _))| *due);
        let due = timer
            .into_iter()
            .chain(self.schedule.next_step())
            .min()
            .unwrap_or(Duration::MAX);
        let most = due.saturating_sub(self.now).as_secs_f64();
        let (passed, mut events) = if most > 0.0 {
            self.fluid.advance(most)
        } else {
            (0.0, Vec::new())
        };
        self.now = if passed < most {
            self.now + Duration::from_secs_f64(passed)
        } else {
            due.max(self.now)
        };
        while self
            .timers
            .peek()
            .is_some_and(|Reverse((due, _))| *due <= self.now)
        {
            events.extend(self.timers.pop().map(|Reverse((_, event))| event));
        }
        events.into_iter().for_each(|event| self.handle(event));
    }

    fn follow(&mut self, decision: Dispatch) {
        match decision {
            Dispatch::Start { task, host, source } => {
                let start = self.layout.engine.task_start;
                let steps = match task.kind {
                    TaskKind::Map => steps::of_map(self.layout, task, host, source),
                    _ => [Step::Wait(start), Step::Shuffle].into(),
                };
                self.running.insert(
                    task,
                    Running {
                        host,
                        reporter_began: self.now + start,
                        steps,
                    },
                );
                self.take_step(task);
            }
            Dispatch::Announce { map, host } => {
                self.finished_maps
                    .entry((map.job, host))
                    .or_default()
                    .push(map.index);
                let mut idle = Vec::new();
                for (&task, fetcher) in self.fetchers.range_mut(map..Task::map(map.job + 1, 0)) {
                    if !std::mem::replace(&mut fetcher.taken[host.0].1, true) {
                        fetcher.free.push(host);
                        idle.extend(
                            (fetcher.copies < self.layout.engine.parallel_copies).then_some(task),
                        );
                    }
                }
                idle.into_iter().for_each(|task| self.fetch(task));
            }
        }
    }

    fn take_step(&mut self, task: Task) {
        let (layout, now) = (self.layout, self.now);
        let Some(running) = self.running.get_mut(&task) else {
            return;
        };
        let (host, after) = (running.host, |first: Duration, period| {
            first + round_up(now.saturating_sub(first), period)
        });
        let due = match running.steps.pop_front() {
            Some(Step::Work(work)) => return self.start(work, host, Wakeup::StepDone(task)),
            Some(Step::Shuffle) => return self.begin_shuffle(task),
            Some(Step::Wait(time)) => now + time,
            Some(Step::Commit) => after(layout.first_heartbeat(host), layout.engine.heartbeat),
            // A task that is due exactly at a heartbeat misses it.
            Some(Step::Shutdown) => {
                after(running.reporter_began, layout.engine.reporter_sleep)
                    + Duration::from_nanos(1)
            }
            None => {
                self.running.remove(&task);
                self.last_map_end = if task.kind == TaskKind::Map {
                    now
                } else {
                    self.last_map_end
                };
                return self.schedule.on_done(task, host);
            }
        };
        if due <= now + Duration::from_nanos(1) && layout.engine.heartbeat.is_zero() {
            return self.take_step(task);
        }
        self.timers.push(Reverse((due, Wakeup::StepDone(task))));
    }

    fn start(&mut self, work: Work, host: HostId, tag: Wakeup) {
        let (hardware, bytes) = (self.hardware, work.bytes.0.max(1) as f64);
        let (mut uses, mut own_disk_time) = (Vec::new(), 0.0);
        let reads = work
            .read
            .map(|(from, amount)| (from, Direction::Read, amount));
        let writes = work
            .chain
            .iter()
            .map(|&holder| (holder, Direction::Write, work.written));
        for (holder, direction, amount) in reads.into_iter().chain(writes) {
            let Some(index) = hardware.disk_of[holder.0].filter(|_| amount.0 > 0) else {
                continue;
            };
            let disk = &hardware.disks[index];
            let startup = if work.seeks && direction == Direction::Read {
                disk.startup.as_secs_f64()
            } else {
                0.0
            };
            let time = (amount.0 as f64 * cost(disk.rate(direction)) + startup) / bytes;
            uses.push((
                hardware.wires.len()
                    + 2 * index
                    + if disk.contended {
                        0
                    } else {
                        direction as usize
                    },
                time,
            ));
            // One thread makes these requests in turn.
            own_disk_time += if holder == host { time } else { 0.0 };
        }
        let fetch = work.read.map(|(from, amount)| ([from, host], amount));
        for ([from, to], amount) in fetch
            .into_iter()
            .chain(work.chain.array_windows().map(|&hop| (hop, work.written)))
        {
            let wires = if from == to {
                Vec::new()
            } else {
                self.router
                    .route(from, to, &|wire| self.fluid.users(wire.0))
            };
            uses.extend(
                wires
                    .into_iter()
                    .map(|Wire(wire)| (wire, amount.0 as f64 * cost(hardware.wires[wire]) / bytes)),
            );
        }
        self.fluid.add(Flow {
            tag,
            bytes,
            least_cost: cost(work.compute).max(own_disk_time),
            uses,
        });
    }

    fn begin_shuffle(&mut self, task: Task) {
        let has_maps = |host: &HostId| self.finished_maps.contains_key(&(task.job, *host));
        let hosts = self.layout.cluster.hosts();
        let fetcher = Fetcher {
            cuts: [task.index, task.index + 1].map(|at| self.cuts[task.job][at]),
            taken: hosts.clone().map(|host| (0, has_maps(&host))).collect(),
            free: hosts.filter(has_maps).collect(),
            copies: 0,
            merges: 0,
            left: self.layout.jobs[task.job].maps(),
            is_asleep: false,
            has: Holdings::default(),
        };
        self.fetchers.insert(task, fetcher);
        self.fetch(task);
    }

    /// Starts the copies that a reducer has room for, or else ends its shuffle or puts it to sleep.
    fn fetch(&mut self, task: Task) {
        let (layout, host) = (self.layout, self.running[&task].host);
        while let Some(fetcher) = self
            .fetchers
            .get_mut(&task)
            .filter(|fetcher| !fetcher.is_asleep)
        {
            if fetcher.left + fetcher.merges == 0 {
                let steps = steps::after_shuffle(layout, task, host, fetcher.has);
                self.fetchers.remove(&task);
                self.running
                    .entry(task)
                    .and_modify(|running| running.steps = steps);
                return self.take_step(task);
            }
            if fetcher.free.is_empty() || fetcher.copies == layout.engine.parallel_copies {
                fetcher.is_asleep =
                    fetcher.copies == 0 && fetcher.left > 0 && !layout.engine.idle_sleep.is_zero();
                return self.timers.extend(fetcher.is_asleep.then_some(Reverse((
                    self.now + layout.engine.idle_sleep,
                    Wakeup::Woke(task),
                ))));
            }
            let source = fetcher.free.swap_remove(self.rng.below(fetcher.free.len()));
            let map = self.finished_maps[&(task.job, source)][fetcher.taken[source.0].0 as usize];
            fetcher.taken[source.0].0 += 1;
            fetcher.copies += 1;
            let bytes = layout.jobs[task.job].segment(map, fetcher.cuts);
            let chain = if goes_to_disk(&layout.engine, bytes) {
                vec![host]
            } else {
                Vec::new()
            };
            let work = Work {
                bytes,
                compute: None,
                read: Some((source, bytes)),
                chain,
                written: bytes,
                seeks: true,
            };
            self.start(work, host, Wakeup::Fetched(task, source, bytes));
        }
    }

    fn handle(&mut self, event: Wakeup) {
        let (Wakeup::StepDone(task)
        | Wakeup::Fetched(task, ..)
        | Wakeup::Merged(task)
        | Wakeup::Woke(task)) = event;
        let (engine, Some(fetcher)) = (&self.layout.engine, self.fetchers.get_mut(&task)) else {
            return self.take_step(task);
        };
        match event {
            Wakeup::Merged(_) => fetcher.merges -= 1,
            Wakeup::Fetched(_, source, bytes) => {
                (fetcher.copies, fetcher.left) = (fetcher.copies - 1, fetcher.left - 1);
                let (taken, is_listed) = &mut fetcher.taken[source.0];
                *is_listed = (*taken as usize) < self.finished_maps[&(task.job, source)].len();
                fetcher.free.extend(is_listed.then_some(source));
                let has = &mut fetcher.has;
                if goes_to_disk(engine, bytes) {
                    (has.on_disk, has.files) = (has.on_disk + bytes, has.files + 1);
                } else {
                    has.in_memory += bytes;
                }
                if has.in_memory >= engine.shuffle_buffer.part(engine.merge_at) && fetcher.left > 0
                {
                    let (host, merged) =
                        (self.running[&task].host, std::mem::take(&mut has.in_memory));
                    (has.on_disk, has.files, fetcher.merges) =
                        (has.on_disk + merged, has.files + 1, fetcher.merges + 1);
                    self.start(
                        Work::local_write(host, merged, engine.compute.merge),
                        host,
                        Wakeup::Merged(task),
                    );
                }
            }
            _ => fetcher.is_asleep = false,
        }
        self.fetch(task);
    }
}

fn goes_to_disk(engine: &Engine, segment: Bytes) -> bool {
    segment > engine.shuffle_buffer.part(Engine::LARGEST_SEGMENT)
}
