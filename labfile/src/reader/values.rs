//! Single values, read the same way from a file and from a flag.
//!
//! Where a function takes `what`, that is the value's name in messages, such as "a delay".

use std::fmt::Display;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use testbed_units::{Address, Bytes, MacAddress, Rate, Share, parse_duration, quoted};

use crate::{Aqm, Ecn, Queue, ShapeChange, limits, names};

/// A value, or a message that the caller has yet to give its place.
pub type Parsed<T> = Result<T, String>;

/// The keys of [`set_shape`].
pub const SHAPE_KEYS: [&str; 8] = [
    "rate", "delay", "jitter", "loss", "queue", "aqm", "ecn", "mtu",
];

const FLAGS: &[(&str, bool)] = &[
    ("false", false),
    ("true", true),
    ("no", false),
    ("yes", true),
    ("off", false),
    ("on", true),
];
const PACKET_UNITS: &[&str] = &["packets", "packet", "pkts", "pkt", "p"];
const QUEUE_PACKETS: RangeInclusive<usize> = 1..=1_000_000;
/// The kernel keeps the name of a congestion control in 16 bytes, the last of which is a NUL.
const CONGESTION_NAME_LENGTH: RangeInclusive<usize> = 1..=15;
const LONGEST_COMMAND: usize = 4096;

/// A quantity in `range`.
pub fn within<T>(text: &str, what: &str, range: RangeInclusive<T>) -> Parsed<T>
where
    T: FromStr<Err: Display> + PartialOrd + Display,
{
    let value = text.parse::<T>().map_err(|error| error.to_string())?;
    if !range.contains(&value) {
        let (least, most) = range.into_inner();
        return Err(format!(
            "{what} must be from {least:#} to {most:#}, not {text}"
        ));
    }
    Ok(value)
}

/// A whole number in `range`.
pub fn count(text: &str, what: &str, range: RangeInclusive<usize>) -> Parsed<usize> {
    match text.parse() {
        Ok(number) if range.contains(&number) => Ok(number),
        _ => Err(format!(
            "{what} must be a whole number from {} to {}, not {text}",
            range.start(),
            range.end(),
            text = quoted(text)
        )),
    }
}

pub fn time(text: &str, what: &str, longest: Duration) -> Parsed<Duration> {
    let time = parse_duration(text).map_err(|error| error.to_string())?;
    if time > longest {
        return Err(format!("{what} is at most {longest:?}, not {text}"));
    }
    Ok(time)
}

/// A time that is more than none.
pub(super) fn lasting(text: &str, what: &str) -> Parsed<Duration> {
    let time = time(text, what, limits::RUN_TIME)?;
    if time.is_zero() {
        return Err(format!("{what} must last longer than that"));
    }
    Ok(time)
}

/// The value that `choices` lists under the name `text`, in upper or lower case.
pub fn choice<T: Copy>(text: &str, what: &str, choices: &[(&str, T)]) -> Parsed<T> {
    let (_, value) = choice_by(text, what, choices, |(name, _)| name)?;
    Ok(*value)
}

/// Like [`choice`], for things that carry their own names.
pub(super) fn choice_by<'a, T>(
    text: &str,
    what: &str,
    choices: &'a [T],
    name_of: impl Fn(&'a T) -> &'a str,
) -> Parsed<&'a T> {
    let chosen = choices
        .iter()
        .find(|choice| name_of(choice).eq_ignore_ascii_case(text));
    chosen.ok_or_else(|| names::unknown(what, text, choices.iter().map(name_of)))
}

pub fn flag(text: &str) -> Parsed<bool> {
    choice(text, "answer", FLAGS)
        .map_err(|_| format!("write true or false, not {text}", text = quoted(text)))
}

pub fn name(text: &str) -> Parsed<String> {
    names::check(text)?;
    Ok(text.into())
}

/// A command line for the shell.
pub(super) fn command(text: &str) -> Parsed<String> {
    let length = text.chars().count();
    if !(1..=LONGEST_COMMAND).contains(&length) || text.contains('\0') {
        return Err(format!(
            "a command has 1 to {LONGEST_COMMAND} characters, and no NUL"
        ));
    }
    Ok(text.into())
}

pub(super) fn port(text: &str) -> Parsed<u16> {
    match text.parse() {
        Ok(port) if port > 0 => Ok(port),
        _ => Err(format!(
            "a port is a number from 1 to 65535, not {text}",
            text = quoted(text)
        )),
    }
}

pub(crate) fn cpu_limit(text: &str) -> Parsed<Share> {
    within(text, "a CPU limit", Share(0.01)..=Share(1024.0))
}

/// How much one flow or one disk stream moves.
pub(super) fn transfer_size(text: &str) -> Parsed<Bytes> {
    within(text, "a size", Bytes(1)..=limits::JOB_SIZE)
}

pub fn link_rate(text: &str) -> Parsed<Rate> {
    within(text, "a link's rate", limits::LINK_RATE).map_err(|why| match text.parse::<Rate>() {
        Ok(rate) if rate.bits_per_second() == 0 => why + "; a link without a rate is unshaped",
        _ => why,
    })
}

/// The messages about a disk's rate speak of bytes rather than bits.
pub fn disk_rate(text: &str) -> Parsed<Rate> {
    match text.parse() {
        Ok(rate) if limits::DISK_RATE.contains(&rate) => Ok(rate),
        Ok(_) => {
            let slowest = limits::DISK_RATE.start().format_as_bytes();
            let fastest = limits::DISK_RATE.end().format_as_bytes();
            Err(format!(
                "a disk's rate must be from {slowest} to {fastest}, not {text}"
            ))
        }
        Err(_) if is_bare_number(text) => {
            Err(format!("the rate {text} needs a unit; write {text}MB/s"))
        }
        Err(error) => Err(format!("{error}")),
    }
}

fn is_bare_number(text: &str) -> bool {
    text.parse::<f64>().is_ok()
}

/// A queue's room, in packets or in bytes.
fn queue(text: &str) -> Parsed<Queue> {
    let lower = text.to_ascii_lowercase();
    if let Some(number) = PACKET_UNITS
        .iter()
        .find_map(|unit| lower.strip_suffix(unit))
    {
        let packets = count(number.trim(), "a queue", QUEUE_PACKETS)?;
        return Ok(Queue::Packets(packets as u64));
    }
    if is_bare_number(text) {
        return Err(format!(
            "the queue {text} needs a unit; write {text} packets or {text}kB"
        ));
    }
    let bytes = text.parse::<Bytes>().map_err(|error| error.to_string())?;
    Ok(Queue::Bytes(bytes))
}

fn ecn(text: &str) -> Parsed<Ecn> {
    match flag(text) {
        Ok(true) => Ok(Ecn::On),
        Ok(false) => Ok(Ecn::Off),
        Err(_) if text.starts_with(|c: char| c.is_ascii_digit()) => queue(text).map(Ecn::Above),
        Err(_) => Err(format!(
            "write true, false or a length like 20 packets, not {text}",
            text = quoted(text)
        )),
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
        "aqm" => change.aqm = Some(choice(&text.replace('-', "_"), "aqm", &Aqm::BY_NAME)?),
        "ecn" => change.ecn = Some(ecn(text)?),
        "mtu" => change.mtu = Some(count(text, "an MTU", limits::MTU)? as u32),
        _ => return Err(names::unknown("setting", key, SHAPE_KEYS)),
    }
    Ok(())
}

/// The name of a TCP congestion control. Whether the kernel has it is not checked here.
pub fn congestion(text: &str) -> Parsed<String> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_plain || !CONGESTION_NAME_LENGTH.contains(&text.len()) {
        return Err(format!(
            "{text} is not a congestion control; write one like cubic, reno or bbr",
            text = quoted(text)
        ));
    }
    Ok(text.to_ascii_lowercase())
}

/// An address with its subnet, whether or not a host could have it. Without a prefix length, one of
/// IPv4 is in a /8, as in Mininet, and one of IPv6 in a /64.
pub fn any_address(text: &str) -> Parsed<Address> {
    let (ip, prefix) = text
        .split_once('/')
        .map_or((text, None), |(ip, it)| (ip, Some(it)));
    let Ok(ip) = ip.trim().parse::<IpAddr>() else {
        return Err(format!(
            "{text} is not an address like 10.0.0.1/8",
            text = quoted(text)
        ));
    };
    let longest = Address::alone(ip).prefix.into();
    let prefix = match prefix {
        Some(prefix) => count(prefix.trim(), "a prefix length", 0..=longest)? as u8,
        None if ip.is_ipv4() => 8,
        None => 64,
    };
    Ok(Address { ip, prefix })
}

/// An address that a host can have.
pub fn address(text: &str) -> Parsed<Address> {
    let address = any_address(text)?;
    if address.prefix == 0 {
        return Err("the prefix length of a host's address is at least 1".into());
    }
    if is_in_reserved_block(address.ip) || is_network_or_broadcast(address) {
        return Err(format!(
            "{address} is reserved, and cannot be a host's address"
        ));
    }
    Ok(address)
}

fn is_in_reserved_block(ip: IpAddr) -> bool {
    match ip {
        // 0/8 means "this network", 127/8 is the loopback, and from 224 on all is multicast or
        // reserved.
        IpAddr::V4(ip) => matches!(ip.octets()[0], 0 | 127 | 224..),
        IpAddr::V6(ip) => {
            ip.is_unspecified()
                || ip.is_loopback()
                || ip.is_multicast()
                || ip.is_unicast_link_local()
        }
    }
}

/// Whether an address is the first or the last of its IPv4 subnet. A /31 or a /32 sets neither
/// aside.
fn is_network_or_broadcast(address: Address) -> bool {
    let is_at_an_end = [address.network().ip, address.last()].contains(&address.ip);
    address.ip.is_ipv4() && address.prefix < 31 && is_at_an_end
}

pub fn mac(text: &str) -> Parsed<MacAddress> {
    let mac: MacAddress = text.parse()?;
    if mac.is_group() || mac.to_bits() == 0 {
        return Err(format!(
            "{mac} cannot be a host's MAC address: the first octet must be even, \
             and not all of them 0"
        ));
    }
    Ok(mac)
}

/// A datapath id. Sixteen digits, or pairs of them with colons, are hexadecimal as in Mininet.
pub fn dpid(text: &str) -> Parsed<u64> {
    let lower = text.to_ascii_lowercase();
    let number = match lower.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None if lower.len() == 16 || lower.contains(':') => {
            u64::from_str_radix(&lower.replace(':', ""), 16)
        }
        None => lower.parse(),
    };
    match number {
        Ok(number) if number > 0 => Ok(number),
        _ => Err(format!(
            "a dpid is a number above 0, like 42 or 0x2a, not {text}",
            text = quoted(text)
        )),
    }
}
