//! Writes what the workers say of their tasks into the work log, and shows how far the run is.

use std::collections::BTreeMap;
use std::sync::{MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, bail};
use testbed_units::{Bytes, HostId, Moment};

use super::progress::{ActivePhases, Progress};
use crate::job::Attempt;
use crate::protocol::WorkerMessage;
use crate::work_log::{Lateness, Phase, Purpose, Span, WorkLog};

pub(super) struct Recorder<'a> {
    pub work_log: WorkLog,
    board: &'a ActivePhases,
    on_progress: &'a mut dyn FnMut(Progress) -> Result<()>,
    /// Progress is counted in steps. Each task is one, and so is each transfer of a shuffle.
    pub steps: usize,
    steps_done: usize,
}

impl<'a> Recorder<'a> {
    /// Starts the clock.
    pub fn start(
        board: &'a ActivePhases,
        on_progress: &'a mut dyn FnMut(Progress) -> Result<()>,
    ) -> Self {
        Self {
            work_log: WorkLog {
                started: Moment::now(),
                ..WorkLog::default()
            },
            board,
            on_progress,
            steps: 0,
            steps_done: 0,
        }
    }

    /// Stops the clock.
    pub fn stop(mut self) -> WorkLog {
        self.work_log.ended = Moment::now();
        self.work_log
    }

    /// The time on the run's clock.
    pub fn now(&self) -> Duration {
        Moment::now().since(self.work_log.started)
    }

    /// Returns when the run's clock shows `time`, and never if there is none.
    pub fn sleep_until(&self, time: Option<Duration>) -> tokio::time::Sleep {
        let time_left = time.map(|time| time.saturating_sub(self.now()));
        tokio::time::sleep(time_left.unwrap_or(Duration::MAX))
    }

    pub fn record(&mut self, message: &WorkerMessage) -> Result<()> {
        match *message {
            WorkerMessage::Began(attempt, phase) => {
                self.lock_board().insert((attempt, phase), Moment::now());
            }
            WorkerMessage::Spent(span) => {
                self.lock_board().remove(&(span.attempt(), span.phase));
                self.work_log.spans.push(span);
            }
            WorkerMessage::Moved(transfer) => {
                self.work_log.transfers.push(transfer);
                if transfer.purpose == Purpose::Shuffle {
                    self.count_step()?;
                }
            }
            WorkerMessage::Done(attempt) => {
                self.take_from_board(attempt);
                self.count_step()?;
            }
            WorkerMessage::Ready(_)
            | WorkerMessage::Fetched { .. }
            | WorkerMessage::Unreachable { .. } => {}
            ref other => bail!("a worker sent {other:?} during the job"),
        }
        Ok(())
    }

    /// Ends the phases of an attempt that will not end them itself.
    pub fn cut_off(&mut self, attempt: Attempt, host: HostId) {
        for (phase, started) in self.take_from_board(attempt) {
            self.work_log.spans.push(Span {
                task: attempt.task,
                attempt: attempt.number,
                is_wasted: true,
                host,
                phase,
                started,
                ended: Moment::now(),
                bytes: Bytes(0),
                late: Lateness::default(),
            });
        }
    }

    fn lock_board(&self) -> MutexGuard<'_, BTreeMap<(Attempt, Phase), Moment>> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the phases that the attempt was in, each with its start.
    fn take_from_board(&self, attempt: Attempt) -> Vec<(Phase, Moment)> {
        let all_phases = (attempt, Phase::Init)..=(attempt, Phase::Run);
        let mut board = self.lock_board();
        let taken = board.extract_if(all_phases, |_, _| true);
        taken.map(|((_, phase), since)| (phase, since)).collect()
    }

    /// Counts a step as done, and shows the percentage if it has changed.
    fn count_step(&mut self) -> Result<()> {
        let before = self.percent_done();
        // What is done a second time was not reckoned with.
        self.steps_done = self.steps.min(self.steps_done + 1);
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
