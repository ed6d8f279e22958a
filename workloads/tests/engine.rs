use std::time::{Duration, Instant};

use testbed_units::{Bytes, Rate, Seed};
use testbed_workloads::job::{HostId, Layout, MapId, ReduceId, Sort};
use testbed_workloads::records::{RECORD_BYTES, Record, Summary, merge, sort_and_partition};
use testbed_workloads::storage::{Buffer, Ledger, Limit, Storage};
use testbed_workloads::tracker::{Order, Schedule};

fn random_records(seed: u64, count: usize) -> Vec<Record> {
    let mut records = vec![[0; RECORD_BYTES]; count];
    Seed(seed).rng().fill(records.as_flattened_mut());
    records
}

fn layout(size: u64, reducers: usize, hosts: usize) -> Layout {
    let (size, block) = (Bytes(size), Bytes(1000));
    let sort = Sort { size, block, reducers, replication: 3, slots: 2, parallel_copies: 5 };
    Layout { sort, hosts, seed: Seed(1) }
}

#[test]
fn partitioning_then_merging_is_a_sort() {
    for (seed, partitions) in [(1, 1), (2, 3), (3, 14), (4, 500)] {
        let input = random_records(seed, 1000);
        let mut spills = input.clone();
        let splits = input.chunks(300).zip(spills.chunks_mut(300));
        let starts: Vec<_> =
            splits.map(|(split, spill)| sort_and_partition(split, spill, partitions)).collect();
        let part = |p: usize| {
            merge(spills.chunks(300).zip(&starts).map(|(s, at)| &s[at[p]..at[p + 1]]).collect())
        };
        let output: Vec<Record> = (0..partitions).flat_map(part).copied().collect();
        let mut expected = input.clone();
        expected.sort();
        assert_eq!(output, expected);
    }
}

#[test]
fn the_check_notices_each_kind_of_damage() {
    let input = random_records(5, 100);
    let mut sorted = input.clone();
    sorted.sort();
    let fault = |damage: fn(&mut Vec<Record>)| {
        let mut output = sorted.clone();
        damage(&mut output);
        let summary = output.chunks(10).map(Summary::of).fold(Summary::default(), Summary::then);
        summary.fault_as_sort_of(&Summary::of(&input)).unwrap_or_default()
    };
    assert_eq!(fault(|_| {}), "");
    assert!(fault(|output| output.swap(3, 4)).contains("out of order"));
    assert!(fault(|output| output.swap(9, 10)).contains("out of order"));
    assert!(fault(|output| output[7][99] ^= 1).contains("checksum"));
    assert!(fault(|output| output[7] = output[6]).contains("checksum"));
    assert!(fault(|output| output.truncate(99)).contains("99 came out"));
}

#[test]
fn a_layout_covers_every_record_and_never_repeats_a_replica_host() {
    let layout = layout(10_550, 4, 5);
    let maps = (0..5).flat_map(|host| layout.maps_on(HostId(host)));
    assert_eq!(maps.map(|map| layout.records_in(map)).sum::<usize>(), 105);
    for reduce in layout.reduces() {
        let (chain, writer) = (layout.replica_chain(reduce), layout.host_of_reduce(reduce));
        assert!(chain.len() == 2 && chain[0] != chain[1] && !chain.contains(&writer));
    }
}

#[test]
fn the_schedule_keeps_to_the_slots_and_starts_reducers_late() {
    let (mut schedule, first) = Schedule::start(layout(40_000, 6, 2));
    assert_eq!(first, [0, 1, 2, 3].map(|map| (HostId(map % 2), Order::Map(MapId(map)))));
    let reduces = |orders: Vec<(HostId, Order)>| {
        orders.iter().filter(|o| matches!(o.1, Order::Reduce(_))).count()
    };
    assert_eq!(reduces(schedule.on_mapped(MapId(0))), 0);
    assert_eq!(reduces(schedule.on_mapped(MapId(1))), 4);
    assert_eq!(schedule.on_reduced(ReduceId(0)), [(HostId(0), Order::Reduce(ReduceId(2)))]);
}

#[test]
fn paced_writers_share_one_budget_and_unaligned_reads_are_exact() {
    let folder = tempfile::tempdir().unwrap();
    let write = Some(Rate::from_bytes_per_second(20_000_000));
    let ledger = Ledger(folder.path().join("ledger"));
    ledger.set_rates(None, write).unwrap();
    let limit = Limit::Paced(ledger);
    let storage = Storage { folder: folder.path().into(), limit };
    let content = || {
        let mut buffer = Buffer::zeroed(2_000_001);
        Seed(6).rng().fill(&mut buffer);
        buffer
    };
    let start = Instant::now();
    std::thread::scope(|scope| {
        for name in ["a", "b"] {
            scope.spawn(|| storage.write(name, [content()]).unwrap());
        }
    });
    assert!(start.elapsed() >= Duration::from_millis(189), "{:?}", start.elapsed());
    assert_eq!(storage.length("a").unwrap(), 2_000_001);
    assert!(storage.read("b", 5001..2_000_001).unwrap()[..] == content()[5001..]);
    assert!(storage.read("b", 0..2_000_002).is_err());
}
