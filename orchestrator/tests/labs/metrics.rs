//! What a user's own experiment gets: metrics, scenarios, a seed, a folder, a timeout, and `on`.

use std::fs;

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    numbers_of_commands_checks_and_services_are_compared: [],
    a_missing_or_bad_number_fails_the_run: [],
    a_command_past_its_timeout_fails_and_keeps_its_files: [],
    a_program_on_another_host_is_part_of_the_run: [],
    mpirun_needs_no_remote_shell: [Root, Program("mpirun")],
    redis_is_compared_by_its_own_latency: [Program("redis-server")],
}

fn numbers_of_commands_checks_and_services_are_compared() {
    let bench = Bench::new();
    let lab = r#"
topology: single,2
services:
  db: {hosts: h2, run: 'echo "{\"keys\": 7}" >$TESTBED_METRICS; sleep 60'}
workload:
  command:
    run: 'echo "{\"ops\": $TESTBED_SEED}" >$TESTBED_METRICS; hostname >$TESTBED_OUT/$TESTBED_HOST'
    check: 'echo "{\"errors\": 0}" >$TESTBED_METRICS'
metrics: {ops: {better: higher, combine: sum}, keys: {}, errors: {}}
measure: ops
scenarios: {two: {}, three: {topology: 'single,3'}}
"#;
    bench.write("lab.yaml", lab);
    let run = bench.measure("run lab.yaml --seed 5 --set scenario=three");
    let metrics = ["ops", "keys", "errors"].map(|name| number(&run["metrics"][name]));
    assert_eq!(metrics, [15.0, 7.0, 0.0]);

    let summary = bench.measure("compare lab.yaml --by scenario --repeat 2 --out out");
    let runs = summary["runs"].as_array().unwrap();
    let ops = Vec::from_iter(runs.iter().map(|run| number(&run["metrics"]["ops"])));
    assert_eq!(ops, [2.0, 3.0, 4.0, 6.0]);
    assert_eq!(summary["baseline"], "two");
    let saved = bench.path("out/runs/point2-default-seed1/out/h3");
    assert_eq!(fs::read_to_string(saved).unwrap(), "h3\n");
    let tasks = fs::read_to_string(bench.path("out/tables/tasks.csv")).unwrap();
    assert_eq!(tasks.lines().count(), 1 + 2 * (2 + 3));
    assert_eq!(
        bench.measure("report out --by routing")["baseline"],
        "default"
    );
}

fn a_missing_or_bad_number_fails_the_run() {
    let bench = Bench::new();
    let lab = "{topology: 'single,2', metrics: {ops: {combine: sum}}, \
               workload: {command: {run: 'cat $TESTBED_HOST >$TESTBED_METRICS'}}}";
    bench.write("lab.yaml", lab);
    bench.write("h1", r#"{"ops": 1}"#);
    for (of_h2, complaint) in [
        ("", "h2 has not written it"),
        (r#"{"ops": NaN}"#, "on h2, from the command: it has NaN"),
        (r#"{"ops": "fast"}"#, "which is not a number"),
    ] {
        bench.write("h2", of_h2);
        bench.run("run lab.yaml").fails_with(1, complaint);
    }
}

fn a_command_past_its_timeout_fails_and_keeps_its_files() {
    let bench = Bench::new();
    let command = "{run: 'cd $TESTBED_OUT; mkdir a; echo x >a/b; ln -s /etc c; sleep 60', \
                   hosts: h2, timeout: 500ms}";
    bench.write(
        "lab.yaml",
        &format!("{{topology: single, workload: {{command: {command}}}}}"),
    );
    let outcome = bench.run("run lab.yaml --out out");
    outcome.fails_with(1, "the command on h2 was still running after its timeout");
    let kept = bench.path("out/failures/point1-default-seed1/out");
    assert_eq!(fs::read_to_string(kept.join("a/b")).unwrap(), "x\n");
    assert!(!kept.join("c").exists());
}

fn a_program_on_another_host_is_part_of_the_run() {
    let lab = r#"
topology: single,3
hosts: {h1: {private: [/tmp]}}
workload: {command: {hosts: h1, run: try}}
files:
  bin/try: |
    #!/bin/sh -ex
    touch /tmp/only-on-h1
    [ "$(on h2 hostname)" = h2 ]
    on -x 10.0.0.3 'ip address | grep 10.0.0.3 && [ ! -e /tmp/only-on-h1 ]'
    on h2 exit 7 || [ $? = 7 ]
    sleep 0.5
"#;
    Bench::new().run_trusted(lab, "");
}

fn mpirun_needs_no_remote_shell() {
    let lab = "topology: single,3\nworkload: {command: {hosts: h1, timeout: 1min, run: \
               'mpirun --allow-run-as-root -H h1,h2,h3 hostname \
               | sort | xargs | grep \"h1 h2 h3\"'}}";
    let (run, _) = Bench::new().run_and_save(lab, "");
    let evidence = run["fidelity"]["evidence"].to_string();
    assert!(!evidence.contains("by_hand"), "{evidence}");
}

fn redis_is_compared_by_its_own_latency() {
    let bench = Bench::new();
    let latency = |scenario: &str| {
        let run = bench.measure(&format!(
            "run redis --set expect= --set scenario={scenario}"
        ));
        number(&run["metrics"]["latency"])
    };
    // The link has a round trip of 2 ms, and a queue of 60 ms.
    let quiet = latency("quiet");
    let busy = latency("busy");
    assert!(2.0 < quiet && 2.0 * quiet < busy, "{quiet} and {busy}");
}
