//! Makes the kernel's two separate limits act as one array or spindle for any program, by moving
//! them with demand. Pure.

use std::time::Duration;

use testbed_units::Bytes;
use testbed_workloads::storage::{Direction, DiskPerformance};

/// Twice the throttle's own slice, so that a look sees a rate rather than a burst.
pub(super) const PERIOD: Duration = Duration::from_millis(200);
/// A direction that uses less than this share of the disk's time is only metadata.
const IDLE: f64 = 0.01;
/// A direction that uses this share of its allowance probably wants more.
const BUSY: f64 = 0.7;
/// A direction that is not busy may grow by this factor before it counts as busy.
const HEADROOM: f64 = 1.1;
/// Each change of a limit hands out a fresh burst, so changes smaller than this are not made.
const SMALLEST_CHANGE: f64 = 0.03;
/// The bounds of the debt, in periods.
const LEAST_DEBT: f64 = -0.5;
const MOST_DEBT: f64 = 3.0;
/// A debt is paid back over this many periods.
const REPAYMENT_PERIODS: f64 = 6.0;
/// More of the disk's time than a working throttle lets through in a period, with its burst.
const FLOOD: f64 = 2.0;
/// A stream is seen only while it waits, so the count of streams is the most of this many looks.
const LOOKS_REMEMBERED: usize = 4;

pub(super) struct Governor {
    moved: [Bytes; 2],
    /// Of the read rate and of the write rate.
    shares: [f64; 2],
    /// How many threads waited for the disk at each of the last looks, the latest first.
    waiting: [usize; LOOKS_REMEMBERED],
    /// The disk's time that was used beyond what there was, in periods.
    debt: f64,
    /// Whether this is a kernel that [`super::descent`] describes.
    may_flood: bool,
    /// The periods that the kernel still takes to win back a flood. A change before that starts
    /// another.
    hold: f64,
}

impl Governor {
    pub fn new(moved: [Bytes; 2], may_flood: bool) -> Self {
        Self {
            moved,
            shares: [1.0; 2],
            waiting: [0; LOOKS_REMEMBERED],
            debt: 0.0,
            may_flood,
            hold: 0.0,
        }
    }

    /// Takes the counters after `elapsed`, and the threads that now wait for the disk. Returns the
    /// shares of the two rates to allow, if they should change.
    pub fn look(
        &mut self,
        disk: &DiskPerformance,
        moved: [Bytes; 2],
        waiting: usize,
        elapsed: Duration,
    ) -> Option<[f64; 2]> {
        let used = self.time_used(disk, moved, elapsed);
        self.moved = moved;
        self.update_hold(used, elapsed);
        if self.hold > 0.0 {
            return None;
        }
        self.waiting.rotate_right(1);
        self.waiting[0] = waiting;
        let streams = self.waiting.into_iter().fold(1, usize::max);
        let efficiency = disk.efficiency(streams);
        let is_shared = disk.contended && used.iter().all(|&used| used > IDLE);
        let total = if disk.contended {
            used[0] + used[1]
        } else {
            used[0].max(used[1])
        };
        self.debt = if is_shared || efficiency < 1.0 {
            (self.debt + total / efficiency - 1.0).clamp(LEAST_DEBT, MOST_DEBT)
        } else {
            0.0
        };
        let budget = efficiency * (1.0 - self.debt.max(0.0) / REPAYMENT_PERIODS);

        let parts = if is_shared {
            self.divide(budget, used)
        } else {
            [1.0; 2]
        };
        let wanted = parts.map(|part| (part * budget).max(2.0 * IDLE));
        if !self.is_worth_changing_to(wanted) {
            return None;
        }
        self.shares = wanted;
        Some(wanted)
    }

    /// The shares of the disk's time that reads and writes have taken since the last look.
    fn time_used(&self, disk: &DiskPerformance, moved: [Bytes; 2], elapsed: Duration) -> [f64; 2] {
        [Direction::Read, Direction::Write].map(|direction| {
            let way = direction as usize;
            let bytes = moved[way].saturating_sub(self.moved[way]);
            match disk.rate(direction) {
                Some(rate) => rate.time_for(bytes).div_duration_f64(elapsed),
                None => 0.0,
            }
        })
    }

    /// Counts the hold down, and extends it if there has been a flood.
    fn update_hold(&mut self, used: [f64; 2], elapsed: Duration) {
        let periods = elapsed.div_duration_f64(PERIOD);
        let mut owed: f64 = 0.0;
        for (used, share) in used.into_iter().zip(self.shares) {
            if self.may_flood && used > FLOOD {
                owed = owed.max(used / share * periods);
            }
        }
        self.hold = (self.hold - periods).max(0.0) + owed;
    }

    /// The parts of `budget` for reads and for writes. A direction that leaves its allowance unused
    /// keeps a little more than it takes, and the other gets the rest.
    fn divide(&self, budget: f64, used: [f64; 2]) -> [f64; 2] {
        let [reads, writes] = used;
        let a_little_more_than = |used: f64| (used / budget / BUSY * HEADROOM).min(0.5);
        let rest_after = |used: f64| 1.0 - (used / budget).min(0.5);
        let reads_are_busy = reads >= self.shares[0] * BUSY;
        let writes_are_busy = writes >= self.shares[1] * BUSY;
        if reads_are_busy == writes_are_busy {
            [0.5; 2]
        } else if reads_are_busy {
            [rest_after(writes), a_little_more_than(writes)]
        } else {
            [a_little_more_than(reads), rest_after(reads)]
        }
    }

    fn is_worth_changing_to(&self, wanted: [f64; 2]) -> bool {
        let mut pairs = wanted.into_iter().zip(self.shares);
        pairs.any(|(new, old)| (new - old).abs() > SMALLEST_CHANGE * old.max(0.5))
    }
}

#[cfg(test)]
mod tests {
    use testbed_units::{Rate, Share};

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
        let mut governor = Governor::new([Bytes(0); 2], may_flood);
        let mut moved = 0;
        let mut changes = Vec::new();
        for (look, bytes) in periods.iter().enumerate() {
            moved += bytes;
            if governor.look(&disk, [Bytes(moved); 2], 0, PERIOD).is_some() {
                changes.push(look);
            }
        }
        changes
    }

    #[test]
    fn streams_that_one_look_misses_do_not_speed_the_disk_up() {
        let disk = DiskPerformance {
            read: Some(Rate::of(Bytes(1000), PERIOD)),
            slowdown: Share(0.25),
            ..Default::default()
        };
        let mut governor = Governor::new([Bytes(0); 2], false);
        let mut changes = Vec::new();
        for (look, waiting) in (1..).zip([5, 2, 0, 5, 1, 1, 1, 1]) {
            let moved = [Bytes(500 * look), Bytes(0)];
            if let Some([share, _]) = governor.look(&disk, moved, waiting, PERIOD) {
                changes.push((look, share));
            }
        }
        assert_eq!(changes, [(1, 0.5), (8, 1.0)]);
    }

    #[test]
    fn the_limits_stand_still_while_the_kernel_wins_back_a_flood() {
        let periods = [500, 2100, 0, 0, 0, 0, 0, 0];
        // Each direction owes a little over four periods at its half.
        assert_eq!(changes(true, &periods), [0, 6]);
        assert_eq!(changes(false, &periods), [0, 1, 2]);
    }
}
