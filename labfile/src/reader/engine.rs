//! The MapReduce engine's settings, listed once for reading and for writing.

use std::ops::RangeInclusive;
use std::time::Duration;

use testbed_units::{Bytes, Rate, Share};
use testbed_workloads::engine::{Compute, Engine, ReducerPlacement, Scheduler};

use super::state::Reader;
use super::values::{self, Parsed};
use crate::document::Item;

const PROFILES: &[(&str, Engine)] = &[
    ("lean", Engine::LEAN),
    ("hadoop1", Engine::HADOOP1),
    ("hadoop3", Engine::HADOOP3),
    ("spark", Engine::SPARK),
];
const SCHEDULERS: &[(&str, Scheduler)] = &[("fifo", Scheduler::Fifo), ("fair", Scheduler::Fair)];
const PLACEMENTS: &[(&str, ReducerPlacement)] = &[
    ("even", ReducerPlacement::Even),
    ("network-aware", ReducerPlacement::NetworkAware),
];

/// A wait of the framework can be turned off, which a timeout cannot.
const WAIT: Minimum = Minimum::ZeroOr(Duration::from_millis(50));
const TIMEOUT: Minimum = Minimum::AtLeast(Duration::from_secs(4));
const HOST_TIMEOUT: Minimum = Minimum::AtLeast(Duration::from_millis(50));
const LONGEST_TIME: Duration = Duration::from_secs(3600);
const BUFFER_SIZES: RangeInclusive<Bytes> = Bytes(10_000)..=Bytes(100_000_000_000);
/// If merges started any later, a copy could wait for room that no merge would ever make.
const HIGHEST_MERGE_AT: f64 = 0.99 - Engine::LARGEST_SEGMENT.0;

/// One field of an [`Engine`], with the values that it may take.
pub(crate) enum Setting<'a> {
    Count(&'a mut usize, RangeInclusive<usize>),
    Time(&'a mut Duration, Minimum),
    Flag(&'a mut bool),
    BufferSize(&'a mut Bytes),
    Share(&'a mut Share, RangeInclusive<f64>),
    /// How fast a task computes in one phase. With `None`, the phase takes no time.
    ComputeRate(&'a mut Option<Rate>),
    Scheduler(&'a mut Scheduler),
    Placement(&'a mut ReducerPlacement),
}

/// How short a time may be.
#[derive(Clone, Copy)]
pub(crate) enum Minimum {
    AtLeast(Duration),
    /// The time is either zero, or at least this.
    ZeroOr(Duration),
}

/// Every field of `engine`, under its key in a lab file.
pub(crate) fn settings(engine: &mut Engine) -> Vec<(&'static str, Setting<'_>)> {
    use Setting::{BufferSize, ComputeRate, Count, Flag, Placement, Scheduler, Share, Time};

    // These patterns have no `..`, so that a new setting does not compile until it has its key.
    let Engine {
        scheduler,
        reducer_placement,
        map_slots,
        reduce_slots,
        slow_start,
        heartbeat,
        out_of_band,
        job_start,
        task_start,
        reporter_sleep,
        input_copies,
        remote_reads,
        delay_scheduling,
        rack_aware,
        sort_buffer,
        record_index,
        spill_at,
        merge_factor,
        parallel_copies,
        fetch_batch,
        poll,
        idle_sleep,
        redial,
        shuffle_buffer,
        merge_at,
        reduce_from_memory,
        stop_after_maps,
        speculation,
        host_timeout,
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
        ("scheduler", Scheduler(scheduler)),
        ("reducer_placement", Placement(reducer_placement)),
        ("map_slots", Count(map_slots, 1..=64)),
        ("reduce_slots", Count(reduce_slots, 1..=64)),
        ("slow_start", Share(slow_start, 0.0..=1.0)),
        ("heartbeat", Time(heartbeat, WAIT)),
        ("out_of_band", Flag(out_of_band)),
        ("job_start", Time(job_start, WAIT)),
        ("task_start", Time(task_start, WAIT)),
        ("reporter_sleep", Time(reporter_sleep, WAIT)),
        ("input_copies", Count(input_copies, 1..=16)),
        ("remote_reads", Flag(remote_reads)),
        ("delay_scheduling", Flag(delay_scheduling)),
        ("rack_aware", Flag(rack_aware)),
        ("sort_buffer", BufferSize(sort_buffer)),
        ("record_index", Share(record_index, 0.0..=0.9)),
        ("spill_at", Share(spill_at, 0.1..=1.0)),
        ("merge_factor", Count(merge_factor, 2..=1000)),
        ("parallel_copies", Count(parallel_copies, 1..=256)),
        ("fetch_batch", Count(fetch_batch, 1..=Engine::LARGEST_BATCH)),
        ("poll", Time(poll, WAIT)),
        ("idle_sleep", Time(idle_sleep, WAIT)),
        ("redial", Time(redial, WAIT)),
        ("shuffle_buffer", BufferSize(shuffle_buffer)),
        ("merge_at", Share(merge_at, 0.1..=HIGHEST_MERGE_AT)),
        ("reduce_from_memory", Flag(reduce_from_memory)),
        ("map_rate", ComputeRate(map)),
        ("sort_rate", ComputeRate(sort)),
        ("spill_rate", ComputeRate(spill)),
        ("merge_rate", ComputeRate(merge)),
        ("reduce_rate", ComputeRate(reduce)),
        ("stop_after_maps", Flag(stop_after_maps)),
        ("speculation", Flag(speculation)),
        ("host_timeout", Time(host_timeout, HOST_TIMEOUT)),
        ("patience", Time(patience, TIMEOUT)),
    ]
}

impl Setting<'_> {
    /// Parses `text`, and stores it in the engine's field.
    fn set(self, key: &str, text: &str) -> Parsed<()> {
        match self {
            Self::Count(field, range) => *field = values::count(text, key, range)?,
            Self::Time(field, minimum) => *field = time(text, key, minimum)?,
            Self::Flag(field) => *field = values::flag(text)?,
            Self::BufferSize(field) => *field = values::within(text, key, BUFFER_SIZES)?,
            Self::Share(field, range) => {
                let shares = Share(*range.start())..=Share(*range.end());
                *field = values::within(text, key, shares)?;
            }
            Self::ComputeRate(field) if text.eq_ignore_ascii_case("none") => *field = None,
            Self::ComputeRate(field) => *field = Some(compute_rate(text, key)?),
            Self::Scheduler(field) => *field = values::choice(text, "scheduler", SCHEDULERS)?,
            Self::Placement(field) => *field = values::choice(text, "placement", PLACEMENTS)?,
        }
        Ok(())
    }
}

fn time(text: &str, key: &str, minimum: Minimum) -> Parsed<Duration> {
    let time = values::time(text, key, LONGEST_TIME)?;
    let shortest = match minimum {
        Minimum::ZeroOr(_) if time.is_zero() => return Ok(time),
        Minimum::ZeroOr(shortest) | Minimum::AtLeast(shortest) => shortest,
    };
    if time < shortest {
        return Err(format!("{key} is at least {shortest:?}, not {text}"));
    }
    Ok(time)
}

/// A rate of computing is written like a disk's, and has the same limits.
fn compute_rate(text: &str, key: &str) -> Parsed<Rate> {
    values::disk_rate(text).map_err(|why| why.replace("a disk's rate", key))
}

impl Reader {
    /// `profile:` chooses the engine to start from, and `engine:` changes single settings of it.
    pub(super) fn read_engine(&mut self, workload: &Item) -> Engine {
        let profile = self.field(workload, "profile", |text| {
            values::choice(text, "profile", PROFILES)
        });
        let mut engine = profile.unwrap_or(Engine::LEAN);
        if let Some(changes) = workload.get("engine") {
            let settings = settings(&mut engine);
            let keys: Vec<_> = settings.iter().map(|&(key, _)| key).collect();
            self.check_keys(changes, "setting of the engine", &keys);
            for (key, setting) in settings {
                self.field(changes, key, |text| setting.set(key, text));
            }
        }
        engine
    }
}
