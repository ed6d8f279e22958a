//! Programs of the user's own: services, the three steps of a command, own files and private
//! folders.

use std::fs;

use serde_json::{Value, json};

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    services_start_in_order_and_are_listed: [Program("iperf3")],
    a_service_that_fails_to_start_ends_the_lab_with_its_log: [],
    a_service_that_dies_ends_the_run: [],
    only_the_run_is_timed_and_logs_are_saved: [],
    a_failed_setup_or_check_fails_the_run: [],
    commands_report_their_jobs: [],
    the_verdict_names_the_program_that_was_short_of_cpu: [],
    each_host_has_its_private_folders: [],
    private_folders_work_without_root: [Rootless],
    a_lab_without_its_framework_says_how_to_get_it: [Root],
}

fn services_start_in_order_and_are_listed() {
    let bench = Bench::with(
        "topology: single,3
files:
  bin/stamp: |
    #!/bin/sh
    echo $TESTBED_SERVICE >>order
services:
  last:
    hosts: [h3]
    after: [client]
    run: stamp; sleep 0.3; touch done; exec sleep 600
    ready: {command: test -e done}
  client:
    hosts: [h2, h3]
    after: [server]
    run: iperf3 -c h1 -p 5300 -n 1K; stamp; printf reg; sleep 0.2; echo istered; exec sleep 600
    ready: {log: registered}
  server: {hosts: [h1], run: sleep 0.3; stamp; exec iperf3 -s -p 5300, ready: {port: 5300}}",
    );
    let order = fs::read_to_string(bench.path("order")).unwrap();
    assert_eq!(order, "server\nclient\nclient\nlast\n");
    assert!(bench.path("done").exists());
    assert_eq!(
        bench.on("h2", "tail -1 $TESTBED_HOSTS"),
        "h3 10.0.0.3 rack1\n"
    );

    let services = &bench.json("status")["services"];
    assert_eq!(services.as_array().unwrap().len(), 4);
    assert!(services[0]["name"] == "server" && services[0]["running"] == true);
    assert!(number(&services[0]["ready_after_seconds"]) >= 0.3);

    // The lab has its own process IDs, so this finds no other iperf3.
    bench.on("h1", "kill -9 $(pidof iperf3)");
    eventually("the end is seen", || {
        bench.ok("status").contains("ENDED with code 137")
    });
}

fn a_service_that_fails_to_start_ends_the_lab_with_its_log() {
    let bench = Bench::new();
    for (service, complaint) in [
        (
            "{run: 'echo no luck; exit 3', ready: {port: 1}}",
            "on h1 ended with code 3",
        ),
        (
            "{run: 'echo no luck; sleep 9 &', ready: {port: 1}}",
            "stay in the foreground",
        ),
        (
            "{run: 'echo no luck; sleep 99', ready: {port: 1, timeout: 3s}}",
            "was not ready after 3s: nothing listened on port 1",
        ),
    ] {
        bench.write(
            "lab.yaml",
            &format!("{{hosts: [h1], services: {{store: {service}}}}}"),
        );
        let outcome = bench.run("up lab.yaml");
        outcome.fails_with(1, complaint);
        outcome.fails_with(1, "\n  > no luck");
        assert_eq!(bench.ok("ls").trim(), "no lab is up");
    }
}

fn a_service_that_dies_ends_the_run() {
    let bench = Bench::new();
    bench.write(
        "lab.yaml",
        "topology: single
services:
  store: {hosts: [h2], run: 'until [ -e go ]; do sleep 0.1; done; echo out of luck; exit 7'}
workload:
  command: {hosts: [h1], run: touch go; sleep 600}",
    );
    let complaint = "the service store on h2 ended with code 7\n  > out of luck";
    bench.run("run lab.yaml").fails_with(1, complaint);
}

fn only_the_run_is_timed_and_logs_are_saved() {
    let bench = Bench::new();
    bench.write(
        "lab.yaml",
        "topology: single
agents: spark
services:
  store: {hosts: [h2], run: echo serving; exec sleep 600}
workload:
  command:
    hosts: [h1]
    setup: sleep 3; echo input >$TESTBED_DISK/in
    run: sleep 0.3; cp $TESTBED_DISK/in $TESTBED_DISK/out
    check: sleep 3; cat $TESTBED_DISK/out",
    );
    let run = bench.measure("run lab.yaml --routing predictive --out out");
    assert!((0.3..3.0).contains(&number(&run["job_seconds"])), "{run}");
    assert!(run["check_passed"] == true && run["bytes_checked"].is_null());
    assert_eq!(run["prediction"]["announced_bytes"], 0);
    assert!(
        run["notes"]
            .to_string()
            .contains("the agents saw no shuffle")
    );

    let logs = bench.path("out/runs/point1-predictive-seed1/logs");
    let log = |name| fs::read_to_string(logs.join(name)).unwrap();
    assert_eq!(log("store@h2.log"), "serving\n");
    assert_eq!(log("h1.log"), "input\n");
}

fn a_failed_setup_or_check_fails_the_run() {
    let bench = Bench::new();
    let run_with = |step: &str| {
        let command = format!("{{run: touch ran, {step}: 'echo bad data; exit 4'}}");
        bench.write(
            "lab.yaml",
            &format!("{{hosts: [h1], workload: {{command: {command}}}}}"),
        );
        bench.run("run lab.yaml")
    };
    run_with("setup").fails_with(1, "the setup on h1 ended with code 4");
    assert!(!bench.path("ran").exists());

    let outcome = run_with("check");
    let fault = "WRONG OUTPUT: the check on h1 ended with code 4 after saying \"bad data\"";
    assert!(
        outcome.code == 1 && outcome.stdout.contains(fault),
        "{outcome:?}"
    );
}

fn commands_report_their_jobs() {
    let bench = Bench::new();
    let lab = "topology: single,3
measure: mean_job_seconds
workload:
  command:
    run: sleep 0.5; cat $TESTBED_HOST.json >$TESTBED_METRICS || true";
    bench.write("lab.yaml", lab);
    let no_jobs = "no command has listed any in $TESTBED_METRICS";
    bench.run("run lab.yaml").fails_with(1, no_jobs);

    let one_job = |arrival: f64, end: f64| {
        json!({"jobs": [{"arrival_seconds": arrival, "end_seconds": end}]}).to_string()
    };
    bench.write("h1.json", &one_job(0.3, 0.4));
    bench.write("h3.json", &one_job(0.0, 0.5));
    let (run, rows) = bench.run_and_save(lab, "");
    assert_eq!(run["mean_job_seconds"], 0.3);
    let jobs = rows("jobs");
    assert_eq!(jobs[0]["end_seconds"], 0.5);
    assert_eq!(jobs[1]["shuffled_bytes"], Value::Null);

    bench.write("h2.json", &one_job(0.4, 0.3));
    let fault = "$TESTBED_METRICS on h2, from the command: job 1: it ends before it arrives";
    bench.run("run lab.yaml").fails_with(1, fault);
}

fn the_verdict_names_the_program_that_was_short_of_cpu() {
    let bench = Bench::new();
    let lab = "topology: single
services:
  cruncher:
    hosts: [h2]
    run: for _ in $(seq $((4 * $(nproc)))); do sha256sum /dev/zero & done; wait
workload:
  command: {hosts: [h1], run: sleep 1}";
    let (run, _) = bench.run_and_save(lab, "");
    let fidelity = &run["fidelity"];
    assert_eq!(fidelity["verdict"], "untrusted");
    let text = "sha256sum in the service cruncher was short of CPU";
    assert!(fidelity["evidence"].to_string().contains(text), "{run}");
}

fn each_host_has_its_private_folders() {
    check_private_folders(&Bench::new());
}

fn private_folders_work_without_root() {
    check_private_folders(&Bench::rootless());
}

/// The bench's parent holds both the lab's own folder and the working folder, which stay in sight.
fn check_private_folders(bench: &Bench) {
    let parent = bench.path("..").canonicalize().unwrap();
    let own_file = parent.join("not-on-the-machine/name");
    let folders = format!(
        "[/var/log, {}, {}]",
        parent.display(),
        own_file.parent().unwrap().display()
    );
    let lab = format!("{{topology: 'single,3', hosts: {{h1..h2: {{private: {folders}}}}}}}");
    bench.up(&lab, "");

    let own_file = own_file.display();
    for host in ["h1", "h2"] {
        assert_eq!(bench.on(host, "ls /var/log"), "");
        bench.on(host, &format!("hostname | tee /var/log/name >{own_file}"));
    }
    assert_eq!(
        bench.on("h1", &format!("cat /var/log/name {own_file}")),
        "h1\nh1\n"
    );
    bench.on("h3", &format!("test ! -e /var/log/name -a ! -e {own_file}"));
    bench.on(
        "h1",
        "test -e $TESTBED_HOSTS -a -d $TESTBED_DISK -a -e $PWD/lab.yaml",
    );

    bench.write("absent.yaml", "hosts: {h1: {private: [/no/such/folder]}}");
    bench
        .run("up absent.yaml")
        .fails_with(2, "this machine has no such folder");
}

fn a_lab_without_its_framework_says_how_to_get_it() {
    let bench = Bench::new();
    let without_frameworks = |words| {
        let mut command = bench.command(words);
        command.env_remove("SPARK_HOME").env_remove("HADOOP_HOME");
        Outcome::of(command.spawn().unwrap())
    };
    let findings = without_frameworks("doctor").success();
    for (words, variable) in [("run spark", "SPARK_HOME"), ("up hadoop", "HADOOP_HOME")] {
        let outcome = without_frameworks(words);
        outcome.fails_with(1, variable);
        outcome.fails_with(1, "ci/frameworks");
        assert!(
            findings.contains(&format!("{variable} is not set")),
            "{findings}"
        );
    }
}
