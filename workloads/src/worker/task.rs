//! What maps and reducers have in common: timed phases, their start and end, and merge passes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use testbed_units::{Bytes, Moment};

use super::Worker;
use crate::engine::{Engine, round_up};
use crate::job::{Data, Job, Task};
use crate::journal::{Phase, Span};
use crate::pace::Pace;
use crate::protocol::WorkerMessage;
use crate::runs::{Merge, Run};
use crate::storage::{Piece, REQUEST_BYTES, Stored, Writer};

/// One thread's work for a task.
pub(super) struct Activity {
    pub worker: Arc<Worker>,
    pub task: Task,
    pub pace: Pace,
    phase_began: Moment,
    announced: Option<Phase>,
}

impl Activity {
    pub fn new(worker: Arc<Worker>, task: Task, ideal: Moment) -> Self {
        Self {
            worker,
            task,
            pace: Pace::from(ideal),
            phase_began: Moment::now(),
            announced: None,
        }
    }

    /// For a thread that goes on from here, beside this one.
    pub fn fork(&self) -> Self {
        Self::new(self.worker.clone(), self.task, self.pace.ideal())
    }

    pub fn job(&self) -> &Job {
        &self.worker.layout.jobs[self.task.job]
    }

    pub fn engine(&self) -> Engine {
        self.worker.layout.engine
    }

    pub fn data(&self) -> Data {
        self.worker.data(self.task)
    }

    /// Tells whoever is watching. The record takes no notice.
    pub fn announce(&mut self, phase: Phase) {
        if self.announced.replace(phase) != Some(phase) {
            self.worker
                .tracker
                .send(&WorkerMessage::Began(self.task, phase));
        }
    }

    /// Records the time since the last phase as `phase`.
    pub fn end_phase(&mut self, phase: Phase, bytes: Bytes) {
        self.announced = None;
        let (ended, late) = (Moment::now(), self.pace.take_lateness());
        let started = std::mem::replace(&mut self.phase_began, ended);
        let span = Span {
            task: self.task,
            host: self.worker.id,
            phase,
            started,
            ended,
            bytes,
            late,
        };
        self.worker.tracker.send(&WorkerMessage::Spent(span));
    }

    /// Leaves the time since the last phase out of the record, because another thread has it.
    pub fn skip_phase(&mut self) {
        self.phase_began = Moment::now();
    }

    /// Returns when the task's reporter began.
    pub fn start_up(&mut self) -> Moment {
        let wait = self.engine().task_start;
        if !wait.is_zero() {
            self.announce(Phase::Init);
            self.pace.reach(self.pace.ideal() + wait);
            self.end_phase(Phase::Init, Bytes(0));
        }
        self.pace.ideal()
    }

    /// Ends the task's last phase. Output in the replicated file system is committed at a heartbeat;
    /// then the reporter has to wake up.
    pub fn shut_down(mut self, last: Phase, bytes: Bytes, reporter_began: Moment, commits: bool) {
        let (engine, worker) = (self.engine(), self.worker.clone());
        let mut due = self.pace.ideal();
        if let Some(&began) = worker.began.get().filter(|_| commits) {
            let first = began + worker.layout.first_heartbeat(worker.id);
            due = first + round_up(due.since(first), engine.heartbeat);
        }
        due = reporter_began + round_up(due.since(reporter_began), engine.reporter_sleep);
        let mut phase = (last, bytes);
        if due > self.pace.ideal() {
            self.end_phase(last, bytes);
            self.announce(Phase::Shutdown);
            self.pace.reach(due);
            phase = (Phase::Shutdown, Bytes(0));
        }
        self.pace.settle();
        self.end_phase(phase.0, phase.1);
    }

    pub fn new_file(&self) -> Result<Writer> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let name = format!("{}-{}", self.task, COUNT.fetch_add(1, Ordering::Relaxed));
        self.worker
            .storage
            .create(name, self.data())
            .context("create a file")
    }

    /// One merge pass. `written` sees each piece once it is on disk.
    pub fn merge(&mut self, runs: Vec<Run>, mut written: impl FnMut(Piece)) -> Result<Stored> {
        self.announce(Phase::Merge);
        let (storage, cost) = (&self.worker.storage, self.engine().compute.merge);
        let mut file = self.new_file()?;
        let mut merge = Merge::of(runs, self.data(), storage, &mut self.pace)?;
        while merge.left().0 > 0 {
            let amount = merge.left().min(Bytes(REQUEST_BYTES as u64));
            let step = |pace: &mut Pace| {
                let mut piece = merge.take(amount, pace)?;
                file.append(&mut piece, None, pace).map(|()| piece)
            };
            written(
                self.pace
                    .overlap(cost, amount, step)
                    .context("merge on disk")?,
            );
        }
        merge.finish(storage)?;
        Ok(file.finish()?)
    }
}
