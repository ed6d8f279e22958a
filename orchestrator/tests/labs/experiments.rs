//! Verdicts, sweeps, saved results and reports.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    a_lab_past_the_machine_is_untrusted_and_fits_at_a_lower_speed: [],
    a_run_whose_queue_is_removed_is_untrusted: [Program("tc")],
    a_killed_sweep_resumes_and_overwrites_nothing: [],
    shards_merge_into_a_report_that_outside_tools_read:
        [Program("chromium"), Program("/usr/bin/python3")],
    a_full_disk_is_an_error_that_loses_no_run: [Root],
}

/// Light enough for any machine.
const SWEEP: &str = "
topology: leafspine,2,2,1
defaults: {link: {rate: 10Mbit}}
workload: {sort: {size: 400kB, block: 100kB, data: sized}, engine: {map_rate: 1MB/s}}
sweep: {defaults.link.rate: [10Mbit, 5Mbit], routing: [default, ecmp], seed: 1..2}
";

fn a_lab_past_the_machine_is_untrusted_and_fits_at_a_lower_speed() {
    let bench = Bench::new();
    let hosts = 16 * std::thread::available_parallelism().unwrap().get().min(32);
    let traffic = "{pattern: stride, size: 20MB}";
    let lab = format!(
        "{{topology: 'single,{hosts}', defaults: {{link: {{rate: 10Gbit}}}}, \
         workload: {{traffic: {traffic}}}}}"
    );
    bench.write("lab.yaml", &lab);
    let outcome = bench.run("run lab.yaml --json");
    let run: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
    let fidelity = &run["fidelity"];
    assert!(
        outcome.code == 3
            && fidelity["verdict"] == "untrusted"
            && fidelity["evidence"][0]["text"].is_string(),
        "{outcome:#?}"
    );
    assert!(
        number(&fidelity["suggested_speed"]) < 0.5
            && fidelity["remedy"].as_str().unwrap().contains("--speed"),
        "{fidelity}"
    );

    let slowed = "run lab.yaml --speed 0.002 --set workload.traffic.size=3MB";
    assert_shaped_with_retries(hosts as f64 * 10e9 * GOODPUT, || {
        let mut attempts = (0..3).map(|_| bench.measure(slowed));
        let run = attempts
            .find(|run| run["fidelity"]["verdict"] == "trusted")
            .expect("no run was trusted");
        number(&run["bits_per_second"])
    });
}

fn a_run_whose_queue_is_removed_is_untrusted() {
    let bench = Bench::new();
    let event = "{at: 0, host: h1, command: tc qdisc del dev h1-eth0 root}";
    let lab = format!(
        "{{topology: single, defaults: {{link: {{rate: 2Mbit}}}}, \
         workload: {{traffic: {{pattern: stride, size: 1MB}}}}, events: [{event}]}}"
    );
    bench.write("lab.yaml", &lab);
    let fidelity = bench.measure("run lab.yaml")["fidelity"].take();
    assert_eq!(fidelity["verdict"], "untrusted");
    let evidence = fidelity["evidence"].to_string();
    assert!(
        evidence.contains("missing_queue") && evidence.contains("h1"),
        "{evidence}"
    );
}

/// The folder of each finished run under `out`, with the bytes of its `run.json`.
fn finished_runs(out: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut runs = BTreeMap::new();
    let Ok(entries) = fs::read_dir(out.join("runs")) else {
        return runs;
    };
    for entry in entries {
        let entry = entry.unwrap();
        let is_unfinished = entry.file_name().to_string_lossy().starts_with('.');
        if !is_unfinished {
            let result = fs::read(entry.path().join("run.json")).unwrap();
            runs.insert(entry.path(), result);
        }
    }
    runs
}

fn a_killed_sweep_resumes_and_overwrites_nothing() {
    let bench = Bench::new();
    bench.write("lab.yaml", SWEEP);
    let first = bench.start("compare lab.yaml --out out");
    eventually("three runs are saved", || {
        finished_runs(&bench.path("out")).len() >= 3
    });
    signal(first.id(), Signal::SIGKILL);
    Outcome::of(first);
    let before = finished_runs(&bench.path("out"));
    assert!(before.len() < 8);
    let summary = bench.measure("compare lab.yaml --out out");
    let after = finished_runs(&bench.path("out"));
    assert!(after.len() == 8 && summary["runs"].as_array().unwrap().len() == 8);
    assert!(before.iter().all(|(run, result)| after[run] == *result));

    bench
        .run("compare lab.yaml --out out --set workload.sort.size=500kB")
        .fails_with(2, "another experiment");
    bench
        .run("compare lab.yaml --out .")
        .fails_with(2, "in use for something else");
    fs::remove_file(bench.path("lab.yaml")).unwrap();
    let again = bench.measure("rerun out/runs/point2-ecmp-seed2");
    // Half of each map's output crosses the slower links.
    assert!(
        again["routing"] == "ecmp"
            && again["seed"] == 2
            && number(&again["job_seconds"]) > 0.1 + 0.1 * 8.0 / 5.0,
        "{again}"
    );
    assert_eq!(finished_runs(&bench.path("out")), after);
}

const READ_WITH_OUTSIDE_TOOLS: &str = "
import glob, pandas, xml.etree.ElementTree as xml
for table in glob.glob('one/runs/*/*.csv'):
    assert len(pandas.read_csv(table)) == len(pandas.read_json(table[:-3] + 'json')), table
assert pandas.read_csv(glob.glob('one/runs/*/transfers.csv')[0]).bytes.sum() == 400000
runs = pandas.read_csv('all/runs.csv')
assert len(runs) == 4 and all(text.startswith(chr(39) + '=') for text in runs['hosts.h1.start'])
print(len([xml.parse(plot) for plot in glob.glob('all/plots/*.svg')]), 'plots')
print(xml.parse('all/junit.xml').find('testsuite').get('failures'), 'failures')
";

fn mark_runs_trusted(out: &Path) {
    for (folder, result) in finished_runs(out) {
        let result = String::from_utf8(result).unwrap();
        let trusted = result.replace("\"untrusted\"", "\"trusted\"");
        fs::write(folder.join("run.json"), trusted).unwrap();
    }
}

/// The document that Chromium makes of a file in the bench's folder, with no network.
fn page_in_chromium(bench: &Bench, file: &str) -> String {
    let flags = "--headless --no-sandbox --disable-gpu --no-first-run \
                 --disable-background-networking --disable-component-update";
    let script = format!(
        "unshare --map-root-user --net chromium {flags} --user-data-dir=browser \
         --dump-dom file://$PWD/{file}"
    );
    bench.shell(&script).success()
}

fn shards_merge_into_a_report_that_outside_tools_read() {
    let bench = Bench::new();
    let values = r#"['=a </text><script>document.title="ran"</script>', '=b # & <img src=x>|']"#;
    let lab = SWEEP
        .replace(
            "defaults.link.rate: [10Mbit, 5Mbit]",
            &format!("hosts.h1.start: {values}"),
        )
        .replace("1..2", "[1]");
    bench.write(
        "lab.yaml",
        &(lab + "expect: [{routing: ecmp, time_below: 1ms}, {time_below: 1h}]"),
    );
    for (shard, out) in [("1/2", "one"), ("2/2", "two")] {
        let runs =
            bench.measure(&format!("compare lab.yaml --shard {shard} --out {out}"))["runs"].take();
        assert!(
            runs.as_array().unwrap().len() == 2
                && number(&runs[0]["point"]) == number(&runs[1]["point"]),
            "{runs}"
        );
    }
    assert_eq!(bench.run("report one").code, 3);
    bench.measure("run lab.yaml --set expect= --out other");
    bench
        .run("report one other")
        .fails_with(2, "are not of one experiment");

    // This is about the report, so it must not matter whether the machine was busy.
    mark_runs_trusted(&bench.path("one"));
    mark_runs_trusted(&bench.path("two"));
    let report = bench.run("report one two --out all");
    assert!(
        report.code == 1 && report.stdout.contains("FAILED  ecmp takes under 0.001 s"),
        "{report:#?}"
    );
    let python = bench
        .program("/usr/bin/python3")
        .args(["-c", READ_WITH_OUTSIDE_TOOLS])
        .spawn()
        .unwrap();
    assert_eq!(Outcome::of(python).success(), "15 plots\n2 failures\n");

    let page = page_in_chromium(&bench, "all/report.html");
    assert!(
        page.contains("<title>lab: testbed report</title>") && page.contains("&lt;script&gt;"),
        "{page}"
    );
    assert!(
        page.matches("<svg").count() == 15 && !page.contains("<script") && !page.contains("<img"),
        "{page}"
    );
}

fn a_full_disk_is_an_error_that_loses_no_run() {
    let bench = Bench::new();
    bench.write("lab.yaml", SWEEP);
    let script = "mkdir small && mount -t tmpfs -o size=200k none small; \
                  \"$0\" compare lab.yaml --out small/out; \
                  code=$?; ls -A small/out/runs; exit $code";
    let mut command = bench.program("unshare");
    command
        .args(["--mount", "sh", "-c", script])
        .arg(&bench.binary);
    let outcome = Outcome::of(command.spawn().unwrap());
    outcome.fails_with(1, "No space left on device");
    assert!(
        outcome.stdout.starts_with("point1-default-seed1\n")
            && !outcome.stdout.contains("unfinished"),
        "{outcome:#?}"
    );
}
