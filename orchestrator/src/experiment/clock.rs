//! Turns the moments of a recording into the seconds that results are written in.

use testbed_units::{Moment, Speed};

/// A run counts as at least this long where something is divided by its length.
pub(super) const SHORTEST_RUN_SECONDS: f64 = 1e-6;

/// Rounds to six decimals, which are more than any figure here has, and keep files short.
pub(super) fn rounded(value: f64) -> f64 {
    (value * 1e6).round() / 1e6
}

#[derive(Clone, Copy)]
pub(super) struct RunClock {
    pub started: Moment,
    pub speed: Speed,
}

impl RunClock {
    /// The emulated seconds from the start of the run to `moment`.
    pub fn seconds(self, moment: Moment) -> f64 {
        let emulated = self.speed.emulated_time(moment.since(self.started));
        rounded(emulated.as_secs_f64())
    }
}
