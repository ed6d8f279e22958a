//! Disk limits, as the real `fio` measures them.

use std::process::Child;
use std::time::Duration;

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    reads_and_even_buffered_writes_keep_to_the_limits: [Root, Program("fio")],
    hosts_that_share_a_disk_split_it_by_stream: [Root, Program("fio")],
    a_live_change_keeps_the_other_limit: [Root, Program("fio")],
    cutting_a_limit_under_load_lets_no_flood_through: [Root, Program("fio")],
    reads_and_writes_share_a_contended_disk: [Root, Program("fio")],
    a_spindle_slows_down_with_its_streams: [Root, Program("fio")],
}

/// A disk's limits, in megabytes a second.
struct Limits {
    read: f64,
    write: f64,
}

fn limits() -> Limits {
    Limits {
        read: scaled(100.0, 8.0),
        write: scaled(50.0, 4.0),
    }
}

fn lab() -> Bench {
    let Limits { read, write } = limits();
    Bench::with(&format!(
        "{{topology: single, disks: {{raid: {{read: {read}MB/s, write: {write}MB/s}}}}, \
         hosts: {{h1..h2: {{disk: raid}}}}}}"
    ))
}

fn start_fio(bench: &Bench, host: &str, arguments: &str) -> Child {
    let request = scaled("1M", "128k");
    let size = scaled("16M", "2M");
    let fixed = "--directory=$TESTBED_DISK --time_based --ramp_time=1 \
                 --group_reporting --output-format=json";
    bench.start_on(
        host,
        &format!("fio {fixed} --bs={request} --size={size} --runtime=3 --name=t {arguments}"),
    )
}

fn reads_and_writes(fio: Child) -> [f64; 2] {
    let report: serde_json::Value = serde_json::from_str(&Outcome::of(fio).success()).unwrap();
    ["read", "write"].map(|direction| number(&report["jobs"][0][direction]["bw_bytes"]) / 1e6)
}

fn megabytes_a_second(fio: Child) -> f64 {
    reads_and_writes(fio).iter().sum()
}

fn reads_and_even_buffered_writes_keep_to_the_limits() {
    let bench = lab();
    let Limits { read, write } = limits();
    for (arguments, limit) in [
        ("--rw=write --direct=1", write),
        ("--rw=write", write),
        ("--rw=read --direct=1", read),
    ] {
        assert_shaped_with_retries(limit, || {
            megabytes_a_second(start_fio(&bench, "h1", arguments))
        });
    }
}

fn hosts_that_share_a_disk_split_it_by_stream() {
    let bench = lab();
    let read = limits().read;
    for streams in [1, 3] {
        let one_job = "--rw=read --direct=1 --numjobs=1";
        let other_job = format!("--rw=read --direct=1 --numjobs={streams}");
        for (host, job) in [("h1", one_job), ("h2", &other_job)] {
            let create_files = start_fio(&bench, host, &format!("{job} --create_only=1"));
            Outcome::of(create_files).success();
        }
        let one_fio = start_fio(&bench, "h1", one_job);
        let other_fio = start_fio(&bench, "h2", &other_job);
        let one = megabytes_a_second(one_fio);
        let other = megabytes_a_second(other_fio);
        // The two do not start at quite the same moment, so each has the disk alone for a little.
        assert!(
            (read * floor()..read * scaled(1.1, 1.3)).contains(&(one + other)),
            "{one} + {other}"
        );
        assert!(
            (0.7..1.4).contains(&(other / one / f64::from(streams))),
            "1 stream: {one}; {streams}: {other}"
        );
    }
}

fn a_live_change_keeps_the_other_limit() {
    let bench = lab();
    let Limits { read, write } = limits();
    bench.ok(&format!("disk h2 set --write {}MB/s", write / 2.0));
    assert_shaped_with_retries(write / 2.0, || {
        megabytes_a_second(start_fio(&bench, "h1", "--rw=write --direct=1"))
    });
    assert_shaped_with_retries(read, || {
        megabytes_a_second(start_fio(&bench, "h1", "--rw=read --direct=1"))
    });
}

fn cutting_a_limit_under_load_lets_no_flood_through() {
    let bench = lab();
    let read = limits().read;
    let mut fio = start_fio(&bench, "h1", "--rw=read --direct=1");
    for share in [0.1, 1.0].into_iter().cycle() {
        if fio.try_wait().unwrap().is_some() {
            break;
        }
        bench.ok(&format!("disk h1 set --read {}MB/s", read * share));
        std::thread::sleep(Duration::from_millis(130));
    }
    let measured = megabytes_a_second(fio);
    assert!(
        (read * 0.06..read).contains(&measured),
        "{measured} against a limit of {read}"
    );
}

fn lab_with(setting: &str) -> Bench {
    let Limits { read, write } = limits();
    let disk = format!("{{read: {read}MB/s, write: {write}MB/s, {setting}}}");
    let bench = Bench::with(&format!(
        "{{topology: single, disks: {{raid: {disk}}}, hosts: {{h1..h2: {{disk: raid}}}}}}"
    ));
    Outcome::of(start_fio(&bench, "h1", "--rw=read --create_only=1")).success();
    bench
}

fn reads_and_writes_share_a_contended_disk() {
    let bench = lab_with("contended: true");
    let Limits { read, write } = limits();
    // Two jobs of one fio start and end together, so neither has the disk alone.
    let jobs = "--rw=read --direct=1 --name=u --rw=write --direct=1";
    assert_shaped_with_retries(1.0, || {
        let [reads, writes] = reads_and_writes(start_fio(&bench, "h1", jobs));
        assert!(
            reads / read > 0.25 && writes / write > 0.25,
            "{reads} and {writes}"
        );
        reads / read + writes / write
    });
}

fn a_spindle_slows_down_with_its_streams() {
    let bench = lab_with("slowdown: 25%");
    let read = limits().read;
    let five_streams = "--rw=read --direct=1 --numjobs=5 --filename=t.0.0";
    assert_shaped_with_retries(read / 2.0, || {
        megabytes_a_second(start_fio(&bench, "h1", five_streams))
    });
}
