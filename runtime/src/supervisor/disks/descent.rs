//! How to lower a busy disk's limit on Linux 6.1 to 6.5. Pure.
//!
//! The throttle grants 100 ms of budget at the start of each slice. Writing a limit starts a new
//! slice, and charges to it what was granted but not yet earned. These kernels do that in an
//! unsigned sum (`carryover_bytes` in block/blk-throttle.c), so a charge above the new budget
//! wraps, and the slice has no limit at all. Past the middle of a slice, less than half a budget is
//! unearned, so the limit can be halved. Writing the old limit again is safe, and tells when the
//! slice began.

use std::ops::RangeInclusive;
use std::time::Duration;

use testbed_units::Rate;

pub(super) const KERNELS: RangeInclusive<[u32; 2]> = [6, 1]..=[6, 5];
/// From one step to the next: half a slice, and a tick of the slowest kernel clock.
pub(super) const PAUSE: Duration = Duration::from_millis(65);
/// Later than this, the next slice may begin before the write arrives.
const LATEST: Duration = Duration::from_millis(85);

/// The next limit on the way to `goal`, `age` after the step before, if there was one.
pub(super) fn step(limit: Option<Rate>, goal: Option<Rate>, age: Option<Duration>) -> Option<Rate> {
    let Some(limit) = limit else {
        return goal;
    };
    let may_halve = age.is_some_and(|age| (PAUSE..LATEST).contains(&age));
    let lowest_safe = if may_halve { limit.scaled(0.5) } else { limit };
    goal.map(|goal| goal.max(lowest_safe))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_rises_at_once_and_falls_by_halves_late_in_a_slice() {
        let rate = |bytes| Some(Rate::from_bytes_per_second(bytes));
        let after = |millis| Some(Duration::from_millis(millis));
        assert_eq!(step(rate(800), rate(900), None), rate(900));
        assert_eq!(step(None, rate(100), None), rate(100));
        assert_eq!(step(rate(800), rate(100), after(70)), rate(400));
        assert_eq!(step(rate(800), rate(500), after(70)), rate(500));
        for age in [None, after(20), after(110)] {
            assert_eq!(step(rate(800), rate(100), age), rate(800));
        }
    }
}
