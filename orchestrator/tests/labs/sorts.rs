//! Whole runs.

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    compare_verifies_every_routing_and_the_seed_fixes_the_data: [],
    predicted_paths_really_carry_the_shuffle: [],
    a_job_is_no_quicker_than_its_disks: [Root],
    an_ordinary_user_gets_paced_disks_and_is_told: [Rootless],
    a_dead_worker_ends_the_run_with_its_name: [Program("pkill")],
}

fn compare_verifies_every_routing_and_the_seed_fixes_the_data() {
    let bench = Bench::new();
    let job = "{size: 2000150B, block: 300kB, reducers: 9, replication: 3}";
    bench.write("lab.yaml", &format!("{{topology: 'leafspine,2,2,2', defaults: {{host: {{disk: {{size: 20MB}}}}}}, workload: {{sort: {job}}}}}"));
    let comparison = bench.json("compare lab.yaml --repeat 2");
    let runs = comparison["runs"].as_array().unwrap();
    let order: Vec<_> = runs
        .iter()
        .map(|run| format!("{} {}", run["routing"].as_str().unwrap(), run["seed"]))
        .collect();
    assert_eq!(
        order,
        ["default 1", "ecmp 1", "predictive 1", "default 2", "ecmp 2", "predictive 2"]
    );
    for run in runs {
        assert!(run["sorted"] == true && number(&run["job_seconds"]) > 0.0, "{run}");
        assert_eq!(run["checksum"] == runs[0]["checksum"], run["seed"] == 1);
        assert_eq!(run["prediction"].is_null(), run["routing"] != "predictive");
    }
}

fn predicted_paths_really_carry_the_shuffle() {
    let (bench, (rate, size)) = (Bench::new(), scaled((20, 24.0), (2, 6.0)));
    let job = format!("{{size: {size}MB, block: {}MB}}", size / 48.0);
    bench.write("lab.yaml", &format!("{{topology: 'leafspine,2,2,2', defaults: {{link: {{rate: {rate}Mbit}}}}, workload: {{sort: {job}}}}}"));
    let run = bench.json("run lab.yaml --routing predictive");
    let of = |key: &str| number(&run["prediction"][key]);
    assert!((0.49..0.51).contains(&(of("cross_rack_bytes") / size / 1e6)), "{run}");
    assert!(of("share_placed_in_advance") >= 0.5, "{run}");
    // The last rule of each flow may still be in place, and so uncounted, when the run ends.
    assert!(of("bytes_counted_by_rules") >= of("bytes_placed_in_advance") * 0.7, "{run}");
    // Each host receives three quarters of its quarter through its own link.
    assert!(number(&run["job_seconds"]) >= size * 8.0 * 3.0 / 16.0 / f64::from(rate), "{run}");
}

/// Two hosts on one disk write 4 MB of map output, then 8 MB of replicated output, at 6 MB/s.
fn sort_on_a_slow_disk(bench: &Bench) -> serde_json::Value {
    let lab = "{topology: single, disks: {raid: {write: 6MB/s}}, defaults: {host: {disk: raid}}, \
               workload: {sort: {size: 4MB, block: 1MB, replication: 2}}}";
    bench.write("lab.yaml", lab);
    let run = bench.json("run lab.yaml");
    assert!(run["sorted"] == true && number(&run["job_seconds"]) > 1.75, "{run}");
    run
}

fn a_job_is_no_quicker_than_its_disks() {
    assert_ne!(sort_on_a_slow_disk(&Bench::new())["mechanisms"]["disks"], "paced");
}

fn an_ordinary_user_gets_paced_disks_and_is_told() {
    let run = sort_on_a_slow_disk(&Bench::rootless());
    assert_eq!(run["mechanisms"]["disks"], "paced");
    assert!(run["notes"].to_string().contains("pace their own I/O"), "{run}");
}

fn a_dead_worker_ends_the_run_with_its_name() {
    let bench = Bench::new();
    // The lab has a PID namespace of its own, so this sees no other process of the machine.
    let lab = "{topology: single, defaults: {link: {rate: 1Mbit}}, workload: {sort: {size: 8MB}}, \
               events: [{at: 200ms, host: h1, command: 'pkill -KILL -f \"internal worke[r] .* 1$\"'}]}";
    bench.write("lab.yaml", lab);
    bench.run("run lab.yaml").fails_with(1, "the worker on h2");
}
