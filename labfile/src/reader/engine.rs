//! The MapReduce engine's settings, listed once for reading and for writing.

use std::ops::RangeInclusive;
use std::time::Duration;

use testbed_units::{Bytes, Rate, Share};
use testbed_workloads::engine::{Compute, Engine};

use super::{Reader, values};
use crate::document::Item;

const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const BUFFER: RangeInclusive<Bytes> = Bytes(10_000)..=Bytes(100_000_000_000);

pub(crate) enum Setting<'a> {
    Count(&'a mut usize, RangeInclusive<usize>),
    /// With whether it may be zero.
    Time(&'a mut Duration, bool),
    Flag(&'a mut bool),
    Size(&'a mut Bytes),
    Part(&'a mut Share, RangeInclusive<f64>),
    Cost(&'a mut Option<Rate>),
}

pub(crate) fn settings(engine: &mut Engine) -> Vec<(&'static str, Setting<'_>)> {
    use Setting::*;
    // No `..` here, so that a new setting does not compile until it has its key.
    let Engine {
        map_slots,
        reduce_slots,
        slow_start,
        heartbeat,
        out_of_band,
        task_start,
        reporter_sleep,
        input_copies,
        remote_reads,
        rack_aware,
        sort_buffer,
        spill_at,
        merge_factor,
        parallel_copies,
        poll,
        idle_sleep,
        redial,
        shuffle_buffer,
        merge_at,
        reduce_from_memory,
        stop_after_maps,
        patience,
        compute,
    } = engine;
    let Compute {
        map,
        sort,
        spill,
        merge,
        reduce,
    } = compute;
    vec![
        ("map_slots", Count(map_slots, 1..=64)),
        ("reduce_slots", Count(reduce_slots, 1..=64)),
        ("slow_start", Part(slow_start, 0.0..=1.0)),
        ("heartbeat", Time(heartbeat, true)),
        ("out_of_band", Flag(out_of_band)),
        ("task_start", Time(task_start, true)),
        ("reporter_sleep", Time(reporter_sleep, true)),
        ("input_copies", Count(input_copies, 1..=16)),
        ("remote_reads", Flag(remote_reads)),
        ("rack_aware", Flag(rack_aware)),
        ("sort_buffer", Size(sort_buffer)),
        ("spill_at", Part(spill_at, 0.1..=1.0)),
        ("merge_factor", Count(merge_factor, 2..=1000)),
        ("parallel_copies", Count(parallel_copies, 1..=256)),
        ("poll", Time(poll, true)),
        ("idle_sleep", Time(idle_sleep, true)),
        ("redial", Time(redial, true)),
        ("shuffle_buffer", Size(shuffle_buffer)),
        // Any higher, and a copy could wait for room that no merge would ever make.
        (
            "merge_at",
            Part(merge_at, 0.1..=0.99 - Engine::LARGEST_SEGMENT.0),
        ),
        ("reduce_from_memory", Flag(reduce_from_memory)),
        ("map_rate", Cost(map)),
        ("sort_rate", Cost(sort)),
        ("spill_rate", Cost(spill)),
        ("merge_rate", Cost(merge)),
        ("reduce_rate", Cost(reduce)),
        ("stop_after_maps", Flag(stop_after_maps)),
        ("patience", Time(patience, false)),
    ]
}

impl Setting<'_> {
    fn parse(self, key: &str, text: &str) -> values::Parsed<()> {
        match self {
            Self::Count(count, range) => *count = values::count(text, key, range)?,
            Self::Time(time, may_be_zero) => {
                let value = values::time(text, key, LONGEST_WAIT)?;
                let shortest = if may_be_zero {
                    Duration::from_millis(50)
                } else {
                    Duration::from_secs(4)
                };
                if value < shortest && !(may_be_zero && value.is_zero()) {
                    return Err(format!("{key} is at least {shortest:?}, not {text}"));
                }
                *time = value;
            }
            Self::Flag(flag) => *flag = values::flag(text)?,
            Self::Size(size) => *size = values::within(text, key, BUFFER)?,
            Self::Part(share, range) => {
                *share = values::within(text, key, Share(*range.start())..=Share(*range.end()))?
            }
            Self::Cost(rate) if text.eq_ignore_ascii_case("none") => *rate = None,
            Self::Cost(rate) => {
                *rate =
                    Some(values::disk_rate(text).map_err(|why| why.replace("a disk's rate", key))?)
            }
        }
        Ok(())
    }
}

impl Reader<'_> {
    pub(super) fn read_engine(&mut self, workload: &Item) -> Engine {
        let profile = self.field(workload, "profile", |text| {
            values::choice(text, "profile", &["lean", "hadoop1"])
        });
        let mut engine = if profile == Some(1) {
            Engine::HADOOP1
        } else {
            Engine::LEAN
        };
        if let Some(item) = workload.get("engine") {
            let keys: Vec<_> = settings(&mut engine).iter().map(|(key, _)| *key).collect();
            self.check_keys(item, "setting of the engine", &keys);
            for (key, setting) in settings(&mut engine) {
                self.field(item, key, |text| setting.parse(key, text));
            }
        }
        engine
    }
}
