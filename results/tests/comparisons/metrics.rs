//! Metrics of the user's own, and comparisons along something else than the routing.

use std::fs;

use testbed_results::expectations::Outcome;
use testbed_results::folder;
use testbed_results::report::Report;

use crate::fixed_runs::FixedRuns;

const OWN: &str = "workload: {command: {run: load}}\n\
                   metrics: {ops: {unit: ops/s, better: higher}}\n\
                   measure: ops\n\
                   scenarios: {healthy: {}, slow: {speed: 0.5}}\n\
                   by: scenario";

fn by_scenario(more: &str, of_slow: &[f64]) -> FixedRuns {
    let rows = [("ecmp", &[27.0, 28.0, 26.0][..]), ("ecmp", of_slow)];
    FixedRuns::new(&[OWN, more], &rows)
}

#[test]
fn scenarios_are_ranked_by_the_users_metric() {
    let fixed = by_scenario("", &[8.1, 8.4, 7.8]);
    let analysis = fixed.analysis();
    assert_eq!(
        analysis.answer(),
        "On lab, healthy has the highest ops, 27 ops/s: 233% above slow."
    );
    let (headings, rows) = analysis.table();
    assert_eq!(headings.last().unwrap(), "against healthy");
    assert_eq!(rows[1][..3], ["slow", "ecmp", "8.1 ops/s"]);
    assert!(rows[1][5].starts_with("-70.0%"), "{rows:?}");
}

#[test]
fn expectations_follow_the_metric_and_the_scenario() {
    let expect = "expect: [{metric: ops, above: 20}, {better_than: slow, by: 50%}, \
                  {no_worse_than: healthy, by: 10%}]";
    let judgements = by_scenario(expect, &[8.1, 8.4, 7.8]).judgements();
    let found = judgements
        .iter()
        .map(|it| (it.expectation.as_str(), it.outcome));
    assert_eq!(
        Vec::from_iter(found),
        [
            ("healthy has ops over 20 ops/s", Outcome::Passed),
            ("slow has ops over 20 ops/s", Outcome::Failed),
            (
                "healthy is at least 50% better than slow in ops",
                Outcome::Passed
            ),
            (
                "slow is at most 10% worse than healthy in ops",
                Outcome::Failed
            ),
        ]
    );
}

#[test]
fn a_figure_of_zero_or_less_has_no_ratio() {
    let fixed = by_scenario("expect: [{better_than: slow}]", &[0.0, -3.0, 0.0]);
    assert!(
        fixed
            .analysis()
            .answer()
            .ends_with("against -1 ops/s for slow.")
    );
    assert!(fixed.judgements()[0].detail.contains("no ratio"));
}

#[test]
fn a_sweep_is_compared_within_each_of_its_other_settings() {
    let lines = [OWN, "sweep: {defaults.link.rate: [1Mbit, 2Mbit]}"];
    let rows = [[10.0], [20.0], [5.0], [40.0]];
    let fixed = FixedRuns::new(&lines, &rows.each_ref().map(|row| ("ecmp", &row[..])));
    let analysis = fixed.analysis();
    let changes = analysis.cells.iter().map(|it| Some(it.change?.share));
    assert_eq!(Vec::from_iter(changes), [None, None, Some(-0.5), Some(1.0)]);

    let out = tempfile::tempdir().unwrap();
    fixed.save(out.path());
    let saved = folder::merge(&[out.path().into()]).unwrap();
    let mut report = Report::of(&fixed.experiment, &fixed.runs);
    report
        .write(&saved, None, |_, _, _, _| None, out.path())
        .unwrap();
    let read = |name: &str| fs::read_to_string(out.path().join(name)).unwrap();
    assert!(read("runs.csv").ends_with(",slow,2Mbit,40\n"));
    assert!(read("tables/links.csv").starts_with("point,routing,seed,counted,scenario,defaults"));
    let plot = read("plots/sweep-1.svg");
    assert!(
        plot.contains("ops by rate") && plot.contains(">healthy<"),
        "{plot}"
    );
}
