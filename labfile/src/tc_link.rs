//! The arguments of Mininet's `TCLink` as the settings of a link. Scripts, their import and
//! `--link` all use this one translation.

use std::collections::BTreeMap;

use crate::names;
use crate::reader::values::{self, Parsed};

/// Each argument by its name, with its value as Python prints it.
pub type Arguments = BTreeMap<String, String>;

/// The last five change nothing that a link's settings can say.
const NAMES: [&str; 14] = [
    "bw",
    "delay",
    "jitter",
    "loss",
    "max_queue_size",
    "use_tbf",
    "latency_ms",
    "enable_ecn",
    "enable_red",
    "use_htb",
    "use_hfsc",
    "gro",
    "txo",
    "rxo",
];

/// Both netem and a device's own queue hold this many.
const USUAL_QUEUE_PACKETS: f64 = 1000.0;
const FULL_PACKET_BYTES: f64 = 1514.0;
/// Mininet's RED acts on some packets above the first length, and on all above the second.
const RED_LOWER_BYTES: f64 = 30_000.0;
const RED_UPPER_BYTES: f64 = 35_000.0;
/// The size of Mininet's token bucket. Unless `latency_ms` is given, as much again can wait.
const BUCKET_BYTES: f64 = 15_000.0;

/// The keys of a link in a lab file, each with its value.
pub fn settings(arguments: &Arguments) -> Parsed<Vec<(&'static str, String)>> {
    if let Some(name) = arguments
        .keys()
        .find(|name| !NAMES.contains(&name.as_str()))
    {
        return Err(names::unknown("argument of a TCLink", name, NAMES));
    }
    let mut settings = impairment(arguments)?;
    if let Some(megabits) = number(arguments, "bw")?.filter(|&it| it > 0.0) {
        settings.push(("rate", format!("{megabits}Mbit")));
        settings.extend(queue(arguments, megabits)?);
    }
    Ok(settings)
}

fn number(arguments: &Arguments, name: &str) -> Parsed<Option<f64>> {
    let Some(text) = arguments.get(name) else {
        return Ok(None);
    };
    match text.trim_end_matches('%').parse::<f64>() {
        Ok(number) if number.is_finite() && number >= 0.0 => Ok(Some(number)),
        _ => Err(format!("{name} must be a number of 0 or more, not {text}")),
    }
}

fn is_set(arguments: &Arguments, name: &str) -> Parsed<bool> {
    match arguments.get(name).map(String::as_str) {
        None | Some("0") => Ok(false),
        Some("1") => Ok(true),
        Some(text) => values::flag(text).map_err(|why| format!("{name}: {why}")),
    }
}

/// Mininet hands `delay` and `jitter` to `tc` as they are, so either may have further words.
fn impairment(arguments: &Arguments) -> Parsed<Vec<(&'static str, String)>> {
    let mut settings = Vec::new();
    if let Some(delay) = arguments.get("delay") {
        let jitter = arguments.get("jitter").map_or("", String::as_str);
        let text = format!("{delay} {jitter}").to_ascii_lowercase();
        let mut words = text.split_whitespace();
        settings.extend(words.next().map(|word| ("delay", time(word))));
        let jitter = words
            .next()
            .filter(|word| !word.starts_with(char::is_alphabetic));
        settings.extend(jitter.map(|word| ("jitter", time(word))));
    }
    if let Some(percent) = number(arguments, "loss")? {
        settings.push(("loss", format!("{percent}%")));
    }
    Ok(settings)
}

/// A time as `tc` takes it, in our spelling. A bare number is in microseconds.
fn time(word: &str) -> String {
    let number = word.trim_end_matches(char::is_alphabetic);
    match &word[number.len()..] {
        "" | "usec" | "usecs" => format!("{number}us"),
        "msec" | "msecs" => format!("{number}ms"),
        "sec" | "secs" => format!("{number}s"),
        _ => word.into(),
    }
}

fn queue(arguments: &Arguments, megabits: f64) -> Parsed<Vec<(&'static str, String)>> {
    let chosen_packets = number(arguments, "max_queue_size")?;
    let packets = chosen_packets.unwrap_or(USUAL_QUEUE_PACKETS);
    let marks = is_set(arguments, "enable_ecn")?;
    let has_red = marks || is_set(arguments, "enable_red")?;
    let has_loss = number(arguments, "loss")?.is_some_and(|percent| percent > 0.0);
    let has_netem = chosen_packets.is_some() || has_loss || arguments.contains_key("delay");

    let mut settings = Vec::new();
    if has_red && packets * FULL_PACKET_BYTES > RED_UPPER_BYTES {
        settings.push(("queue", format!("{RED_UPPER_BYTES}B")));
        if marks {
            settings.push(("ecn", format!("{RED_LOWER_BYTES}B")));
        }
    } else if is_set(arguments, "use_tbf")? && !has_netem {
        // Any qdisc below the bucket takes the place of the bucket's own queue.
        let waiting = match number(arguments, "latency_ms")? {
            Some(milliseconds) => megabits * 1e6 / 8.0 * milliseconds / 1000.0,
            None => BUCKET_BYTES,
        };
        settings.push(("queue", format!("{:.0}B", waiting + BUCKET_BYTES)));
    } else {
        settings.push(("queue", format!("{packets:.0}packets")));
    }
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translated(text: &str) -> Parsed<String> {
        let pairs = text.split(',').filter_map(|pair| pair.split_once('='));
        let arguments = pairs.map(|(name, value)| (name.into(), value.into()));
        let settings = settings(&arguments.collect())?;
        let texts = settings.iter().map(|(key, value)| format!("{key}={value}"));
        Ok(texts.collect::<Vec<_>>().join(","))
    }

    #[test]
    fn arguments_mean_what_mininets_qdiscs_make_of_them() {
        for (arguments, settings) in [
            ("bw=0.05", "rate=0.05Mbit,queue=1000packets"),
            ("bw=1,max_queue_size=20", "rate=1Mbit,queue=20packets"),
            ("max_queue_size=20,jitter=1ms", ""),
            (
                "bw=10,enable_ecn=True",
                "rate=10Mbit,queue=35000B,ecn=30000B",
            ),
            ("bw=10,enable_red=1", "rate=10Mbit,queue=35000B"),
            ("bw=10,use_tbf=True", "rate=10Mbit,queue=30000B"),
            ("bw=8,use_tbf=True,latency_ms=50", "rate=8Mbit,queue=65000B"),
            ("bw=8,latency_ms=50", "rate=8Mbit,queue=1000packets"),
            (
                "delay=10msec 2ms distribution normal",
                "delay=10ms,jitter=2ms",
            ),
            (
                "delay=500,jitter=1sec,loss=2",
                "delay=500us,jitter=1s,loss=2%",
            ),
        ] {
            assert_eq!(translated(arguments).unwrap(), settings);
        }
    }

    #[test]
    fn a_mistake_names_its_argument() {
        for (arguments, name) in [("bw=fast", "bw"), ("loss=-1", "loss"), ("dely=1", "delay")] {
            assert!(translated(arguments).unwrap_err().contains(name));
        }
    }
}
