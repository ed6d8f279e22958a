//! Sizes, rates and shares, and how they print.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// An amount of data. Its arithmetic saturates, and so never overflows.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Bytes(pub u64);

impl Bytes {
    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// That share of the amount, to the nearest byte.
    pub fn part(self, share: Share) -> Self {
        Self((self.0 as f64 * share.0).round() as u64)
    }

    pub fn times(self, factor: u64) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

impl Add for Bytes {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Bytes {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Bytes {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self(0), Add::add)
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format_with_prefix(self.0, "B"))
    }
}

/// Data per time. Its serialised form is bits a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Rate(u64);

impl Rate {
    pub const fn from_bits_per_second(bits: u64) -> Self {
        Self(bits)
    }

    pub const fn from_bytes_per_second(bytes: u64) -> Self {
        Self(bytes.saturating_mul(8))
    }

    /// The mean rate at which `amount` moved during `span`.
    pub fn of(amount: Bytes, span: Duration) -> Self {
        let bits = amount.0 as f64 * 8.0;
        Self((bits / span.as_secs_f64()).round() as u64)
    }

    pub const fn bits_per_second(self) -> u64 {
        self.0
    }

    pub const fn bytes_per_second(self) -> u64 {
        self.0 / 8
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor).round() as u64)
    }

    /// How much moves at this rate during `span`.
    pub fn amount_in(self, span: Duration) -> Bytes {
        let bytes_per_second = self.0 as f64 / 8.0;
        Bytes((bytes_per_second * span.as_secs_f64()).round() as u64)
    }

    /// How long `amount` takes at this rate. At a rate of zero, that is [`Duration::MAX`].
    pub fn time_for(self, amount: Bytes) -> Duration {
        let bits = amount.0 as f64 * 8.0;
        let seconds = bits / self.0 as f64;
        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
    }

    /// The rate as disks are quoted: `370 MB/s`.
    pub fn format_as_bytes(self) -> String {
        format_with_prefix(self.bytes_per_second(), "B/s")
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format_with_prefix(self.0, "bit/s"))
    }
}

/// A part of a whole, written as a percentage: `Share(0.5)` is 50%.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Share(pub f64);

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Rounding to six decimals hides the error of binary fractions, as in 7.000000000000001%.
        let percent = (self.0 * 1e8).round() / 1e6;
        f.pad(&format!("{percent}%"))
    }
}

/// Writes `value` with a decimal prefix and about four significant digits, as in `12.35 MB`.
fn format_with_prefix(value: u64, unit: &str) -> String {
    const PREFIXES: [&str; 5] = ["", "k", "M", "G", "T"];

    let power_of_1000 = (value.max(1).ilog10() / 3) as usize;
    let power_of_1000 = power_of_1000.min(PREFIXES.len() - 1);
    let prefix = PREFIXES[power_of_1000];
    let scaled = value as f64 / 1000f64.powi(power_of_1000 as i32);
    let rounded = if scaled < 100.0 {
        (scaled * 100.0).round() / 100.0
    } else {
        (scaled * 10.0).round() / 10.0
    };
    format!("{rounded} {prefix}{unit}")
}
