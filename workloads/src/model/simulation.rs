//! Plays whole jobs through with fluid flows in place of packets and disk requests. Tasks start as
//! the real schedule says. TCP is ideal here: no slow start, no delay, no loss.
//!
//! Each task goes through a list of steps. A step either sets a timer or starts a flow, and the
//! clock then jumps to whichever ends first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use testbed_units::{HostId, Rng};

use super::fetcher::{Fetcher, FinishedMaps, Segment};
use super::hardware::{Hardware, Router};
use super::resources::Resources;
use super::steps::{self, Step};
use crate::engine::round_up;
use crate::job::{Job, Task, TaskKind};
use crate::layout::Layout;
use crate::schedule::{Dispatch, Schedule};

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

pub fn simulate(layout: &Layout, hardware: &Hardware, router: &mut dyn Router) -> Times {
    let mut simulation = Simulation::new(layout, hardware, router);
    loop {
        for dispatch in simulation.schedule.step(simulation.now) {
            simulation.carry_out(dispatch);
        }
        if let Some(job_ends) = simulation.schedule.ends() {
            return Times {
                map_stage: simulation.last_map_end,
                whole: simulation.now,
                job_ends,
            };
        }
        for wakeup in simulation.advance_clock() {
            simulation.handle(wakeup);
        }
    }
}

/// The end of something that a task has waited for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Wakeup {
    StepDone(Task),
    Copied(Task, Segment),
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
    now: Duration,
    rng: Rng,
    running: BTreeMap<Task, RunningTask>,
    /// The reducers that are in their shuffle.
    fetchers: BTreeMap<Task, Fetcher<'a>>,
    finished_maps: FinishedMaps,
    /// For each job, the keys of each reducer.
    key_ranges: Vec<Vec<Range<f64>>>,
    last_map_end: Duration,
}

impl<'a> Simulation<'a> {
    fn new(layout: &'a Layout, hardware: &'a Hardware, router: &'a mut dyn Router) -> Self {
        Self {
            layout,
            schedule: Schedule::new(layout),
            resources: Resources::new(hardware, router),
            timers: BinaryHeap::new(),
            now: Duration::ZERO,
            rng: layout.seed.for_purpose("model").rng(),
            running: BTreeMap::new(),
            fetchers: BTreeMap::new(),
            finished_maps: FinishedMaps::default(),
            key_ranges: layout.jobs.iter().map(Job::key_ranges).collect(),
            last_map_end: Duration::ZERO,
        }
    }

    /// Moves the clock on until a flow ends, or a timer or the schedule is due. Returns the wakeups
    /// of that moment.
    fn advance_clock(&mut self) -> Vec<Wakeup> {
        let next_timer = self.next_timer().unwrap_or(Duration::MAX);
        let next_step = self.schedule.next_step().unwrap_or(Duration::MAX);
        let due = next_timer.min(next_step);

        let mut wakeups = Vec::new();
        if due > self.now {
            let most_seconds = (due - self.now).as_secs_f64();
            let advance = self.resources.advance(most_seconds);
            if advance.seconds < most_seconds {
                self.now += Duration::from_secs_f64(advance.seconds);
            } else {
                self.now = due;
            }
            wakeups = advance.ended;
        }
        while self.next_timer().is_some_and(|due| due <= self.now)
            && let Some(Reverse(timer)) = self.timers.pop()
        {
            wakeups.push(timer.wakeup);
        }
        wakeups
    }

    fn next_timer(&self) -> Option<Duration> {
        self.timers.peek().map(|Reverse(timer)| timer.due)
    }

    fn set_timer(&mut self, due: Duration, wakeup: Wakeup) {
        self.timers.push(Reverse(Timer { due, wakeup }));
    }

    fn carry_out(&mut self, dispatch: Dispatch) {
        match dispatch {
            Dispatch::Start { task, host, source } => self.start_task(task, host, source),
            Dispatch::Announce { map, host } => self.announce(map, host),
        }
    }

    fn handle(&mut self, wakeup: Wakeup) {
        match wakeup {
            Wakeup::StepDone(task) => self.take_step(task),
            Wakeup::Copied(task, segment) => self.on_copied(task, segment),
            Wakeup::Merged(task) => self.on_merged(task),
            Wakeup::Slept(task) => self.on_slept(task),
        }
    }

    fn start_task(&mut self, task: Task, host: HostId, source: HostId) {
        let engine = &self.layout.engine;
        let steps = if task.kind == TaskKind::Map {
            steps::of_map(self.layout, task, host, source)
        } else {
            steps::of_reducer(engine)
        };
        let running = RunningTask {
            host,
            reporter_began: self.now + engine.task_start,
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
            Some(Step::Wait(time)) => self.wait_until(task, self.now + time),
            Some(Step::Commit) => {
                let first_heartbeat = self.layout.first_heartbeat(host);
                let heartbeat = next_repeat(first_heartbeat, engine.heartbeat, self.now);
                self.wait_until(task, heartbeat);
            }
            Some(Step::Shutdown) => {
                let wakes = next_repeat(running.reporter_began, engine.reporter_sleep, self.now);
                // A task that is due exactly at a heartbeat misses it.
                self.wait_until(task, wakes + TICK);
            }
            None => self.end_task(task, host),
        }
    }

    fn wait_until(&mut self, task: Task, due: Duration) {
        // Where there is no heartbeat to miss, a wait of one tick is not worth a timer.
        if due <= self.now + TICK && self.layout.engine.heartbeat.is_zero() {
            self.take_step(task);
        } else {
            self.set_timer(due, Wakeup::StepDone(task));
        }
    }

    fn end_task(&mut self, task: Task, host: HostId) {
        self.running.remove(&task);
        if task.kind == TaskKind::Map {
            self.last_map_end = self.now;
        }
        self.schedule.on_done(task, host);
    }

    /// Tells the job's reducers that they can fetch the output of `map` from `host`.
    fn announce(&mut self, map: Task, host: HostId) {
        self.finished_maps.add(map, host);
        let output = self.layout.jobs[map.job].output_of_map(map.index);
        self.resources.announce(map.job, output);
        let reducer_count = self.layout.jobs[map.job].reducers;
        let reducers = Task::reduce(map.job, 0)..Task::reduce(map.job, reducer_count);
        let mut can_copy = Vec::new();
        for (&task, fetcher) in self.fetchers.range_mut(reducers) {
            if fetcher.on_finished_map(host) {
                can_copy.push(task);
            }
        }
        for task in can_copy {
            self.continue_shuffle(task);
        }
    }

    fn begin_shuffle(&mut self, task: Task) {
        let keys = self.key_ranges[task.job][task.index].clone();
        let fetcher = Fetcher::new(self.layout, task, keys, &self.finished_maps);
        self.fetchers.insert(task, fetcher);
        self.continue_shuffle(task);
    }

    /// Starts the copies that a reducer has room for, or else ends its shuffle or puts it to sleep.
    fn continue_shuffle(&mut self, task: Task) {
        let engine = &self.layout.engine;
        let host = self.running[&task].host;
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
        while let Some(segment) = fetcher.begin_copy(&self.finished_maps, &mut self.rng) {
            let copy = segment.copy_to(host, engine);
            let wakeup = Wakeup::Copied(task, segment);
            self.resources.start_fetch(&copy, host, task.job, wakeup);
        }
        if fetcher.is_idle() && !engine.idle_sleep.is_zero() {
            fetcher.is_asleep = true;
            self.set_timer(self.now + engine.idle_sleep, Wakeup::Slept(task));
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

    fn on_copied(&mut self, task: Task, segment: Segment) {
        for _ in 0..segment.maps {
            self.schedule.on_segment_fetched(task);
        }
        let host = self.running[&task].host;
        if let Some(fetcher) = self.fetchers.get_mut(&task) {
            fetcher.end_copy(segment, &self.finished_maps);
            if let Some(merge) = fetcher.begin_merge(host) {
                self.resources.start(&merge, host, Wakeup::Merged(task));
            }
        }
        self.continue_shuffle(task);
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
