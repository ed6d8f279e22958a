//! A page, plots and summaries, drawn from saved results alone.

mod chart;
mod detail;
mod overview;
mod page;
mod summaries;
mod tables;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use testbed_labfile::Lab;
use testbed_workloads::Workload;

use crate::analysis::{Analysis, Cell, Measure};
use crate::expectations::{self, Judgement};
use crate::fidelity::Fidelity;
use crate::files::{replace_file, subfolder};
use crate::folder::{RunFolder, Saved};
use crate::forecast::{Forecast, Forecaster};
use crate::manifest::{Experiment, RunId};
use crate::{FORMAT, RunResult};

pub const PAGE: &str = "report.html";

struct Figure {
    /// Of its file.
    name: String,
    caption: String,
    svg: String,
}

impl Figure {
    fn new(name: &str, caption: String, draw: impl FnOnce(&str) -> String) -> Self {
        Self {
            name: name.into(),
            svg: draw(&caption),
            caption,
        }
    }
}

type Section = (&'static str, Vec<Figure>);

/// Why a run is not trusted, and what to do about it.
pub fn doubt(fidelity: &Fidelity) -> String {
    let piece = |evidence: &crate::fidelity::Evidence| {
        format!(
            "{} ({:.2} s, from {:.1} to {:.1} s)",
            evidence.text, evidence.doubtful_seconds, evidence.from_seconds, evidence.to_seconds
        )
    };
    let pieces: Vec<_> = fidelity
        .evidence
        .iter()
        .map(piece)
        .chain(fidelity.remedy.clone())
        .collect();
    format!(
        "{:.0}% of its time is in doubt: {}",
        fidelity.doubtful_share * 100.0,
        pieces.join("; ")
    )
}

/// What `compare --json` and `report --json` print, and `summary.json` holds.
#[derive(Serialize)]
pub struct Summary<'a> {
    format: u32,
    lab: &'a str,
    answer: String,
    measure: Measure,
    baseline: &'a str,
    means: &'a [Cell],
    expectations: &'a [Judgement],
    missing_runs: usize,
    /// By point.
    models: &'a BTreeMap<usize, Forecast>,
    runs: &'a [RunResult],
}

pub struct Report<'a> {
    experiment: &'a Experiment,
    pub analysis: Analysis<'a>,
    pub judgements: Vec<Judgement>,
    /// By point.
    forecasts: BTreeMap<usize, Forecast>,
    /// The one whose runs are shown in detail.
    point: usize,
}

impl<'a> Report<'a> {
    pub fn of(experiment: &'a Experiment, runs: &'a [RunResult]) -> Self {
        let analysis = Analysis::of(experiment, runs);
        let point = runs.iter().map(|run| run.point).min().unwrap_or(1);
        Self {
            experiment,
            judgements: expectations::judge(&analysis),
            analysis,
            forecasts: BTreeMap::new(),
            point,
        }
    }

    pub fn summary(&self) -> Summary<'_> {
        let analysis = &self.analysis;
        Summary {
            format: FORMAT,
            lab: &analysis.manifest.name,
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

    fn at_point(&self) -> String {
        Some(self.analysis.manifest.label(self.point))
            .filter(|label| !label.is_empty())
            .map(|label| format!(" at {label}"))
            .unwrap_or_default()
    }

    fn consult_models(&mut self, forecast: Forecaster) {
        let (labs, manifest) = (&self.experiment.labs, self.analysis.manifest);
        let with_one_slot = |lab: &Lab| {
            let mut lab = lab.clone();
            lab.speed = labs[0].speed;
            if let Some(Workload::MapReduce { engine, .. }) = &mut lab.workload {
                engine.map_slots = 1;
            }
            lab
        };
        let has_one_slot = |run: &&RunResult| matches!(&labs[run.point - 1].workload, Some(Workload::MapReduce { engine, .. }) if engine.map_slots == 1);
        let gauges: BTreeMap<_, _> = self
            .analysis
            .runs
            .iter()
            .filter(|run| run.counts())
            .filter(has_one_slot)
            .map(|run| (run.point, run.map_costs))
            .collect();
        let gauges: Vec<_> = gauges
            .into_iter()
            .map(|(point, costs)| (with_one_slot(&labs[point - 1]), costs))
            .collect();
        for (point, lab) in (1..).zip(labs).filter(|&(point, _)| {
            self.analysis
                .cells_at(point)
                .iter()
                .any(|cell| cell.runs > 0)
        }) {
            let alike = with_one_slot(lab);
            let measured = gauges
                .iter()
                .find(|(other, _)| *other == alike)
                .and_then(|(_, costs)| *costs);
            self.forecasts.extend(
                forecast(lab, &manifest.routings, &manifest.seeds, measured)
                    .map(|forecast| (point, forecast)),
            );
        }
    }

    /// For each routing, its position and the run in the middle of those that count, or else of all.
    fn typical_runs(&self) -> Vec<(usize, &RunResult)> {
        let typical = |(index, routing): (usize, &'a String)| {
            let mut runs: Vec<_> = self.analysis.counted(self.point, routing).collect();
            if runs.is_empty() {
                runs = self.analysis.runs_of(self.point, routing).into();
            }
            runs.sort_by(|a, b| {
                self.analysis
                    .measure
                    .of(a)
                    .total_cmp(&self.analysis.measure.of(b))
            });
            Some((index, *runs.get(runs.len() / 2)?))
        };
        self.experiment
            .manifest
            .routings
            .iter()
            .enumerate()
            .filter_map(typical)
            .collect()
    }

    /// The figures of the typical runs, and apart from them that of their reroutes.
    fn details<'f>(
        &self,
        folder_of: impl Fn(&RunResult) -> &'f RunFolder,
    ) -> Result<(Vec<Section>, Vec<Figure>)> {
        let mut moves = Vec::new();
        let (lab, runs) = (&self.experiment.labs[self.point - 1], self.typical_runs());
        let seconds = runs
            .iter()
            .map(|(_, run)| run.job_seconds)
            .fold(0.0, f64::max);
        let (mut loads, mut uses, mut tasks, mut times) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (index, run) in runs {
            let (tables, routing) = (folder_of(run).tables()?, &run.routing);
            let which = format!(
                "{}{}",
                self.name_of(run),
                if run.counts() {
                    ""
                } else {
                    " (left out of the means)"
                }
            );
            times.push((index, &routing[..], detail::transfer_times(&tables)));
            moves.push((index, &routing[..], detail::reroute_times(&tables)));
            if tables.links.iter().any(|row| row.bytes.0 > 0) {
                let caption = format!("Mean use of each link's busier direction: {which}.");
                loads.push(Figure::new(&format!("load-{routing}"), caption, |_| {
                    detail::loaded_topology(lab, run, &tables)
                }));
            }
            let caption =
                format!("Use of the busiest links and disks, as a share of their rates: {which}.");
            uses.push(Figure::new(&format!("use-{routing}"), caption, |caption| {
                detail::use_over_time(&tables, seconds).finish(caption)
            }));
            let caption = format!("Tasks by phase: {which}.");
            tasks.push(Figure::new(
                &format!("tasks-{routing}"),
                caption,
                |caption| detail::timeline(lab, &tables, seconds).finish(caption),
            ));
        }
        let caption = format!(
            "Cumulative distribution of the times of transfers between hosts, in each routing's median run{}.",
            self.at_point()
        );
        let has_transfers = times.iter().any(|(.., times)| !times.is_empty());
        let transfers = has_transfers.then(|| {
            Figure::new("transfers", caption, |caption| {
                detail::transfer_distribution(&times).finish(caption)
            })
        });
        let caption = format!(
            "When shuffle transfers left the default path, in each routing's median run{}.",
            self.at_point()
        );
        let has_moves = moves.iter().any(|(.., times)| !times.is_empty());
        let reroutes = has_moves.then(|| {
            Figure::new("reroutes", caption, |caption| {
                detail::reroute_distribution(&moves).finish(caption)
            })
        });
        Ok((
            vec![
                ("Where the load is", loads),
                ("Use over time", uses),
                ("Tasks", tasks),
                ("Transfer times", transfers.into_iter().collect()),
            ],
            reroutes.into_iter().collect(),
        ))
    }

    /// Writes all files into `out`. `point` is the one to show in detail.
    pub fn write(
        &mut self,
        saved: &Saved,
        point: Option<usize>,
        forecast: Forecaster,
        out: &Path,
    ) -> Result<()> {
        self.point = point.unwrap_or(self.point);
        self.consult_models(forecast);
        let mut overview = self.curves();
        overview.extend(
            (overview.is_empty() || self.analysis.manifest.routings.len() > 1)
                .then(|| self.by_routing()),
        );
        let (details, reroutes) = self.details(|run| &saved.runs[&RunId::of(run)].1)?;
        let plots = subfolder(out, "plots")?;
        for figure in overview
            .iter()
            .chain(&reroutes)
            .chain(details.iter().flat_map(|(_, figures)| figures))
        {
            replace_file(
                &plots.join(format!("{}.svg", figure.name)),
                figure.svg.as_bytes(),
            )?;
        }
        let files = [
            ("runs.csv", self.runs_csv()?),
            ("summary.json", serde_json::to_vec_pretty(&self.summary())?),
            ("summary.md", self.markdown().into()),
            ("junit.xml", self.junit().into()),
            (PAGE, self.page(&overview, &details, &reroutes).into()),
        ];
        files
            .iter()
            .try_for_each(|(name, content)| replace_file(&out.join(name), content))
    }
}
