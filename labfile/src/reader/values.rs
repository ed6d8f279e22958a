//! Single values, read the same way from a file and from a flag.

use std::fmt::Display;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use testbed_units::{Address, Bytes, Rate, Share, parse_duration};

use crate::{Queue, ShapeChange, limits, names};

pub type Parsed<T> = Result<T, String>;

/// The keys of [`set_shape`].
pub const SHAPE_KEYS: [&str; 6] = ["rate", "delay", "jitter", "loss", "queue", "mtu"];

pub fn within<T>(text: &str, what: &str, range: RangeInclusive<T>) -> Parsed<T>
where
    T: FromStr<Err: Display> + PartialOrd + Display,
{
    match text.parse::<T>() {
        Ok(value) if range.contains(&value) => Ok(value),
        Ok(_) => Err(format!(
            "{what} must be from {} to {}, not {text}",
            range.start(),
            range.end()
        )),
        Err(error) => Err(error.to_string()),
    }
}

pub fn count(text: &str, what: &str, range: RangeInclusive<usize>) -> Parsed<usize> {
    text.parse()
        .ok()
        .filter(|number| range.contains(number))
        .ok_or_else(|| {
            format!(
                "{what} must be a whole number from {} to {}, not {text:?}",
                range.start(),
                range.end()
            )
        })
}

pub fn time(text: &str, what: &str, longest: Duration) -> Parsed<Duration> {
    let span = parse_duration(text).map_err(|error| error.to_string())?;
    if span > longest {
        Err(format!("{what} is at most {longest:?}, not {text}"))
    } else {
        Ok(span)
    }
}

/// The position of `text` among `choices`.
pub fn choice(text: &str, what: &str, choices: &[&str]) -> Parsed<usize> {
    let position = choices
        .iter()
        .position(|choice| choice.eq_ignore_ascii_case(text));
    position.ok_or_else(|| names::unknown(what, text, choices.iter().copied()))
}

pub fn flag(text: &str) -> Parsed<bool> {
    let words = ["false", "true", "no", "yes", "off", "on"];
    choice(text, "answer", &words)
        .map(|at| at % 2 == 1)
        .map_err(|_| format!("write true or false, not {text:?}"))
}

pub fn name(text: &str) -> Parsed<String> {
    names::check(text).map(|()| text.into())
}

pub fn link_rate(text: &str) -> Parsed<Rate> {
    within(text, "a link's rate", limits::LINK_RATE).map_err(|why| match text.parse::<Rate>() {
        Ok(rate) if rate.bits_per_second() == 0 => why + "; a link without a rate is unshaped",
        _ => why,
    })
}

pub fn disk_rate(text: &str) -> Parsed<Rate> {
    let (slowest, fastest) = (
        limits::DISK_RATE.start().in_bytes(),
        limits::DISK_RATE.end().in_bytes(),
    );
    match text.parse() {
        Ok(rate) if limits::DISK_RATE.contains(&rate) => Ok(rate),
        Ok(_) => Err(format!(
            "a disk's rate must be from {slowest} to {fastest}, not {text}"
        )),
        Err(_) if text.parse::<f64>().is_ok() => {
            Err(format!("the rate {text} needs a unit; write {text}MB/s"))
        }
        Err(error) => Err(format!("{error}")),
    }
}

fn queue(text: &str) -> Parsed<Queue> {
    let lower = text.to_ascii_lowercase();
    let packets = ["packets", "packet", "pkts", "pkt", "p"]
        .iter()
        .find_map(|unit| lower.strip_suffix(unit));
    match packets {
        Some(number) => Ok(Queue::Packets(
            count(number.trim(), "a queue", 1..=1_000_000)? as u64,
        )),
        None if text.parse::<f64>().is_ok() => Err(format!(
            "the queue {text} needs a unit; write {text} packets or {text}kB"
        )),
        None => text
            .parse::<Bytes>()
            .map(Queue::Bytes)
            .map_err(|error| error.to_string()),
    }
}

/// Sets the part of `change` that `key` names.
pub fn set_shape(change: &mut ShapeChange, key: &str, text: &str) -> Parsed<()> {
    match key {
        "rate" if text.eq_ignore_ascii_case("none") => change.unshape = true,
        "rate" => change.rate = Some(link_rate(text)?),
        "delay" => change.delay = Some(time(text, "a delay", limits::DELAY)?),
        "jitter" => change.jitter = Some(time(text, "jitter", limits::JITTER)?),
        "loss" => change.loss = Some(within(text, "loss", Share(0.0)..=Share(1.0))?),
        "queue" if text.eq_ignore_ascii_case("none") => change.usual_queue = true,
        "queue" => change.queue = Some(queue(text)?),
        "mtu" => change.mtu = Some(count(text, "an MTU", limits::MTU)? as u32),
        _ => return Err(names::unknown("setting", key, SHAPE_KEYS)),
    }
    Ok(())
}

pub fn congestion(text: &str) -> Parsed<String> {
    let is_plain = text
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    match text.len() {
        1..16 if is_plain => Ok(text.to_ascii_lowercase()),
        _ => Err(format!(
            "{text:?} is not a congestion control; write one like cubic, reno or bbr"
        )),
    }
}

/// Without a prefix length an address is in a /8, as in Mininet.
pub fn address(text: &str) -> Parsed<Address> {
    let (ip, prefix) = text.split_once('/').unwrap_or((text, "8"));
    let ip: Ipv4Addr = ip
        .trim()
        .parse()
        .map_err(|_| format!("{text:?} is not an address like 10.0.0.1/8"))?;
    let address = Address {
        ip,
        prefix: count(prefix.trim(), "a prefix length", 1..=32)? as u8,
    };
    let host_part = ip.to_bits() << (address.prefix % 32);
    let is_edge = address.prefix < 31 && [0, u32::MAX << address.prefix].contains(&host_part);
    if is_edge || matches!(ip.octets()[0], 0 | 127 | 224..) {
        return Err(format!(
            "{address} is reserved, and cannot be a host's address"
        ));
    }
    Ok(address)
}
