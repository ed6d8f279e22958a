//! A page, plots and summaries, drawn from saved results alone.
//!
//! Start with [`Report::write`], which makes the figures and then writes every file.

mod chart;
mod connections;
mod details;
mod distributions;
mod figure;
mod glossary;
mod job_timeline;
mod junit;
mod load;
mod markdown;
mod models;
mod old_plots;
mod overview;
mod page;
mod problems;
mod runs_csv;
mod setup;
mod sweep;
mod tables;
mod timeline;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::analysis::{Analysis, Cell, Measure};
use crate::drawing::Heading;
use crate::expectations::{self, Judgement};
use crate::fidelity::Fidelity;
use crate::files::{replace_file, subfolder};
use crate::folder::Folder;
use crate::folder::Saved;
use crate::forecast::{Forecast, Forecaster};
use crate::manifest::{Experiment, RunId};
use crate::output::{Kind, Output};
use crate::{FORMAT, Failure, RunResult};

pub const PAGE: &str = "report.html";
const PLOTS: &str = "plots";
const SUMMARY: &str = "summary.json";

/// Why a run is not trusted, and what to do about it.
pub fn doubt(fidelity: &Fidelity) -> String {
    let mut parts = Vec::new();
    for evidence in &fidelity.evidence {
        parts.push(format!(
            "{} ({:.2} s, from {:.1} to {:.1} s)",
            evidence.text, evidence.doubtful_seconds, evidence.from_seconds, evidence.to_seconds
        ));
    }
    if let Some(remedy) = &fidelity.remedy {
        parts.push(remedy.clone());
    }
    let first = fidelity.evidence.first();
    if first.is_some_and(|evidence| evidence.cause.is_disturbance()) {
        return format!("it was disturbed: {}", parts.join("; "));
    }
    let percent = fidelity.doubtful_share * 100.0;
    format!(
        "{percent:.0}% of its time is in doubt: {}",
        parts.join("; ")
    )
}

/// The figures of a run with several jobs, as in `3 jobs, mean 1.200 s, p95 2.100 s, …`.
pub fn job_figures(run: &RunResult) -> Option<String> {
    let count = run.jobs.len();
    if count < 2 {
        return None;
    }
    let mean = Measure::MeanJobTime.text(run.mean_job_seconds?);
    let p95 = Measure::P95JobTime.text(run.p95_job_seconds?);
    let last_end = Measure::JobTime.text(run.job_seconds);
    Some(format!(
        "{count} jobs, mean {mean}, p95 {p95}, last ended at {last_end}"
    ))
}

/// What `compare --json` and `report --json` print, and `summary.json` holds.
#[derive(Serialize)]
pub struct Summary<'a> {
    format: u32,
    lab: &'a str,
    problems: Vec<String>,
    failures: &'a [Failure],
    answer: String,
    measure: Measure,
    baseline: &'a str,
    means: &'a [Cell],
    expectations: &'a [Judgement],
    missing_runs: usize,
    /// The keys are points of the sweep.
    models: &'a BTreeMap<usize, Forecast>,
    runs: &'a [RunResult],
}

pub struct Report<'a> {
    experiment: &'a Experiment,
    pub analysis: Analysis<'a>,
    pub judgements: Vec<Judgement>,
    failures: Vec<Failure>,
    /// The keys are points of the sweep.
    forecasts: BTreeMap<usize, Forecast>,
    /// The point of the sweep whose runs are shown in detail.
    shown_point: usize,
}

impl<'a> Report<'a> {
    pub fn of(experiment: &'a Experiment, runs: &'a [RunResult]) -> Self {
        let analysis = Analysis::of(experiment, runs);
        let first_point = runs.iter().map(|run| run.point).min();
        Self {
            experiment,
            judgements: expectations::judge(&analysis),
            analysis,
            failures: Vec::new(),
            forecasts: BTreeMap::new(),
            shown_point: first_point.unwrap_or(1),
        }
    }

    /// Says which of the missing runs have failed or are damaged.
    pub fn with_failures(mut self, failures: Vec<Failure>) -> Self {
        self.analysis.failed_runs = failures.iter().map(Failure::id).collect();
        self.failures = failures;
        self
    }

    /// After [`Self::write`], these include the runs whose tables it could not read.
    pub fn failures(&self) -> &[Failure] {
        &self.failures
    }

    pub fn summary(&self) -> Summary<'_> {
        let analysis = &self.analysis;
        Summary {
            format: FORMAT,
            lab: &analysis.manifest.name,
            problems: self.problems(),
            failures: &self.failures,
            answer: analysis.answer(),
            measure: analysis.measure,
            baseline: analysis.manifest.baseline(),
            means: &analysis.cells,
            expectations: &self.judgements,
            missing_runs: analysis.missing_runs(),
            models: &self.forecasts,
            runs: analysis.runs,
        }
    }

    pub fn name_of(&self, run: &RunResult) -> String {
        self.analysis.manifest.name_of(&RunId::of(run))
    }

    /// Words for the end of a caption, such as " at rate=10Mbit". Without a sweep there are none.
    fn at_shown_point(&self) -> String {
        let label = self.analysis.manifest.label(self.shown_point);
        if label.is_empty() {
            String::new()
        } else {
            format!(" at {label}")
        }
    }

    /// The heading of a plot of the shown point. `which_runs` says what of that point it shows.
    fn heading(&self, title: &str, which_runs: &str) -> Heading {
        let lab = &self.analysis.manifest.name;
        Heading {
            title: title.into(),
            subject: format!("{lab}{}: {which_runs}", self.at_shown_point()),
        }
    }

    /// The number that sets a routing's colour, shape and dashes in every plot.
    fn style_of(&self, routing: &str) -> usize {
        chart::colours::style_of(routing, &self.analysis.manifest.routings)
    }

    /// Writes all files into `out`. `point` is the one to show in detail.
    pub fn write(
        &mut self,
        saved: &Saved,
        point: Option<usize>,
        forecast: Forecaster,
        out: &Path,
    ) -> Result<()> {
        if let Some(point) = point {
            self.shown_point = point;
        }
        self.consult_models(forecast);

        let sweeps = self.sweep_figures();
        let mut overview = Vec::new();
        if sweeps.is_empty() || self.analysis.manifest.routings.len() > 1 {
            overview.push(self.routings_figure());
        }
        let mut damaged = Vec::new();
        let details = self.details(saved, &mut damaged);
        self.failures.extend(damaged);

        let mut plots = Vec::new();
        for figure in sweeps.iter().chain(&overview).chain(details.all()) {
            let path = out.join(PLOTS).join(format!("{}.svg", figure.file_stem));
            plots.push((path, &figure.svg));
        }
        let files = [
            ("runs.csv", self.runs_csv()?),
            (SUMMARY, serde_json::to_vec_pretty(&self.summary())?),
            ("summary.md", self.markdown().into()),
            ("junit.xml", self.junit().into()),
            (PAGE, self.page(&sweeps, &overview, &details).into()),
        ];
        let is_ours = holds_results_or_a_report(out)?;
        if !is_ours {
            for (path, _) in &plots {
                Output::check(path, Kind::Other)?;
            }
            for (name, _) in &files {
                Output::check(&out.join(name), Kind::Other)?;
            }
        }

        let plots_folder = subfolder(out, PLOTS)?;
        if is_ours {
            old_plots::remove(&plots_folder, &out.join(SUMMARY))?;
        }
        for (path, svg) in plots {
            replace_file(&path, svg.as_bytes())?;
        }
        for (name, content) in files {
            replace_file(&out.join(name), &content)?;
        }
        Ok(())
    }
}

/// In any other folder, a file with a name such as `summary.md` is the user's own.
fn holds_results_or_a_report(folder: &Path) -> Result<bool> {
    if Folder::is_one(folder) {
        return Ok(true);
    }
    let page = Output::check(&folder.join(PAGE), Kind::ReportPage)?;
    Ok(page.replaces())
}
