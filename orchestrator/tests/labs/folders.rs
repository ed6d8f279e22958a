//! A folder of results keeps apart what does not belong together, and hides no failure.

use std::fs;

use nix::sys::signal::Signal;

use crate::bench::*;

crate::tests! {
    an_edited_script_is_refused_and_a_written_file_is_not: [],
    an_edited_trace_is_refused: [],
    rerun_shows_and_uses_the_saved_script: [],
    a_failed_run_is_reported_until_a_resume_makes_it: [],
    an_interrupt_is_no_failure: [],
    a_damaged_run_is_named_and_made_again: [],
    two_compares_in_one_folder_make_each_run_once: [],
}

const COMPARE: &str = "compare lab.yaml --routing default --repeat 2 --out out";

/// A bench whose lab runs `script` on one host, with the argument `trail`.
fn bench_with_script(script: &str) -> Bench {
    let bench = Bench::new();
    bench.write(
        "lab.yaml",
        "{topology: single, workload: {command: {run: sh job.sh trail, hosts: [h1]}}}",
    );
    bench.write("job.sh", script);
    bench
}

fn read(bench: &Bench, name: &str) -> String {
    fs::read_to_string(bench.path(name)).unwrap()
}

fn an_edited_script_is_refused_and_a_written_file_is_not() {
    let bench = bench_with_script("echo ran >> $1");
    bench.write("trail", "");
    bench.measure(&format!("{COMPARE} --shard 1/2"));
    bench.measure(COMPARE);
    assert_eq!(read(&bench, "trail"), "ran\nran\n");

    bench.write("job.sh", "echo edited >> $1");
    bench.run(COMPARE).fails_with(2, "job.sh");
    bench.measure(&format!("{COMPARE}2 --shard 2/2"));
    bench.run("report out out2").fails_with(2, "job.sh");
}

fn an_edited_trace_is_refused() {
    let bench = Bench::new();
    bench.write(
        "lab.yaml",
        "{topology: single, workload: {swim: {trace: jobs.tsv}}}",
    );
    bench.write("jobs.tsv", "job0\t0\t0\t100000\t100000\t100000\n");
    bench.measure(COMPARE);
    bench.write("jobs.tsv", "job0\t0\t0\t200000\t100000\t100000\n");
    bench.run(COMPARE).fails_with(2, "another experiment");
}

fn rerun_shows_and_uses_the_saved_script() {
    let bench = bench_with_script("true as saved");
    bench.measure(COMPARE);
    bench.write("job.sh", "exit 1");
    for folder in ["out", "out/runs/point1-default-seed1"] {
        let outcome = bench.run(&format!("rerun {folder}"));
        assert!([0, 3].contains(&outcome.code), "{outcome:#?}");
        for text in ["workload: sh job.sh trail", "| true as saved"] {
            assert!(outcome.stderr.contains(text), "{outcome:#?}");
        }
    }
}

fn a_failed_run_is_reported_until_a_resume_makes_it() {
    let bench = Bench::new();
    bench.write(
        "lab.yaml",
        "{topology: single, routings: {mine: {controller: exit 7}}, \
         workload: {command: {run: 'true'}}}",
    );
    assert_eq!(bench.run("run lab.yaml --routing mine --out first").code, 1);
    assert!(read(&bench, "first/junit.xml").contains("failures=\"1\""));
    let report = bench.run("report first");
    assert!(
        report.code == 1 && report.stdout.starts_with("FAILED  mine, seed 1: "),
        "{report:#?}"
    );

    let bench = bench_with_script("test -e mended || kill -9 $$");
    assert_eq!(bench.run(COMPARE).code, 1);
    assert_eq!(bench.run("report out").code, 1);
    bench.write("mended", "");
    bench.measure(COMPARE);
    assert_eq!(bench.json("report out")["failures"], serde_json::json!([]));
}

fn an_interrupt_is_no_failure() {
    let bench = bench_with_script("touch begun; sleep 60");
    let compare = bench.start(COMPARE);
    eventually("the command has begun", || bench.path("begun").exists());
    signal(compare.id(), Signal::SIGINT);
    assert_eq!(Outcome::of(compare).code, 130);
    assert!(bench.ok("report out").contains("2 not made yet"));
}

fn a_damaged_run_is_named_and_made_again() {
    let bench = bench_with_script("true");
    bench.measure(COMPARE);
    let run = "out/runs/point1-default-seed2";
    bench.write(&format!("{run}/run.json"), "{");
    let report = bench.run("report out");
    assert!(
        report.code == 1 && report.stdout.contains(&format!("delete {run}")),
        "{report:#?}"
    );
    bench.run(COMPARE).fails_with(2, &format!("delete {run}"));

    fs::remove_dir_all(bench.path(run)).unwrap();
    bench.measure(COMPARE);
    assert_eq!(bench.json("report out")["missing_runs"], 0);
}

fn two_compares_in_one_folder_make_each_run_once() {
    let bench = bench_with_script("echo ran >> made; sleep 0.5");
    for compare in [bench.start(COMPARE), bench.start(COMPARE)] {
        let outcome = Outcome::of(compare);
        assert!([0, 3].contains(&outcome.code), "{outcome:#?}");
    }
    assert_eq!(read(&bench, "made"), "ran\nran\n");
}
