//! Services, hosts and switches that fail, partitions, and the engine that outlives them.

use serde_json::Value;

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    a_service_is_killed_paused_and_run_again: [],
    peers_hear_nothing_of_a_crash_and_the_disk_outlives_it: [Program("ping"), Program("python3")],
    a_partition_holds_across_routers_and_heals: [Program("ping")],
    a_partition_needs_no_root: [Rootless, Program("ping")],
    failures_as_events_leave_a_run_trusted: [],
    a_failure_by_hand_is_a_disturbance: [],
    a_sort_outlives_each_kind_of_failure: [],
    lost_data_is_named: [],
    speculation_overtakes_a_slow_disk: [],
    etcd_elects_another_leader: [Root, Program("etcd"), Program("etcdctl")],
}

/// The service notes each start, and has a child that ticks.
const TICKER: &str = "topology: single,3
services:
  first:
    hosts: h2
    run: sleep 0.1; echo first >>$TESTBED_DISK/starts; echo up; sleep 1000
    ready: {log: up}
  ticker:
    hosts: [h1, h2]
    after: first
    run: |
      echo ticker >>$TESTBED_DISK/starts
      while echo >>$TESTBED_DISK/ticks; do sleep 0.02; done & wait
";

fn is_ticking(bench: &Bench, host: &str) -> bool {
    let count = "wc -l <$TESTBED_DISK/ticks";
    let counts = bench.on(host, &format!("sleep 0.1; {count}; sleep 0.5; {count}"));
    let counts = Vec::from_iter(counts.lines());
    counts[0] != counts[1]
}

fn type_at_prompt(bench: &Bench, line: &str) {
    bench.shell(&format!("echo {line} | $0 shell")).success();
}

fn reaches(bench: &Bench, from: &str, to: &str) -> bool {
    let ping = bench.start_on(from, &format!("ping -c 1 -W {} {to}", scaled(0.3, 3.0)));
    Outcome::of(ping).code == 0
}

fn a_service_is_killed_paused_and_run_again() {
    let bench = Bench::with(TICKER);
    for verb in ["pause", "kill"] {
        bench.ok(&format!("service ticker {verb} h2"));
        assert!(!is_ticking(&bench, "h2") && is_ticking(&bench, "h1"));
        let status = bench.json("status");
        assert_eq!(status["services"][2]["running"], false, "{status}");
        type_at_prompt(&bench, "service ticker run");
        assert!(is_ticking(&bench, "h2"));
    }
    let starts = bench.on("h2", "cat $TESTBED_DISK/starts");
    assert_eq!(starts, "first\nticker\nticker\n");
    assert!(!bench.ok("status").contains("ended"));
    let elsewhere = bench.run("service ticker kill h3");
    elsewhere.fails_with(2, "runs on h1, h2, and not on h3");
}

const LISTENER: &str = "  listener: {hosts: h2, run: python3 -m http.server 80, ready: {port: 80}}";
const WAIT_FOR_PEER: &str = "python3 -uc \"
import socket, os, time
peer = socket.create_connection(('h2', 80))
open('connected', 'w')
while not os.path.exists('crashed'): time.sleep(0.02)
peer.settimeout(1.5)
try: print('heard', peer.recv(1))
except TimeoutError: print('silence')\"";

fn peers_hear_nothing_of_a_crash_and_the_disk_outlives_it() {
    let bench = Bench::with(&format!("{TICKER}{LISTENER}"));
    let peer = bench.start_on("h1", WAIT_FOR_PEER);
    eventually("a connection", || bench.path("connected").exists());
    bench.ok("host h2 down");
    bench.write("crashed", "");
    assert_eq!(Outcome::of(peer).success(), "silence\n");
    assert!(!reaches(&bench, "h1", "h2"));
    assert_eq!(bench.json("status")["hosts"][1]["up"], false);
    bench.run("exec h2 -- true").fails_with(2, "h2 is down");

    type_at_prompt(&bench, "host h2 up");
    eventually("h1 reaches h2", || reaches(&bench, "h1", "h2"));
    assert!(is_ticking(&bench, "h2"));
    let starts = bench.on("h2", "cat $TESTBED_DISK/starts");
    assert_eq!(starts, "first\nticker\nfirst\nticker\n");
}

fn check_partition(bench: &Bench) {
    type_at_prompt(bench, "partition h1,h2 h3");
    assert!(reaches(bench, "h1", "h2"));
    assert!(!reaches(bench, "h1", "h3") && !reaches(bench, "h3", "h2"));
    assert!(reaches(bench, "h4", "h1") && reaches(bench, "h4", "h3"));
    bench.ok("partition h1 h2..h3");
    assert!(!reaches(bench, "h1", "h2"));
    // ARP has been asking in vain, and asks again only after a second.
    eventually("h3 reaches h2", || reaches(bench, "h3", "h2"));
    assert_eq!(bench.json("status")["hosts"][2]["group"], 2);
    bench.ok("partition none");
    eventually("h1 reaches h2", || reaches(bench, "h1", "h2"));
    eventually("h1 reaches h3", || reaches(bench, "h1", "h3"));
    let twice = bench.run("partition h1,h2 h2");
    twice.fails_with(2, "h2 is in two groups");
}

fn a_partition_holds_across_routers_and_heals() {
    check_partition(&Bench::with(
        "hosts:
  h1: {ip: 10.0.1.1/24, gateway: 10.0.1.254}
  h2: {ip: 10.0.1.2/24, gateway: 10.0.1.254}
  h3: {ip: 10.0.2.3/24, gateway: 10.0.2.254}
  h4: {ip: 10.0.2.4/24, gateway: 10.0.2.254}
  r1: {router: true, ip: [10.0.1.254/24, 10.0.2.254/24]}
switches: [s1, s2]
links: [[h1..h2, s1], [h3..h4, s2], [r1, s1], [r1, s2]]",
    ));
}

fn a_partition_needs_no_root() {
    let bench = Bench::rootless();
    bench.up("topology: leafspine,2,2,2", "--routing ecmp");
    check_partition(&bench);
}

fn failures_as_events_leave_a_run_trusted() {
    let lab = format!(
        "{TICKER}workload: {{command: {{hosts: [h1, h3], run: sleep 2}}}}
events:
  - {{at: 0.2s, service: ticker, state: paused}}
  - {{at: 0.5s, service: ticker, host: h1, state: killed}}
  - {{at: 0.6s, service: ticker, state: running}}
  - {{at: 0.8s, host: [h2, h3], state: down}}
  - {{at: 1s, partition: [h1, h2]}}
  - {{at: 1.2s, host: h2, state: up}}
  - {{at: 1.4s, switch: s1, state: down}}"
    );
    let bench = Bench::new();
    bench.run_trusted(&lab, "");
    bench.measure("run lab.yaml --out saved");
    let plot = std::fs::read_to_string(bench.path("saved/plots/tasks-default.svg")).unwrap();
    assert!(plot.contains("0.8 s: h2, h3 crash") && plot.contains("wasted work"));

    let unexplained = lab.replace("& wait", "& sleep 1.5");
    bench.write("lab.yaml", &unexplained.replace("sleep 2", "sleep 30"));
    let run = bench.run("run lab.yaml");
    run.fails_with(1, "the service ticker on h");
}

fn a_failure_by_hand_is_a_disturbance() {
    let bench = Bench::new();
    let wait = "touch started; until [ -e done ]; do sleep 0.05; done";
    let workload = format!("workload: {{command: {{hosts: h1, run: '{wait}'}}}}");
    bench.write("lab.yaml", &format!("{TICKER}{workload}"));
    let run = bench.start("--json run lab.yaml");
    eventually("the command", || bench.path("started").exists());
    bench.ok("host h2 down");
    bench.write("done", "");
    let run: Value = serde_json::from_str(&Outcome::of(run).stdout).unwrap();
    assert_eq!(run["fidelity"]["verdict"], "untrusted");
    assert!(run["fidelity"].to_string().contains("by hand, h2 crashes"));
}

/// The shuffle lasts until about 0.8 s, and the replicas until about 1.8 s.
const SORT: &str = "topology: leafspine,3,2,2
defaults: {link: {rate: 20Mbit}}
workload:
  sort: {size: 9MB, block: 500kB, reducers: 6, replication: 3}
  engine: {input_copies: 3, host_timeout: 300ms, patience: 4s}
";

fn assert_same_output(run: &Value, other: &Value) {
    assert_eq!(run["sorted"], true, "{run}");
    assert_eq!(run["checksum"].as_str().unwrap(), other["checksum"]);
}

fn a_sort_outlives_each_kind_of_failure() {
    let bench = Bench::new();
    let (undisturbed, _) = bench.run_and_save(SORT, "");
    for (routing, events) in [
        ("ecmp", "{at: 0s, host: h4, state: down}"),
        ("predictive", "{at: 0.3s, host: h2, state: down}"),
        ("coflow", "{at: 1.2s, host: h5, state: down}"),
        (
            "predictive",
            "{at: 0.3s, host: h1, state: down}, {at: 0.35s, host: h1, state: up}",
        ),
        (
            "ecmp",
            "{at: 0.3s, partition: [h1..h5, h6]}, {at: 1s, partition: none}",
        ),
        ("ecmp", "{at: 0.3s, switch: leaf3, state: down}"),
        ("default", "{at: 0.3s, link: [h3, leaf2], state: down}"),
    ] {
        let lab = format!("{SORT}events: [{events}]");
        let (run, rows) = bench.run_and_save(&lab, &format!("--routing {routing}"));
        assert_same_output(&run, &undisturbed);
        let tasks = rows("tasks");
        assert!(tasks.iter().any(|row| row["attempt"] == 1), "{events}");
        let evidence = run["fidelity"]["evidence"].to_string();
        for cause in ["stray_traffic", "agent_ended", "paused", "changed_by_hand"] {
            assert!(!evidence.contains(cause), "{events}: {evidence}");
        }
    }
}

fn lost_data_is_named() {
    let bench = Bench::new();
    let crash = "events: [{at: 0.2s, host: h2, state: down}]";
    bench.write("lab.yaml", &format!("{SORT}{crash}"));
    let run = bench.run("run lab.yaml --set workload.engine.input_copies=1");
    run.fails_with(1, "of the input of job 1 is lost: it was only on h2");

    bench.write(
        "lab.yaml",
        "topology: single,3
workload:
  jobs: [{size: 1MB, reducers: 3, replication: 1},
    {at: 4s, size: 1MB, reducers: 1, input_hosts: h1}]
events: [{at: 3s, host: h2, state: down}]",
    );
    let run = bench.run("run lab.yaml");
    run.fails_with(1, "job1-reduce1 is lost: it was only on h2");
}

fn speculation_overtakes_a_slow_disk() {
    let lab = "topology: single,4
defaults: {host: {disk: {read: 50MB/s, write: 50MB/s}}}
hosts: {h2: {disk: {read: 1MB/s, write: 1MB/s}}}
workload:
  sort: {size: 8MB, block: 1MB, reducers: 4, replication: 1}
  engine: {input_copies: 2}";
    let bench = Bench::new();
    let (plain, _) = bench.run_and_save(lab, "");
    let (quick, rows) = bench.run_and_save(lab, "--set workload.engine.speculation=true");
    assert_same_output(&quick, &plain);
    assert!(number(&quick["job_seconds"]) < number(&plain["job_seconds"]) / 2.0);
    let tasks = rows("tasks");
    let mut on_slow_host = tasks.iter().filter(|row| row["host"] == "h2");
    assert!(on_slow_host.any(|row| row["wasted"] == true));
}

fn etcd_elects_another_leader() {
    let summary = Bench::new().measure("compare etcd --repeat 1 --retries 0 --set expect=");
    for run in summary["runs"].as_array().unwrap() {
        let metric = |name: &str| number(&run["metrics"][name]);
        let is_healthy = run["values"]["scenario"] == "healthy";
        assert_eq!(metric("elections") == 0.0, is_healthy, "{run}");
        assert!(is_healthy || metric("longest_gap") > 0.3, "{run}");
        assert!(metric("final_rate") > 0.0, "{run}");
    }
}
