//! The measures of several jobs, from `run.json` to the answer, the expectations and the plots.

use std::fs;
use std::path::Path;

use testbed_results::expectations::Outcome;
use testbed_results::folder;
use testbed_results::forecast::{Forecast, RoutingForecast, SeedForecast};
use testbed_results::report::{PAGE, Report};
use testbed_results::{JobTimes, RunResult};
use testbed_units::Seed;

use crate::fixed_runs::{FixedRuns, SORT};

const MEAN: &str = "measure: mean_job_seconds";

/// Gives a run jobs that take these times, and arrive `gap_seconds` apart.
fn set_jobs(run: &mut RunResult, times: &[f64], gap_seconds: f64) {
    run.jobs.clear();
    run.job_seconds = 0.0;
    for (index, time) in times.iter().enumerate() {
        let arrival_seconds = index as f64 * gap_seconds;
        let end_seconds = arrival_seconds + time;
        run.jobs.push(JobTimes {
            arrival_seconds,
            end_seconds,
        });
        run.job_seconds = run.job_seconds.max(end_seconds);
    }
    *run = run.clone().with_derived_figures();
}

/// Two seeds, in which `ecmp` halves the mean of three jobs, and ends the last one 10% later.
fn ordered_jobs(lines: &[&str]) -> FixedRuns {
    let lines = [&[SORT], lines].concat();
    let mut fixed = FixedRuns::new(&lines, &[("default", &[0.0; 2]), ("ecmp", &[0.0; 2])]);
    for run in &mut fixed.runs {
        if run.routing == "default" {
            set_jobs(run, &[10.0, 9.0, 9.0], 0.0);
        } else {
            set_jobs(run, &[11.0, 1.0, 2.0], 0.0);
            run.retransmitted_packets = Some(40);
        }
    }
    fixed
}

/// Draws the report of a folder, with a model that predicts a last end at 12 s.
fn draw(out: &Path) {
    let saved = folder::merge(&[out.into()]).unwrap();
    let runs = saved.results();
    let forecaster = |_: &_, routings: &[String], _: &_, _| {
        let routings = routings.iter().map(|routing| RoutingForecast {
            routing: routing.clone(),
            job_seconds: 12.0,
            mean_job_seconds: 5.0,
            p95_job_seconds: 11.0,
            map_stage_seconds: 1.0,
            of_seeds: vec![SeedForecast {
                seed: Seed(1),
                job_seconds: 12.0,
                mean_job_seconds: 5.0,
                p95_job_seconds: 11.0,
                bound_seconds: 8.0,
            }],
        });
        Some(Forecast {
            routings: routings.collect(),
            bound_seconds: 8.0,
            shuffle_bound_seconds: 7.0,
            map_stage: None,
            ignored: Vec::new(),
        })
    };
    let mut report = Report::of(&saved.experiment, &runs);
    report.write(&saved, None, forecaster, out).unwrap();
}

fn read(out: &Path, name: &str) -> String {
    fs::read_to_string(out.join(name)).unwrap()
}

#[test]
fn the_percentile_is_by_nearest_rank_of_the_times_since_arrival() {
    let mut run = ordered_jobs(&[]).runs.remove(0);
    for (count, p95) in [(1, 1.0), (19, 19.0), (20, 19.0), (21, 20.0), (526, 500.0)] {
        let times: Vec<f64> = (1..=count).rev().map(f64::from).collect();
        set_jobs(&mut run, &times, 7.1);
        assert_eq!(run.p95_job_seconds, Some(p95), "{count}");
        assert_eq!(run.mean_job_seconds, Some(f64::from(count + 1) / 2.0));
    }
    set_jobs(&mut run, &[], 0.0);
    assert_eq!([run.mean_job_seconds, run.p95_job_seconds], [None; 2]);
}

#[test]
fn the_measure_chooses_the_winner() {
    assert_eq!(
        ordered_jobs(&[MEAN]).analysis().answer(),
        "On lab, ecmp has the best mean job time, 4.667 s: 50% below default; \
         its last job ends at 11.00 s, 10% above default."
    );
    assert_eq!(
        ordered_jobs(&[]).analysis().answer(),
        "On lab, default has the best time to the last job's end, 10.00 s: 9% below ecmp."
    );
    let by_p95 = ordered_jobs(&["measure: p95_job_seconds"])
        .analysis()
        .answer();
    assert!(
        by_p95.contains("default has the best p95 job time, 10.000 s"),
        "{by_p95}"
    );
}

#[test]
fn only_several_jobs_get_a_table_of_the_price_of_ordering() {
    let (_, rows) = ordered_jobs(&[MEAN]).analysis().jobs_table().unwrap();
    assert_eq!(
        rows[0],
        ["default", "9.333 s", "10.000 s", "10.00 s", "-", "-"]
    );
    let change = "+10.0% (+10.0 to +10.0)";
    assert_eq!(
        rows[1],
        ["ecmp", "4.667 s", "11.000 s", "11.00 s", "40", change]
    );
    let one_job = FixedRuns::new(&[SORT], &[("ecmp", &[1.0])]);
    assert_eq!(one_job.analysis().jobs_table(), None);
}

#[test]
fn an_expectation_follows_its_own_measure_or_else_the_labs() {
    for (claim, outcome, words) in [
        ("time_below: 5s", Outcome::Passed, "5 s in mean job time"),
        (
            "time_below: 5s, measure: p95_job_seconds",
            Outcome::Failed,
            "5 s in p95 job time",
        ),
        (
            "quicker_than: default, by: 40%",
            Outcome::Passed,
            "default in mean job time",
        ),
        (
            "no_slower_than: default, by: 5%, measure: job_seconds",
            Outcome::Failed,
            "the last job's end",
        ),
        (
            "retransmitted_packets_below: 41",
            Outcome::Passed,
            "under 41 packets",
        ),
        (
            "retransmitted_packets_below: 40",
            Outcome::Failed,
            "under 40 packets",
        ),
    ] {
        let expect = format!("expect: [{{routing: ecmp, {claim}}}]");
        let judgement = ordered_jobs(&[MEAN, &expect]).judgements().remove(0);
        assert_eq!(judgement.outcome, outcome, "{judgement:?}");
        assert!(judgement.expectation.ends_with(words), "{judgement:?}");
    }
    let uncounted = "expect: [{routing: default, retransmitted_packets_below: 1}]";
    assert_eq!(
        ordered_jobs(&[uncounted]).judgements()[0].outcome,
        Outcome::Failed
    );
}

#[test]
fn runs_that_were_saved_without_the_measures_get_them_in_every_file() {
    let mut fixed = ordered_jobs(&[MEAN]);
    for run in &mut fixed.runs {
        run.mean_job_seconds = None;
        run.p95_job_seconds = None;
    }
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path();
    fixed.save(out);
    draw(out);
    for name in [PAGE, "summary.md", "summary.json", "junit.xml"] {
        assert!(read(out, name).contains("4.667 s"), "{name}");
    }
    assert!(read(out, "summary.json").contains(r#""measure": "mean_job_seconds""#));
    assert!(read(out, "runs.csv").ends_with(",4.666667,11.0,40,,\n"));
    let table = read(out, "runs/point1-ecmp-seed1/jobs.csv");
    let start = "job,arrival_seconds,end_seconds,seconds,shuffled_bytes\n1,0.0,11.0,11.0,0\n";
    assert!(table.starts_with(start), "{table}");
}

#[test]
fn the_bound_is_drawn_only_beside_the_end_of_the_last_job() {
    for (line, has_bound) in [("measure: job_seconds", true), (MEAN, false)] {
        let out = tempfile::tempdir().unwrap();
        ordered_jobs(&[line]).save(out.path());
        draw(out.path());
        let plot = read(out.path(), "plots/routings.svg");
        assert_eq!(plot.contains("lower bound"), has_bound, "{line}");
        // In the table, the model's 12 s and the bound's 8 s are set beside the measured 10 s.
        let page = read(out.path(), PAGE);
        assert!(
            page.contains(">+20.0%<") && page.contains(">+25.0%<"),
            "{line}"
        );
    }
}

#[test]
fn another_measure_resumes_a_folder_but_does_not_merge_with_it() {
    let first = tempfile::tempdir().unwrap();
    let second = tempfile::tempdir().unwrap();
    let both = [first.path().into(), second.path().into()];
    ordered_jobs(&[]).save(first.path());
    ordered_jobs(&[MEAN]).save(second.path());
    let why = folder::merge(&both).err().unwrap();
    assert!(why.0.ends_with("their measures differ"), "{why}");

    let mut resumed = ordered_jobs(&[MEAN]);
    resumed.runs.clear();
    resumed.save(first.path());
    assert_eq!(folder::merge(&both).unwrap().runs.len(), 4);
}

#[test]
fn the_plots_of_a_whole_trace_are_small_and_span_its_decades() {
    let mut fixed = ordered_jobs(&[MEAN]);
    let mut times = vec![0.0];
    for job in 1..526 {
        times.push(f64::from(job * 37 % 100 + 1).powi(3) / 1e4);
    }
    for run in &mut fixed.runs {
        set_jobs(run, &times, 0.3);
    }
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path();
    fixed.save(out);
    draw(out);
    let distribution = read(out, "plots/job-times.svg");
    assert!(distribution.contains(">0.001<") && distribution.contains(">100<"));
    assert!(distribution.len() < 25_000, "{}", distribution.len());
    let timeline = read(out, "plots/jobs-ecmp.svg");
    assert!(timeline.contains(">500<"));
    assert!(timeline.len() < 15_000, "{}", timeline.len());
}

#[test]
fn the_models_error_is_in_the_measure_and_on_the_seeds_that_it_played() {
    let mut fixed = ordered_jobs(&[MEAN]);
    set_jobs(fixed.run("ecmp", 1), &[4.0, 4.0, 4.0], 0.0);
    set_jobs(fixed.run("ecmp", 2), &[90.0, 90.0, 90.0], 0.0);
    let out = tempfile::tempdir().unwrap();
    fixed.save(out.path());
    draw(out.path());
    let page = read(out.path(), PAGE);
    let is_row = |line: &&str| line.contains(">ecmp<") && line.contains(">mean job time<");
    let row = page.lines().find(is_row).unwrap();
    assert!(
        row.contains(">4.000 s<") && row.contains(">+25.0%<"),
        "{row}"
    );

    let changes = read(out.path(), "plots/job-changes.svg");
    assert!(changes.contains("time under default (s), logarithmic") && changes.contains(">16<"));
}
