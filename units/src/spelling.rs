//! Reads quantities as people write them. A spelling with one sensible meaning is accepted; one with
//! two (`100mb/s`: bits or bytes?) is refused with both meanings spelled out.

use std::str::FromStr;
use std::time::Duration;

use crate::{Bytes, Rate, Share};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct UnitError(String);

/// A kind of quantity, for messages.
struct Kind {
    name: &'static str,
    /// Units to suggest, the likeliest first.
    units: &'static [&'static str],
}

const RATE: Kind = Kind {
    name: "rate",
    units: &["Mbit", "Gbit", "MB/s"],
};
const SIZE: Kind = Kind {
    name: "size",
    units: &["MB", "kB", "GB", "MiB"],
};
const TIME: Kind = Kind {
    name: "time",
    units: &["ms", "us", "s"],
};
const SHARE: Kind = Kind {
    name: "share",
    units: &["%"],
};

/// What a unit is worth in the base unit.
enum Worth {
    Factor(f64),
    /// Bits or bytes: the two unambiguous spellings.
    Either(String, String),
    Unknown,
}

impl Kind {
    fn read(&self, text: &str, worth: impl Fn(&str) -> Worth) -> Result<f64, UnitError> {
        let refuse = |why: String| Err(UnitError(why));
        let (name, text) = (self.name, text.trim());
        let (number, unit) = split_number(text);
        let unit: String = unit.split_whitespace().collect();
        let suggest = |number: &str| {
            let spellings: Vec<_> = self.units.iter().map(|u| format!("{number}{u}")).collect();
            spellings.join(" or ")
        };
        if number.contains(',') {
            return refuse(format!(
                "the comma in {text:?} is ambiguous; use a point for decimals and no separator for thousands"
            ));
        }
        let Ok(value) = number.replace('_', "").parse::<f64>() else {
            return refuse(format!(
                "{text:?} is not a {name}; write one like {}",
                suggest("10")
            ));
        };
        if value < 0.0 {
            return refuse(format!("a {name} cannot be negative, but {text:?} is"));
        }
        match worth(&unit) {
            // Nothing is nothing in any unit.
            _ if unit.is_empty() && value == 0.0 => Ok(0.0),
            _ if unit.is_empty() => refuse(format!(
                "the {name} {text} needs a unit; write {}",
                suggest(number)
            )),
            Worth::Factor(factor) if value * factor < 1e18 => Ok(value * factor),
            Worth::Factor(_) => refuse(format!("the {name} {text:?} is too large")),
            Worth::Either(one, other) => refuse(format!(
                "the {name} {text:?} is ambiguous; write {number}{one} or {number}{other}"
            )),
            Worth::Unknown => refuse(format!(
                "{unit:?} is not a unit of {name}; write {}",
                suggest(number)
            )),
        }
    }
}

fn split_number(text: &str) -> (&str, &str) {
    let bytes = text.as_bytes();
    let in_number = |at: usize| match bytes[at] {
        b'0'..=b'9' | b'.' | b',' | b'_' | b'+' | b'-' => true,
        b'e' | b'E' => matches!(bytes.get(at + 1), Some(b'0'..=b'9' | b'-' | b'+')),
        _ => false,
    };
    text.split_at(
        (0..bytes.len())
            .find(|&at| !in_number(at))
            .unwrap_or(bytes.len()),
    )
}

/// Splits `MiB` into 2²⁰, `Mi` and `B`.
fn split_prefix(unit: &str) -> (f64, &str, &str) {
    let lower = unit.to_ascii_lowercase();
    let Some(power) = ["k", "m", "g", "t"]
        .iter()
        .position(|p| lower.starts_with(p))
    else {
        return (1.0, "", unit);
    };
    let (base, length) = if lower[1..].starts_with('i') {
        (1024f64, 2)
    } else {
        (1000f64, 1)
    };
    (
        base.powi(power as i32 + 1),
        ["k", "M", "G", "T"][power],
        &unit[length..],
    )
}

fn rate_worth(unit: &str) -> Worth {
    let (factor, prefix, rest) = split_prefix(unit);
    let lower = rest.to_ascii_lowercase();
    let per_second = ["/sec", "/s", "ps"]
        .iter()
        .find_map(|suffix| lower.strip_suffix(suffix));
    let either = || Worth::Either(format!("{prefix}bit"), format!("{prefix}B/s"));
    match (per_second.unwrap_or(&lower), per_second.is_some()) {
        ("bit" | "bits", _) => Worth::Factor(factor),
        ("byte" | "bytes", true) => Worth::Factor(factor * 8.0),
        // `Mb/s` and `mbps` are bits by custom. In `mb/s` and `MBPS` the case has been lost.
        ("b", true) if rest.starts_with("b/") && unit.starts_with(['m', 'g', 't']) => either(),
        ("b", true) if rest == "BPS" => either(),
        ("b", true) => Worth::Factor(if rest.starts_with('B') {
            factor * 8.0
        } else {
            factor
        }),
        ("" | "b", false) => either(),
        _ => Worth::Unknown,
    }
}

fn size_worth(unit: &str) -> Worth {
    let (factor, prefix, rest) = split_prefix(unit);
    match rest.to_ascii_lowercase().as_str() {
        "b" | "byte" | "bytes" => Worth::Factor(factor),
        "" => Worth::Either(format!("{prefix}B"), format!("{}iB", prefix.to_uppercase())),
        _ => Worth::Unknown,
    }
}

fn nanoseconds_worth(unit: &str) -> Worth {
    Worth::Factor(match unit.to_lowercase().as_str() {
        "ns" | "nsec" => 1.0,
        "us" | "µs" | "μs" | "usec" => 1e3,
        "ms" | "msec" | "millisecond" | "milliseconds" => 1e6,
        "s" | "sec" | "secs" | "second" | "seconds" => 1e9,
        "min" | "mins" | "minute" | "minutes" => 60e9,
        "h" | "hour" | "hours" => 3600e9,
        _ => return Worth::Unknown,
    })
}

impl FromStr for Rate {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        Ok(Self::from_bits_per_second(
            RATE.read(text, rate_worth)?.round() as u64,
        ))
    }
}

impl FromStr for Bytes {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        Ok(Self(SIZE.read(text, size_worth)?.round() as u64))
    }
}

impl FromStr for Share {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let worth = |unit: &str| {
            if unit == "%" {
                Worth::Factor(1.0)
            } else {
                Worth::Unknown
            }
        };
        Ok(Self(SHARE.read(text, worth)? / 100.0))
    }
}

pub fn parse_duration(text: &str) -> Result<Duration, UnitError> {
    Ok(Duration::from_nanos(
        TIME.read(text, nanoseconds_worth)?.round() as u64,
    ))
}
