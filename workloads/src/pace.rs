//! Keeps a thread to the schedule of an ideal machine. Emulated costs move that schedule on, real work
//! happens meanwhile, and the thread sleeps off the difference. If it cannot keep up, that is counted.

use std::time::Duration;

use testbed_units::{Bytes, Moment, Rate};

use crate::engine::time_at;
use crate::journal::Lateness;

/// How far a thread may fall behind and still make up for it by sleeping less.
const SLACK: Duration = Duration::from_millis(100);
/// A shorter wait for another thread or a peer was no wait.
const NOTICEABLE: Duration = Duration::from_millis(1);

pub struct Pace {
    ideal: Moment,
    late: Lateness,
    /// Whether the thread last fell behind in a disk request.
    disk_is_to_blame: bool,
}

pub(crate) fn sleep_until(due: Moment) {
    std::thread::sleep(due.since(Moment::now()));
}

impl Pace {
    pub fn from(ideal: Moment) -> Self {
        Self {
            ideal,
            late: Lateness::default(),
            disk_is_to_blame: false,
        }
    }

    /// Where the ideal machine is. The real one is there too, or a little behind.
    pub fn ideal(&self) -> Moment {
        self.ideal
    }

    pub fn reach(&mut self, due: Moment) {
        self.ideal = self.ideal.max(due);
        sleep_until(self.ideal);
        self.write_off(SLACK);
    }

    /// Does `work`, and computes on `amount` at `rate` meanwhile.
    pub fn overlap<T>(
        &mut self,
        rate: Option<Rate>,
        amount: Bytes,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let due = self.ideal + time_at(rate, amount);
        let result = work(self);
        self.reach(due);
        result
    }

    /// Makes a request that the emulated disk finishes at `due`.
    pub(crate) fn request<T>(&mut self, due: Moment, request: impl FnOnce() -> T) -> T {
        let (began, result) = (Moment::now(), request());
        let (took, allowed) = (Moment::now().since(began), due.since(self.ideal));
        self.disk_is_to_blame = took > allowed;
        self.reach(due);
        result
    }

    /// Waits for the network or another task, which the ideal machine would have had to do too.
    pub fn wait<T>(&mut self, wait: impl FnOnce() -> T) -> T {
        let (began, result) = (Moment::now(), wait());
        if Moment::now().since(began) > NOTICEABLE {
            self.ideal = Moment::now();
        }
        result
    }

    /// Gives up on catching up, because others now depend on this thread.
    pub fn settle(&mut self) {
        self.write_off(Duration::ZERO);
    }

    pub fn take_lateness(&mut self) -> Lateness {
        std::mem::take(&mut self.late)
    }

    fn write_off(&mut self, allowed: Duration) {
        let lost = Moment::now().since(self.ideal + allowed);
        self.ideal = self.ideal + lost;
        *(if self.disk_is_to_blame {
            &mut self.late.disk
        } else {
            &mut self.late.compute
        }) += lost;
    }
}
