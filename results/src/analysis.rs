//! What the runs of an experiment add up to. A run counts only if it is trusted and its output
//! is right.

use std::collections::BTreeMap;

use serde::Serialize;
use testbed_labfile::Lab;
use testbed_labfile::metric::{Better, Metric, Scope};
use testbed_workloads::Workload;

use crate::RunResult;
use crate::manifest::{Experiment, Manifest, RunId};

pub use crate::statistics::{Change, Estimate};

/// A built-in time or throughput of zero would have no ratio to another, and is taken as this.
const LEAST_FIGURE: f64 = 1e-6;

/// One routing at one point. The field names are keys of `--json`.
#[derive(Clone, Debug, Serialize)]
pub struct Cell {
    pub point: usize,
    pub values: BTreeMap<String, String>,
    pub routing: String,
    /// What the cell is compared as: its routing, or its label on the compared axis.
    pub label: String,
    pub runs: usize,
    pub counted_runs: usize,
    pub job_seconds: Option<Estimate>,
    pub mean_job_seconds: Option<Estimate>,
    pub p95_job_seconds: Option<Estimate>,
    pub bits_per_second: Option<Estimate>,
    pub retransmitted_packets: Option<Estimate>,
    /// Each metric that all runs that count have, by its name.
    pub metrics: BTreeMap<String, Estimate>,
    /// The change in the experiment's measure, against the baseline's runs with the same seeds.
    pub change: Option<Change>,
    /// The same for `job_seconds`, whatever the measure is.
    pub job_seconds_change: Option<Change>,
    /// Whether the routing places flows, but chose no path in any run that counts. The figures are
    /// then those of its fallback.
    pub decided_nothing: bool,
}

impl Cell {
    pub fn estimate_of(&self, metric: Metric) -> Option<Estimate> {
        self.metrics.get(metric.name).copied()
    }
}

fn decided_nothing(run: &RunResult) -> bool {
    run.prediction
        .is_some_and(|prediction| prediction.decisions == 0)
}

/// Whether the lab's workload can send anything from one host to another.
fn uses_network(lab: &Lab) -> bool {
    if lab.hosts.len() < 2 {
        return false;
    }
    match &lab.workload {
        Some(Workload::MapReduce { engine, .. }) => !engine.stop_after_maps || engine.remote_reads,
        Some(
            Workload::Coflows(_)
            | Workload::Traffic(_)
            | Workload::Flows(_)
            | Workload::Command { .. },
        ) => true,
        Some(Workload::Streams(_)) | None => false,
    }
}

/// The runs of an experiment, summed up in one [`Cell`] for each routing at each point.
pub struct Analysis<'a> {
    pub manifest: &'a Manifest,
    /// The metric that the experiment is about.
    pub measure: Metric<'a>,
    pub runs: &'a [RunResult],
    /// Whether any run has more than one job.
    pub has_several_jobs: bool,
    /// Those of the missing runs that have failed or are damaged.
    pub failed_runs: Vec<RunId>,
    /// Sorted by point, and then in the order of the manifest's routings.
    pub cells: Vec<Cell>,
    /// Each different label of the cells, in their order.
    pub contenders: Vec<String>,
    known_metrics: Vec<Metric<'a>>,
    labs: &'a [Lab],
    /// The key is the point and the routing.
    by_cell: BTreeMap<(usize, &'a str), Vec<&'a RunResult>>,
    points_by_values: BTreeMap<&'a [String], usize>,
}

impl<'a> Analysis<'a> {
    pub fn of(experiment: &'a Experiment, runs: &'a [RunResult]) -> Self {
        let mut by_cell: BTreeMap<(usize, &str), Vec<&RunResult>> = BTreeMap::new();
        for run in runs {
            let key = (run.point, run.routing.as_str());
            by_cell.entry(key).or_default().push(run);
        }
        let manifest = &experiment.manifest;
        let values = manifest.points.iter().map(|point| point.values.as_slice());
        let mut analysis = Self {
            manifest,
            measure: experiment.measure(),
            runs,
            has_several_jobs: runs.iter().any(|run| run.jobs.len() > 1),
            failed_runs: Vec::new(),
            cells: Vec::new(),
            contenders: Vec::new(),
            known_metrics: experiment.labs[0].known_metrics(),
            labs: &experiment.labs,
            by_cell,
            points_by_values: values.zip(1..).collect(),
        };
        for point in 1..=manifest.points.len() {
            for routing in &manifest.routings {
                let cell = analysis.summarise(point, routing);
                if !analysis.contenders.contains(&cell.label) {
                    analysis.contenders.push(cell.label.clone());
                }
                analysis.cells.push(cell);
            }
        }
        analysis.compare_with_baseline();
        analysis
    }

    fn summarise(&self, point: usize, routing: &str) -> Cell {
        let counted: Vec<&RunResult> = self.counted(point, routing).collect();
        let estimate = |metric| Estimate::of(counted.iter().filter_map(|run| run.figure(metric)));
        let mut metrics = BTreeMap::new();
        for &metric in &self.known_metrics {
            metrics.extend(estimate(metric).map(|it| (metric.name.into(), it)));
        }
        let label = match self.manifest.compared_axis() {
            Some(axis) => self.manifest.points[point - 1].label_on(axis),
            None => routing,
        };
        Cell {
            point,
            values: self.manifest.values_at(point),
            routing: routing.into(),
            label: label.into(),
            runs: self.runs_of(point, routing).len(),
            counted_runs: counted.len(),
            job_seconds: estimate(Metric::JOB_TIME),
            mean_job_seconds: estimate(Metric::MEAN_JOB_TIME),
            p95_job_seconds: estimate(Metric::P95_JOB_TIME),
            bits_per_second: estimate(Metric::THROUGHPUT),
            retransmitted_packets: estimate(Metric::RETRANSMITTED),
            metrics,
            change: None,
            job_seconds_change: None,
            decided_nothing: !counted.is_empty() && counted.iter().all(|run| decided_nothing(run)),
        }
    }

    fn compare_with_baseline(&mut self) {
        let along = self.manifest.by.as_deref();
        let first_value = match self.manifest.compared_axis() {
            Some(axis) => &self.manifest.points[0].values[axis],
            None => self.manifest.baseline(),
        };
        for index in 0..self.cells.len() {
            let cell = &self.cells[index];
            let Some(baseline) = self.counterpart(cell, along, first_value) else {
                continue;
            };
            let change = self.change(self.measure, cell, baseline);
            let of_last_end = self.change(Metric::JOB_TIME, cell, baseline);
            self.cells[index].change = change;
            self.cells[index].job_seconds_change = of_last_end;
        }
    }

    /// The cell that differs from `cell` only in having `value` on the axis `along`, or else as its
    /// routing.
    pub fn counterpart(&self, cell: &Cell, along: Option<&str>, value: &str) -> Option<&Cell> {
        let mut point = cell.point;
        let mut routing = value;
        if let Some(along) = along {
            let axis = self.manifest.axes.iter().position(|it| it == along)?;
            let mut values = self.manifest.points[point - 1].values.clone();
            values[axis] = value.into();
            point = *self.points_by_values.get(values.as_slice())?;
            routing = &cell.routing;
        }
        self.cells_at(point).iter().find(|it| it.routing == routing)
    }

    /// In how many settings each contender meets the others.
    pub fn contests(&self) -> usize {
        self.cells.len() / self.contenders.len()
    }

    pub fn metric(&self, name: &str) -> Option<Metric<'a>> {
        let mut metrics = [self.measure].into_iter().chain(self.known_metrics.clone());
        metrics.find(|metric| metric.name == name)
    }

    /// The metrics that runs have and that are worth a column and a plot beside the measure.
    pub fn further_metrics(&self) -> Vec<Metric<'a>> {
        let mut metrics = self.known_metrics.clone();
        metrics.retain(|&metric| {
            metric.is_always_shown()
                && metric != self.measure
                && self.runs.iter().any(|run| run.figure(metric).is_some())
        });
        metrics
    }

    /// Whether the cell's routing decided nothing though the lab has traffic to route. In a lab of
    /// disks alone, nobody needs to be told.
    pub fn left_traffic_to_fallback(&self, cell: &Cell) -> bool {
        cell.decided_nothing && uses_network(&self.labs[cell.point - 1])
    }

    pub fn runs_of<'s>(&'s self, point: usize, routing: &'s str) -> &'s [&'s RunResult] {
        // This shortens the lifetime of the keys, so that `routing` can be looked up among them.
        let by_cell: &BTreeMap<(usize, &str), Vec<&RunResult>> = &self.by_cell;
        by_cell.get(&(point, routing)).map_or(&[], Vec::as_slice)
    }

    /// Those runs of a cell that belong in its means.
    pub fn counted<'s>(
        &'s self,
        point: usize,
        routing: &'s str,
    ) -> impl Iterator<Item = &'s RunResult> {
        self.runs_of(point, routing)
            .iter()
            .copied()
            .filter(|run| run.counts())
    }

    pub fn cells_at(&self, point: usize) -> &[Cell] {
        let cells_per_point = self.manifest.routings.len();
        let first = (point - 1) * cells_per_point;
        &self.cells[first..first + cells_per_point]
    }

    /// The cell's estimate of the experiment's measure.
    pub fn estimate(&self, cell: &Cell) -> Option<Estimate> {
        cell.estimate_of(self.measure)
    }

    /// With several jobs, a plain "job time" could be taken for the time of one of them.
    pub fn name_of<'m>(&self, metric: Metric<'m>) -> &'m str {
        if metric == Metric::JOB_TIME && self.has_several_jobs {
            "time to the last job's end"
        } else {
            metric.words
        }
    }

    /// The name of the experiment's measure.
    pub fn measure_name(&self) -> &str {
        self.name_of(self.measure)
    }

    pub fn is_about_single_jobs(&self) -> bool {
        self.measure.scope == Scope::Jobs
    }

    /// How a metric in one cell differs from that in another, over the seeds for which both have a
    /// run that counts. A cell is not compared with itself, and only figures above zero have a
    /// ratio.
    pub fn change(&self, metric: Metric, cell: &Cell, other: &Cell) -> Option<Change> {
        Change::of(&self.pairs(metric, cell, other))
    }

    /// The same in a form of which less is better, such as the seconds per bit.
    pub fn change_in_cost(&self, metric: Metric, cell: &Cell, other: &Cell) -> Option<Change> {
        match metric.better {
            Better::Lower => self.change(metric, cell, other),
            Better::Higher => self.change(metric, other, cell),
        }
    }

    /// The figures of both cells, for each seed that counts in both.
    pub fn pairs(&self, metric: Metric, cell: &Cell, other: &Cell) -> Vec<[f64; 2]> {
        if std::ptr::eq(cell, other) {
            return Vec::new();
        }
        let has_floor = metric.scope != Scope::Own && metric != Metric::RETRANSMITTED;
        let least = if has_floor { LEAST_FIGURE } else { f64::MIN };
        let others_by_seed: BTreeMap<_, _> = self
            .counted(other.point, &other.routing)
            .map(|run| (run.seed, run.figure(metric)))
            .collect();
        let mut pairs = Vec::new();
        for run in self.counted(cell.point, &cell.routing) {
            if let Some(own) = run.figure(metric)
                && let Some(&Some(theirs)) = others_by_seed.get(&run.seed)
            {
                pairs.push([own.max(least), theirs.max(least)]);
            }
        }
        pairs
    }

    pub fn missing_runs(&self) -> usize {
        let planned = self.cells.len() * self.manifest.seeds.len();
        planned - self.runs.len()
    }
}
