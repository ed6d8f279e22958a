//! Keeps a thread to the schedule of an ideal machine.
//!
//! Each emulated cost, such as a disk request or a stretch of computing, moves the ideal machine's
//! clock on. The thread does its real work meanwhile, and sleeps for the time that is left. If the
//! real work takes too long, the difference is counted as [`Lateness`].

use std::time::Duration;

use testbed_units::{Bytes, Moment, Rate};

use crate::engine::time_at;
use crate::work_log::Lateness;

/// How far a thread may fall behind and still make up for it by sleeping less.
const SLACK: Duration = Duration::from_millis(100);
/// A wait for another thread or a peer only counts if it is longer than this.
const NEGLIGIBLE_WAIT: Duration = Duration::from_millis(1);

/// Why a thread is behind the ideal machine.
#[derive(Clone, Copy)]
enum Cause {
    Compute,
    Disk,
}

/// One thread's ideal clock.
pub struct Pace {
    ideal: Moment,
    late: Lateness,
    /// The disk is to blame for lateness if its latest request took longer than it should have.
    cause: Cause,
}

pub(crate) fn sleep_until(due: Moment) {
    std::thread::sleep(due.since(Moment::now()));
}

impl Pace {
    /// Starts the ideal clock at this moment.
    pub fn starting_at(ideal: Moment) -> Self {
        Self {
            ideal,
            late: Lateness::default(),
            cause: Cause::Compute,
        }
    }

    /// The time on the ideal machine. The real thread has got as far, or is a little behind.
    pub fn ideal(&self) -> Moment {
        self.ideal
    }

    /// Moves the ideal clock on to `due`, unless it is past that, and sleeps until then.
    pub fn advance_to(&mut self, due: Moment) {
        self.ideal = self.ideal.max(due);
        sleep_until(self.ideal);
        self.count_lateness_beyond(SLACK);
    }

    /// Does `work`, while the ideal machine also computes on `amount` at `rate`.
    pub fn overlap<T>(
        &mut self,
        rate: Option<Rate>,
        amount: Bytes,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let due = self.ideal + time_at(rate, amount);
        let result = work(self);
        self.advance_to(due);
        result
    }

    /// Makes a real disk request, which the emulated disk finishes at `due`.
    pub(crate) fn disk_request<T>(&mut self, due: Moment, request: impl FnOnce() -> T) -> T {
        let began = Moment::now();
        let result = request();
        let took = Moment::now().since(began);
        let allowed = due.since(self.ideal);
        self.cause = if took > allowed {
            Cause::Disk
        } else {
            Cause::Compute
        };
        self.advance_to(due);
        result
    }

    /// Waits for the network or another task. That is not lateness, because the ideal machine
    /// would have had to wait too.
    pub fn wait<T>(&mut self, wait: impl FnOnce() -> T) -> T {
        let began = Moment::now();
        let result = wait();
        if Moment::now().since(began) > NEGLIGIBLE_WAIT {
            self.ideal = Moment::now();
        }
        result
    }

    /// Counts all that the thread is behind as lateness. A thread does this when others are about
    /// to depend on it, because it can then no longer catch up.
    pub fn stop_catching_up(&mut self) {
        self.count_lateness_beyond(Duration::ZERO);
    }

    /// Returns the lateness since the last call.
    pub fn take_lateness(&mut self) -> Lateness {
        std::mem::take(&mut self.late)
    }

    /// Moves the ideal clock on until the thread is behind it by no more than `allowed`.
    fn count_lateness_beyond(&mut self, allowed: Duration) {
        let lost = Moment::now().since(self.ideal + allowed);
        self.ideal = self.ideal + lost;
        match self.cause {
            Cause::Compute => self.late.compute += lost,
            Cause::Disk => self.late.disk += lost,
        }
    }
}
