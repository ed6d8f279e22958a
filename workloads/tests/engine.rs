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
use testbed_workloads::storage::{Buffer, Direction, Ledger, Performance, Piece, Storage, Stored};
use testbed_workloads::tracker::check::fault_of;

use common::layout;

fn random_records(seed: u64, count: usize) -> Vec<Record> {
    let mut records = vec![[0; RECORD_BYTES]; count];
    Seed(seed).rng().fill(records.as_flattened_mut());
    records
}

fn piece(records: &[Record]) -> Piece {
    let mut buffer = Buffer::zeroed(records.len() * RECORD_BYTES);
    buffer.copy_from_slice(records.as_flattened());
    Piece::Records(buffer)
}

fn sort(size: u64, reducers: usize) -> Job {
    Job {
        replication: 3,
        ..Job::sort(Bytes(size), Bytes(1000), reducers)
    }
}

#[test]
fn partitioning_then_merging_from_memory_and_disk_is_a_sort() {
    let (folder, mut pace) = (tempfile::tempdir().unwrap(), Pace::from(Moment::now()));
    let storage = Storage {
        folder: folder.path().into(),
        is_direct: false,
        ledger: None,
    };
    for (seed, reducers, skew) in [(1, 1, 0.0), (2, 3, 2.0), (3, 14, 0.5), (4, 500, 0.0)] {
        let (input, cuts) = (
            random_records(seed, 1000),
            Job {
                skew,
                ..sort(100, reducers)
            }
            .cuts(),
        );
        let mut spills = input.clone();
        let splits = input.chunks(300).zip(spills.chunks_mut(300));
        let starts: Vec<_> = splits
            .map(|(split, spill)| {
                sort_and_partition(&split.chunks(70).collect::<Vec<_>>(), spill, &cuts)
            })
            .collect();
        let mut file = storage.create(format!("first-{seed}"), Data::Real).unwrap();
        file.append(&mut piece(&spills[..300]), None, &mut pace)
            .unwrap();
        let (file, mut output) = (file.finish().unwrap(), Vec::<Record>::new());
        for part in 0..reducers {
            let [from, to] = [part, part + 1].map(|at| (starts[0][at] * RECORD_BYTES) as u64);
            let in_memory = spills.chunks(300).zip(&starts).skip(1).map(|(spill, at)| {
                Run::Memory(spill[at[part]..at[part + 1]].chunks(9).map(piece).collect())
            });
            let runs = in_memory
                .chain([Run::Disk(Stored {
                    range: from..to,
                    ..file.clone()
                })])
                .collect();
            let mut merge = Merge::of(runs, Data::Real, &storage, &mut pace).unwrap();
            output.extend(
                merge
                    .take(merge.left(), &mut pace)
                    .unwrap()
                    .content()
                    .as_chunks()
                    .0,
            );
        }
        let mut expected = input.clone();
        expected.sort();
        assert_eq!(output, expected);
    }
}

#[test]
fn the_first_merge_pass_is_short_so_that_the_others_are_full() {
    let mut runs: Vec<_> = (0..25)
        .map(|_| Run::Memory(vec![Piece::Sized(100)]))
        .collect();
    let passes = std::iter::from_fn(|| {
        let pass = next_pass(&mut runs, 10)?;
        runs.push(Run::Memory(vec![Piece::Sized(100 * pass.len())]));
        Some(pass.len())
    });
    assert_eq!(passes.collect::<Vec<_>>(), [7, 10]);
}

#[test]
fn the_check_notices_each_kind_of_damage() {
    let input = random_records(5, 100);
    let mut sorted = input.clone();
    sorted.sort();
    let fault = |damage: fn(&mut Vec<Record>)| {
        let mut output = sorted.clone();
        damage(&mut output);
        let summary = output
            .chunks(10)
            .map(Summary::of)
            .fold(Summary::default(), Summary::then);
        summary
            .fault_as_sort_of(&Summary::of(&input))
            .unwrap_or_default()
    };
    assert_eq!(fault(|_| {}), "");
    assert!(fault(|output| output.swap(3, 4)).contains("out of order"));
    assert!(fault(|output| output.swap(9, 10)).contains("out of order"));
    assert!(fault(|output| output[7][99] ^= 1).contains("checksum"));
    assert!(fault(|output| output[7] = output[6]).contains("checksum"));
    assert!(fault(|output| output.truncate(99)).contains("99 came out"));
}

#[test]
fn the_count_of_sized_data_notices_lost_bytes_and_copies() {
    let job = Job {
        data: Data::Sized,
        ..sort(1000, 1)
    };
    let fault = |records: &[u64], shuffled| {
        let copies = [(
            Block {
                task: Task::reduce(0, 0),
                index: 0,
            },
            records.iter().copied().map(Summary::counting).collect(),
        )];
        fault_of(
            0,
            &job,
            &Summary::default(),
            &copies.into(),
            Bytes(shuffled),
        )
        .unwrap_or_default()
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
        let job = Job {
            map_output,
            skew: rng.fraction() * 2.0,
            ..sort(100 + rng.below(20_000) as u64, 1 + rng.below(20))
        };
        assert_eq!(
            (0..job.maps()).map(|map| job.split(map)).sum::<Bytes>(),
            job.input
        );
        assert_eq!(job.partitions().into_iter().sum::<Bytes>(), map_output);
        assert_eq!(job.blocks(map_output).sum::<Bytes>(), map_output);
    }
}

#[test]
fn chains_never_repeat_a_host_and_can_mind_racks() {
    for rack_aware in [false, true] {
        let layout = layout(
            sort(1000, 1),
            Engine {
                rack_aware,
                ..Engine::LEAN
            },
            8,
        );
        let chains: Vec<_> = (0..100)
            .map(|index| {
                layout.holders_of_block(
                    Block {
                        task: Task::reduce(0, 0),
                        index,
                    },
                    HostId(0),
                )
            })
            .collect();
        assert!(
            chains
                .iter()
                .all(|chain| chain[0] == HostId(0) && BTreeSet::from_iter(chain).len() == 3)
        );
        assert_eq!(
            chains
                .iter()
                .all(|chain| chain[1].0 / 2 != 0 && chain[1].0 / 2 == chain[2].0 / 2),
            rack_aware
        );
    }
}

fn started(decisions: Vec<Dispatch>) -> Vec<String> {
    let start = |decision| match decision {
        Dispatch::Start { task, host, source } => {
            Some(format!("{task} on {} from {}", host.0, source.0))
        }
        Dispatch::Announce { .. } => None,
    };
    decisions.into_iter().filter_map(start).collect()
}

#[test]
fn the_schedule_keeps_to_the_slots_and_starts_reducers_late() {
    let (layout, now) = (layout(sort(40_000, 6), Engine::LEAN, 2), Duration::ZERO);
    let mut schedule = Schedule::new(&layout);
    assert_eq!(started(schedule.step(now)).len(), 4);
    schedule.on_done(Task::map(0, 0), HostId(0));
    assert_eq!(started(schedule.step(now)), ["job1-map4 on 0 from 0"]);
    schedule.on_done(Task::map(0, 1), HostId(1));
    assert_eq!(
        started(schedule.step(now))
            .iter()
            .filter(|start| start.contains("reduce"))
            .count(),
        4
    );
    schedule.on_done(Task::reduce(0, 0), HostId(0));
    assert_eq!(started(schedule.step(now)), ["job1-reduce2 on 0 from 0"]);
}

#[test]
fn tasks_start_at_heartbeats_and_remote_ones_singly() {
    let job = Job {
        input_hosts: vec![HostId(0)],
        ..sort(9000, 0)
    };
    for out_of_band in [false, true] {
        let layout = layout(
            job.clone(),
            Engine {
                input_copies: 1,
                out_of_band,
                ..Engine::HADOOP1
            },
            2,
        );
        let (mut schedule, at) = (Schedule::new(&layout), Duration::from_millis);
        assert_eq!(started(schedule.step(at(0))).len(), 2);
        assert_eq!(schedule.next_step(), Some(at(1500)));
        assert_eq!(started(schedule.step(at(1500))), ["job1-map2 on 1 from 0"]);
        schedule.on_done(Task::map(0, 0), HostId(0));
        assert_eq!(
            [2000, 3000].map(|time| started(schedule.step(at(time))).len()),
            if out_of_band { [1, 0] } else { [0, 1] }
        );
    }
}

#[test]
fn between_jobs_no_step_is_due_and_heartbeats_keep_their_phase() {
    let job = Job {
        arrival: Duration::from_secs(3001),
        ..sort(9000, 0)
    };
    let layout = layout(job, Engine::HADOOP1, 2);
    let (mut schedule, at) = (Schedule::new(&layout), Duration::from_millis);
    schedule.step(at(0));
    assert_eq!(schedule.next_step(), Some(at(3_001_000)));
    assert!(schedule.step(at(3_001_000)).is_empty());
    assert_eq!(schedule.next_step(), Some(at(3_001_500)));
}

#[test]
fn patterns_have_the_flows_that_their_names_say() {
    let cluster = layout(sort(100, 1), Engine::LEAN, 16).cluster;
    let flows = |pattern: Pattern| pattern.flows(&cluster, Seed(2));
    assert_eq!(flows(Pattern::Stride(4))[13], [13, 1].map(HostId));
    assert_eq!(
        [Pattern::AllToAll, Pattern::Incast(HostId(3))].map(|pattern| flows(pattern).len()),
        [240, 15]
    );
    let permutation = flows(Pattern::Permutation);
    assert_eq!(
        permutation
            .iter()
            .filter(|[from, to]| from != to)
            .map(|[_, to]| to)
            .collect::<BTreeSet<_>>()
            .len(),
        16
    );
    let within_pods = flows(Pattern::Staggered {
        rack: Share(0.0),
        pod: Share(1.0),
    });
    assert!(
        within_pods.len() == 16
            && within_pods
                .iter()
                .all(|[from, to]| from.0 / 4 == to.0 / 4 && from.0 / 2 != to.0 / 2)
    );
}

fn megabytes_a_second(count: u64) -> Option<Rate> {
    Some(Rate::from_bytes_per_second(count * 1_000_000))
}

#[test]
fn a_ledger_charges_start_up_contention_and_seeks() {
    let folder = tempfile::tempdir().unwrap();
    let plain = Performance {
        read: megabytes_a_second(100),
        write: megabytes_a_second(50),
        ..Performance::default()
    };
    let ends = |disk| {
        let ledger = Ledger::create(folder.path().join("ledger")).unwrap();
        ledger.set(disk).unwrap();
        let book = |direction| {
            ledger
                .book(direction, Bytes(1_000_000), true, Moment::ORIGIN)
                .unwrap()[1]
        };
        [Direction::Read, Direction::Write, Direction::Read]
            .map(|direction| (book(direction).since(Moment::ORIGIN).as_secs_f64() * 1e3).round())
    };
    assert_eq!(ends(plain), [10.0, 20.0, 20.0]);
    assert_eq!(
        ends(Performance {
            contended: true,
            ..plain
        }),
        [10.0, 30.0, 40.0]
    );
    assert_eq!(
        ends(Performance {
            startup: Duration::from_millis(100),
            ..plain
        }),
        [110.0, 20.0, 220.0]
    );
    assert_eq!(
        ends(Performance {
            slowdown: Share(0.5),
            ..plain
        }),
        [10.0, 30.0, 30.0]
    );
}

#[test]
fn paced_writers_share_one_budget_and_unaligned_reads_are_exact() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = Ledger::create(folder.path().join("ledger")).unwrap();
    ledger
        .set(Performance {
            write: megabytes_a_second(20),
            ..Performance::default()
        })
        .unwrap();
    let storage = Storage {
        folder: folder.path().into(),
        is_direct: false,
        ledger: Some(ledger),
    };
    let (records, start, pace) = (random_records(6, 20_001), Instant::now(), || {
        Pace::from(Moment::now())
    });
    std::thread::scope(|scope| {
        for name in ["a", "b"] {
            scope.spawn(|| {
                storage
                    .create(name.into(), Data::Real)
                    .unwrap()
                    .append(&mut piece(&records), None, &mut pace())
                    .unwrap()
            });
        }
    });
    assert!(
        start.elapsed() >= Duration::from_millis(200),
        "{:?}",
        start.elapsed()
    );
    let read = |range| {
        storage
            .open(&Stored {
                name: "b".into(),
                data: Data::Real,
                range,
            })
            .unwrap()
            .next(usize::MAX, &mut pace())
    };
    assert!(
        read(5001..900_000).unwrap().unwrap().content() == &records.as_flattened()[5001..900_000]
    );
    assert!(read(2_000_000..2_100_000).is_err());
}
