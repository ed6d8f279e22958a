//! What the runs of an experiment add up to. Only trusted runs with a right output count.

use std::collections::BTreeMap;

use serde::Serialize;
use testbed_labfile::Lab;
use testbed_units::Rate;
use testbed_workloads::Workload;

use crate::RunResult;
use crate::manifest::{Experiment, Manifest};

pub use super::statistics::{Change, Estimate};

/// The figure that an experiment is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    JobTime,
    NetworkThroughput,
    DiskThroughput,
}

impl Measure {
    pub fn for_labs(labs: &[Lab]) -> Self {
        let of = |lab: &Lab| match lab.workload {
            Some(Workload::Traffic(_)) => Self::NetworkThroughput,
            Some(Workload::Streams(_)) => Self::DiskThroughput,
            _ => Self::JobTime,
        };
        labs.iter()
            .map(of)
            .reduce(|a, b| if a == b { a } else { Self::JobTime })
            .unwrap_or(Self::JobTime)
    }

    pub fn of(self, run: &RunResult) -> f64 {
        if self == Self::JobTime {
            run.job_seconds
        } else {
            run.bits_per_second.unwrap_or(0.0)
        }
    }

    /// Less is better.
    pub fn cost(self, run: &RunResult) -> f64 {
        if self == Self::JobTime {
            run.job_seconds
        } else {
            self.of(run).max(1.0).recip()
        }
    }

    pub fn name(self) -> &'static str {
        if self == Self::JobTime {
            "job time"
        } else {
            "throughput"
        }
    }

    /// For axes: its name, and how many of the measure make one.
    pub fn unit(self) -> (&'static str, f64) {
        match self {
            Self::JobTime => ("s", 1.0),
            Self::NetworkThroughput => ("Mbit/s", 1e6),
            Self::DiskThroughput => ("MB/s", 8e6),
        }
    }

    pub fn text(self, value: f64) -> String {
        match (self, Rate::from_bits_per_second(value as u64)) {
            (Self::JobTime, _) => format!("{value:.2} s"),
            (Self::NetworkThroughput, rate) => rate.to_string(),
            (Self::DiskThroughput, rate) => rate.format_as_bytes(),
        }
    }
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
    pub bits_per_second: Option<Estimate>,
    /// Of the experiment's measure, against the baseline's runs with the same seeds.
    pub change: Option<Change>,
}

pub struct Analysis<'a> {
    pub manifest: &'a Manifest,
    pub measure: Measure,
    pub runs: &'a [RunResult],
    /// By point, then by routing.
    pub cells: Vec<Cell>,
    by_cell: BTreeMap<(usize, &'a str), Vec<&'a RunResult>>,
}

impl<'a> Analysis<'a> {
    pub fn of(experiment: &'a Experiment, runs: &'a [RunResult]) -> Self {
        let measure = Measure::for_labs(&experiment.labs);
        let manifest = &experiment.manifest;
        let mut analysis = Self {
            manifest,
            measure,
            runs,
            cells: Vec::new(),
            by_cell: BTreeMap::new(),
        };
        runs.iter().for_each(|run| {
            analysis
                .by_cell
                .entry((run.point, &run.routing))
                .or_default()
                .push(run)
        });
        for (point, routing) in (1..=manifest.points.len()).flat_map(|point| {
            manifest
                .routings
                .iter()
                .map(move |routing| (point, routing))
        }) {
            let counted = || analysis.counted(point, routing);
            let cell = Cell {
                point,
                values: manifest.values_at(point),
                routing: routing.clone(),
                runs: analysis.runs_of(point, routing).len(),
                counted_runs: counted().count(),
                job_seconds: Estimate::of(counted().map(|run| run.job_seconds)),
                bits_per_second: Estimate::of(counted().filter_map(|run| run.bits_per_second)),
                change: analysis.change(point, routing, manifest.baseline(), Measure::of),
            };
            analysis.cells.push(cell);
        }
        analysis
    }

    pub fn runs_of<'s>(&'s self, point: usize, routing: &'s str) -> &'s [&'s RunResult] {
        let by_cell: &BTreeMap<(usize, &str), Vec<&RunResult>> = &self.by_cell;
        by_cell.get(&(point, routing)).map_or(&[], Vec::as_slice)
    }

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
        &self.cells[(point - 1) * self.manifest.routings.len()..][..self.manifest.routings.len()]
    }

    pub fn estimate(&self, cell: &Cell) -> Option<Estimate> {
        if self.measure == Measure::JobTime {
            cell.job_seconds
        } else {
            cell.bits_per_second
        }
    }

    /// Of `figure`, over the seeds for which both routings have a run that counts.
    pub fn change(
        &self,
        point: usize,
        routing: &str,
        other: &str,
        figure: fn(Measure, &RunResult) -> f64,
    ) -> Option<Change> {
        let others: BTreeMap<_, _> = self
            .counted(point, other)
            .map(|run| (run.seed, run))
            .collect();
        let pair = |run: &RunResult| {
            Some([run, others.get(&run.seed)?].map(|run| figure(self.measure, run)))
        };
        Change::of(
            &self
                .counted(point, routing)
                .filter_map(pair)
                .collect::<Vec<_>>(),
        )
        .filter(|_| routing != other)
    }

    pub fn missing_runs(&self) -> usize {
        self.cells.len() * self.manifest.seeds.len() - self.runs.len()
    }
}
