//! The readers of Spark's and Hadoop's files, on files from runs of the bundled labs.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use testbed_agents::frameworks::{FileKind, Framework, Hadoop3, MapOutput, Outputs, Spark};
use testbed_units::{Bytes, Fetch, JobId, Seed};

const OWN: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);

/// All recorded files of one framework, in the order of their paths.
fn recorded(framework: &str) -> Vec<PathBuf> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded");
    let mut files = Vec::new();
    let mut unlisted = vec![top.join(framework)];
    while let Some(path) = unlisted.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => unlisted.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => files.push(path),
        }
    }
    files.sort();
    files
}

/// Reads the logs and then the indexes, each after `change` has been at its bytes.
fn read(
    mut framework: impl Framework,
    files: &[PathBuf],
    mut change: impl FnMut(Vec<u8>) -> Vec<u8>,
) -> (Vec<Fetch>, Vec<MapOutput>) {
    let mut fetches = Vec::new();
    for path in files {
        if framework.kind_of(path) == Some(FileKind::Log) {
            let content = change(fs::read(path).unwrap());
            for line in String::from_utf8_lossy(&content).split_inclusive('\n') {
                fetches.extend(framework.read_log_line(path, line));
            }
        }
    }
    let mut outputs = Vec::new();
    for path in files {
        if framework.kind_of(path) == Some(FileKind::Index) {
            outputs.extend(framework.read_index(path, &change(fs::read(path).unwrap())));
        }
    }
    (fetches, outputs)
}

fn read_spark(change: impl FnMut(Vec<u8>) -> Vec<u8>) -> (Vec<Fetch>, Vec<MapOutput>) {
    read(Spark::new(OWN), &recorded("spark"), change)
}

/// The recorded log names hosts that exist only in its lab, so they are given as addresses.
fn read_hadoop(mut change: impl FnMut(Vec<u8>) -> Vec<u8>) -> (Vec<Fetch>, Vec<MapOutput>) {
    read(Hadoop3::new(1234), &recorded("hadoop"), |content| {
        let damaged = change(content);
        match String::from_utf8(damaged) {
            Ok(text) => text.replace("NM: [h", "NM: [10.0.0.").into(),
            Err(not_text) => not_text.into_bytes(),
        }
    })
}

#[test]
fn sparks_executor_tells_of_its_port_its_maps_and_its_fetches() {
    let (fetches, outputs) = read_spark(|content| content);
    let fetch = |shuffle, partition| Fetch {
        job: JobId(shuffle),
        partitions: partition..partition + 1,
        maps: Some(0..4),
        host: OWN,
    };
    assert_eq!(fetches, [fetch(0, 1), fetch(1, 3)]);

    // The maps had 200 and 500 records, which take 996 bytes each.
    let output = |shuffle, records: [u64; 4]| MapOutput {
        job: JobId(shuffle),
        map: Some(0),
        port: 36527,
        sizes: records.map(|count| Bytes(count * 996)).into(),
    };
    assert_eq!(
        outputs,
        [output(0, [46, 60, 41, 53]), output(1, [107, 125, 152, 116])]
    );
}

#[test]
fn hadoops_master_places_the_reducers_and_its_indexes_add_up_to_its_counter() {
    let (fetches, outputs) = read_hadoop(|content| content);
    let places: Vec<_> = fetches
        .iter()
        .map(|it| (it.partitions.start, it.host.octets()[3]))
        .collect();
    assert_eq!(places, [(0, 1), (1, 2), (2, 4), (3, 3)]);
    assert!(
        fetches
            .iter()
            .all(|it| it.job == JobId(2) && it.maps.is_none())
    );

    // The job printed "Reduce shuffle bytes=2080096", and its first reducer 529384.
    assert_eq!(outputs.len(), 4);
    let all: Bytes = outputs.iter().flat_map(|output| output.sizes.clone()).sum();
    let of_first: Bytes = outputs.iter().map(|output| output.sizes[0]).sum();
    assert_eq!([all, of_first], [Bytes(2_080_096), Bytes(529_384)]);
}

#[test]
fn a_half_written_index_of_hadoop_is_passed_over() {
    for length in 0..104 {
        let (_, outputs) = read_hadoop(|content| content[..length].into());
        assert_eq!(outputs, [], "{length}");
    }
}

#[test]
fn logs_with_other_line_ends_say_the_same_and_logs_in_other_words_say_nothing() {
    let replacing = |from: &'static str, to: &'static str| {
        move |content: Vec<u8>| match String::from_utf8(content) {
            Ok(text) if text.contains("INFO") => text.replace(from, to).into_bytes(),
            Ok(text) => text.into_bytes(),
            Err(not_text) => not_text.into_bytes(),
        }
    };
    assert_eq!(read_spark(replacing("\n", "\r\n")), read_spark(|it| it));
    assert_eq!(read_hadoop(replacing("\n", "\r\n")), read_hadoop(|it| it));
    assert_eq!(read_spark(replacing(" ", "_")), (vec![], vec![]));
    assert_eq!(read_hadoop(replacing(" ", "_")).0, []);
}

#[test]
fn damaged_files_never_make_a_demand_larger_than_its_output() {
    let mut rng = Seed(1).rng();
    let mut demand_count = 0;
    for _ in 0..200 {
        let mut damage = |mut content: Vec<u8>| {
            for _ in 0..1 + content.len() / 50 {
                let place = rng.below(content.len());
                content[place] = *rng.pick(b"09-_ \n\x00\xff");
            }
            content
        };
        let (fetches, outputs) = read_spark(&mut damage);
        for output in outputs {
            let whole = output
                .sizes
                .iter()
                .map(|size| size.0)
                .fold(0, u64::saturating_add);
            let mut joined = Outputs::new(Ipv4Addr::new(10, 0, 0, 2));
            joined.add_output(Path::new("index"), output);
            for demand in fetches.iter().flat_map(|it| joined.add_fetch(it.clone())) {
                assert!(demand.bytes.0 <= whole);
                demand_count += 1;
            }
        }
    }
    assert!(demand_count > 0);
}
