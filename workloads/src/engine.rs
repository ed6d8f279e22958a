//! How the MapReduce engine behaves, whatever the job: its slots, waits, buffers and speeds. The
//! settings start from a preset, such as [`Engine::LEAN`].

use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, Rate, Share, Speed};

use crate::records::RECORD_BYTES;

/// How fast one task computes in each phase. A task sleeps for that time, and uses no CPU. A phase
/// with `None` takes no time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compute {
    pub map: Option<Rate>,
    pub sort: Option<Rate>,
    pub spill: Option<Rate>,
    pub merge: Option<Rate>,
    pub reduce: Option<Rate>,
}

impl Compute {
    fn at_speed(self, speed: Speed) -> Self {
        let real = |rate| speed.real_rate(rate);
        Self {
            map: self.map.map(real),
            sort: self.sort.map(real),
            spill: self.spill.map(real),
            merge: self.merge.map(real),
            reduce: self.reduce.map(real),
        }
    }
}

/// How long `amount` takes at `rate`. Without a rate it takes no time.
pub fn time_at(rate: Option<Rate>, amount: Bytes) -> Duration {
    rate.map_or(Duration::ZERO, |rate| rate.time_for(amount))
}

/// Which job gets a slot that is free. No task is ever stopped to make room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scheduler {
    /// The job that arrived first.
    Fifo,
    /// The job that has the fewest running tasks of the slot's kind.
    Fair,
}

/// How the hosts of a job's reducers are chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReducerPlacement {
    /// They are spread over the list of hosts.
    Even,
    /// Each goes where the network would bring it its input soonest.
    NetworkAware,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Engine {
    pub scheduler: Scheduler,
    pub reducer_placement: ReducerPlacement,
    /// How many maps one host runs at once.
    pub map_slots: usize,
    /// How many reducers one host runs at once.
    pub reduce_slots: usize,
    /// The share of a job's maps that must be done before its reducers start.
    pub slow_start: Share,
    /// How often a host reports finished tasks and gets new ones. Zero means at once.
    pub heartbeat: Duration,
    /// Whether a task's end brings an extra heartbeat.
    pub out_of_band: bool,
    /// How long after its arrival a job has its first tasks ready to start.
    pub job_start: Duration,
    /// How long a task takes to start up.
    pub task_start: Duration,
    /// A task ends only at a multiple of this after its start-up.
    pub reporter_sleep: Duration,

    /// How many hosts store each split.
    pub input_copies: usize,
    /// Whether a host that has no splits left takes those of others.
    pub remote_reads: bool,
    /// Whether maps wait for a host that has their split, as in YARN. A heartbeat then starts only
    /// one map, and a split is read remotely only after a round of heartbeats that started no
    /// local map of its job.
    pub delay_scheduling: bool,
    /// Whether copies are placed by rack, as in HDFS, or on any hosts.
    pub rack_aware: bool,

    /// The memory in which a map collects its output.
    pub sort_buffer: Bytes,
    /// The share of the sort buffer that is set aside for an index of the records. With small
    /// records that fills first. Zero means that data and index share all of it.
    pub record_index: Share,
    /// A map sorts its buffer and spills it to disk when this share of it is full.
    pub spill_at: Share,
    /// The most runs that one pass merges.
    pub merge_factor: usize,

    /// How many segments of map output a reducer fetches at once.
    pub parallel_copies: usize,
    /// How many segments a reducer fetches from one host in a row, over one connection.
    pub fetch_batch: usize,
    /// How often a reducer asks for finished maps.
    pub poll: Duration,
    /// How long a reducer sleeps if it has nothing to fetch.
    pub idle_sleep: Duration,
    /// How long a connection may take to open before a second is tried beside it. Zero leaves a
    /// lost request to TCP, which repeats it after a real second at any speed.
    pub redial: Duration,
    /// The memory in which a reducer collects the segments that it has fetched.
    pub shuffle_buffer: Bytes,
    /// A reducer merges its buffer to disk when this share of it is full.
    pub merge_at: Share,
    /// Whether what is in the shuffle buffer at the end may stay there.
    pub reduce_from_memory: bool,

    pub compute: Compute,
    /// Whether the reducers are left out, for studies of the map stage alone.
    pub stop_after_maps: bool,
    /// Whether a task that takes much longer than its peers gets a second attempt beside the first.
    pub speculation: bool,
    /// A host whose heartbeats have stopped for this long is taken for lost.
    pub host_timeout: Duration,
    /// How long a task waits for a peer, or a map for a host that has its split.
    pub patience: Duration,
}

const MEBIBYTE: u64 = 1 << 20;
/// What each record takes of Hadoop 1's index.
const INDEX_ENTRY_BYTES: u64 = 16;

const fn megabytes_a_second(count: u64) -> Option<Rate> {
    Some(Rate::from_bytes_per_second(count * 1_000_000))
}

impl Engine {
    /// A segment above this share of the shuffle buffer goes straight to disk.
    pub const LARGEST_SEGMENT: Share = Share(0.25);

    pub const LARGEST_BATCH: usize = 1_000_000;

    /// An engine without the framework's waits, and with room enough that small jobs spill once.
    pub const LEAN: Self = Self {
        heartbeat: Duration::ZERO,
        task_start: Duration::ZERO,
        reporter_sleep: Duration::ZERO,
        input_copies: 1,
        remote_reads: false,
        record_index: Share(0.0),
        poll: Duration::ZERO,
        idle_sleep: Duration::ZERO,
        redial: Duration::from_millis(200),
        shuffle_buffer: Bytes(1_000_000_000),
        reduce_from_memory: true,
        host_timeout: Duration::from_secs(1),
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
    /// So are `speculation` and `host_timeout`: Hadoop speculates, and waits ten minutes for a
    /// host.
    pub const HADOOP1: Self = Self {
        scheduler: Scheduler::Fifo,
        reducer_placement: ReducerPlacement::Even,
        map_slots: 2,
        reduce_slots: 2,
        slow_start: Share(0.05),
        heartbeat: Duration::from_secs(3),
        out_of_band: false,
        job_start: Duration::ZERO,
        task_start: Duration::from_secs(1),
        reporter_sleep: Duration::from_secs(3),
        input_copies: 3,
        remote_reads: true,
        delay_scheduling: false,
        rack_aware: false,
        sort_buffer: Bytes(100 * MEBIBYTE),
        record_index: Share(0.05),
        spill_at: Share(0.8),
        merge_factor: 10,
        parallel_copies: 5,
        fetch_batch: 1,
        poll: Duration::from_secs(1),
        idle_sleep: Duration::from_secs(5),
        redial: Duration::from_secs(1),
        shuffle_buffer: Bytes(140 * MEBIBYTE),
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
        speculation: false,
        host_timeout: Duration::from_secs(10),
        patience: Duration::from_secs(30),
    };

    /// Hadoop 3's defaults, with tasks of 1 GB. The times to start, and the slots, are our choice.
    pub const HADOOP3: Self = Self {
        heartbeat: Duration::from_secs(1),
        out_of_band: true,
        job_start: Duration::from_secs(8),
        task_start: Duration::from_secs(2),
        reporter_sleep: Duration::ZERO,
        delay_scheduling: true,
        rack_aware: true,
        record_index: Share(0.0),
        fetch_batch: 20,
        idle_sleep: Duration::ZERO,
        shuffle_buffer: Bytes(574 * MEBIBYTE),
        ..Self::HADOOP1
    };

    /// Spark with executors that are up already. Its reducers start after all maps, and fetch from
    /// all hosts at once over connections that are kept open.
    pub const SPARK: Self = Self {
        slow_start: Share(1.0),
        parallel_copies: 256,
        fetch_batch: Self::LARGEST_BATCH,
        ..Self::LEAN
    };

    /// How many of a host's reduce slots one job may hold. A reducer keeps its slot through the
    /// whole shuffle, so the fair scheduler saves one for other jobs, unless it is the only one.
    pub fn reduce_slots_of_one_job(&self) -> usize {
        match self.scheduler {
            Scheduler::Fifo => self.reduce_slots,
            Scheduler::Fair => self.reduce_slots.saturating_sub(1).max(1),
        }
    }

    /// How much of its output a map can hold at most.
    pub fn sort_capacity(&self) -> Bytes {
        if self.record_index.0 == 0.0 {
            return self.sort_buffer;
        }
        let index = self.sort_buffer.part(self.record_index);
        let indexed = Bytes(index.0 / INDEX_ENTRY_BYTES * RECORD_BYTES as u64);
        let for_data = self.sort_buffer.saturating_sub(index);
        indexed.min(for_data)
    }

    /// Whether a reducer writes a segment of this size straight to its disk.
    pub fn copies_to_disk(&self, segment: Bytes) -> bool {
        segment > self.shuffle_buffer.part(Self::LARGEST_SEGMENT)
    }

    /// How much of its output a map holds before it spills.
    pub fn spill_size(&self) -> Bytes {
        self.sort_capacity()
            .part(self.spill_at)
            .max(Bytes(RECORD_BYTES as u64))
    }

    /// The same engine with its times and rates as they really are at this speed.
    pub(crate) fn at_speed(self, speed: Speed) -> Self {
        Self {
            heartbeat: speed.real_time(self.heartbeat),
            job_start: speed.real_time(self.job_start),
            task_start: speed.real_time(self.task_start),
            reporter_sleep: speed.real_time(self.reporter_sleep),
            poll: speed.real_time(self.poll),
            idle_sleep: speed.real_time(self.idle_sleep),
            redial: speed.real_time(self.redial),
            host_timeout: speed.real_time(self.host_timeout),
            compute: self.compute.at_speed(speed),
            // TCP's timers do not speed up, so a peer needs as long as ever to answer.
            patience: self.patience.max(speed.real_time(self.patience)),
            ..self
        }
    }
}

/// The first multiple of `step` that is not below `time`. A step of zero changes nothing.
pub fn round_up(time: Duration, step: Duration) -> Duration {
    if step.is_zero() {
        return time;
    }
    let nanoseconds = time.as_nanos().next_multiple_of(step.as_nanos());
    Duration::from_nanos(nanoseconds as u64)
}
