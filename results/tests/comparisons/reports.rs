//! What the page of a report opens with, and what its plots say.

use std::fs;
use std::path::Path;

use tempfile::TempDir;
use testbed_results::folder;
use testbed_results::report::{PAGE, Report};

use crate::fixed_runs::{FixedRuns, SORT, TWO_POINTS};

fn write_report(results: &Path, out: &Path) {
    let saved = folder::merge(&[results.into()]).unwrap();
    let runs = saved.results();
    let no_forecast = |_: &_, _: &_, _: &_, _| None;
    let mut report = Report::of(&saved.experiment, &runs);
    report.write(&saved, None, no_forecast, out).unwrap();
}

fn reported(fixed: &FixedRuns) -> TempDir {
    let out = tempfile::tempdir().unwrap();
    fixed.save(out.path());
    write_report(out.path(), out.path());
    out
}

fn read(folder: &TempDir, name: &str) -> String {
    fs::read_to_string(folder.path().join(name)).unwrap()
}

#[test]
fn the_report_opens_with_what_went_wrong() {
    let rows: [(&str, &[f64]); 2] = [("default", &[10.0; 3]), ("ecmp", &[8.0; 3])];
    let mut fixed = FixedRuns::new(
        &[SORT, "expect: [{routing: default, time_below: 1s}]"],
        &rows,
    );
    let complete = reported(&fixed);
    let first_problem = "What went wrong</h2><ul><li>An expectation failed: default takes under 1";
    assert!(read(&complete, PAGE).contains(first_problem));

    fixed.experiment.manifest.shards = Some(3);
    fixed.runs.retain(|run| run.seed.0 == 2);
    fixed.run("ecmp", 2).fault = Some("keys are out of order".into());
    let out = reported(&fixed);

    for name in [PAGE, "summary.md", "summary.json"] {
        let text = read(&out, name);
        let (opening, _) = text.split_once("On lab,").unwrap();
        for problem in [
            "A run had a wrong output (ecmp, seed 2): keys are out of order",
            "ecmp has no run that counts",
            "4 not made yet (shards 1, 3 of 3)",
        ] {
            assert!(
                opening.contains(problem),
                "{name} lacks {problem}: {opening}"
            );
        }
    }
    let sound = reported(&FixedRuns::new(&[SORT], &rows));
    assert!(!read(&sound, PAGE).contains("What went wrong"));
}

#[test]
fn the_answer_counts_all_points_and_names_a_routing_without_a_result() {
    let rows: [(&str, &[f64]); 4] = [
        ("default", &[10.0]),
        ("ecmp", &[8.0]),
        ("default", &[10.0]),
        ("ecmp", &[8.0]),
    ];
    let mut fixed = FixedRuns::new(&[SORT, TWO_POINTS], &rows);
    fixed.run("ecmp", 1).fault = Some("wrong".into());
    let answer = fixed.analysis().answer();
    assert!(
        answer.contains("ecmp beats default at 1 of 2 points"),
        "{answer}"
    );
    assert!(answer.contains("could not be compared at 1"), "{answer}");
    assert!(
        answer.contains("ecmp has no run that counts at 1 of 2 points"),
        "{answer}"
    );
}

#[test]
fn keys_that_are_swept_together_are_in_labels_tables_and_plots() {
    let sweep =
        "sweep: {'defaults.link.rate, defaults.link.delay': [[10Mbit, 1ms], [20Mbit, 2ms]]}";
    let fixed = FixedRuns::new(&[SORT, sweep], &[("ecmp", &[2.0]), ("ecmp", &[1.0])]);
    assert_eq!(fixed.experiment.manifest.label(2), "rate=20Mbit, delay=2ms");
    let out = reported(&fixed);
    assert!(read(&out, "summary.md").contains("| 20Mbit | 2ms | ecmp |"));
    assert!(read(&out, "runs.csv").trim_end().ends_with(",2ms"));
    let plot = read(&out, "plots/sweep-1.svg");
    for text in [
        ">Job time by rate / delay<",
        ">20Mbit / 2ms<",
        ">Job time (s)<",
        ">lab, ecmp routing",
    ] {
        assert!(plot.contains(text), "{text}");
    }
}

#[test]
fn charts_that_the_page_leaves_out_are_saved_and_named() {
    let sweep = "sweep: {defaults.link.rate: [1Mbit, 2Mbit], workload.sort.reducers: 1..13}";
    let out = reported(&FixedRuns::new(&[SORT, sweep], &[("ecmp", &[1.0])]));
    assert!(read(&out, PAGE).contains("12 of the sweep's 13 charts"));
    assert!(read(&out, "plots/sweep-13.svg").contains("reducers=13"));
}

#[test]
fn an_interval_beyond_the_axis_is_marked() {
    let is_marked = |times: &[f64]| {
        let out = reported(&FixedRuns::new(&[SORT], &[("ecmp", times)]));
        read(&out, "plots/routings.svg").contains("interval goes beyond the axis")
    };
    assert!(is_marked(&[1.0, 3.0]));
    assert!(!is_marked(&[2.0, 2.01]));
}

#[test]
fn a_routing_has_one_colour_whatever_it_is_compared_with() {
    const ORANGE: &str = "#e69f00";
    let has_orange = |routings: &[&str]| {
        let rows: Vec<(&str, &[f64])> = routings.iter().map(|&name| (name, &[1.0][..])).collect();
        read(
            &reported(&FixedRuns::new(&[SORT], &rows)),
            "plots/routings.svg",
        )
        .contains(ORANGE)
    };
    assert!(has_orange(&["ecmp"]));
    assert!(has_orange(&["default", "predictive", "ecmp"]));
    assert!(!has_orange(&["default", "predictive"]));
}

#[test]
fn plots_of_an_earlier_report_go_and_the_users_files_stay() {
    let out = tempfile::tempdir().unwrap();
    let plot = |name: &str| out.path().join("plots").join(name);
    let first = FixedRuns::new(&[SORT, TWO_POINTS], &[("ecmp", &[2.0]), ("ecmp", &[1.0])]);
    write_report(reported(&first).path(), out.path());
    fs::copy(plot("tasks-ecmp.svg"), plot("tasks-ecmp-final.svg")).unwrap();
    assert!(plot("sweep-1.svg").exists());

    let second = FixedRuns::new(&[SORT], &[("default", &[2.0])]);
    write_report(reported(&second).path(), out.path());
    assert!(!plot("sweep-1.svg").exists());
    assert!(!plot("tasks-ecmp.svg").exists());
    assert!(plot("tasks-default.svg").exists());
    assert!(plot("tasks-ecmp-final.svg").exists());
}

#[test]
fn an_expectation_is_one_problem_however_often_it_fails_or_is_undecided() {
    let sweep = "sweep: {workload.sort.reducers: 1..4}";
    let lines = [SORT, sweep, "expect: [{time_below: 1s}]"];
    let mut fixed = FixedRuns::new(&lines, &[("ecmp", &[2.0, 2.0][..]); 4]);
    fixed.runs.pop();
    let summary = read(&reported(&fixed), "summary.md");
    assert_eq!(summary.matches("An expectation failed").count(), 1);
    assert!(
        summary.contains("one of 3 such cases, out of 4"),
        "{summary}"
    );
    assert!(summary.contains("An expectation is undecided: ecmp takes under 1 s at reducers=4"));
}

#[test]
fn a_sweeps_line_stops_at_a_point_without_a_result_and_its_axis_names_its_scale() {
    let sweep = "sweep: {defaults.link.rate: [1Mbit, 10Mbit, 100Mbit]}";
    let mut fixed = FixedRuns::new(&[SORT, sweep], &[("ecmp", &[2.0][..]); 3]);
    fixed.runs.remove(1);
    let plot = read(&reported(&fixed), "plots/sweep-1.svg");
    assert_eq!(plot.matches("<polyline").count(), 2);
    assert!(plot.contains(">rate, logarithmic<"));
}

#[test]
fn the_charts_of_a_sweep_share_their_scale_and_keep_close_labels() {
    let sweep =
        "sweep: {defaults.link.rate: [10Mbit, 10.1Mbit, 90Mbit], workload.sort.reducers: [1, 2]}";
    let mut rows = [("ecmp", &[2.0][..]); 6];
    rows[5] = ("ecmp", &[60.0]);
    let out = reported(&FixedRuns::new(&[SORT, sweep], &rows));
    for name in ["plots/sweep-1.svg", "plots/sweep-2.svg"] {
        let plot = read(&out, name);
        assert!(
            plot.contains(">60<") && plot.contains(">10.1Mbit<"),
            "{name}"
        );
    }
}
