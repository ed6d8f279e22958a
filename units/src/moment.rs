//! Points in time that can be sent between processes, which `std::time::Instant` cannot.

use std::ops::{Add, Sub};
use std::time::Duration;

use nix::time::ClockId;
use serde::{Deserialize, Serialize};

/// A reading of the machine's monotonic clock, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(u64);

impl Moment {
    /// The clock's origin, from which pure code and its tests can count.
    pub const ORIGIN: Self = Self(0);

    pub fn now() -> Self {
        let reading = ClockId::CLOCK_MONOTONIC
            .now()
            .expect("Linux always has a monotonic clock");
        Self::ORIGIN + Duration::from(reading)
    }

    /// The time since `earlier`, or zero if that is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(saturating_nanoseconds(span)))
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(saturating_nanoseconds(span)))
    }
}

fn saturating_nanoseconds(span: Duration) -> u64 {
    u64::try_from(span.as_nanos()).unwrap_or(u64::MAX)
}
