//! The timed part of a run. The tracker hands out tasks, and writes what the workers say of them
//! into the work log.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::{MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, bail};
use testbed_units::{HostId, Moment};

use super::api::Api;
use super::progress::{ActivePhases, Progress};
use super::replay::{self, Replay};
use super::workers::{Received, Workers};
use crate::coflow::Coflows;
use crate::job::{Task, TaskKind};
use crate::layout::Layout;
use crate::protocol::{Order, WorkerMessage};
use crate::schedule::{Dispatch, Schedule};
use crate::work_log::{Phase, Purpose, WorkLog};

pub(super) struct TimedRun<'a, F> {
    workers: &'a mut Workers,
    board: &'a ActivePhases,
    on_progress: F,
    work_log: WorkLog,
    /// Progress is counted in steps. Each task is one, and so is each transfer of a shuffle.
    steps: usize,
    steps_done: usize,
}

impl<'a, F: FnMut(Progress) -> Result<()>> TimedRun<'a, F> {
    /// Starts the clock.
    pub fn start(workers: &'a mut Workers, board: &'a ActivePhases, on_progress: F) -> Self {
        let work_log = WorkLog {
            started: Moment::now(),
            ..WorkLog::default()
        };
        workers.send_to_all(Order::Begin(work_log.started));
        Self {
            workers,
            board,
            on_progress,
            work_log,
            steps: 0,
            steps_done: 0,
        }
    }

    /// Stops the clock.
    pub fn stop(mut self) -> WorkLog {
        self.work_log.ended = Moment::now();
        self.work_log
    }

    /// Sends all orders at once, and waits until their tasks are done.
    pub async fn run_all(&mut self, orders: Vec<(HostId, Order)>) -> Result<()> {
        self.steps = orders.len();
        self.send_orders(orders);
        while self.steps_done < self.steps {
            let received = self.workers.receive().await?;
            self.record(received.message)?;
        }
        Ok(())
    }

    /// Starts each task of the MapReduce jobs when the schedule says so, until all jobs are done.
    pub async fn run_jobs(&mut self, layout: &Layout, api: &Api) -> Result<()> {
        self.steps = count_steps(layout);
        let mut schedule = Schedule::new(layout);
        let started = self.work_log.started;
        loop {
            for dispatch in schedule.step(Moment::now().since(started)) {
                self.send_dispatch(dispatch, api);
            }
            if let Some(ends) = schedule.ends() {
                self.work_log.job_ends = ends.into_iter().map(|end| started + end).collect();
                return Ok(());
            }
            let transfers_before = self.work_log.transfers.len();
            let done = self.wait_for_task(schedule.next_step()).await?;
            for transfer in &self.work_log.transfers[transfers_before..] {
                if transfer.purpose == Purpose::Shuffle {
                    schedule.on_segment_fetched(transfer.task);
                }
            }
            if let Some((task, host)) = done {
                schedule.on_done(task, host);
            }
        }
    }

    /// Starts each coflow at its arrival, and waits until all have ended.
    pub async fn run_coflows(&mut self, coflows: &Coflows, api: &Api) -> Result<()> {
        self.steps = replay::count_steps(coflows);
        let mut replay = Replay::new(coflows);
        loop {
            while let Some(arrival) = replay.arrive(Moment::now().since(self.work_log.started)) {
                // An agent asks for the reducers as soon as it reads of a map, so they come first.
                let hosts = arrival.reducers.iter();
                let addresses = hosts.map(|&host| self.workers.address_of(host));
                api.on_coflow_arrived(arrival.orders.len(), addresses);
                self.send_orders(arrival.orders);
            }
            if replay.is_over() {
                self.work_log.job_ends = replay::job_ends(coflows, &self.work_log);
                return Ok(());
            }
            if let Some((task, _)) = self.wait_for_task(replay.next_arrival()).await? {
                self.send_orders(replay.on_done(task));
            }
        }
    }

    fn send_orders(&self, orders: Vec<(HostId, Order)>) {
        for (host, order) in orders {
            self.workers.send(host, order);
        }
    }

    fn send_dispatch(&self, dispatch: Dispatch, api: &Api) {
        match dispatch {
            Dispatch::Start { task, host, .. } => {
                if task.kind == TaskKind::Reduce {
                    api.on_reducer_started(task, self.workers.address_of(host));
                }
                self.workers.send(host, Order::Follow(dispatch));
            }
            Dispatch::Announce { map, .. } => {
                api.on_map_done(map);
                self.workers.send_to_all(Order::Follow(dispatch));
            }
        }
    }

    /// Records the workers' messages until a task is done, and returns it with its host. If the run
    /// reaches the time `until` first, there is none.
    async fn wait_for_task(&mut self, until: Option<Duration>) -> Result<Option<(Task, HostId)>> {
        let time_left = match until {
            Some(due) => (self.work_log.started + due).since(Moment::now()),
            None => Duration::MAX,
        };
        let mut deadline = pin!(tokio::time::sleep(time_left));
        loop {
            let Received { host, message } = tokio::select! {
                received = self.workers.receive() => received?,
                () = &mut deadline => return Ok(None),
            };
            if let Some(task) = self.record(message)? {
                return Ok(Some((task, host)));
            }
        }
    }

    /// Records one message. If it says that a task is done, that task is returned.
    fn record(&mut self, message: WorkerMessage) -> Result<Option<Task>> {
        match message {
            WorkerMessage::Began(task, phase) => {
                self.lock_board().insert((task, phase));
            }
            WorkerMessage::Spent(span) => {
                self.lock_board().remove(&(span.task, span.phase));
                self.work_log.spans.push(span);
            }
            WorkerMessage::Moved(transfer) => {
                self.work_log.transfers.push(transfer);
                if transfer.purpose == Purpose::Shuffle {
                    self.count_step()?;
                }
            }
            WorkerMessage::Done(task) => {
                self.remove_from_board(task);
                self.count_step()?;
                return Ok(Some(task));
            }
            other => bail!("a worker sent {other:?} during the job"),
        }
        Ok(None)
    }

    fn lock_board(&self) -> MutexGuard<'_, BTreeSet<(Task, Phase)>> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn remove_from_board(&self, task: Task) {
        let first_phase = (task, Phase::Init);
        let last_phase = (task, Phase::Run);
        let mut board = self.lock_board();
        while let Some(&entry) = board.range(first_phase..=last_phase).next() {
            board.remove(&entry);
        }
    }

    /// Counts a step as done, and shows the percentage if it has changed.
    fn count_step(&mut self) -> Result<()> {
        let before = self.percent_done();
        self.steps_done += 1;
        let after = self.percent_done();
        if after != before {
            (self.on_progress)(Progress::Running(after))?;
        }
        Ok(())
    }

    fn percent_done(&self) -> u8 {
        (self.steps_done * 100 / self.steps) as u8
    }
}

fn count_steps(layout: &Layout) -> usize {
    let mut steps = 0;
    for job in 0..layout.jobs.len() {
        let maps = layout.maps(job).count();
        let reducers = layout.reducers(job).count();
        let transfers = maps * reducers;
        steps += maps + reducers + transfers;
    }
    steps
}
