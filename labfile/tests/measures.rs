//! The key `measure`, at the top of a lab file and in expectations.

pub mod reading;

use testbed_labfile::{TimeMeasure, lab_file};

use reading::{read, read_files, read_study};

const JOBS: &str = "topology: single\nworkload: {jobs: [{size: 1MB}, {size: 2MB}]}\n";
const TRAFFIC: &str = "topology: single\nworkload: {traffic: {pattern: incast, size: 1MB}}\n";

#[test]
fn a_measure_is_saved_with_its_lab() {
    for (name, measure) in [
        ("job_seconds", TimeMeasure::LastEnd),
        ("mean_job_seconds", TimeMeasure::Mean),
        ("p95_job_seconds", TimeMeasure::P95),
    ] {
        let lab = read(&format!("{JOBS}measure: {name}")).unwrap();
        assert_eq!(lab.measure, Some(measure));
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
        Some(TimeMeasure::P95)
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
    assert_eq!(study.expectations[1].measure, Some(TimeMeasure::LastEnd));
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
            "only a claim about time",
        ),
        (
            JOBS,
            "expect: [{retransmitted_packets_below: 0}]",
            "a whole number from 1",
        ),
    ] {
        let message = read(&format!("{lab}{line}")).unwrap_err();
        assert!(message.contains("lab.yaml:3:"), "{message}");
        assert!(message.contains(complaint), "{message}");
    }
}
