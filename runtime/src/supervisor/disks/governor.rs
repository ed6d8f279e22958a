//! Makes the kernel's two separate limits act as one array or spindle for any program, by moving them
//! with demand. Pure.

use std::time::Duration;

use testbed_units::Bytes;
use testbed_workloads::storage::{Direction, DiskPerformance};

/// Twice the throttle's own slice, so that a look sees a rate rather than a burst.
pub(super) const PERIOD: Duration = Duration::from_millis(200);
/// A direction that uses less than this share of the disk's time is only metadata.
const IDLE: f64 = 0.01;
/// One that uses this share of its allowance probably wants more.
const HUNGRY: f64 = 0.7;
/// Each change of a limit hands out a fresh burst, so smaller ones are not made.
const STEP: f64 = 0.03;
/// More of the disk's time than a working throttle lets through in a period, with its burst.
const FLOOD: f64 = 2.0;

pub(super) struct Governor {
    moved: [Bytes; 2],
    /// Of the read rate and of the write rate.
    shares: [f64; 2],
    streams: usize,
    /// The disk's time that was used beyond what there was, in periods.
    debt: f64,
    /// Whether this is a kernel that [`super::descent`] describes.
    may_flood: bool,
    /// The periods that the kernel still takes to win back a flood. A change before that starts another.
    hold: f64,
}

impl Governor {
    pub fn new(moved: [Bytes; 2], may_flood: bool) -> Self {
        Self {
            moved,
            shares: [1.0; 2],
            streams: 1,
            debt: 0.0,
            may_flood,
            hold: 0.0,
        }
    }

    /// Takes the counters after `elapsed`, and the threads that now wait for the disk. Returns the shares
    /// of the two rates to allow, if they should change.
    pub fn look(
        &mut self,
        disk: &DiskPerformance,
        moved: [Bytes; 2],
        waiting: usize,
        elapsed: Duration,
    ) -> Option<[f64; 2]> {
        let before = std::mem::replace(&mut self.moved, moved);
        let used = [Direction::Read, Direction::Write].map(|direction| {
            let bytes = moved[direction as usize].saturating_sub(before[direction as usize]);
            disk.rate(direction)
                .map_or(0.0, |rate| rate.time_for(bytes).div_duration_f64(elapsed))
        });
        let periods = elapsed.div_duration_f64(PERIOD);
        let owed = (0..2)
            .filter(|&way| self.may_flood && used[way] > FLOOD)
            .map(|way| used[way] / self.shares[way] * periods)
            .fold(0.0, f64::max);
        self.hold = (self.hold - periods).max(0.0) + owed;
        if self.hold > 0.0 {
            return None;
        }
        // A stream is seen only while it waits, so the count falls slowly.
        self.streams = waiting.max(self.streams - 1).max(1);
        let whole = disk.efficiency(self.streams);
        let is_shared = disk.contended && used.iter().all(|&used| used > IDLE);
        let total = if disk.contended {
            used[0] + used[1]
        } else {
            used[0].max(used[1])
        };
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

#[cfg(test)]
mod tests {
    use testbed_units::Rate;

    use super::*;

    /// The looks at which the limits change, as both directions move these bytes a period.
    fn changes(may_flood: bool, periods: &[u64]) -> Vec<usize> {
        let rate = Some(Rate::of(Bytes(1000), PERIOD));
        let disk = DiskPerformance {
            read: rate,
            write: rate,
            contended: true,
            ..Default::default()
        };
        let (mut governor, mut moved) = (Governor::new([Bytes(0); 2], may_flood), 0);
        let mut changes_at = |look: &usize| {
            moved += periods[*look];
            governor.look(&disk, [Bytes(moved); 2], 0, PERIOD).is_some()
        };
        (0..periods.len()).filter(|look| changes_at(look)).collect()
    }

    #[test]
    fn the_limits_stand_still_while_the_kernel_wins_back_a_flood() {
        let periods = [500, 2100, 0, 0, 0, 0, 0, 0];
        // Each direction owes a little over four periods at its half.
        assert_eq!(changes(true, &periods), [0, 6]);
        assert_eq!(changes(false, &periods), [0, 1, 2]);
    }
}
