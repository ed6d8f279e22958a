//! How the MapReduce engine behaves, whatever the job.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, Rate, Share, Speed};

/// How fast one task computes in each phase. The time is waited out, not spent. `None` costs nothing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compute {
    pub map: Option<Rate>,
    pub sort: Option<Rate>,
    pub spill: Option<Rate>,
    pub merge: Option<Rate>,
    pub reduce: Option<Rate>,
}

pub fn time_at(rate: Option<Rate>, amount: Bytes) -> Duration {
    rate.map_or(Duration::ZERO, |rate| rate.time_for(amount))
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Engine {
    /// Tasks that one host runs at once.
    pub map_slots: usize,
    pub reduce_slots: usize,
    /// The share of a job's maps that must be done before its reducers start.
    pub slow_start: Share,
    /// How often a host reports finished tasks and gets new ones. Zero is at once.
    pub heartbeat: Duration,
    /// Whether a task's end brings an extra heartbeat.
    pub out_of_band: bool,
    pub task_start: Duration,
    /// A task ends only at a multiple of this after its start-up.
    pub reporter_sleep: Duration,

    pub input_copies: usize,
    /// Whether a host that has no splits left takes those of others.
    pub remote_reads: bool,
    pub rack_aware: bool,

    pub sort_buffer: Bytes,
    pub spill_at: Share,
    /// The most runs that one pass merges.
    pub merge_factor: usize,

    pub parallel_copies: usize,
    /// How often a reducer asks for finished maps, and how long it sleeps if it has nothing to fetch.
    pub poll: Duration,
    pub idle_sleep: Duration,
    /// How long a connection may take to open before a second is tried beside it. Zero leaves a lost
    /// request to TCP, which repeats it after a real second at any speed.
    pub redial: Duration,
    pub shuffle_buffer: Bytes,
    pub merge_at: Share,
    /// Whether what is in the shuffle buffer at the end may stay there.
    pub reduce_from_memory: bool,

    pub compute: Compute,
    /// For studies of the map stage alone.
    pub stop_after_maps: bool,
    /// How long a peer may be silent or out of reach before the run fails.
    pub patience: Duration,
}

const fn megabytes_a_second(count: u64) -> Option<Rate> {
    Some(Rate::from_bytes_per_second(count * 1_000_000))
}

impl Engine {
    /// How much of its output a map holds before it spills.
    pub fn spill_size(&self) -> Bytes {
        self.sort_buffer.part(self.spill_at)
    }

    /// A segment above this share of the shuffle buffer goes straight to disk.
    pub const LARGEST_SEGMENT: Share = Share(0.25);

    /// No waits of the framework, and room enough that small jobs spill once.
    pub const LEAN: Self = Self {
        heartbeat: Duration::ZERO,
        task_start: Duration::ZERO,
        reporter_sleep: Duration::ZERO,
        input_copies: 1,
        remote_reads: false,
        poll: Duration::ZERO,
        idle_sleep: Duration::ZERO,
        redial: Duration::from_millis(200),
        shuffle_buffer: Bytes(1_000_000_000),
        reduce_from_memory: true,
        compute: Compute {
            map: megabytes_a_second(100),
            sort: megabytes_a_second(50),
            spill: megabytes_a_second(100),
            merge: megabytes_a_second(100),
            reduce: megabytes_a_second(100),
        },
        ..Self::HADOOP1
    };

    /// Hadoop 1.0's defaults. It has none for `task_start` and `compute`, which are our choice.
    pub const HADOOP1: Self = Self {
        map_slots: 2,
        reduce_slots: 2,
        slow_start: Share(0.05),
        heartbeat: Duration::from_secs(3),
        out_of_band: false,
        task_start: Duration::from_secs(1),
        reporter_sleep: Duration::from_secs(3),
        input_copies: 3,
        remote_reads: true,
        rack_aware: false,
        sort_buffer: Bytes(100 << 20),
        spill_at: Share(0.8),
        merge_factor: 10,
        parallel_copies: 5,
        poll: Duration::from_secs(1),
        idle_sleep: Duration::from_secs(5),
        redial: Duration::from_secs(1),
        shuffle_buffer: Bytes(140 << 20),
        merge_at: Share(0.66),
        reduce_from_memory: false,
        compute: Compute {
            map: megabytes_a_second(80),
            sort: megabytes_a_second(200),
            spill: megabytes_a_second(70),
            merge: megabytes_a_second(70),
            reduce: megabytes_a_second(80),
        },
        stop_after_maps: false,
        patience: Duration::from_secs(30),
    };

    pub(crate) fn at_speed(mut self, speed: Speed) -> Self {
        let Self {
            heartbeat,
            task_start,
            reporter_sleep,
            poll,
            idle_sleep,
            redial,
            ..
        } = &mut self;
        for time in [
            heartbeat,
            task_start,
            reporter_sleep,
            poll,
            idle_sleep,
            redial,
        ] {
            *time = speed.real_time(*time);
        }
        let Compute {
            map,
            sort,
            spill,
            merge,
            reduce,
        } = &mut self.compute;
        for rate in [map, sort, spill, merge, reduce].into_iter().flatten() {
            *rate = speed.real_rate(*rate);
        }
        // TCP's timers do not speed up, so a peer needs as long as ever to answer.
        self.patience = self.patience.max(speed.real_time(self.patience));
        self
    }
}

/// The first multiple of `step` that is not below `time`. A step of zero changes nothing.
pub fn round_up(time: Duration, step: Duration) -> Duration {
    if step.is_zero() {
        return time;
    }
    Duration::from_nanos(time.as_nanos().next_multiple_of(step.as_nanos()) as u64)
}
