//! Sizes, rates and shares, and how they print. `{}` rounds a size or a rate, and `{:#}` does not.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::time::Duration;

use serde::{Deserialize, Serialize};

const PREFIXES: [&str; 5] = ["", "k", "M", "G", "T"];
/// A bit is this many thousandths of a byte.
const MILLIBYTES_PER_BIT: u128 = 125;

/// A quantity and the limit that a message sets it against. They read alike only if they are equal.
#[derive(Debug, PartialEq, Eq)]
pub struct Contrast {
    pub value: String,
    pub limit: String,
}

impl Contrast {
    /// Both are rounded as usual, unless that would hide their difference.
    pub fn of<T: fmt::Display>(value: T, limit: T) -> Self {
        let rounded = Self {
            value: value.to_string(),
            limit: limit.to_string(),
        };
        if rounded.value != rounded.limit {
            return rounded;
        }
        Self {
            value: format!("{value:#}"),
            limit: format!("{limit:#}"),
        }
    }

    /// Like [`Self::of`], for rates as disks are quoted.
    pub fn of_disk_rates(value: Rate, limit: Rate) -> Self {
        Self::of(DiskRate(value), DiskRate(limit))
    }
}

/// A rate that prints in bytes a second.
struct DiskRate(Rate);

impl fmt::Display for DiskRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() {
            let millibytes = u128::from(self.0.bits_per_second()) * MILLIBYTES_PER_BIT;
            return f.pad(&format_exactly(millibytes, "B/s"));
        }
        f.pad(&self.0.format_as_bytes())
    }
}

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
        write_quantity(f, self.0, "B")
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
        write_quantity(f, self.0, "bit/s")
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

fn write_quantity(f: &mut fmt::Formatter<'_>, value: u64, unit: &str) -> fmt::Result {
    if f.alternate() {
        f.pad(&format_exactly(u128::from(value) * 1000, unit))
    } else {
        f.pad(&format_with_prefix(value, unit))
    }
}

/// The position in [`PREFIXES`] of the prefix that suits `value`.
fn power_of_1000(value: u128) -> usize {
    let power = (value.max(1).ilog10() / 3) as usize;
    power.min(PREFIXES.len() - 1)
}

/// Writes an amount, given in thousandths of `unit`, with all of its digits: `2.000000001 GB`.
fn format_exactly(thousandths: u128, unit: &str) -> String {
    let power = power_of_1000(thousandths / 1000);
    let decimals = 3 * (power + 1);
    let divisor = 10u128.pow(decimals as u32);
    let whole = thousandths / divisor;
    let fraction = thousandths % divisor;
    let digits = format!("{whole}.{fraction:0decimals$}");
    let number = digits.trim_end_matches('0').trim_end_matches('.');
    format!("{number} {}{unit}", PREFIXES[power])
}

/// Writes `value` with a decimal prefix and about four significant digits, as in `12.35 MB`.
fn format_with_prefix(value: u64, unit: &str) -> String {
    let power = power_of_1000(value.into());
    let scaled = value as f64 / 1000f64.powi(power as i32);
    let rounded = if scaled < 100.0 {
        (scaled * 100.0).round() / 100.0
    } else {
        (scaled * 10.0).round() / 10.0
    };
    // One amount must have one spelling, so what rounds to 1000 MB is written as 1 GB.
    if rounded == 1000.0
        && let Some(next_prefix) = PREFIXES.get(power + 1)
    {
        return format!("1 {next_prefix}{unit}");
    }
    format!("{rounded} {}{unit}", PREFIXES[power])
}
