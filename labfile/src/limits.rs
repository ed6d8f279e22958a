//! The largest and smallest that a lab may ask for. `docs/lab-file.md` lists them for users.

use std::ops::RangeInclusive;
use std::time::Duration;

use testbed_units::{Bytes, Rate};

pub const FILE_SIZE: Bytes = Bytes(2_000_000);
pub const TRACE_SIZE: Bytes = Bytes(10_000_000);
pub const NESTING: usize = 16;
/// This counts the scalars, lists and maps of one file, with aliases expanded.
pub const VALUES: usize = 250_000;
pub const EXTENDS_DEPTH: usize = 8;
pub const NAME_LENGTH: usize = 40;

pub const HOSTS: usize = 4096;
pub const SWITCHES: usize = 2048;
pub const LINKS: usize = 16_000;
pub const LINKS_PER_HOST: usize = 200;
/// How far from 0 a coordinate of a position may be.
pub const COORDINATE: f64 = 1e9;
/// OpenFlow 1.0 and Open vSwitch have no higher port numbers.
pub const PORT: usize = 65_279;
/// This limits the routes, and the settings under `sysctl`, of all hosts together.
pub const HOST_SETTINGS: usize = 100_000;
pub const PARALLEL_PATHS: usize = 1024;
pub const DISKS: usize = 1024;
pub const COMMANDS: usize = 10_000;
pub const SERVICES: usize = 256;
pub const OWN_FILES: usize = 1000;
pub const PRIVATE_FOLDERS: usize = 32;
pub const PATH_LENGTH: usize = 255;
pub const EVENTS: usize = 10_000;

pub const LINK_RATE: RangeInclusive<Rate> =
    Rate::from_bits_per_second(64_000)..=Rate::from_bits_per_second(10_000_000_000);
pub const DELAY: Duration = Duration::from_secs(10);
/// The kernel reads a latency's jitter as 31 bits of nanoseconds.
pub const JITTER: Duration = Duration::from_secs(2);
pub const QUEUE: Bytes = Bytes(2_000_000_000);
pub const MTU: RangeInclusive<usize> = 576..=9216;

pub const DISK_RATE: RangeInclusive<Rate> =
    Rate::from_bytes_per_second(100_000)..=Rate::from_bytes_per_second(100_000_000_000);
pub const DISK_SIZE: RangeInclusive<Bytes> = Bytes(8_000_000)..=Bytes(1_000_000_000_000);
/// A disk has one inode for this much of its size.
pub const DISK_SIZE_PER_FILE: Bytes = Bytes(65_536);
pub const MEMORY: RangeInclusive<Bytes> = Bytes(8_000_000)..=Bytes(2_000_000_000_000_000);

pub const BLOCK: RangeInclusive<Bytes> = Bytes(100)..=Bytes(2_000_000_000);
pub const REDUCERS: usize = 10_000;
pub const JOB_SIZE: Bytes = Bytes(1_000_000_000_000);
pub const JOBS: usize = 30_000;
pub const COFLOWS: usize = 10_000;
/// This counts, over all jobs, the maps times the larger of reducers and hosts, and the copies of
/// blocks. Each of them costs a message.
pub const TRANSFERS: usize = 2_100_000;
/// This limits each count in a coflow trace: of racks, coflows, mappers and reducers.
pub const TRACE_COUNT: usize = 1_000_000;
/// This limits one coflow, as its trace gives it.
pub const COFLOW_SIZE: Bytes = Bytes(1_000_000_000_000_000);
/// This counts, over all coflows, the hosts with mappers times the hosts with reducers.
pub const COFLOW_PAIRS: usize = 12_000_000;
/// This limits the flows of a traffic pattern, and the disk streams of all hosts together.
pub const FLOWS: usize = 100_000;
pub const LISTED_FLOWS: usize = 1000;
/// This limits the flows that arrive at random and are counted.
pub const RANDOM_FLOWS: usize = 1_000_000;
pub const GAP_OF_FLOWS: Duration = Duration::from_micros(1);
pub const LINK_TRACES: usize = 100;
/// This limits the time of anything that happens during a run.
pub const RUN_TIME: Duration = Duration::from_secs(7 * 24 * 3600);

pub const SWEEP_POINTS: usize = 1000;
/// This counts the hosts, links and jobs of all the points of a sweep together.
pub const SWEEP_WEIGHT: usize = 1_000_000;
pub const SEEDS: usize = 10_000;
pub const RUNS: usize = 100_000;
pub const METRICS: usize = 100;
pub const EXPECTATIONS: usize = 100;
/// A quota is at least a millisecond, in a period of at most a second.
pub const LEAST_REAL_CPU: testbed_units::Share = testbed_units::Share(0.001);
