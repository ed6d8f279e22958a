//! The schedule under failures and stragglers, against a cluster that only pretends to work.

mod common;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use testbed_units::{Bytes, HostId, Rng, Seed};
use testbed_workloads::engine::Engine;
use testbed_workloads::job::{Attempt, Job, Task, TaskKind};
use testbed_workloads::layout::Layout;
use testbed_workloads::schedule::{Dispatch, Schedule};

const HOSTS: usize = 5;
const MAPS: usize = 12;
const REDUCERS: usize = 4;
const TICK: Duration = Duration::from_millis(250);
const TICKS_OF_A_TASK: usize = 4;
const MOST_TICKS: u32 = 4000;

fn sorts(count: usize, engine: Engine) -> Layout {
    let job = Job::sort(Bytes(1000 * MAPS as u64), Bytes(1000), REDUCERS);
    let mut layout = common::layout(job.clone(), engine, HOSTS);
    layout.jobs = vec![job; count];
    layout
}

fn with_two_copies(engine: Engine) -> Engine {
    Engine {
        input_copies: 2,
        ..engine
    }
}

struct Work {
    host: HostId,
    source: HostId,
    ticks_left: usize,
    /// The maps that a reducer has yet to fetch.
    missing: BTreeSet<Task>,
}

/// Does what the schedule says, and asserts that this could be done.
struct Cluster<'a> {
    layout: &'a Layout,
    schedule: Schedule<'a>,
    rng: Rng,
    now: Duration,
    down: BTreeSet<HostId>,
    lost: BTreeSet<HostId>,
    slow_host: Option<HostId>,
    running: BTreeMap<Attempt, Work>,
    started: BTreeSet<Attempt>,
    finished: BTreeSet<Attempt>,
    outputs: BTreeMap<Attempt, HostId>,
}

impl<'a> Cluster<'a> {
    fn new(layout: &'a Layout, seed: u64) -> Self {
        Self {
            layout,
            schedule: Schedule::new(layout),
            rng: Seed(seed).rng(),
            now: Duration::ZERO,
            down: BTreeSet::new(),
            lost: BTreeSet::new(),
            slow_host: None,
            running: BTreeMap::new(),
            started: BTreeSet::new(),
            finished: BTreeSet::new(),
            outputs: BTreeMap::new(),
        }
    }

    fn crash(&mut self, host: HostId) {
        self.down.insert(host);
        self.running.retain(|_, work| work.host != host);
        self.outputs.retain(|_, holder| *holder != host);
        self.schedule.on_silent(host, self.now);
    }

    fn boot(&mut self, host: HostId) {
        self.down.remove(&host);
        self.schedule.give_up_on(host, self.now);
        self.schedule.on_heard(host);
    }

    fn start(&mut self, attempt: Attempt, host: HostId, source: HostId) {
        let task = attempt.task;
        assert!(self.started.insert(attempt), "{attempt:?} started twice");
        assert!(!self.down.contains(&host) && !self.lost.contains(&source));
        let engine = &self.layout.engine;
        let is_beside =
            |(other, work): &(&Attempt, &Work)| work.host == host && other.task.kind == task.kind;
        let slots_taken = self.running.iter().filter(is_beside).count();
        let mut missing = BTreeSet::new();
        if task.kind == TaskKind::Map {
            assert!(slots_taken < engine.map_slots);
            assert!(self.layout.holders_of_split(task).contains(&source));
        } else {
            assert!(slots_taken < engine.reduce_slots);
            missing.extend(self.layout.maps(task.job));
        }
        let slowdown = if self.slow_host == Some(host) { 100 } else { 1 };
        let work = Work {
            host,
            source,
            ticks_left: slowdown * (TICKS_OF_A_TASK + self.rng.below(2)),
            missing,
        };
        self.running.insert(attempt, work);
    }

    fn follow(&mut self, dispatch: Dispatch) {
        match dispatch {
            Dispatch::Start {
                attempt,
                host,
                source,
            } => self.start(attempt, host, source),
            Dispatch::Announce { map, host } => {
                assert!(self.finished.contains(&map) && !self.down.contains(&host));
                self.outputs.insert(map, host);
            }
            Dispatch::Kill { attempt, .. } => {
                self.running.remove(&attempt);
                self.outputs.remove(&attempt);
            }
            Dispatch::Slow(_) => assert!(self.layout.engine.speculation),
            Dispatch::Lost(host) => assert!(self.lost.insert(host)),
            Dispatch::Back(host) => assert!(self.lost.remove(&host)),
        }
    }

    /// A reducer fetches a few outputs in each tick, and computes once it has all.
    fn tick(&mut self) {
        for dispatch in self.schedule.step(self.now) {
            self.follow(dispatch);
        }
        for (attempt, work) in &mut self.running {
            for (map, _) in self.outputs.iter().filter(|_| self.rng.below(2) == 0) {
                if work.missing.remove(&map.task) {
                    self.schedule
                        .on_segment_fetched(attempt.task, work.host, map.task);
                }
            }
            if work.missing.is_empty() && !self.down.contains(&work.source) {
                work.ticks_left -= 1;
            }
        }
        for (attempt, work) in self.running.extract_if(.., |_, it| it.ticks_left == 0) {
            self.finished.insert(attempt);
            self.schedule.on_done(attempt.task, work.host);
        }
        self.now += TICK;
    }

    /// Returns the ticks that the jobs took, or the map that they could not do without.
    fn run(&mut self, mut before_tick: impl FnMut(&mut Self, u32)) -> Result<u32, Task> {
        for tick in 0..MOST_TICKS {
            before_tick(self, tick);
            self.tick();
            if let Some(map) = self.schedule.hopeless_map() {
                return Err(map);
            }
            if self.schedule.ends().is_some() {
                self.assert_each_task_has_one_winner();
                return Ok(tick);
            }
        }
        panic!("the jobs hang");
    }

    fn assert_each_task_has_one_winner(&self) {
        assert!(self.running.is_empty());
        let winners = self.started.iter().filter(|&&it| self.schedule.has_won(it));
        assert!(winners.clone().all(|winner| self.finished.contains(winner)));
        assert_eq!(winners.count(), self.layout.jobs.len() * (MAPS + REDUCERS));
    }
}

fn engines() -> [Engine; 4] {
    let speculating = Engine {
        speculation: true,
        ..Engine::LEAN
    };
    [Engine::LEAN, speculating, Engine::HADOOP1, Engine::HADOOP3].map(with_two_copies)
}

#[test]
fn a_job_outlives_the_crash_of_any_host_at_any_step() {
    for engine in engines() {
        let layout = sorts(1, engine);
        let undisturbed = Cluster::new(&layout, 1).run(|_, _| {}).unwrap();
        for host in layout.cluster.hosts() {
            for moment in 0..undisturbed {
                let crash = |cluster: &mut Cluster, tick| {
                    if tick == moment {
                        cluster.crash(host);
                    }
                };
                Cluster::new(&layout, 1).run(crash).unwrap();
            }
        }
    }
}

#[test]
fn jobs_outlive_hosts_that_crash_and_boot_at_random() {
    for engine in engines() {
        let layout = sorts(3, engine);
        for seed in 0..150 {
            let disturb = |cluster: &mut Cluster, tick| {
                let host = HostId(cluster.rng.below(HOSTS));
                if cluster.down.contains(&host) {
                    if cluster.rng.below(3) == 0 {
                        cluster.boot(host);
                    }
                } else if tick < 100 && cluster.rng.below(6) == 0 {
                    cluster.crash(host);
                }
            };
            Cluster::new(&layout, seed).run(disturb).unwrap();
        }
    }
}

#[test]
fn a_short_silence_costs_no_attempt() {
    let layout = sorts(1, Engine::LEAN);
    let mut cluster = Cluster::new(&layout, 1);
    let pause = |cluster: &mut Cluster, tick| match tick {
        3 => cluster.schedule.on_silent(HostId(1), cluster.now),
        5 => cluster.schedule.on_heard(HostId(1)),
        _ => {}
    };
    cluster.run(pause).unwrap();
    assert_eq!(cluster.started.len(), MAPS + REDUCERS);
}

#[test]
fn an_output_that_all_reducers_have_is_not_made_again() {
    let layout = sorts(1, Engine::LEAN);
    let mut cluster = Cluster::new(&layout, 1);
    // The last host has maps, and no reducer.
    let last = HostId(HOSTS - 1);
    let crash = |cluster: &mut Cluster, _| {
        let mut running = cluster.running.values();
        if cluster.outputs.len() == MAPS && running.all(|work| work.missing.is_empty()) {
            cluster.crash(last);
            cluster.schedule.give_up_on(last, cluster.now);
        }
    };
    cluster.run(crash).unwrap();
    assert!(cluster.lost.contains(&last));
    assert_eq!(cluster.started.len(), MAPS + REDUCERS);
}

#[test]
fn a_split_without_a_second_copy_is_named() {
    let layout = sorts(1, Engine::LEAN);
    let crash = |cluster: &mut Cluster, tick| {
        if tick == 1 {
            cluster.crash(HostId(2));
        }
    };
    assert_eq!(Cluster::new(&layout, 1).run(crash), Err(Task::map(0, 2)));
}

#[test]
fn speculation_overtakes_a_slow_host() {
    let [plain, speculating, ..] = engines().map(|engine| {
        let layout = sorts(1, engine);
        let mut cluster = Cluster::new(&layout, 1);
        cluster.slow_host = Some(HostId(1));
        cluster.run(|_, _| {}).unwrap_or(MOST_TICKS)
    });
    assert!(10 * speculating < plain, "{speculating} against {plain}");
}
