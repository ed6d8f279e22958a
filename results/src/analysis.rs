//! What the runs of an experiment add up to. A run counts only if it is trusted and its output
//! is right.

use std::collections::BTreeMap;

use serde::Serialize;
use testbed_labfile::{Lab, TimeMeasure};

use testbed_workloads::Workload;

use crate::RunResult;
use crate::manifest::{Experiment, Manifest, RunId};

pub use crate::statistics::{Change, Estimate};

/// A figure of zero has no ratio to another, and is taken as the least that a run can measure.
const LEAST_SECONDS: f64 = 1e-6;
const LEAST_BITS_PER_SECOND: f64 = 1.0;

/// The figure that an experiment is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// The time until the last job has ended.
    JobTime,
    #[serde(rename = "mean_job_seconds")]
    MeanJobTime,
    #[serde(rename = "p95_job_seconds")]
    P95JobTime,
    NetworkThroughput,
    DiskThroughput,
}

impl From<TimeMeasure> for Measure {
    fn from(measure: TimeMeasure) -> Self {
        match measure {
            TimeMeasure::LastEnd => Self::JobTime,
            TimeMeasure::Mean => Self::MeanJobTime,
            TimeMeasure::P95 => Self::P95JobTime,
        }
    }
}

impl Measure {
    /// The measure that all of the labs share, or else the job time.
    pub fn for_labs(labs: &[Lab]) -> Self {
        let Some((first, others)) = labs.split_first() else {
            return Self::JobTime;
        };
        let measure = Self::for_lab(first);
        if others.iter().all(|lab| Self::for_lab(lab) == measure) {
            measure
        } else {
            Self::JobTime
        }
    }

    fn for_lab(lab: &Lab) -> Self {
        if let Some(named) = lab.measure {
            return named.into();
        }
        match lab.workload {
            Some(Workload::Traffic(_)) => Self::NetworkThroughput,
            Some(Workload::Streams(_)) => Self::DiskThroughput,
            Some(Workload::MapReduce { .. } | Workload::Coflows(_) | Workload::Command { .. })
            | None => Self::JobTime,
        }
    }

    /// Whether it is in seconds, of which less is better. The others are in bits per second.
    pub fn is_time(self) -> bool {
        match self {
            Self::JobTime | Self::MeanJobTime | Self::P95JobTime => true,
            Self::NetworkThroughput | Self::DiskThroughput => false,
        }
    }

    /// Whether it is taken over the times of the single jobs.
    pub fn is_over_jobs(self) -> bool {
        matches!(self, Self::MeanJobTime | Self::P95JobTime)
    }

    /// The run's value of this measure, if its workload has one.
    fn measured_in(self, run: &RunResult) -> Option<f64> {
        match self {
            Self::JobTime => Some(run.job_seconds),
            Self::MeanJobTime => run.mean_job_seconds,
            Self::P95JobTime => run.p95_job_seconds,
            Self::NetworkThroughput | Self::DiskThroughput => run.bits_per_second,
        }
    }

    /// The run's value of this measure, in seconds or in bits per second.
    pub fn of(self, run: &RunResult) -> f64 {
        self.measured_in(run).unwrap_or(0.0)
    }

    /// The run's value of this measure, but above zero, so that it has a ratio to another.
    pub fn positive(self, run: &RunResult) -> f64 {
        if self.is_time() {
            self.of(run).max(LEAST_SECONDS)
        } else {
            self.of(run).max(LEAST_BITS_PER_SECOND)
        }
    }

    /// The measure in a form of which less is better: the job's seconds, or the seconds per bit.
    pub fn cost(self, run: &RunResult) -> f64 {
        if self.is_time() {
            self.positive(run)
        } else {
            self.positive(run).recip()
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::JobTime => "job time",
            Self::MeanJobTime => "mean job time",
            Self::P95JobTime => "p95 job time",
            Self::NetworkThroughput | Self::DiskThroughput => "throughput",
        }
    }

    /// The unit for every table and plot: its name, and its size in seconds or in bits per second.
    pub fn unit(self) -> (&'static str, f64) {
        match self {
            Self::JobTime | Self::MeanJobTime | Self::P95JobTime => ("s", 1.0),
            Self::NetworkThroughput => ("Mbit/s", 1e6),
            Self::DiskThroughput => ("MB/s", 8e6),
        }
    }

    pub fn text(self, value: f64) -> String {
        let (unit, size) = self.unit();
        match self {
            Self::JobTime => format!("{value:.2} s"),
            // Most jobs of a trace take a fraction of a second.
            Self::MeanJobTime | Self::P95JobTime => format!("{value:.3} s"),
            Self::NetworkThroughput | Self::DiskThroughput => {
                format!("{} {unit}", three_digits(value / size))
            }
        }
    }
}

/// Rounds to three significant digits, but keeps all whole ones.
fn three_digits(value: f64) -> f64 {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 6.0);
    let factor = 10f64.powf(decimals);
    (value * factor).round() / factor
}

/// One routing at one point. The field names are keys of `--json`.
#[derive(Clone, Debug, Serialize)]
pub struct Cell {
    pub point: usize,
    pub values: BTreeMap<String, String>,
    pub routing: String,
    pub runs: usize,
    pub counted_runs: usize,
    pub job_seconds: Option<Estimate>,
    pub mean_job_seconds: Option<Estimate>,
    pub p95_job_seconds: Option<Estimate>,
    pub bits_per_second: Option<Estimate>,
    pub retransmitted_packets: Option<Estimate>,
    /// The change in the experiment's measure, against the baseline's runs with the same seeds.
    pub change: Option<Change>,
    /// The same for `job_seconds`, whatever the measure is.
    pub job_seconds_change: Option<Change>,
    /// Whether the routing places flows, but chose no path in any run that counts. The figures are
    /// then those of its fallback.
    pub decided_nothing: bool,
}

impl Cell {
    pub fn estimate_of(&self, measure: Measure) -> Option<Estimate> {
        match measure {
            Measure::JobTime => self.job_seconds,
            Measure::MeanJobTime => self.mean_job_seconds,
            Measure::P95JobTime => self.p95_job_seconds,
            Measure::NetworkThroughput | Measure::DiskThroughput => self.bits_per_second,
        }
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
        Some(Workload::Coflows(_) | Workload::Traffic(_) | Workload::Command { .. }) => true,
        Some(Workload::Streams(_)) | None => false,
    }
}

/// The runs of an experiment, summed up in one [`Cell`] for each routing at each point.
pub struct Analysis<'a> {
    pub manifest: &'a Manifest,
    pub measure: Measure,
    pub runs: &'a [RunResult],
    /// Whether any run has more than one job.
    pub has_several_jobs: bool,
    /// Those of the missing runs that have failed or are damaged.
    pub failed_runs: Vec<RunId>,
    /// Sorted by point, and then in the order of the manifest's routings.
    pub cells: Vec<Cell>,
    labs: &'a [Lab],
    /// The key is the point and the routing.
    by_cell: BTreeMap<(usize, &'a str), Vec<&'a RunResult>>,
}

impl<'a> Analysis<'a> {
    pub fn of(experiment: &'a Experiment, runs: &'a [RunResult]) -> Self {
        let mut by_cell: BTreeMap<(usize, &str), Vec<&RunResult>> = BTreeMap::new();
        for run in runs {
            let key = (run.point, run.routing.as_str());
            by_cell.entry(key).or_default().push(run);
        }
        let manifest = &experiment.manifest;
        let mut analysis = Self {
            manifest,
            measure: Measure::for_labs(&experiment.labs),
            runs,
            has_several_jobs: runs.iter().any(|run| run.jobs.len() > 1),
            failed_runs: Vec::new(),
            cells: Vec::new(),
            labs: &experiment.labs,
            by_cell,
        };
        for point in 1..=manifest.points.len() {
            for routing in &manifest.routings {
                let cell = analysis.summarise(point, routing);
                analysis.cells.push(cell);
            }
        }
        analysis
    }

    fn summarise(&self, point: usize, routing: &str) -> Cell {
        let counted: Vec<&RunResult> = self.counted(point, routing).collect();
        let estimate = |value_of: fn(&RunResult) -> Option<f64>| {
            Estimate::of(counted.iter().copied().filter_map(value_of))
        };
        let baseline = self.manifest.baseline();
        let change_in = |measure| self.change(measure, point, routing, baseline, Measure::positive);
        Cell {
            point,
            values: self.manifest.values_at(point),
            routing: routing.to_owned(),
            runs: self.runs_of(point, routing).len(),
            counted_runs: counted.len(),
            job_seconds: estimate(|run| Some(run.job_seconds)),
            mean_job_seconds: estimate(|run| run.mean_job_seconds),
            p95_job_seconds: estimate(|run| run.p95_job_seconds),
            bits_per_second: estimate(|run| run.bits_per_second),
            retransmitted_packets: estimate(|run| Some(run.retransmitted_packets? as f64)),
            change: change_in(self.measure),
            job_seconds_change: change_in(Measure::JobTime),
            decided_nothing: !counted.is_empty() && counted.iter().all(|run| decided_nothing(run)),
        }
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
    pub fn name_of(&self, measure: Measure) -> &'static str {
        if measure == Measure::JobTime && self.has_several_jobs {
            "time to the last job's end"
        } else {
            measure.name()
        }
    }

    /// The name of the experiment's measure.
    pub fn measure_name(&self) -> &'static str {
        self.name_of(self.measure)
    }

    /// How `figure` of a measure under `routing` differs from that under `other`, over the seeds
    /// for which both have a run that counts. A routing is not compared with itself.
    pub fn change(
        &self,
        measure: Measure,
        point: usize,
        routing: &str,
        other: &str,
        figure: fn(Measure, &RunResult) -> f64,
    ) -> Option<Change> {
        if routing == other {
            return None;
        }
        let others_by_seed: BTreeMap<_, _> = self
            .counted(point, other)
            .map(|run| (run.seed, run))
            .collect();
        let mut pairs = Vec::new();
        for run in self.counted(point, routing) {
            if let Some(other_run) = others_by_seed.get(&run.seed)
                && measure.measured_in(run).is_some()
                && measure.measured_in(other_run).is_some()
            {
                pairs.push([figure(measure, run), figure(measure, other_run)]);
            }
        }
        Change::of(&pairs)
    }

    pub fn missing_runs(&self) -> usize {
        let planned = self.cells.len() * self.manifest.seeds.len();
        planned - self.runs.len()
    }
}
