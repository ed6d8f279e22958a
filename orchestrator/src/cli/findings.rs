//! What runs have found, as `run`, `compare`, `rerun` and `report` print it.

use testbed_labfile::Lab;
use testbed_labfile::metric::{Metric, Scope};
use testbed_results::RunResult;
use testbed_results::expectations::Outcome;
use testbed_results::report::{self, Report};

use super::output::table;

/// One run's figures, check and verdict.
pub(super) fn of_run(run: &RunResult, lab: &Lab) -> String {
    let times = report::job_figures(run).unwrap_or_else(|| Metric::JOB_TIME.text(run.job_seconds));
    let mut parts = vec![times];
    let measure = lab.ranking_metric();
    for metric in lab.known_metrics() {
        let Some(figure) = run.figure(metric) else {
            continue;
        };
        if metric.scope == Scope::Patterns && metric == measure {
            parts.insert(1, metric.text(figure));
        } else if metric.scope == Scope::Own || (metric == measure && metric.is_always_shown()) {
            parts.push(format!("{} {}", metric.words, metric.text(figure)));
        }
    }
    if let Some(fault) = &run.fault {
        parts.push(format!("WRONG OUTPUT: {fault}"));
    } else if run.sorted.is_some() {
        parts.push("output sorted".into());
    } else if run.bytes_checked.is_some() {
        parts.push("byte counts checked".into());
    } else if run.check_passed.is_some() {
        parts.push("check passed".into());
    }
    if run.fidelity.is_trusted() {
        parts.push("trusted".into());
    } else {
        parts.push(format!("UNTRUSTED\n  {}", report::doubt(&run.fidelity)));
    }
    parts.join(", ")
}

/// The runs that failed, the table of the others, what follows from it, and the expectations.
pub(super) fn of_experiment(report: &Report) -> String {
    let analysis = &report.analysis;
    let (headings, rows) = analysis.table();
    let mut tables = table_of(&headings, rows);
    for (headings, rows) in analysis
        .metrics_table()
        .into_iter()
        .chain(analysis.jobs_table())
    {
        tables += "\n";
        tables += &table_of(&headings, rows);
    }
    let mut failures = String::new();
    for failure in report.failures() {
        let name = analysis.manifest.name_of(&failure.id());
        failures += &format!("FAILED  {name}: {}\n\n", failure.cause);
    }
    format!(
        "{failures}{tables}\n{}\n{}\n{}",
        analysis.answer(),
        analysis.verdict(),
        of_expectations(report)
    )
}

fn table_of(headings: &[String], rows: Vec<Vec<String>>) -> String {
    let headings: Vec<&str> = headings.iter().map(String::as_str).collect();
    table(&headings, rows)
}

pub(super) fn of_expectations(report: &Report) -> String {
    let mut text = String::new();
    for judgement in &report.judgements {
        let label = match judgement.outcome {
            Outcome::Passed => "ok",
            Outcome::Failed => "FAILED",
            Outcome::Skipped => "skipped",
        };
        text += &format!("{label:8}{}: {}\n", judgement.expectation, judgement.detail);
    }
    text
}

/// Whether a run failed, is damaged or had a wrong output, or an expectation was not met.
pub(super) fn has_failure(report: &Report) -> bool {
    if !report.failures().is_empty() {
        return true;
    }
    let mut runs = report.analysis.runs.iter();
    let mut judgements = report.judgements.iter();
    runs.any(|run| run.fault.is_some()) || judgements.any(|each| each.outcome == Outcome::Failed)
}
