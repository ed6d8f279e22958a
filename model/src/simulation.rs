//! Plays whole jobs through with fluid flows in place of packets and disk requests. Tasks start as
//! the real schedule says. TCP is ideal here: no slow start, no delay, no loss.
//!
//! Each task goes through a list of steps. A step either sets a timer or starts a flow, and the
//! clock then jumps to whichever ends first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use testbed_units::{Bytes, HostId};
use testbed_workloads::fetching::{Fetches, FinishedMaps, MapCopy};

use crate::fetcher::Fetcher;
use crate::resources::Resources;
use crate::steps::{self, Step};
use testbed_workloads::engine::round_up;
use testbed_workloads::job::{Job, Task, TaskKind};
use testbed_workloads::layout::Layout;
use testbed_workloads::schedule::{Dispatch, Schedule};

/// The smallest step that the clock can take.
const TICK: Duration = Duration::from_nanos(1);

/// All times count from the start of the run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Times {
    /// When the last map ended.
    pub map_stage: Duration,
    /// When the last job was known to be done.
    pub whole: Duration,
    pub job_ends: Vec<Duration>,
}

pub(crate) fn simulate<'a>(layout: &'a Layout, resources: Resources<'a, Wakeup>) -> Result<Times> {
    let mut simulation = Simulation::new(layout, resources);
    loop {
        for dispatch in simulation.schedule.step(simulation.now()) {
            simulation.carry_out(dispatch);
        }
        if let Some(job_ends) = simulation.schedule.ends() {
            return Ok(Times {
                map_stage: simulation.last_map_end,
                whole: simulation.now(),
                job_ends,
            });
        }
        for wakeup in simulation.advance_clock()? {
            simulation.handle(wakeup);
        }
    }
}

/// The end of something that a task has waited for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Wakeup {
    StepDone(Task),
    Copied(Task, MapCopy),
    Merged(Task),
    Slept(Task),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Timer {
    due: Duration,
    wakeup: Wakeup,
}

struct RunningTask {
    host: HostId,
    /// The task's reporter wakes at each multiple of its sleep after this time.
    reporter_began: Duration,
    steps: VecDeque<Step>,
}

struct Simulation<'a> {
    layout: &'a Layout,
    schedule: Schedule<'a>,
    resources: Resources<'a, Wakeup>,
    /// The soonest is on top.
    timers: BinaryHeap<Reverse<Timer>>,
    running: BTreeMap<Task, RunningTask>,
    /// The reducers that are in their shuffle.
    fetchers: BTreeMap<Task, Fetcher<'a>>,
    /// For each job, the maps that its reducers know of.
    finished_maps: Vec<FinishedMaps>,
    /// For each job, the maps that have ended, with their hosts. Agents know of them at once.
    ended_maps: Vec<Vec<(Task, HostId)>>,
    /// For each job, the keys of each reducer.
    key_ranges: Vec<Vec<Range<f64>>>,
    last_map_end: Duration,
}

impl<'a> Simulation<'a> {
    fn new(layout: &'a Layout, resources: Resources<'a, Wakeup>) -> Self {
        Self {
            layout,
            schedule: Schedule::new(layout),
            resources,
            timers: BinaryHeap::new(),
            running: BTreeMap::new(),
            fetchers: BTreeMap::new(),
            finished_maps: layout
                .jobs
                .iter()
                .map(|_| FinishedMaps::default())
                .collect(),
            ended_maps: vec![Vec::new(); layout.jobs.len()],
            key_ranges: layout.jobs.iter().map(Job::key_ranges).collect(),
            last_map_end: Duration::ZERO,
        }
    }

    fn now(&self) -> Duration {
        self.resources.now
    }

    /// The size of one map's output for one reducer.
    fn segment(&self, map: Task, reduce: Task) -> Bytes {
        let keys = &self.key_ranges[reduce.job][reduce.index];
        self.layout.jobs[map.job].segment(map.index, keys)
    }

    /// Moves the clock on until a flow ends, or a timer or the schedule is due. Returns the wakeups
    /// of that moment.
    fn advance_clock(&mut self) -> Result<Vec<Wakeup>> {
        let next_timer = self.next_timer().unwrap_or(Duration::MAX);
        let next_step = self.schedule.next_step().unwrap_or(Duration::MAX);
        let mut wakeups = self.resources.advance(next_timer.min(next_step))?;
        anyhow::ensure!(self.now() < Duration::MAX, "the jobs would never end");
        while self.next_timer().is_some_and(|due| due <= self.now())
            && let Some(Reverse(timer)) = self.timers.pop()
        {
            wakeups.push(timer.wakeup);
        }
        Ok(wakeups)
    }

    fn next_timer(&self) -> Option<Duration> {
        self.timers.peek().map(|Reverse(timer)| timer.due)
    }

    fn set_timer(&mut self, due: Duration, wakeup: Wakeup) {
        self.timers.push(Reverse(Timer { due, wakeup }));
    }

    fn carry_out(&mut self, dispatch: Dispatch) {
        match dispatch {
            Dispatch::Start {
                attempt,
                host,
                source,
            } => self.start_task(attempt.task, host, source),
            Dispatch::Announce { map, host } => self.announce(map.task, host),
            // No host falls silent here, and no task has a backup.
            Dispatch::Kill { .. } | Dispatch::Slow(_) | Dispatch::Lost(_) | Dispatch::Back(_) => {}
        }
    }

    fn handle(&mut self, wakeup: Wakeup) {
        match wakeup {
            Wakeup::StepDone(task) => self.take_step(task),
            Wakeup::Copied(task, copy) => self.on_copied(task, copy),
            Wakeup::Merged(task) => self.on_merged(task),
            Wakeup::Slept(task) => self.on_slept(task),
        }
    }

    fn start_task(&mut self, task: Task, host: HostId, source: HostId) {
        let engine = &self.layout.engine;
        let steps = if task.kind == TaskKind::Map {
            steps::of_map(self.layout, task, host, source)
        } else {
            for position in 0..self.ended_maps[task.job].len() {
                let (map, source) = self.ended_maps[task.job][position];
                self.resources
                    .expect(task.job, source, host, self.segment(map, task));
            }
            steps::of_reducer(engine)
        };
        let running = RunningTask {
            host,
            reporter_began: self.now() + engine.task_start,
            steps,
        };
        self.running.insert(task, running);
        self.take_step(task);
    }

    /// Begins the task's next step, or ends the task if it has none left.
    fn take_step(&mut self, task: Task) {
        let engine = &self.layout.engine;
        let Some(running) = self.running.get_mut(&task) else {
            return;
        };
        let host = running.host;
        match running.steps.pop_front() {
            Some(Step::Work(work)) => self.resources.start(&work, host, Wakeup::StepDone(task)),
            Some(Step::Shuffle) => self.begin_shuffle(task),
            Some(Step::Wait(time)) => self.wait_until(task, self.now() + time),
            Some(Step::Commit) => {
                let first_heartbeat = self.layout.first_heartbeat(host);
                let heartbeat = next_repeat(first_heartbeat, engine.heartbeat, self.now());
                self.wait_until(task, heartbeat);
            }
            Some(Step::Shutdown) => {
                let wakes = next_repeat(running.reporter_began, engine.reporter_sleep, self.now());
                // A task that is due exactly at a heartbeat misses it.
                self.wait_until(task, wakes + TICK);
            }
            None => self.end_task(task, host),
        }
    }

    fn wait_until(&mut self, task: Task, due: Duration) {
        // Where there is no heartbeat to miss, a wait of one tick is not worth a timer.
        if due <= self.now() + TICK && self.layout.engine.heartbeat.is_zero() {
            self.take_step(task);
        } else {
            self.set_timer(due, Wakeup::StepDone(task));
        }
    }

    fn end_task(&mut self, task: Task, host: HostId) {
        self.running.remove(&task);
        if task.kind == TaskKind::Map {
            self.last_map_end = self.now();
            self.show_agents(task, host);
        }
        self.schedule.on_done(task, host);
    }

    /// An agent learns of a segment once its map has ended and its reducer has started.
    fn show_agents(&mut self, map: Task, source: HostId) {
        if !self.resources.has_agents_with_sizes() {
            return;
        }
        self.ended_maps[map.job].push((map, source));
        for (&reduce, running) in self.running.range(self.reducers_of(map.job)) {
            self.resources
                .expect(map.job, source, running.host, self.segment(map, reduce));
        }
    }

    fn reducers_of(&self, job: usize) -> Range<Task> {
        Task::reduce(job, 0)..Task::reduce(job, self.layout.jobs[job].reducers)
    }

    /// Tells the job's reducers that they can fetch the output of `map` from `host`.
    fn announce(&mut self, map: Task, host: HostId) {
        self.finished_maps[map.job].add(map, host);
        let mut can_copy = Vec::new();
        for (&task, fetcher) in self.fetchers.range_mut(self.reducers_of(map.job)) {
            fetcher.fetches.note_finished_map(host);
            if fetcher.fetches.can_begin_batch() {
                can_copy.push(task);
            }
        }
        for task in can_copy {
            self.continue_shuffle(task);
        }
    }

    fn begin_shuffle(&mut self, task: Task) {
        let fetches = Fetches::new(self.layout, task, &self.finished_maps[task.job]);
        let fetcher = Fetcher::new(&self.layout.engine, self.running[&task].host, fetches);
        self.fetchers.insert(task, fetcher);
        self.continue_shuffle(task);
    }

    /// Starts the copies that a reducer has room for, or else ends its shuffle or puts it to sleep.
    fn continue_shuffle(&mut self, task: Task) {
        let idle_sleep = self.layout.engine.idle_sleep;
        let Some(fetcher) = self.fetchers.get_mut(&task) else {
            return;
        };
        if fetcher.is_asleep {
            return;
        }
        if fetcher.is_done() {
            self.end_shuffle(task);
            return;
        }
        let finished = &self.finished_maps[task.job];
        let copies = Vec::from_iter(std::iter::from_fn(|| fetcher.fetches.begin_batch(finished)));
        if fetcher.fetches.is_idle() && !idle_sleep.is_zero() {
            fetcher.is_asleep = true;
            self.set_timer(self.now() + idle_sleep, Wakeup::Slept(task));
        }
        for copy in copies {
            self.start_copy(task, copy);
        }
    }

    fn start_copy(&mut self, task: Task, copy: MapCopy) {
        let segment = self.segment(copy.map, task);
        let Some(fetcher) = self.fetchers.get_mut(&task) else {
            return;
        };
        let work = fetcher.copy(copy.host, segment);
        let kept = fetcher.connections.get(&copy.host).copied();
        let wakeup = Wakeup::Copied(task, copy);
        if let Some(used) = self
            .resources
            .start_fetch(&work, fetcher.host, task.job, kept, wakeup)
        {
            fetcher.connections.insert(copy.host, used);
        }
    }

    fn end_shuffle(&mut self, task: Task) {
        if let Some(fetcher) = self.fetchers.remove(&task)
            && let Some(running) = self.running.get_mut(&task)
        {
            running.steps = steps::after_shuffle(self.layout, task, running.host, fetcher.fetched);
        }
        self.take_step(task);
    }

    fn on_copied(&mut self, task: Task, copy: MapCopy) {
        let segment = self.segment(copy.map, task);
        let Some(fetcher) = self.fetchers.get_mut(&task) else {
            return;
        };
        self.schedule
            .on_segment_fetched(task, fetcher.host, copy.map);
        fetcher.keep(segment);
        let next_of_batch = fetcher
            .fetches
            .end_copy(copy, &self.finished_maps[task.job]);
        if let Some(merge) = fetcher.begin_merge() {
            self.resources
                .start(&merge, fetcher.host, Wakeup::Merged(task));
        }
        match next_of_batch {
            Some(next) => self.start_copy(task, next),
            None => {
                fetcher.connections.remove(&copy.host);
                self.continue_shuffle(task);
            }
        }
    }

    fn on_merged(&mut self, task: Task) {
        if let Some(fetcher) = self.fetchers.get_mut(&task) {
            fetcher.end_merge();
        }
        self.continue_shuffle(task);
    }

    fn on_slept(&mut self, task: Task) {
        if let Some(fetcher) = self.fetchers.get_mut(&task) {
            fetcher.is_asleep = false;
        }
        self.continue_shuffle(task);
    }
}

/// When something that happens at `first`, and then every `period`, is next due. That may be `now`.
fn next_repeat(first: Duration, period: Duration, now: Duration) -> Duration {
    first + round_up(now.saturating_sub(first), period)
}
