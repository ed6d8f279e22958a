//! Warnings reach every file of the report, and expectations keep their saved form.

use std::fs;

use serde_json::json;
use testbed_labfile::study::Claim;
use testbed_results::folder;
use testbed_results::report::{PAGE, Report};

use crate::fixed_runs::{FixedRuns, SORT};

#[test]
fn warnings_are_in_every_file_of_the_report() {
    let rows: [(&str, &[f64]); 2] = [("default", &[10.0, 10.0]), ("flowcomb", &[8.0, 16.0])];
    let expect = "expect: [{no_slower_than: default}]";
    let fixed = FixedRuns::new(&[SORT, expect], &rows).without_decisions_at(1);
    let experiment = &fixed.experiment;

    let out = tempfile::tempdir().unwrap();
    fixed.save(out.path());
    let saved = folder::merge(&[out.path().into()]).unwrap();
    let mut report = Report::of(experiment, &fixed.runs);
    let no_forecast = |_: &_, _: &_, _: &_, _| None;
    report.write(&saved, None, no_forecast, out.path()).unwrap();

    for name in [PAGE, "summary.md", "summary.json", "junit.xml"] {
        let text = fs::read_to_string(out.path().join(name)).unwrap();
        assert!(text.contains("the interval is too wide"), "{name}");
        assert!(text.contains("flowcomb decided nothing"), "{name}");
    }
}

#[test]
fn only_a_strict_claim_is_saved_with_a_new_key() {
    let released = json!({"no_slower_than": {"other": "ecmp", "by": 0.0}});
    let strict = json!({"no_slower_than": {"other": "ecmp", "by": 0.0, "strict": true}});
    for (expect, saved) in [
        ("expect: [{no_slower_than: ecmp}]", released),
        ("expect: [{no_slower_than: ecmp, strict: true}]", strict),
    ] {
        let fixed = FixedRuns::new(&[SORT, expect], &[("ecmp", &[1.0])]);
        let claim = &fixed.experiment.manifest.expectations[0].claim;
        assert_eq!(serde_json::to_value(claim).unwrap(), saved);
        assert_eq!(&serde_json::from_value::<Claim>(saved).unwrap(), claim);
    }
}
