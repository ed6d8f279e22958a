//! What went wrong in an experiment. Every form of the report opens with this.

use super::Report;
use crate::FailureKind;
use crate::expectations::{Judgement, Outcome};

impl Report<'_> {
    /// A sentence for each problem, the gravest first.
    pub(super) fn problems(&self) -> Vec<String> {
        let analysis = &self.analysis;
        let mut problems = self.expectations_that("failed", |it| it.outcome == Outcome::Failed);
        problems.extend(self.expectations_that("is undecided", |it| it.is_undecided));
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

    /// One sentence for each expectation that is so anywhere, about its first such case.
    fn expectations_that(&self, words: &str, is_so: fn(&Judgement) -> bool) -> Vec<String> {
        let mut sentences = Vec::new();
        for all in self.judgements.chunk_by(|a, b| a.number == b.number) {
            let cases = Vec::from_iter(all.iter().filter(|it| is_so(it)));
            let Some(first) = cases.first() else { continue };
            let Judgement {
                expectation,
                detail,
                ..
            } = first;
            let mut sentence = format!("An expectation {words}: {expectation} ({detail}).");
            if cases.len() > 1 {
                sentence += &format!(
                    " That is one of {} such cases, out of {}.",
                    cases.len(),
                    all.len()
                );
            }
            sentences.push(sentence);
        }
        sentences
    }
}
