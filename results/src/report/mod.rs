//! A page, plots and summaries, drawn from saved results alone.
//!
//! Start with [`Report::write`], which makes the figures and then writes every file.

mod chart;
mod combined;
mod connections;
mod details;
mod distributions;
mod event_marks;
mod figure;
mod flows;
mod glossary;
mod job_changes;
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
use testbed_labfile::metric::{BITS_PER_SECOND, JOB_SECONDS, Metric};
use testbed_labfile::study::last_part;

use crate::analysis::{Analysis, Cell};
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
use figure::Means;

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
    let mean = Metric::MEAN_JOB_TIME.text(run.mean_job_seconds?);
    let p95 = Metric::P95_JOB_TIME.text(run.p95_job_seconds?);
    let last_end = Metric::JOB_TIME.text(run.job_seconds);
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
    measure: &'a str,
    by: &'a str,
    baseline: &'a str,
    means: &'a [Cell],
    expectations: &'a [Judgement],
    missing_runs: usize,
    /// The keys are points of the sweep.
    models: &'a BTreeMap<usize, Forecast>,
    runs: &'a [RunResult],
}

/// The summary has names of its own for the two usual measures.
fn key_of_measure(measure: Metric<'_>) -> &str {
    match measure.name {
        JOB_SECONDS => "job_time",
        BITS_PER_SECOND if measure.is_throughput_of_disks() => "disk_throughput",
        BITS_PER_SECOND => "network_throughput",
        name => name,
    }
}

/// Words for the end of a caption, such as " at rate=10Mbit". An empty label has none.
fn at(label: &str) -> String {
    if label.is_empty() {
        String::new()
    } else {
        format!(" at {label}")
    }
}

/// A cell that the plots set beside its rivals.
struct Shown<'a> {
    cell: &'a Cell,
    name: String,
    /// The number of its colour, shape and dashes.
    style: usize,
    /// The end of the names of its plots' files.
    file_key: String,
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
            measure: key_of_measure(analysis.measure),
            by: analysis.manifest.by.as_deref().unwrap_or("routing"),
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

    fn at_shown_point(&self) -> String {
        let manifest = self.analysis.manifest;
        at(&manifest.label_without(self.shown_point, manifest.compared_axis()))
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

    /// The cells of the shown point, and of those that it is compared with.
    fn shown_cells(&self) -> Vec<Shown<'_>> {
        let manifest = self.analysis.manifest;
        let axis = manifest.compared_axis();
        let setting = manifest.label_without(self.shown_point, axis);
        let mut all = Vec::new();
        for cell in &self.analysis.cells {
            if manifest.label_without(cell.point, axis) != setting {
                continue;
            }
            let mut shown = Shown {
                cell,
                name: cell.label.clone(),
                style: self.style_of(&cell.routing),
                file_key: cell.routing.clone(),
            };
            if axis.is_some() {
                shown.style = all.len();
                shown.file_key = format!("point{}-{}", cell.point, cell.routing);
            }
            if axis.is_some() && manifest.routings.len() > 1 {
                shown.name += &format!(", {}", cell.routing);
            }
            all.push(shown);
        }
        all
    }

    /// What is compared, as in `routing` or `scenario`.
    fn compared_key(&self) -> &str {
        self.analysis
            .manifest
            .by
            .as_deref()
            .map_or("routing", last_part)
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

        let results = self.figures_of(self.analysis.measure);
        let further = self.analysis.further_metrics().into_iter();
        let further = Vec::from_iter(further.map(|metric| self.figures_of(metric)));
        let is_ours = holds_results_or_a_report(out)?;
        let (tables, damaged) = combined::draft_tables(saved, out)?;
        self.failures.extend(damaged);
        let details = self.details(saved);

        let mut plots = Vec::new();
        let of_metrics = further.iter().chain([&results]).flat_map(Means::all);
        for figure in of_metrics.chain(details.all()) {
            let path = out.join(PLOTS).join(format!("{}.svg", figure.file_stem));
            plots.push((path, &figure.svg));
        }
        let files = [
            ("runs.csv", self.runs_csv()?),
            (SUMMARY, serde_json::to_vec_pretty(&self.summary())?),
            ("summary.md", self.markdown().into()),
            ("junit.xml", self.junit().into()),
            (PAGE, self.page(&results, &further, &details).into()),
        ];
        if !is_ours {
            for path in tables.paths() {
                Output::check(&path, Kind::Other)?;
            }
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
        tables.finish()?;
        for (name, content) in files {
            replace_file(&out.join(name), &content)?;
        }
        Ok(())
    }

    fn figures_of(&self, metric: Metric) -> Means {
        let sweeps = self.sweep_figures(metric);
        let has_overview = sweeps.is_empty() || self.analysis.contenders.len() > 1;
        let overview = has_overview.then(|| self.overview_figure(metric));
        Means { sweeps, overview }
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
