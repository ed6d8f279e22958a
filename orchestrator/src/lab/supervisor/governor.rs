//! Makes the kernel's two separate limits act as one array or spindle for any program, by moving them
//! with demand. Pure.

use std::time::Duration;

use testbed_units::Bytes;
use testbed_workloads::storage::{Direction, Performance};

/// Twice the throttle's own slice, so that a look sees a rate rather than a burst.
pub(super) const PERIOD: Duration = Duration::from_millis(200);
/// A direction that uses less than this share of the disk's time is only metadata.
const IDLE: f64 = 0.01;
/// One that uses this share of its allowance probably wants more.
const HUNGRY: f64 = 0.7;
/// Each change of a limit hands out a fresh burst, so smaller ones are not made.
const STEP: f64 = 0.03;

pub(super) struct Governor {
    moved: [Bytes; 2],
    /// Of the read rate and of the write rate.
    shares: [f64; 2],
    streams: usize,
    /// The disk's time that was used beyond what there was, in periods.
    debt: f64,
}

impl Governor {
    pub fn new(moved: [Bytes; 2]) -> Self {
        Self { moved, shares: [1.0; 2], streams: 1, debt: 0.0 }
    }

    /// Takes the counters after `elapsed`, and the threads that now wait for the disk. Returns the shares
    /// of the two rates to allow, if they should change.
    pub fn look(
        &mut self,
        disk: &Performance,
        moved: [Bytes; 2],
        waiting: usize,
        elapsed: Duration,
    ) -> Option<[f64; 2]> {
        let before = std::mem::replace(&mut self.moved, moved);
        let used = [Direction::Read, Direction::Write].map(|direction| {
            let bytes = moved[direction as usize].saturating_sub(before[direction as usize]);
            disk.rate(direction).map_or(0.0, |rate| rate.time_for(bytes).div_duration_f64(elapsed))
        });
        // A stream is seen only while it waits, so the count falls slowly.
        self.streams = waiting.max(self.streams - 1).max(1);
        let whole = disk.efficiency(self.streams);
        let is_shared = disk.contended && used.iter().all(|&used| used > IDLE);
        let total = if disk.contended { used[0] + used[1] } else { used[0].max(used[1]) };
        self.debt = if is_shared || whole < 1.0 {
            (self.debt + total / whole - 1.0).clamp(-0.5, 3.0)
        } else {
            0.0
        };
        let budget = whole * (1.0 - self.debt.max(0.0) / 6.0);

        // A direction that leaves its allowance unused keeps a little more than it takes, and the other
        // gets the rest.
        let modest = |way: usize| (used[way] / budget / HUNGRY * 1.1).min(0.5);
        let rest = |way: usize| 1.0 - (used[way] / budget).min(0.5);
        let wanted = match [0, 1].map(|way| used[way] >= self.shares[way] * HUNGRY) {
            _ if !is_shared => [1.0; 2],
            [true, false] => [rest(1), modest(1)],
            [false, true] => [modest(0), rest(0)],
            _ => [0.5; 2],
        }
        .map(|share| (share * budget).max(2.0 * IDLE));
        let is_far = (0..2)
            .any(|way| (wanted[way] - self.shares[way]).abs() > STEP * self.shares[way].max(0.5));
        is_far.then(|| {
            self.shares = wanted;
            wanted
        })
    }
}
