//! The readers of Spark's and Hadoop's files, on files from runs of the bundled labs.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use testbed_agents::Forecast;
use testbed_agents::frameworks::{FileKind, Framework, Hadoop3, MapOutput, Outputs, Spark};
use testbed_units::{Bytes, Fetch, Flow, JobId, Seed, ShuffleNews};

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

fn fetches_in(news: Vec<ShuffleNews>) -> Vec<Fetch> {
    let mut fetches = Vec::new();
    for piece in news {
        if let ShuffleNews::Fetch(fetch) = piece {
            fetches.push(fetch);
        }
    }
    fetches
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
                fetches.extend(fetches_in(framework.read_log_line(path, line)));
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
    let job = |shuffle: usize| JobId(fetches[0].job.0 + shuffle);
    let fetch = |shuffle, partition| Fetch {
        job: job(shuffle),
        partitions: partition..partition + 1,
        maps: Some(0..4),
        host: OWN,
    };
    assert_eq!(fetches, [fetch(0, 1), fetch(1, 3)]);

    // The maps had 200 and 500 records, which take 996 bytes each.
    let output = |shuffle, records: [u64; 4]| MapOutput {
        job: job(shuffle),
        map: Some(0),
        attempt: None,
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
            .all(|it| it.job == outputs[0].job && it.maps.is_none())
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
            for fetch in &fetches {
                joined.hear(ShuffleNews::Fetch(fetch.clone()));
            }
            for forecast in joined.take_forecasts() {
                assert!(matches!(forecast, Forecast::Demand(it) if it.bytes.0 <= whole));
                demand_count += 1;
            }
        }
    }
    assert!(demand_count > 0);
}

const MASTERS_LOG: &str = "userlogs/container_e03_1798541784440_0002_01_000004/syslog";

fn start_of(attempt: &str) -> String {
    format!("TaskAttempt: [{attempt}] using containerId: [container_1 on NM: [10.0.0.1:8041]\n")
}

#[test]
fn a_job_after_a_restart_of_the_cluster_is_another_job() {
    let log = Path::new(MASTERS_LOG);
    let mut hadoop = Hadoop3::new(1234);
    assert_eq!(hadoop.kind_of(log), Some(FileKind::Log));
    let [old, new] = ["1798541784440", "1798541799999"].map(|cluster| {
        let line = start_of(&format!("attempt_{cluster}_0002_r_000000_0"));
        fetches_in(hadoop.read_log_line(log, &line))[0].job
    });
    assert_ne!(old, new);

    let mut spark = Spark::new(OWN);
    let [old, new] = ["20261229112002", "20261229120000"].map(|start| {
        let log = format!("work/app-{start}-0000/3/stderr");
        let line = "Convert map statuses for shuffle 0, mappers 0-4, partitions 1-2";
        fetches_in(spark.read_log_line(Path::new(&log), line))[0].job
    });
    assert_ne!(old, new);
}

#[test]
fn hadoops_master_tells_of_chosen_maps_and_of_a_hosts_last_reducer() {
    let mut hadoop = Hadoop3::new(1234);
    let mut read = |line: &str| hadoop.read_log_line(Path::new(MASTERS_LOG), line);
    let job = fetches_in(read(&start_of("attempt_1_0002_r_000000_0")))[0].job;
    read(&start_of("attempt_1_0002_r_000001_0"));
    let chosen = ShuffleNews::AttemptChosen {
        job,
        map: 3,
        attempt: 1,
    };
    assert_eq!(
        read("TaskImpl: Task succeeded with attempt attempt_1_0002_m_000003_1\r\n"),
        [chosen]
    );
    for line in [
        "attempt_1_0002_r_000001_0 TaskAttempt Transitioned from ASSIGNED to RUNNING",
        "attempt_1_0002_m_000001_0 TaskAttempt Transitioned from RUNNING to KILLED",
        "attempt_1_0002_r_000000_0 TaskAttempt Transitioned from RUNNING to KILL_CONTAINER_CLEANUP",
    ] {
        assert_eq!(read(line), [], "{line}");
    }
    assert_eq!(
        read("Impl: attempt_1_0002_r_000001_0 transitioned from state RUNNING to FAILED, event"),
        [ShuffleNews::FetchesEnded { job, host: OWN }]
    );
}

#[test]
fn a_hosts_fetches_in_spark_end_with_the_last_task_that_may_have_made_one() {
    let mut spark = Spark::new(OWN);
    let mut read = |executor: u8, line: &str| {
        let log = format!("work/app-20261229112002-0000/{executor}/stderr");
        spark.read_log_line(Path::new(&log), line)
    };
    let fetch = "Convert map statuses for shuffle 0, mappers 0-4, partitions 1-2";
    read(1, "Running task 0.0 in stage 1.0 (TID 4)");
    read(2, "Running task 1.0 in stage 1.0 (TID 5)");
    read(1, fetch);
    let job = fetches_in(read(2, fetch))[0].job;
    read(1, "Running task 0.0 in stage 9.0 (TID 6)");
    assert_eq!(read(1, "Finished task 0.0 in stage 1.0 (TID 4)."), []);
    assert_eq!(
        read(2, "Executor killed task 1.0 in stage 1.0 (TID 5), reason"),
        [ShuffleNews::FetchesEnded { job, host: OWN }]
    );
}

#[test]
fn a_fetch_of_hadoop_names_the_job_of_its_masters_log() {
    let mut hadoop = Hadoop3::new(Hadoop3::SHUFFLE_PORT);
    let line = start_of("attempt_1767225600000_0012_r_000003_0");
    let fetches = fetches_in(hadoop.read_log_line(Path::new("syslog"), &line));
    let target = "/mapOutput?job=job_1767225600000_0012&reduce=3&map=attempt_17";
    assert_eq!(hadoop.job_of_request(target), Some(fetches[0].job));
    // A number that may have been cut off could be another job's.
    for other in [
        "/mapOutput?job=job_1767225600000_001",
        "/",
        "/mapOutput?job=job_&",
    ] {
        assert_eq!(hadoop.job_of_request(other), None);
    }
}

#[test]
fn a_datanode_names_the_connection_of_each_block() {
    let mut hadoop = Hadoop3::new(Hadoop3::SHUFFLE_PORT);
    let log = Path::new("/var/log/hadoop-hdfs-datanode-h2.log");
    assert_eq!(hadoop.kind_of(log), Some(FileKind::Log));
    let line = "04:17:10.062 INFO DataNode: Receiving BP-1-10.0.0.1-17:blk_1073741825_1001 \
                src: /10.0.0.1:45678 dest: /10.0.0.2:9866\r\n";
    let flow = Flow::tcp(([10, 0, 0, 1].into(), 45678), ([10, 0, 0, 2].into(), 9866));
    assert_eq!(
        hadoop.read_log_line(log, line),
        [ShuffleNews::Replica(flow)]
    );
    assert_eq!(
        hadoop.read_log_line(log, &line.replace("Receiving", "Received")),
        []
    );
}
