//! Workloads, sweeps and speeds in lab files, and the files that results keep. None of this needs root.

mod reading;

use std::time::Duration;

use testbed_labfile::{self as labfile, lab_file};
use testbed_units::{Bytes, Seed};
use testbed_workloads::Workload;

use reading::{read, read_files, read_study};

const BASE: &str = "topology: dumbbell\ndefaults: {link: {rate: 100Mbit}, host: {disk: {read: 10MB/s, write: 5MB/s}}}\n";
const TRACE: &str = "job0\t40\t40\t5000000\t20000000\t1000\njob1\t100\t60\t30000000\t0\t500000\n";
const RICH: &str = r#"
precision: packet
speed: 0.5
disks: {raid1..raid2: {read: 1MiB/s, write: 8Mbit, contended: true, startup: 1.5ms, slowdown: 7%}}
hosts:
  h1..h2: {disk: raid1..raid2, cpu: 33%, memory: 64MiB, congestion: reno, start: ["echo \"a: b\" # \\ \u0085é\ttab"]}
  "1e3": {ip: 192.168.0.5/24}
switches: [s1, s2]
links:
  - [h1..h2, s1]
  - {ends: ["1e3", s2], rate: [none, 5Mbit], mtu: 900}
  - {ends: [s1, s2], rate: 1234567bit, delay: [1ms, 250us], jitter: 100us, loss: 0.07%, queue: 30 packets}
workload:
  jobs:
    - {at: 1.5s, size: 3MB, block: 1MiB, map_output: 7%, reduce_output: 300%, skew: 0.8, input_hosts: h2, replication: 2}
    - {size: 1MB, reducers: 0}
    - {size: 1MB, data: real}
  profile: hadoop1
  engine: {sort_rate: none, out_of_band: yes}
events:
  - {at: 1s, link: [s2, s1], rate: [1Mbit, 2Mbit], state: down}
  - {at: 2s, disk: h1, write: 2MB/s}
  - {at: 3s, traffic: [h1, h2], rate: 1Mbit, for: 1min}
  - {at: 4s, host: h2, command: "true"}
"#;

#[test]
fn a_written_lab_reads_back_as_the_same_lab() {
    let workloads = [
        "traffic: {pattern: staggered, rack: 20%, for: 2s}",
        "traffic: {pattern: incast, to: h3, size: 1MB}",
        "traffic: {pattern: stride, step: 3, size: 1MB}",
        "streams: {direction: write, count: 3, size: 1GB, hosts: [h1, h3..h4]}",
        "command: {run: 'sleep 1'}",
    ];
    let texts = workloads.map(|workload| format!("{BASE}workload: {{{workload}}}"));
    let one_way_queue = "{hosts: [a, b], defaults: {link: {rate: 1Mbit, queue: 20kB}}, links: [{ends: [a, b], rate: [1Mbit, none]}]}";
    let bundled = ["fig2-paper", "leafspine-jobs", "raid-slots", "fattree,4"]
        .map(|name| labfile::load(name, &[]).unwrap());
    for lab in texts
        .iter()
        .map(String::as_str)
        .chain([RICH, one_way_queue])
        .map(|text| read(text).unwrap())
        .chain(bundled)
    {
        assert_eq!(read(&lab_file(&lab)), Ok(lab));
    }
}

#[test]
fn a_speed_scales_every_rate_and_time() {
    let lab = read(RICH).unwrap().in_real_time().unwrap();
    let (trunk, disk) = (lab.links[3].shapes[0], lab.disks[0].performance);
    assert_eq!(
        (trunk.rate.unwrap().bits_per_second(), trunk.delay),
        (617_284, Duration::from_millis(2))
    );
    assert_eq!(
        (disk.write.unwrap().bytes_per_second(), disk.startup),
        (500_000, Duration::from_millis(3))
    );
    assert_eq!(
        (lab.events[3].at, lab.jobs()[2].arrival),
        (Duration::from_secs(8), Duration::from_secs(3))
    );
    let Some(Workload::MapReduce { engine, .. }) = lab.workload else {
        panic!()
    };
    assert_eq!(
        (
            engine.heartbeat,
            engine.compute.map.unwrap().bytes_per_second()
        ),
        (Duration::from_secs(6), 40_000_000)
    );
}

#[test]
fn a_running_lab_is_shown_with_the_rates_and_times_of_its_file() {
    let mut lab = read(RICH).unwrap();
    lab.speed = "4".parse().unwrap();
    let real = lab.in_real_time().unwrap();
    assert_ne!(real.links, lab.links);
    let shown = real.in_emulated_time();
    assert_eq!(shown.links, lab.links);
    assert_eq!(shown.disks, lab.disks);
    assert_eq!(shown.events, lab.events);
    assert_eq!(shown.jobs(), lab.jobs());
}

#[test]
fn a_sweep_crosses_its_keys_and_a_setting_pins_one() {
    let text = format!(
        "{BASE}workload: {{sort: {{size: 1MB}}}}\nsweep:\n  workload: {{engine.map_slots: 1..3}}\n  \
         defaults.link.rate, speed: [[10Mbit, 4], [1Mbit, 40]]\n  Routing: [ECMP]\n  seed: [7, 9..10]\n"
    );
    let study = read_study(&[("lab.yaml", &text)], &[]).unwrap();
    let values: Vec<_> = study
        .points
        .iter()
        .map(|point| point.values.join(" "))
        .collect();
    assert_eq!(
        values,
        [
            "1 10Mbit", "1 1Mbit", "2 10Mbit", "2 1Mbit", "3 10Mbit", "3 1Mbit"
        ]
    );
    assert_eq!(
        (
            study.points[5].lab.speed.factor(),
            study.points[5].lab.links[0].summary()
        ),
        (40.0, "1 Mbit/s".into())
    );
    assert_eq!(
        (study.routings.unwrap(), study.seeds.unwrap()),
        (vec!["ecmp".into()], [7, 9, 10].map(Seed).into())
    );

    let pinned = read_study(
        &[("lab.yaml", &text)],
        &["workload.engine.map_slots=8", "speed=2"],
    )
    .unwrap();
    assert_eq!(pinned.axes, ["defaults.link.rate"]);
    assert!(
        pinned
            .points
            .iter()
            .all(|point| point.lab.speed.factor() == 2.0)
    );
    let unpaired = read_study(&[("lab.yaml", &text)], &["defaults.link.rate=10Mbps"]).unwrap_err();
    assert!(
        unpaired.contains("speed goes with each value"),
        "{unpaired}"
    );
}

#[test]
fn a_sweep_reaches_one_host_of_a_range() {
    let text = "{hosts: [h1..h2], links: [[h1, h2]], sweep: {hosts.h2.cpu: [20%, 50%]}}";
    let last = read_study(&[("lab.yaml", text)], &[])
        .unwrap()
        .points
        .pop()
        .unwrap()
        .lab;
    assert_eq!(
        [0, 1].map(|host| last.hosts[host].cpu.map(|share| share.0)),
        [None, Some(0.5)]
    );
}

#[test]
fn a_saved_lab_may_not_name_other_files() {
    for reference in ["extends: fig2", "workload: {swim: {trace: jobs.tsv}}"] {
        let refusal =
            labfile::load_saved("lab.yaml".as_ref(), &format!("{BASE}{reference}")).unwrap_err();
        assert!(
            refusal.0.contains("cannot refer to another file"),
            "{refusal}"
        );
    }
}

#[test]
fn mistakes_in_experiments_name_their_cause() {
    let cases = [
        (
            "sweep: {defaults.link.rate: [1Mbit, 5]}",
            "3:37: the rate 5 needs a unit",
        ),
        (
            "sweep: {defaults.link.rat: [1Mbit]}",
            "did you mean \"rate\"",
        ),
        ("sweep: {seed: [1, 1]}", "the value 1 is given twice"),
        (
            "sweep: {speed: 1..100, defaults.link.mtu: 600..700}",
            "over the limit of 1000 points",
        ),
        ("sweep: {seed: 1..99999999999}", "over the limit"),
        (
            "sweep: {'speed, routing': [[1, ecmp]]}",
            "routing is crossed with all else",
        ),
        ("speed: 500", "a link would really run at 50 Gbit/s"),
        ("speed: 0", "from 0.001 to 1000"),
        ("expect: [{time_below: 5}]", "needs a unit"),
        ("expect: [{routing: ecmp}]", "exactly one of"),
        (
            "expect: [{time_below: 5s, at: {speed: 2}}]",
            "unknown swept key",
        ),
        (
            "workload: {sort: {size: 1MB}, command: {run: ls}}",
            "one workload, not both",
        ),
        ("workload: {job: {size: 1MB, map_output: 0.1}}", "like 10%"),
        (
            "workload: {job: {size: 1MB, map_output: 10%, data: real}}",
            "can only be sorted",
        ),
        (
            "workload: {sort: {size: 1MB}, engine: {merge_at: 90%}}",
            "merge_at must be from",
        ),
        (
            "workload: {traffic: {pattern: incast, step: 2, size: 1MB}}",
            "only the pattern stride takes step",
        ),
        (
            "workload: {traffic: {pattern: incast}}",
            "either a size, or a time",
        ),
        ("workload: {jobs: []}", "1 to 10000 jobs"),
    ];
    for (addition, expected) in cases {
        let message = read(&format!("{BASE}{addition}\n")).unwrap_err();
        assert!(
            message.starts_with("lab.yaml:3:") && message.contains(expected),
            "{message}"
        );
    }
}

fn replay(trace: &str) -> Result<labfile::Lab, String> {
    let lab =
        format!("{BASE}workload: {{swim: {{trace: jobs.tsv, size_scale: 50%, time_scale: 10%}}}}");
    read_files(&[("lab.yaml", &lab), ("jobs.tsv", trace)], &[])
}

#[test]
fn a_trace_is_scaled_and_may_be_saved_in_any_usual_way() {
    let lab = replay(TRACE).unwrap();
    let facts: Vec<_> = lab
        .jobs()
        .iter()
        .map(|job| {
            (
                job.arrival.as_secs(),
                job.input,
                job.map_output,
                job.reducers,
            )
        })
        .collect();
    assert_eq!(
        facts,
        [
            (0, Bytes(2_500_000), Bytes(10_000_000), 2),
            (6, Bytes(15_000_000), Bytes(250_000), 0)
        ]
    );
    for variant in [
        format!("\u{feff}{TRACE}\n\n"),
        TRACE.replace('\n', " \r\n"),
        TRACE.replace('\t', "  "),
    ] {
        assert_eq!(replay(&variant).as_ref(), Ok(&lab));
    }
    assert!(
        replay(&TRACE.replace("30000000", "3,0"))
            .unwrap_err()
            .starts_with("jobs.tsv:2:1: \"3,0\" is not a number")
    );
}

#[test]
fn damaged_experiments_and_traces_are_refused_or_can_be_written() {
    let pieces = [
        "",
        "0",
        "9",
        "999999999999",
        "-",
        ".",
        "..",
        "\t",
        "\n",
        "%",
        "e99",
        "[",
        "é",
        "nan",
        ", ",
    ];
    let experiment = format!(
        "{RICH}sweep: {{speed: [1, 2], seed: 1..3}}\nexpect: [{{at: {{speed: 2}}, quicker_than: ecmp, by: 5%}}]"
    );
    let (mut rng, mut accepted) = (Seed(11).rng(), 0);
    for turn in 0..3000 {
        let mut text = if turn % 3 == 0 {
            TRACE.into()
        } else {
            experiment.clone()
        };
        let start = text.floor_char_boundary(rng.below(text.len()));
        let piece = *rng.pick(&pieces);
        text.replace_range(start..text.floor_char_boundary(start + rng.below(3)), piece);
        if let Ok(lab) = if turn % 3 == 0 {
            replay(&text)
        } else {
            read(&text)
        } {
            accepted += 1;
            assert_eq!(
                read(&lab_file(&lab)).map(|again| lab_file(&again)),
                Ok(lab_file(&lab)),
                "{text}"
            );
        }
    }
    assert!((100..2900).contains(&accepted), "{accepted}");
}
