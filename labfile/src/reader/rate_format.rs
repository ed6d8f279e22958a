//! The two formats of a link's trace.
//!
//! Each line of Mahimahi's is a millisecond by whose end one more packet may have left. A CSV file
//! has a time and the rate from then on. Its units are in its values, or in its heading.

use std::time::Duration;

use testbed_units::{Rate, RateTrace, parse_duration, quoted};

use super::trace_file::Line;
use super::values::Parsed;
use crate::limits;
use crate::problems::Place;

const MILLISECOND: Duration = Duration::from_millis(1);
/// One packet of 1,500 bytes in each millisecond.
const MAHIMAHI_BITS_PER_SECOND: u64 = 12_000_000;
/// The words of headings, and the units that they stand for.
const TIME_UNITS: &[(&str, &str)] = &[
    ("ms", "ms"),
    ("msec", "ms"),
    ("millis", "ms"),
    ("milliseconds", "ms"),
    ("us", "us"),
    ("microseconds", "us"),
    ("min", "min"),
    ("minutes", "min"),
];

#[derive(Default)]
struct Parser {
    changes: Vec<(Duration, Rate)>,
    /// The end of the trace, where the file has said it.
    end: Option<Duration>,
    is_mahimahi: bool,
    /// The units of numbers that have none.
    time_unit: Option<&'static str>,
    rate_unit: Option<String>,
    /// A CSV file may count from any time.
    origin: Option<Duration>,
}

/// A mistake of the whole file is at `start`.
pub(super) fn parse<'a>(
    lines: impl Iterator<Item = Line<'a>>,
    start: &Place,
) -> Result<RateTrace, (Place, String)> {
    let mut parser = Parser::default();
    for line in lines {
        let added = parser.add(&line.fields());
        added.map_err(|why| (line.place, why))?;
    }
    parser.finish().map_err(|why| (start.clone(), why))
}

impl Parser {
    fn add(&mut self, fields: &[&str]) -> Parsed<()> {
        let is_first = self.changes.is_empty();
        match *fields {
            [] => Ok(()),
            [time, rate] if is_first && time.starts_with(char::is_alphabetic) => {
                self.read_heading(time, rate);
                Ok(())
            }
            [millis] if is_first || self.is_mahimahi => self.add_packet(millis),
            [time] if self.end.is_none() => {
                self.end = Some(self.later_time(time)?);
                Ok(())
            }
            [time, rate] if self.end.is_none() => self.add_rate(time, rate),
            _ => Err(
                "expected a millisecond in each line, or a time and a rate like \"2s,5Mbit\""
                    .into(),
            ),
        }
    }

    fn read_heading(&mut self, time: &str, rate: &str) {
        let is_separator = |it: char| matches!(it, '_' | ' ' | '(' | ')' | '[' | ']');
        let time = time.to_ascii_lowercase();
        let mut words = time.split(is_separator);
        let known = words.find_map(|word| TIME_UNITS.iter().find(|(name, _)| *name == word));
        self.time_unit = known.map(|&(_, unit)| unit);

        let rate = rate.replace("_per_second", "/s");
        let mut words = rate
            .split(is_separator)
            .filter(|it| it.starts_with(char::is_alphabetic));
        let unit = words.rfind(|word| format!("1{word}").parse::<Rate>().is_ok());
        self.rate_unit = unit.map(String::from);
    }

    fn add_packet(&mut self, text: &str) -> Parsed<()> {
        let millis = text.parse::<u32>();
        let millis = millis.map_err(|_| format!("{} is not a whole millisecond", quoted(text)))?;
        let end = MILLISECOND * millis.max(1);
        let so_far = self.end.unwrap_or_default();
        if end < so_far {
            return Err("the times must not fall".into());
        }
        if end > so_far {
            if end - MILLISECOND > so_far {
                self.changes.push((so_far, Rate::from_bits_per_second(0)));
            }
            self.changes
                .push((end - MILLISECOND, Rate::from_bits_per_second(0)));
        }
        if let Some((_, rate)) = self.changes.last_mut() {
            *rate = Rate::from_bits_per_second(rate.bits_per_second() + MAHIMAHI_BITS_PER_SECOND);
        }
        self.end = Some(end);
        self.is_mahimahi = true;
        Ok(())
    }

    fn add_rate(&mut self, time: &str, rate: &str) -> Parsed<()> {
        let time = self.later_time(time)?;
        let rate = match (rate.parse::<f64>(), &self.rate_unit) {
            (Ok(0.0), _) => "0bit".into(),
            (Ok(_), Some(unit)) => format!("{rate}{unit}"),
            (Ok(_), None) => {
                return Err(format!(
                    "the rate {rate} needs a unit; write {rate}Mbit, or start the file with a \
                     heading like \"seconds,Mbit/s\""
                ));
            }
            (Err(_), _) => rate.into(),
        };
        let rate = rate.parse::<Rate>().map_err(|why| why.to_string())?;
        if rate > *limits::LINK_RATE.end() {
            return Err(format!(
                "a link's rate is at most {}",
                limits::LINK_RATE.end()
            ));
        }
        self.changes.push((time, rate));
        Ok(())
    }

    /// The time since the first row.
    fn later_time(&mut self, text: &str) -> Parsed<Duration> {
        let unit = text
            .parse::<f64>()
            .map_or("", |_| self.time_unit.unwrap_or("s"));
        let time = parse_duration(&format!("{text}{unit}")).map_err(|why| why.to_string())?;
        let time = time.saturating_sub(*self.origin.get_or_insert(time));
        if self.changes.last().is_some_and(|&(last, _)| time <= last) {
            return Err("the times must rise".into());
        }
        Ok(time)
    }

    /// Without an end, the last rate holds for as long as the one before it.
    fn finish(self) -> Parsed<RateTrace> {
        let period = match (self.end, &self.changes[..]) {
            (Some(end), _) => end,
            (None, [.., (before, _), (last, _)]) => last.saturating_add(*last - *before),
            (None, _) => Duration::from_secs(1),
        };
        if period > limits::RUN_TIME {
            return Err("the trace lasts over a week; check the unit of its times".into());
        }
        let trace = RateTrace::new(self.changes, period).ok_or("the trace never has a rate")?;
        if !limits::LINK_RATE.contains(&trace.mean()) {
            let (least, most) = limits::LINK_RATE.into_inner();
            let mean = trace.mean();
            return Err(format!(
                "a trace's mean must be from {least} to {most}, not {mean}"
            ));
        }
        Ok(trace)
    }
}
