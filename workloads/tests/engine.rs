//! Tests of the parts of the engine that need no lab: sorting and merging, the check of the output,
//! the layout, the schedule, traffic patterns and the emulated disk.

mod common;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use testbed_units::{Bytes, HostId, Moment, Rate, Seed, Share};
use testbed_workloads::engine::Engine;
use testbed_workloads::job::{Data, Job, Task};
use testbed_workloads::layout::Block;
use testbed_workloads::pace::Pace;
use testbed_workloads::patterns::Pattern;
use testbed_workloads::records::{RECORD_BYTES, Record, Summary, sort_and_partition};
use testbed_workloads::runs::{Merge, Run, next_pass};
use testbed_workloads::schedule::{Dispatch, Schedule};
use testbed_workloads::storage::{
    Buffer, Direction, DiskPerformance, FileRange, Ledger, Piece, Storage,
};
use testbed_workloads::tracker::check::{Copies, fault_of, fault_of_copies};

use common::layout;

fn random_records(seed: u64, count: usize) -> Vec<Record> {
    let mut records = vec![[0; RECORD_BYTES]; count];
    Seed(seed).rng().fill(records.as_flattened_mut());
    records
}

fn piece_of(records: &[Record]) -> Piece {
    let mut buffer = Buffer::zeroed(records.len() * RECORD_BYTES);
    buffer.copy_from_slice(records.as_flattened());
    Piece::Records(buffer)
}

fn write_file(storage: &Storage, name: &str, records: &[Record]) -> FileRange {
    let mut pace = Pace::starting_at(Moment::now());
    let mut piece = piece_of(records);
    let mut writer = storage.create(name.into(), Data::Real).unwrap();
    writer.append(&mut piece, None, &mut pace).unwrap();
    writer.finish().unwrap()
}

/// A sort of `size` bytes, in blocks of 1000, with three copies of its output.
fn sort_job(size: u64, reducers: usize) -> Job {
    Job {
        replication: 3,
        ..Job::sort(Bytes(size), Bytes(1000), reducers)
    }
}

fn block_of_first_reducer(index: usize) -> Block {
    let task = Task::reduce(0, 0);
    Block { task, index }
}

/// Sorted records, with a partition for each reducer.
struct Spill {
    records: Vec<Record>,
    /// The index of each partition's first record, and then the number of records.
    starts: Vec<usize>,
}

impl Spill {
    fn of(split: &[Record], cuts: &[f64]) -> Self {
        let pieces: Vec<_> = split.chunks(70).collect();
        let mut records = split.to_vec();
        let starts = sort_and_partition(&pieces, &mut records, cuts);
        Self { records, starts }
    }

    fn partition_in_memory(&self, reducer: usize) -> Run {
        let records = &self.records[self.starts[reducer]..self.starts[reducer + 1]];
        Run::Memory(records.chunks(9).map(piece_of).collect())
    }

    /// `file` must hold this spill's records.
    fn partition_on_disk(&self, reducer: usize, file: &FileRange) -> Run {
        let start = (self.starts[reducer] * RECORD_BYTES) as u64;
        let end = (self.starts[reducer + 1] * RECORD_BYTES) as u64;
        Run::Disk(FileRange {
            range: start..end,
            ..file.clone()
        })
    }
}

#[test]
fn partitioning_then_merging_from_memory_and_disk_is_a_sort() {
    let folder = tempfile::tempdir().unwrap();
    let storage = Storage {
        folder: folder.path().into(),
        is_direct: false,
        ledger: None,
    };
    let mut pace = Pace::starting_at(Moment::now());
    for (seed, reducers, skew) in [(1, 1, 0.0), (2, 3, 2.0), (3, 14, 0.5), (4, 500, 0.0)] {
        let job = Job {
            skew,
            ..sort_job(100, reducers)
        };
        let cuts = job.cuts();
        let input = random_records(seed, 1000);
        let splits = input.chunks(300);
        let spills: Vec<_> = splits.map(|split| Spill::of(split, &cuts)).collect();
        let (first, others) = spills.split_first().unwrap();
        let file = write_file(&storage, &format!("first-{seed}"), &first.records);

        let mut output: Vec<Record> = Vec::new();
        for reducer in 0..reducers {
            let mut runs = Vec::new();
            for spill in others {
                runs.push(spill.partition_in_memory(reducer));
            }
            runs.push(first.partition_on_disk(reducer, &file));
            let mut merge = Merge::of(runs, Data::Real, &storage, &mut pace).unwrap();
            let merged = merge.take(merge.left(), &mut pace).unwrap();
            output.extend(merged.records());
        }

        let mut expected = input;
        expected.sort();
        assert_eq!(output, expected);
    }
}

#[test]
fn the_first_merge_pass_is_short_so_that_the_others_are_full() {
    let run_of = |size| Run::Memory(vec![Piece::Sized(size)]);
    let mut runs: Vec<_> = (0..25).map(|_| run_of(100)).collect();
    let mut runs_per_pass = Vec::new();
    while let Some(pass) = next_pass(&mut runs, 10) {
        runs.push(run_of(100 * pass.len()));
        runs_per_pass.push(pass.len());
    }
    assert_eq!(runs_per_pass, [7, 10]);
}

/// What the check says of a sorted output after `damage`. It is empty if nothing is wrong.
fn fault_after(damage: fn(&mut Vec<Record>)) -> String {
    let input = random_records(5, 100);
    let mut output = input.clone();
    output.sort();
    damage(&mut output);
    let blocks = output.chunks(10).map(Summary::of);
    let summary = blocks.fold(Summary::default(), Summary::then);
    let fault = summary.fault_as_sort_of(&Summary::of(&input));
    fault.unwrap_or_default()
}

#[test]
fn the_check_notices_each_kind_of_damage() {
    assert_eq!(fault_after(|_| {}), "");
    assert!(fault_after(|output| output.swap(3, 4)).contains("out of order"));
    assert!(fault_after(|output| output.swap(9, 10)).contains("out of order"));
    assert!(fault_after(|output| output[7][99] ^= 1).contains("checksum"));
    assert!(fault_after(|output| output[7] = output[6]).contains("checksum"));
    assert!(fault_after(|output| output.truncate(99)).contains("99 came out"));
}

#[test]
fn the_count_of_sized_data_notices_lost_bytes_and_copies() {
    let job = Job {
        data: Data::Sized,
        ..sort_job(1000, 1)
    };
    let input = Summary::default();
    let fault = |records_per_copy: &[u64], shuffled| {
        let summaries = records_per_copy.iter().copied().map(Summary::of_count);
        let copies = Copies::from([(block_of_first_reducer(0), summaries.collect())]);
        let of_content = fault_of(0, &job, &input, &copies, Bytes(shuffled));
        let of_copies = fault_of_copies(&job, &copies, 0);
        of_copies.or(of_content).unwrap_or_default()
    };
    assert_eq!(fault(&[10, 10, 10], 1000), "");
    assert!(fault(&[10, 10], 1000).contains("stored 2 times, not 3"));
    assert!(fault(&[10, 9, 10], 1000).contains("differ"));
    assert!(fault(&[9, 9, 9], 1000).contains("stored 900 bytes, not 1000"));
    assert!(fault(&[10, 10, 10], 900).contains("shuffled 900 bytes"));
}

#[test]
fn the_parts_of_any_job_add_up() {
    let mut rng = Seed(3).rng();
    for _ in 0..200 {
        let map_output = Bytes(100 * rng.below(900) as u64);
        let skew = rng.fraction() * 2.0;
        let size = 100 + rng.below(20_000) as u64;
        let reducers = 1 + rng.below(20);
        let job = Job {
            map_output,
            skew,
            ..sort_job(size, reducers)
        };
        let splits = (0..job.map_count()).map(|map| job.split_size(map));
        assert_eq!(splits.sum::<Bytes>(), job.input);
        assert_eq!(job.partition_sizes().into_iter().sum::<Bytes>(), map_output);
        assert_eq!(job.block_sizes(map_output).sum::<Bytes>(), map_output);
    }
}

#[test]
fn chains_never_repeat_a_host_and_can_mind_racks() {
    let writer = HostId(0);
    for rack_aware in [false, true] {
        let engine = Engine {
            rack_aware,
            ..Engine::LEAN
        };
        let layout = layout(sort_job(1000, 1), engine, 8);
        let rack = |host: HostId| layout.cluster.racks[host.0];
        let mut all_mind_racks = true;
        for index in 0..100 {
            let chain = layout.holders_of_block(block_of_first_reducer(index), writer);
            assert_eq!(chain[0], writer);
            assert_eq!(BTreeSet::from_iter(&chain).len(), 3);
            all_mind_racks &= rack(chain[1]) != rack(writer) && rack(chain[1]) == rack(chain[2]);
        }
        assert_eq!(all_mind_racks, rack_aware);
    }
}

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Takes a step of the schedule, and describes each task that it starts.
fn started_at(schedule: &mut Schedule, now: Duration) -> Vec<String> {
    let mut started = Vec::new();
    for dispatch in schedule.step(now) {
        if let Dispatch::Start {
            attempt,
            host,
            source,
        } = dispatch
        {
            let task = attempt.task;
            started.push(format!("{task} on {} from {}", host.0, source.0));
        }
    }
    started
}

#[test]
fn the_schedule_keeps_to_the_slots_and_starts_reducers_late() {
    let layout = layout(sort_job(40_000, 6), Engine::LEAN, 2);
    let mut schedule = Schedule::new(&layout);
    let now = Duration::ZERO;
    assert_eq!(started_at(&mut schedule, now).len(), 4);

    schedule.on_done(Task::map(0, 0), HostId(0));
    assert_eq!(started_at(&mut schedule, now), ["job1-map4 on 0 from 0"]);

    schedule.on_done(Task::map(0, 1), HostId(1));
    let started = started_at(&mut schedule, now);
    let reducers = started.iter().filter(|start| start.contains("reduce"));
    assert_eq!(reducers.count(), 4);

    schedule.on_done(Task::reduce(0, 0), HostId(0));
    assert_eq!(started_at(&mut schedule, now), ["job1-reduce2 on 0 from 0"]);
}

#[test]
fn tasks_start_at_heartbeats_and_remote_ones_singly() {
    let job = Job {
        input_hosts: vec![HostId(0)],
        ..sort_job(9000, 0)
    };
    for out_of_band in [false, true] {
        let engine = Engine {
            input_copies: 1,
            out_of_band,
            ..Engine::HADOOP1
        };
        let layout = layout(job.clone(), engine, 2);
        let mut schedule = Schedule::new(&layout);
        assert_eq!(started_at(&mut schedule, millis(0)).len(), 2);

        assert_eq!(schedule.next_step(), Some(millis(1500)));
        let remote = started_at(&mut schedule, millis(1500));
        assert_eq!(remote, ["job1-map2 on 1 from 0"]);

        schedule.on_done(Task::map(0, 0), HostId(0));
        let at_once = started_at(&mut schedule, millis(2000));
        let at_heartbeat = started_at(&mut schedule, millis(3000));
        assert_eq!(at_once.len(), if out_of_band { 1 } else { 0 });
        assert_eq!(at_heartbeat.len(), if out_of_band { 0 } else { 1 });
    }
}

#[test]
fn hadoop1_spills_when_its_index_of_records_is_full() {
    assert_eq!(Engine::HADOOP1.spill_size(), Bytes(262_144 * 100));
    assert_eq!(Engine::HADOOP3.spill_size(), Bytes(80 << 20));
}

#[test]
fn a_job_has_no_task_until_it_has_started() {
    let engine = Engine {
        job_start: millis(700),
        ..Engine::LEAN
    };
    let layout = layout(sort_job(9000, 0), engine, 2);
    let mut schedule = Schedule::new(&layout);
    assert!(started_at(&mut schedule, millis(0)).is_empty());
    assert_eq!(schedule.next_step(), Some(millis(700)));
    assert!(!started_at(&mut schedule, millis(700)).is_empty());
}

#[test]
fn between_jobs_no_step_is_due_and_heartbeats_keep_their_phase() {
    let arrival = Duration::from_secs(3001);
    let job = Job {
        arrival,
        ..sort_job(9000, 0)
    };
    let layout = layout(job, Engine::HADOOP1, 2);
    let mut schedule = Schedule::new(&layout);
    schedule.step(Duration::ZERO);
    assert_eq!(schedule.next_step(), Some(arrival));
    assert!(schedule.step(arrival).is_empty());
    assert_eq!(schedule.next_step(), Some(arrival + millis(500)));
}

#[test]
fn patterns_have_the_flows_that_their_names_say() {
    let cluster = layout(sort_job(100, 1), Engine::LEAN, 16).cluster;
    let flows = |pattern: Pattern| pattern.flows(&cluster, Seed(2));
    assert_eq!(flows(Pattern::Stride(4))[13], [HostId(13), HostId(1)]);
    assert_eq!(flows(Pattern::AllToAll).len(), 240);
    assert_eq!(flows(Pattern::Incast(HostId(3))).len(), 15);

    let mut receivers = BTreeSet::new();
    for [from, to] in flows(Pattern::Permutation) {
        if from != to {
            receivers.insert(to);
        }
    }
    assert_eq!(receivers.len(), 16);

    let within_pods = flows(Pattern::Staggered {
        rack: Share(0.0),
        pod: Share(1.0),
    });
    assert_eq!(within_pods.len(), 16);
    for [from, to] in within_pods {
        assert_eq!(cluster.pods[from.0], cluster.pods[to.0]);
        assert_ne!(cluster.racks[from.0], cluster.racks[to.0]);
    }
}

fn megabytes_a_second(count: u64) -> Option<Rate> {
    Some(Rate::from_bytes_per_second(count * 1_000_000))
}

/// Three new streams ask `disk` for a megabyte each at once: a read, a write and another read.
/// Returns the milliseconds after which each request ends.
fn ends_of_read_write_read(disk: DiskPerformance) -> Vec<f64> {
    let folder = tempfile::tempdir().unwrap();
    let ledger = Ledger::create(folder.path().join("ledger")).unwrap();
    ledger.set(disk).unwrap();
    let mut ends = Vec::new();
    for direction in [Direction::Read, Direction::Write, Direction::Read] {
        let turn = ledger.book(direction, Bytes(1_000_000), true, Moment::ORIGIN);
        let seconds = turn.unwrap().end.since(Moment::ORIGIN).as_secs_f64();
        ends.push((seconds * 1e3).round());
    }
    ends
}

#[test]
fn a_ledger_charges_start_up_contention_and_seeks() {
    let plain = DiskPerformance {
        read: megabytes_a_second(100),
        write: megabytes_a_second(50),
        ..DiskPerformance::default()
    };
    assert_eq!(ends_of_read_write_read(plain), [10.0, 20.0, 20.0]);

    let contended = DiskPerformance {
        contended: true,
        ..plain
    };
    assert_eq!(ends_of_read_write_read(contended), [10.0, 30.0, 40.0]);

    let slow_to_start = DiskPerformance {
        startup: millis(100),
        ..plain
    };
    assert_eq!(ends_of_read_write_read(slow_to_start), [110.0, 20.0, 220.0]);

    let seeking = DiskPerformance {
        slowdown: Share(0.5),
        ..plain
    };
    assert_eq!(ends_of_read_write_read(seeking), [10.0, 30.0, 30.0]);
}

#[test]
fn paced_writers_share_one_budget_and_unaligned_reads_are_exact() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = Ledger::create(folder.path().join("ledger")).unwrap();
    let disk = DiskPerformance {
        write: megabytes_a_second(20),
        ..DiskPerformance::default()
    };
    ledger.set(disk).unwrap();
    let storage = Storage {
        folder: folder.path().into(),
        is_direct: false,
        ledger: Some(ledger),
    };

    // Each file has just over 2 MB, so the two together need 200 ms.
    let records = random_records(6, 20_001);
    let start = Instant::now();
    std::thread::scope(|scope| {
        scope.spawn(|| write_file(&storage, "a", &records));
        scope.spawn(|| write_file(&storage, "b", &records));
    });
    let took = start.elapsed();
    assert!(took >= millis(200), "{took:?}");

    let read = |range| {
        let part = FileRange {
            name: "b".into(),
            data: Data::Real,
            range,
        };
        let mut reader = storage.open(&part).unwrap();
        reader.next(usize::MAX, &mut Pace::starting_at(Moment::now()))
    };
    let unaligned = read(5001..900_000).unwrap().unwrap();
    assert!(unaligned.content() == &records.as_flattened()[5001..900_000]);
    let past_the_end = read(2_000_000..2_100_000);
    assert!(past_the_end.is_err());
}
