//! Metrics, the keys that name them, scenarios, and what a study compares.

pub mod reading;

use testbed_labfile::lab_file;
use testbed_labfile::study::Claim;

use reading::{read, read_files, read_study};

const JOBS: &str = "topology: single\nworkload: {jobs: [{size: 1MB}, {size: 2MB}]}\n";
const TRAFFIC: &str = "topology: single\nworkload: {traffic: {pattern: incast, size: 1MB}}\n";

#[test]
fn a_measure_is_saved_with_its_lab() {
    for name in ["job_seconds", "mean_job_seconds", "p95_job_seconds"] {
        let lab = read(&format!("{JOBS}measure: {name}")).unwrap();
        assert_eq!(lab.ranking_metric().name, name);
        assert_eq!(read(&lab_file(&lab)).unwrap(), lab);
    }
    assert!(!lab_file(&read(JOBS).unwrap()).contains("measure"));
}

#[test]
fn a_setting_replaces_or_removes_the_measure() {
    let text = format!("{JOBS}measure: mean_job_seconds");
    let measure_with = |setting| {
        read_files(&[("lab.yaml", &text)], &[setting])
            .unwrap()
            .measure
    };
    assert_eq!(
        measure_with("measure=p95_job_seconds"),
        Some("p95_job_seconds".into())
    );
    assert_eq!(measure_with("measure="), None);
}

#[test]
fn only_an_expectation_that_names_a_measure_has_one() {
    let text = format!(
        "{JOBS}measure: mean_job_seconds\n\
         expect: [{{time_below: 1s}}, {{time_below: 9s, measure: job_seconds}}]"
    );
    let study = read_study(&[("lab.yaml", &text)], &[]).unwrap();
    assert_eq!(study.expectations[0].measure, None);
    assert_eq!(study.expectations[1].measure, Some("job_seconds".into()));
}

#[test]
fn mistakes_have_a_place_and_a_remedy() {
    for (lab, line, complaint) in [
        (
            JOBS,
            "measure: mean_job_second",
            "did you mean \"mean_job_seconds\"",
        ),
        (
            TRAFFIC,
            "measure: p95_job_seconds",
            "this workload has none",
        ),
        (
            TRAFFIC,
            "expect: [{time_below: 1s, measure: mean_job_seconds}]",
            "this workload has none",
        ),
        (
            JOBS,
            "sweep: {measure: [job_seconds]}",
            "measure cannot be swept",
        ),
        (
            JOBS,
            "expect: [{retransmitted_packets_below: 9, measure: job_seconds}]",
            "about another metric",
        ),
        (
            JOBS,
            "expect: [{retransmitted_packets_below: 0}]",
            "a whole number from 1",
        ),
        (JOBS, "measure: fairness", "cannot measure fairness"),
        (JOBS, "metrics: {job_seconds: {}}", "choose another name"),
        (JOBS, "metrics: {ops: {better: more}}", "lower, higher"),
        (JOBS, "expect: [{metric: ops, above: 1}]", "unknown metric"),
        (JOBS, "by: scenario", "unknown swept key"),
        (
            JOBS,
            "scenarios: {a: {routing: ecmp}}",
            "all scenarios share routing",
        ),
        (JOBS, "scenarios: {a: {speeed: 2}}", "scenario=a"),
        (JOBS, "scenario: a", "unknown scenario"),
    ] {
        let message = read(&format!("{lab}{line}")).unwrap_err();
        assert!(message.contains("lab.yaml:3:"), "{message}");
        assert!(message.contains(complaint), "{message}");
    }
}

const SCENARIOS: &str = "\
topology: single
hosts: [h1..h2]
defaults: {link: {rate: 10Mbit}}
workload: {command: {run: load, check: verify}}
metrics: {ops: {better: higher}}
scenarios:
  healthy: {}
  slow: {defaults: {link: {rate: 1Mbit}}, hosts: {h2: {cpu: 10%}}}
  other: {workload: {command: {run: more}}}
by: scenario
expect: [{metric: ops, better_than: SLOW}, {metric: ops, above: -2.5}]
";

#[test]
fn a_scenario_lies_over_the_file_and_under_the_settings() {
    let rates = |settings: &[&str]| {
        let study = read_study(&[("lab.yaml", SCENARIOS)], settings).unwrap();
        let labs = study.points.iter().map(|point| &point.lab);
        Vec::from_iter(labs.map(|lab| lab.links[0].shapes[0].rate.unwrap().to_string()))
    };
    assert_eq!(rates(&[]), ["10 Mbit/s", "1 Mbit/s", "10 Mbit/s"]);
    assert_eq!(rates(&["scenario=slow"]), ["1 Mbit/s"]);
    assert_eq!(rates(&["defaults.link.rate=5Mbit"]), ["5 Mbit/s"; 3]);

    let study = read_study(&[("lab.yaml", SCENARIOS)], &[]).unwrap();
    assert_eq!(study.by.as_deref(), Some("scenario"));
    assert_eq!(study.routings, Some(vec!["default".into()]));
    assert_eq!(study.expectations[0].along.as_deref(), Some("scenario"));
    assert_eq!(study.expectations[1].claim, Claim::Above(-2.5));
    assert!(!lab_file(&study.points[2].lab).contains("verify"));
}

#[test]
fn a_label_is_the_part_of_a_value_that_varies() {
    for (sweep, labels) in [
        (
            "defaults.link.rate: [10 Mbit, 20 Mbit]",
            ["10 Mbit", "20 Mbit"],
        ),
        (
            "workload.command.run: [iperf3 -C cubic -c h2, iperf3 -C bbr -c h2]",
            ["cubic", "bbr"],
        ),
        (
            "defaults.link: [{rate: 1Mbit, delay: 1ms}, {rate: 1Mbit, delay: 9ms}]",
            ["1ms", "9ms"],
        ),
        (
            "events: [[], [{at: 1s, link: [h1, s1], state: down}]]",
            ["none", "at 1s link h1 s1 state down"],
        ),
    ] {
        let text =
            format!("topology: single\nworkload: {{command: {{run: x}}}}\nsweep: {{{sweep}}}");
        let study = read_study(&[("lab.yaml", &text)], &[]).unwrap();
        let found = Vec::from_iter(study.points.iter().map(|point| point.labels[0].as_str()));
        assert_eq!(found, labels);
    }
}
