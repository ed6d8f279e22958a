//! What went wrong in an experiment. Every form of the report opens with this.

use super::Report;
use crate::FailureKind;
use crate::expectations::Outcome;

impl Report<'_> {
    /// A sentence for each problem, the gravest first.
    pub(super) fn problems(&self) -> Vec<String> {
        let analysis = &self.analysis;
        let mut problems = Vec::new();
        for judgement in &self.judgements {
            if judgement.outcome == Outcome::Failed {
                problems.push(format!(
                    "An expectation failed: {}. Measured: {}.",
                    judgement.expectation, judgement.detail
                ));
            }
        }
        for failure in &self.failures {
            let name = analysis.manifest.name_of(&failure.id());
            let what = match failure.kind {
                FailureKind::Failed => "failed",
                FailureKind::Damaged | FailureKind::DamagedTable => "is damaged",
            };
            problems.push(format!("A run {what} ({name}): {}", failure.cause));
        }
        for run in analysis.runs {
            if let Some(fault) = &run.fault {
                problems.push(format!(
                    "A run had a wrong output ({}): {fault}",
                    self.name_of(run)
                ));
            }
        }
        for phrase in analysis.routings_without_result() {
            problems.push(format!("A result is missing: {phrase}."));
        }
        if let Some(phrase) = analysis.runs_not_made() {
            problems.push(format!("Runs are missing: {phrase}."));
        }
        problems
    }
}
