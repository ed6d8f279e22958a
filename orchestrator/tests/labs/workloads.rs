//! The engine's phases, each kind of workload, and faults.

use std::collections::BTreeSet;
use std::time::Instant;

use serde_json::Value;

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    real_records_stay_sorted_through_every_spill_and_merge: [],
    a_batch_of_fetches_shares_one_connection: [],
    hadoops_waits_round_tasks_up_in_emulated_time: [],
    general_jobs_move_the_bytes_that_their_ratios_say: [],
    patterns_streams_and_commands_are_timed: [],
    fetches_outlast_an_outage_but_not_a_partition: [],
    a_frozen_worker_ends_the_run: [Program("pkill")],
}

fn bytes_where(rows: &[Value], conditions: &[(&str, Value)]) -> f64 {
    rows.iter()
        .filter(|row| conditions.iter().all(|(key, value)| row[key] == *value))
        .map(|row| number(&row["bytes"]))
        .sum()
}

fn real_records_stay_sorted_through_every_spill_and_merge() {
    let engine = "{sort_buffer: 100kB, merge_factor: 3, shuffle_buffer: 600kB, \
                  reduce_from_memory: false, remote_reads: true, rack_aware: true}";
    let mut traffic = Vec::new();
    for data in ["real", "sized"] {
        let sort = format!(
            "{{size: 12MB, block: 500kB, reducers: 5, skew: 1, replication: 3, \
             input_hosts: h1, data: {data}}}"
        );
        let lab = format!(
            "{{topology: dumbbell, defaults: {{host: {{disk: {{size: 200MB}}}}}}, \
             workload: {{sort: {sort}, engine: {engine}}}}}"
        );
        let (run, rows) = Bench::new().run_and_save(&lab, "");
        let sorted = if data == "real" { Some(true) } else { None };
        assert_eq!(run["sorted"].as_bool(), sorted, "{run}");
        assert_eq!(run["bytes_checked"], true, "{run}");
        let tasks = rows("tasks");
        let transfers = rows("transfers");
        let in_phase = |kind: &str, phase: &str| {
            bytes_where(&tasks, &[("kind", kind.into()), ("phase", phase.into())])
        };
        assert_eq!(
            [
                in_phase("map", "map"),
                in_phase("map", "spill"),
                in_phase("reduce", "reduce")
            ],
            [12e6; 3]
        );
        // Seven spills, and more runs than the factor, take more than one pass.
        assert!(in_phase("map", "merge") > 18e6 && in_phase("reduce", "merge") > 12e6);
        let hottest = bytes_where(&tasks, &[("phase", "shuffle".into()), ("index", 0.into())]);
        assert!((hottest / 12e6 - 60.0 / 137.0).abs() < 0.01, "{hottest}");
        assert!(bytes_where(&transfers, &[("purpose", "split".into())]) > 0.0);
        traffic.push(
            ["shuffle", "replica"]
                .map(|purpose| bytes_where(&transfers, &[("purpose", purpose.into())])),
        );
    }
    assert_eq!(traffic, [[12e6, 24e6]; 2]);
}

fn a_batch_of_fetches_shares_one_connection() {
    // Each of two reducers has six maps on the other host. The smaller buffer sends them to disk.
    for (engine, connections) in [("{}", 2), ("{fetch_batch: 4, shuffle_buffer: 300kB}", 4)] {
        let workload =
            format!("{{sort: {{size: 2400kB, block: 200kB}}, profile: spark, engine: {engine}}}");
        let lab = format!("{{topology: single, routing: coflow, workload: {workload}}}");
        let (run, rows) = Bench::new().run_and_save(&lab, "");
        assert_eq!(run["sorted"], true, "{run}");

        let mut remote = rows("transfers");
        remote.retain(|row| row["source"] != row["destination"]);
        assert_eq!(remote.len(), 12);
        let client_of = |row: &Value| format!("{} {}", row["destination"], row["destination_port"]);
        let clients: BTreeSet<String> = remote.iter().map(client_of).collect();
        assert_eq!(clients.len(), connections);
    }
}

fn hadoops_waits_round_tasks_up_in_emulated_time() {
    let job = "sort: {size: 4MB, block: 1MB, data: sized}, profile: hadoop1";
    // Each of four waves is 1 s of start-up and 3 s of the reporter's sleep, and then perhaps
    // waits for a heartbeat.
    for (out_of_band, least) in [(false, 24.0), (true, 16.0)] {
        let engine = format!("{{map_slots: 1, stop_after_maps: true, out_of_band: {out_of_band}}}");
        let start = Instant::now();
        let (run, rows) = Bench::new().run_and_save(
            &format!("{{hosts: h1, workload: {{{job}, engine: {engine}}}}}"),
            "--speed 20",
        );
        assert!(
            (least..least * 1.4).contains(&number(&run["job_seconds"]))
                && start.elapsed().as_secs_f64() < least,
            "{run}"
        );
        let tasks = rows("tasks");
        let waits = tasks
            .iter()
            .filter(|row| row["phase"] == "init" || row["phase"] == "shutdown");
        assert_eq!(waits.count(), 8);
        for key in ["sorted", "bytes_checked"] {
            assert_eq!(run.get(key), Some(&Value::Null), "{run}");
        }
    }
}

fn general_jobs_move_the_bytes_that_their_ratios_say() {
    let jobs = "[{size: 8MB, block: 1MB, map_output: 1%, reducers: 1, replication: 2}, \
                {at: 500ms, size: 1MB, block: 300kB, map_output: 500%, \
                reduce_output: 10%, replication: 2}, \
                {at: 1s, size: 2MB, block: 1MB, reducers: 0, map_output: 150%, replication: 3}, \
                {size: 1MB, map_output: 0}]";
    let (run, rows) = Bench::new().run_and_save(
        &format!("{{topology: dumbbell, workload: {{jobs: {jobs}}}}}"),
        "--routing predictive",
    );
    let transfers = rows("transfers");
    let moved = |job: i32| {
        ["shuffle", "replica"].map(|purpose| {
            bytes_where(
                &transfers,
                &[("job", job.into()), ("purpose", purpose.into())],
            )
        })
    };
    assert_eq!(
        [1, 2, 3, 4].map(moved),
        [[8e4, 8e4], [0.0, 0.0], [5e6, 5e5], [0.0, 6e6]]
    );
    let jobs = rows("jobs");
    let total_seconds: f64 = jobs.iter().map(|job| number(&job["seconds"])).sum();
    assert!((number(&run["mean_job_seconds"]) - total_seconds / 4.0).abs() < 1e-5);
    assert!(run["retransmitted_packets"].is_u64(), "{run}");
    // Some of the third job's 5 MB stay on their hosts.
    assert!((1.0..5e6).contains(&number(&jobs[2]["shuffled_bytes"])));
    assert!(
        run["bytes_checked"] == true
            && run["sorted"].is_null()
            && number(&run["jobs"][3]["end_seconds"]) > 1.0,
        "{run}"
    );
}

fn patterns_streams_and_commands_are_timed() {
    let lab = |workload: &str| {
        let disk = "{read: 20MB/s, write: 10MB/s, startup: 100ms, slowdown: 50%}";
        format!(
            "{{topology: 'single,4', defaults: {{link: {{rate: 20Mbit}}}}, \
             hosts: {{h1: {{disk: {disk}}}}}, workload: {{{workload}}}}}"
        )
    };
    let bench = Bench::new();
    assert_shaped_with_retries(20e6 * GOODPUT, || {
        let (run, rows) =
            bench.run_and_save(&lab("traffic: {pattern: incast, to: h2, size: 1MB}"), "");
        assert_eq!(
            bytes_where(&rows("transfers"), &[("destination", "h2".into())]),
            3e6
        );
        number(&run["bits_per_second"])
    });

    // The throttle's burst would let all of this through at once.
    let (run, _) = bench.run_and_save(&lab("streams: {direction: read, size: 1MB, hosts: h1}"), "");
    assert!(number(&run["job_seconds"]) >= 0.15, "{run}");
    let writes = lab("streams: {direction: write, count: 3, size: 10MB, hosts: h1}");
    assert_shaped_with_retries(80e6 / 2.0, || {
        let (run, _) = bench.run_and_save(&writes, "--speed 5");
        number(&run["bits_per_second"])
    });

    let (run, rows) = bench.run_and_save(
        &lab("command: {run: 'sleep 0.3; touch ran-on-$TESTBED_HOST', hosts: [h2, h4]}"),
        "",
    );
    assert!(
        number(&run["job_seconds"]) >= 0.3 && rows("tasks").len() == 2,
        "{run}"
    );
    assert_eq!(
        ["h2", "h3", "h4"].map(|host| bench.path(&format!("ran-on-{host}")).exists()),
        [true, false, true]
    );
    bench.write("lab.yaml", &lab("command: {run: exit 7, hosts: h3}"));
    bench
        .run("run lab.yaml")
        .fails_with(1, "the command on h3 ended with code 7");
}

fn with_events(events: &str) -> String {
    let workload = "{sort: {size: 4MB, block: 1MB, replication: 2}, engine: {patience: 4s}}";
    format!(
        "{{topology: dumbbell, defaults: {{link: {{rate: 20Mbit}}}}, \
         workload: {workload}, events: [{events}]}}"
    )
}

fn fetches_outlast_an_outage_but_not_a_partition() {
    let bench = Bench::new();
    let cut = "{at: 250ms, link: [s1, s2], state: down}";
    let (run, rows) = bench.run_and_save(
        &with_events(&format!("{cut}, {{at: 2900ms, link: [s1, s2], state: up}}")),
        "",
    );
    assert!(
        run["sorted"] == true
            && rows("transfers")
                .iter()
                .any(|row| number(&row["retries"]) > 0.0),
        "{run}"
    );
    bench.write("lab.yaml", &with_events(cut));
    bench
        .run("run lab.yaml")
        .fails_with(1, "lost the rest of the lab when s1-s2 went down");
}

fn a_frozen_worker_ends_the_run() {
    let bench = Bench::new();
    bench.write(
        "lab.yaml",
        &with_events("{at: 0s, host: h1, command: 'pkill -STOP -f \"internal worke[r]\"'}"),
    );
    bench
        .run("run lab.yaml")
        .fails_with(1, "it has been silent for");
}
