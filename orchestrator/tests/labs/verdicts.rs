//! Runs of the user's own programs: the quiet ones count, the others do not, and `compare` makes up
//! for a machine that is too slow.

use std::fs;
use std::process::Child;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::Need::{Program, Root};
use crate::bench::{Bench, Outcome, eventually, number, signal};

crate::tests! {
    quiet_runs_of_every_kind_are_trusted: [Root],
    a_program_by_hand_is_a_disturbance_and_a_watcher_is_not: [Root, Program("ip"), Program("ss")],
    a_stopped_descendant_is_untrusted: [],
    a_child_killed_for_memory_is_untrusted: [Root],
    hosts_that_share_a_core_are_untrusted: [Program("taskset")],
    a_quota_around_the_lab_is_untrusted: [Root],
    a_stall_of_tcp_is_untrusted_at_a_high_speed: [Root],
    compare_slows_down_until_the_machine_keeps_up: [Root],
    runs_that_compute_end_up_at_one_speed: [Root],
    a_resume_makes_the_runs_that_fell_behind_again: [Root],
    a_cut_link_is_named_before_the_host_that_gave_up: [],
    a_policys_own_failure_is_the_one_reported: [Program("python3")],
}

/// Takes a fifth of a second of CPU or so, in one process.
const WORK: &str = "i=0; while [ $i -lt 200000 ]; do i=$((i + 1)); done";

fn command_lab(hosts: usize, line: &str) -> String {
    let line = Value::from(line);
    format!("topology: single,{hosts}\nworkload: {{command: {{run: {line}}}}}\n")
}

#[track_caller]
fn assert_untrusted(run: &Value, cause: &str) {
    assert_eq!(run["fidelity"]["verdict"], "untrusted", "{run:#}");
    assert_eq!(run["fidelity"]["evidence"][0]["cause"], cause, "{run:#}");
}

fn quiet_runs_of_every_kind_are_trusted() {
    let bench = Bench::new();
    let network = "topology: single\ndefaults: {link: {rate: 20Mbit}}";
    for workload in [
        "{sort: {size: 8MB, block: 1MB}}",
        "{traffic: {pattern: stride, for: 1s}}",
        "{command: {run: sleep 1}}",
        "{command: {hosts: [h1], run: seq 1000 | xargs -n1 true}}",
    ] {
        bench.run_trusted(&format!("{network}\nworkload: {workload}"), "");
    }
}

/// Starts a run that lasts until [`finish`].
fn start_waiting_run(bench: &Bench) -> Child {
    let line = "sh -c 'touch begun; until test -e over; do sleep 0.02; done'; true";
    bench.write("lab.yaml", &command_lab(1, line));
    let run = bench.start("run lab.yaml --json");
    eventually("the command has begun", || bench.path("begun").exists());
    run
}

fn finish(bench: &Bench, run: Child) -> Value {
    bench.write("over", "");
    serde_json::from_str(&Outcome::of(run).stdout).unwrap()
}

fn a_program_by_hand_is_a_disturbance_and_a_watcher_is_not() {
    for (line, is_disturbance) in [
        ("ip route add blackhole 10.0.0.9", true),
        ("sysctl -w net.ipv4.tcp_sack=0", true),
        ("ss -tin", false),
        ("ip -s link show", false),
    ] {
        let bench = Bench::new();
        let run = start_waiting_run(&bench);
        bench.ok(&format!("exec h1 -- {line}"));
        let run = finish(&bench, run);
        let evidence = run["fidelity"]["evidence"].to_string();
        assert_eq!(
            evidence.contains("changed_by_hand"),
            is_disturbance,
            "{line}"
        );
    }
}

fn children_of(pid: u32) -> Vec<u32> {
    let mut found = Vec::new();
    for thread in fs::read_dir(format!("/proc/{pid}/task")).unwrap() {
        let children = fs::read_to_string(thread.unwrap().path().join("children"));
        let children = children.unwrap_or_default();
        found.extend(
            children
                .split_whitespace()
                .map(|it| it.parse::<u32>().unwrap()),
        );
    }
    found
}

fn a_stopped_descendant_is_untrusted() {
    let bench = Bench::new();
    let run = start_waiting_run(&bench);
    let inner_shell = children_of(children_of(bench.supervisor())[0])[0];
    signal(inner_shell, Signal::SIGSTOP);
    std::thread::sleep(std::time::Duration::from_secs(1));
    signal(inner_shell, Signal::SIGCONT);
    assert_untrusted(&finish(&bench, run), "paused");
}

fn a_child_killed_for_memory_is_untrusted() {
    let more = "hosts: {h1: {memory: 30MB}}
services: {greedy: {run: 'tail /dev/zero; touch killed; sleep 60'}}";
    let lab = command_lab(1, "until test -e killed; do sleep 0.02; done") + more;
    assert_untrusted(&Bench::new().run_and_save(&lab, "").0, "out_of_memory");
}

fn hosts_that_share_a_core_are_untrusted() {
    let bench = Bench::new();
    bench.write("work", WORK);
    let (run, _) = bench.run_and_save(&command_lab(2, "taskset -c 0 sh work"), "");
    assert_untrusted(&run, "cpu");
}

/// The outer lab's host stands for a container with a quota.
fn a_quota_around_the_lab_is_untrusted() {
    let bench = Bench::with("{topology: single, hosts: {h1: {cpu: 30%}}}");
    bench.write("inner.yaml", &command_lab(1, WORK));
    let join = "echo $$ >$(find /sys/fs/cgroup -path '*/testbed-lab-*/host-h1-*/cgroup.procs')";
    let outcome = bench.shell(&format!("{join} && exec $0 run inner.yaml --json"));
    assert_untrusted(&serde_json::from_str(&outcome.stdout).unwrap(), "cpu");
}

fn a_stall_of_tcp_is_untrusted_at_a_high_speed() {
    let bench = Bench::new();
    let lab = "topology: leafspine,2,2,2
defaults: {link: {rate: 20Mbit}}
workload: {sort: {size: 8MB, block: 2MB, reducers: 4, data: sized}}";
    bench.write("lab.yaml", lab);
    let summary = bench.measure("compare lab.yaml --routing ecmp --repeat 16 --speed 8");
    for run in summary["runs"].as_array().unwrap() {
        // At speed 1 it takes about a second.
        let is_trusted = run["fidelity"]["verdict"] == "trusted";
        assert!(!is_trusted || number(&run["job_seconds"]) < 1.7, "{run:#}");
    }
}

const COMPARE: &str = "compare lab.yaml --routing default --repeat 2 --out out";

/// A lab whose hosts want twice the cores that there are.
fn bench_with_too_much_work() -> Bench {
    let bench = Bench::new();
    let hosts = 2 * std::thread::available_parallelism().unwrap().get();
    bench.write("lab.yaml", &command_lab(hosts, WORK));
    bench
}

fn compare_slows_down_until_the_machine_keeps_up() {
    let bench = bench_with_too_much_work();
    let outcome = bench.run(&format!("{COMPARE} --json"));
    assert!(outcome.stderr.contains("making it again at speed"));
    let summary: Value = serde_json::from_str(&outcome.success()).unwrap();
    let [first, second] = [0, 1].map(|index| &summary["runs"][index]);
    assert_eq!(first["discarded"][0]["speed"], 1.0);
    assert!(number(&second["speed"]) <= number(&first["speed"]));
    assert_ne!(second["discarded"][0]["speed"], 1.0);
    assert!(
        bench
            .path("out/discarded/point1-default-seed1-attempt1/run.json")
            .exists()
    );
    let page = fs::read_to_string(bench.path("out/report.html")).unwrap();
    assert!(page.contains("Discarded attempts"));
}

fn runs_that_compute_end_up_at_one_speed() {
    let hosts = 2 * std::thread::available_parallelism().unwrap().get();
    for (first_run, is_made_again) in [(WORK, true), ("sleep 1", false)] {
        let bench = Bench::new();
        // Only h1 is busy in the first run. All hosts are in the later ones.
        let line = format!(
            "if [ -e $TESTBED_FILES/crowd ]; then {WORK}; \
             elif [ $TESTBED_HOST = h1 ]; then {first_run}; fi"
        );
        let setup = "[ $TESTBED_HOST != h1 ] || mkdir ran || touch $TESTBED_FILES/crowd";
        let command = json!({"setup": setup, "run": line});
        let lab = format!("topology: single,{hosts}\nworkload: {{command: {command}}}");
        bench.write("lab.yaml", &lab);
        let summary = bench.json(COMPARE);
        let [first, second] = [0, 1].map(|index| &summary["runs"][index]);
        assert!(number(&second["speed"]) < 1.0, "{summary:#}");
        assert_eq!(
            first["speed"] == second["speed"],
            is_made_again,
            "{summary:#}"
        );
        assert_eq!(summary["means"][0]["counted_runs"], 2);
    }
}

fn a_resume_makes_the_runs_that_fell_behind_again() {
    let bench = bench_with_too_much_work();
    for flags in ["--retries 0", "--speed 1"] {
        assert_eq!(bench.run(&format!("{COMPARE} {flags}")).code, 3);
        assert!(!bench.path("out/discarded").exists());
    }
    assert_eq!(bench.json(COMPARE)["means"][0]["counted_runs"], 2);
    assert!(bench.run(COMPARE).stderr.contains("0 to go"));
}

fn a_cut_link_is_named_before_the_host_that_gave_up() {
    let bench = Bench::new();
    let lab = "topology: single,4
defaults: {link: {rate: 20Mbit}}
workload: {sort: {size: 16MB, block: 1MB}, engine: {patience: 4s}}
events: [{at: 0.2s, link: [h4, s1], state: down}]";
    bench.write("lab.yaml", lab);
    let cause = "h4 lost the rest of the lab when h4-s1 went down";
    bench.run("run lab.yaml").fails_with(1, cause);
}

fn a_policys_own_failure_is_the_one_reported() {
    let bench = Bench::new();
    let lab = "topology: leafspine,2,2,4
defaults: {link: {rate: 100Mbit}}
workload: {sort: {size: 8MB, block: 1MB, data: sized}}
routings: {mine: {script: /usr/bin/python3 policy.py}}";
    bench.write("lab.yaml", lab);
    for (action, cause, runs) in [
        ("1 / 0", "ZeroDivisionError", 12),
        ("time.sleep(60)", "did not answer", 1),
    ] {
        let policy = format!(
            "import sys, time\nfor line in sys.stdin:\n    if 'transfer' in line: {action}"
        );
        bench.write("policy.py", &policy);
        let slow_enough = "--set defaults.link.rate=3Mbit";
        let start = |_| bench.start(&format!("run lab.yaml --routing mine {slow_enough}"));
        for run in Vec::from_iter((0..runs).map(start)) {
            Outcome::of(run).fails_with(1, cause);
        }
    }
}
