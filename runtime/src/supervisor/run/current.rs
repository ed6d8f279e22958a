//! What other requests may know of the run that is under way.

use std::sync::Mutex;

use nix::unistd::Pid;
use testbed_units::Moment;
use testbed_workloads::job::Task;
use testbed_workloads::tracker::ActivePhases;
use testbed_workloads::work_log::Phase;

use crate::supervisor::threads::lock;

/// A lab runs its workload at most once. Until then, this is empty.
#[derive(Default)]
pub struct CurrentRun {
    timed: Mutex<Option<Timed>>,
    board: ActivePhases,
}

/// What is known once the clock has started.
struct Timed {
    started: Moment,
    workers: Vec<Pid>,
}

impl CurrentRun {
    pub(super) fn note_start(&self, workers: &[Pid]) {
        *lock(&self.timed) = Some(Timed {
            started: Moment::now(),
            workers: workers.to_vec(),
        });
    }

    pub fn started(&self) -> Option<Moment> {
        lock(&self.timed).as_ref().map(|timed| timed.started)
    }

    pub fn workers(&self) -> Vec<Pid> {
        lock(&self.timed)
            .as_ref()
            .map_or_else(Vec::new, |timed| timed.workers.clone())
    }

    /// Where the tracker posts the phases of its tasks.
    pub(super) fn board(&self) -> ActivePhases {
        self.board.clone()
    }

    pub fn phases(&self) -> Vec<(Task, Phase)> {
        let board = lock(&self.board);
        let phases = board.keys().map(|&(attempt, phase)| (attempt.task, phase));
        phases.collect()
    }
}
