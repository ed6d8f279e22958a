//! One thread's work for a task. This has what maps and reducers have in common: their timed
//! phases, their start and end, and merge passes.

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use testbed_units::{Bytes, Moment};
use tokio::sync::oneshot;

use super::state::Worker;
use crate::engine::{Engine, round_up};
use crate::job::{Attempt, Data, Job};
use crate::pace::Pace;
use crate::protocol::WorkerMessage;
use crate::runs::{Merge, Run};
use crate::storage::{FileRange, Piece, REQUEST_BYTES, Writer};
use crate::work_log::{Phase, Span};

/// How far the priority of a thread that handles real records is lowered. All hosts share the
/// machine's few cores, and one host's sorting must not hold up another's transfers.
const REAL_DATA_NICENESS: i32 = 5;

/// Whether a task has to commit its output before it ends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Commit {
    /// Output in the replicated file system is committed at the host's next heartbeat.
    AtHeartbeat,
    /// Output that is only there for the shuffle needs no commit.
    NotNeeded,
}

pub(super) struct Activity {
    pub worker: Arc<Worker>,
    pub attempt: Attempt,
    pub pace: Pace,
    phase_began: Moment,
    /// The phase that the tracker has been told this thread is in.
    shown_phase: Option<Phase>,
}

impl Activity {
    pub fn new(worker: Arc<Worker>, attempt: Attempt, ideal: Moment) -> Self {
        Self {
            worker,
            attempt,
            pace: Pace::starting_at(ideal),
            phase_began: Moment::now(),
            shown_phase: None,
        }
    }

    /// Starts a thread for a part of `attempt`. It starts at once, even if the result is not
    /// awaited.
    pub fn spawn<T, W>(
        worker: &Arc<Worker>,
        attempt: Attempt,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<T, W>
    where
        T: Send + 'static,
        W: FnOnce(Self) -> Result<T> + Send + 'static,
    {
        let activity = Self::new(worker.clone(), attempt, Moment::now());
        let (sender, result) = oneshot::channel();
        let thread = std::thread::Builder::new().spawn(move || {
            if activity.data() == Data::Real {
                // On Linux, `nice` concerns the calling thread alone.
                let _ = rustix::process::nice(REAL_DATA_NICENESS);
            }
            let _ = sender.send(work(activity));
        });
        async move {
            thread.context("start a thread")?;
            result.await?
        }
    }

    /// Returns the activity for a second thread, which goes on from this one's ideal time.
    pub fn fork(&self) -> Self {
        Self::new(self.worker.clone(), self.attempt, self.pace.ideal())
    }

    pub fn job(&self) -> &Job {
        &self.worker.layout.jobs[self.attempt.task.job]
    }

    pub fn engine(&self) -> Engine {
        self.worker.layout.engine
    }

    pub fn data(&self) -> Data {
        self.worker.data(self.attempt.task)
    }

    /// Blocks this thread until the network has finished `future`, or the attempt is killed.
    pub fn wait_for<T>(&mut self, future: impl Future<Output = T>) -> Result<T> {
        let future = self.worker.setbacks.unless_killed(self.attempt, future);
        self.pace.wait(|| self.worker.network.block_on(future))
    }

    /// Long work calls this for each piece, so that a killed attempt leaves the disk to others.
    pub fn check_not_killed(&self) -> Result<()> {
        let is_killed = self.worker.setbacks.is_killed(self.attempt);
        ensure!(!is_killed, "it was killed");
        Ok(())
    }

    /// Shows the phase to whoever is watching. The work log is not affected.
    pub fn show_phase(&mut self, phase: Phase) {
        if self.shown_phase == Some(phase) {
            return;
        }
        self.shown_phase = Some(phase);
        let message = WorkerMessage::Began(self.attempt, phase);
        self.worker.tracker.send(&message);
    }

    /// Records the time since the last phase in the work log, as `phase`.
    pub fn end_phase(&mut self, phase: Phase, bytes: Bytes) {
        let now = Moment::now();
        let span = Span {
            task: self.attempt.task,
            attempt: self.attempt.number,
            is_wasted: false,
            host: self.worker.id,
            phase,
            started: self.phase_began,
            ended: now,
            bytes,
            late: self.pace.take_lateness(),
        };
        self.phase_began = now;
        self.shown_phase = None;
        self.worker.tracker.send(&WorkerMessage::Spent(span));
    }

    /// Leaves the time since the last phase out of the work log, because another thread records it.
    pub fn skip_phase(&mut self) {
        self.phase_began = Moment::now();
    }

    /// Waits for as long as a task takes to start. Returns the moment at which the task's reporter
    /// began, which [`Self::shut_down`] needs.
    pub fn start_up(&mut self) -> Moment {
        let wait = self.engine().task_start;
        if !wait.is_zero() {
            self.show_phase(Phase::Init);
            self.pace.advance_to(self.pace.ideal() + wait);
            self.end_phase(Phase::Init, Bytes(0));
        }
        self.pace.ideal()
    }

    /// Ends the task's last phase, in which it has handled `bytes`, and waits until it may exit.
    pub fn shut_down(mut self, last: Phase, bytes: Bytes, reporter_began: Moment, commit: Commit) {
        let exit = self.exit_time(reporter_began, commit);
        if exit <= self.pace.ideal() {
            self.pace.stop_catching_up();
            self.end_phase(last, bytes);
            return;
        }
        self.end_phase(last, bytes);
        self.show_phase(Phase::Shutdown);
        self.pace.advance_to(exit);
        self.pace.stop_catching_up();
        self.end_phase(Phase::Shutdown, Bytes(0));
    }

    /// A task exits once its output is committed, and its reporter has next woken up.
    fn exit_time(&self, reporter_began: Moment, commit: Commit) -> Moment {
        let engine = self.engine();
        let mut due = self.pace.ideal();
        if commit == Commit::AtHeartbeat
            && let Some(&run_began) = self.worker.run_began.get()
        {
            let first_heartbeat = run_began + self.worker.layout.first_heartbeat(self.worker.id);
            due = first_heartbeat + round_up(due.since(first_heartbeat), engine.heartbeat);
        }
        reporter_began + round_up(due.since(reporter_began), engine.reporter_sleep)
    }

    pub fn new_file(&self) -> Result<Writer> {
        self.worker.new_file(self.attempt, "run")
    }

    /// Merges `runs` into a new file, in one pass.
    pub fn merge(&mut self, runs: Vec<Run>) -> Result<FileRange> {
        self.merge_with(runs, |_piece| {})
    }

    /// This is like [`Self::merge`], and hands each piece to `on_written` once it is on disk.
    pub fn merge_with(
        &mut self,
        runs: Vec<Run>,
        mut on_written: impl FnMut(Piece),
    ) -> Result<FileRange> {
        self.show_phase(Phase::Merge);
        let storage = &self.worker.storage;
        let rate = self.engine().compute.merge;
        let mut file = self.new_file()?;
        let mut merge = Merge::of(runs, self.data(), storage, &mut self.pace)?;
        while merge.left() > Bytes(0) {
            self.check_not_killed()?;
            let amount = merge.left().min(Bytes(REQUEST_BYTES as u64));
            let written = self
                .pace
                .overlap(rate, amount, |pace| -> io::Result<Piece> {
                    let mut piece = merge.take(amount, pace)?;
                    file.append(&mut piece, None, pace)?;
                    Ok(piece)
                });
            on_written(written.context("merge on disk")?);
        }
        merge.finish(storage)?;
        Ok(file.finish()?)
    }
}
