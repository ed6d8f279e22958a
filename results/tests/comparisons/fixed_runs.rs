//! Makes an experiment from the text of a lab file, and runs of it with chosen figures.

use std::fs;
use std::path::Path;

use serde_json::json;
use testbed_results::RunResult;
use testbed_results::analysis::Analysis;
use testbed_results::expectations::{self, Judgement};
use testbed_results::folder::Writer;
use testbed_results::inputs::Snapshot;
use testbed_results::manifest::{Experiment, RunId};
use testbed_results::tables::Tables;
use testbed_units::Seed;

pub const SORT: &str = "workload: {sort: {size: 1MB}}";
pub const MAPS_ONLY: &str = "workload: {sort: {size: 1MB}, engine: {stop_after_maps: true}}";
pub const TRAFFIC: &str = "workload: {traffic: {pattern: incast, size: 1MB}}";
pub const STREAMS: &str = "\
    defaults: {host: {disk: {read: 40MB/s, write: 20MB/s}}}\n\
    workload: {streams: {direction: read, count: 1, size: 1MB}}";
pub const TWO_POINTS: &str = "sweep: {defaults.link.rate: [10Mbit, 20Mbit]}";

/// Only this routing places flows. Its runs have a decision, unless a test says otherwise.
const PLACING_ROUTING: &str = "flowcomb";

pub struct FixedRuns {
    pub experiment: Experiment,
    pub runs: Vec<RunResult>,
}

impl FixedRuns {
    /// `lines` are those of the lab file. Each row is a routing with a figure for each seed, in
    /// seconds or in Mbit/s. A routing's second row is for the second point.
    pub fn new(lines: &[&str], rows: &[(&str, &[f64])]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lab.yaml");
        let text = format!("topology: leafspine,2,2,2\n{}\n", lines.join("\n"));
        fs::write(&path, text).unwrap();
        let study = testbed_labfile::load_study(path.to_str().unwrap(), &[]).unwrap();
        let routings = rows.iter().map(|(name, _)| name.to_string()).collect();
        let seeds = (1..=rows[0].1.len() as u64).map(Seed).collect();
        let mut fixed = Self {
            experiment: Experiment::new(study, routings, seeds, None).unwrap(),
            runs: Vec::new(),
        };
        for (row, &(routing, figures)) in rows.iter().enumerate() {
            let earlier_rows = rows[..row].iter().filter(|(name, _)| *name == routing);
            let point = earlier_rows.count() + 1;
            for (index, &figure) in figures.iter().enumerate() {
                fixed.add_run(point, routing, index + 1, figure);
            }
        }
        fixed
    }

    fn add_run(&mut self, point: usize, routing: &str, seed: usize, figure: f64) {
        let mut run = json!({
            "format": 1, "lab": "lab", "point": point, "routing": routing, "seed": seed,
            "values": self.experiment.manifest.values_at(point),
            "speed": 1.0, "job_seconds": figure, "jobs": [], "notes": [],
            "fidelity": {
                "verdict": "trusted", "doubtful_share": 0.0, "evidence": [], "cores_busy": 1.0,
                "cores_used_by_others": 0.0, "cores_used_by_monitor": 0.0,
            },
            "mechanisms": {"rootless": false, "switch": "builtin", "datapath": "ebpf"},
            "machine": {"testbed": "0.1.0", "kernel": "6.1", "cores": 2, "date": "2026-01-01"},
        });
        let measure = self.experiment.measure();
        if measure.is_always_shown() {
            run["metrics"] = json!({measure.name: figure});
            run["job_seconds"] = json!(5.0);
        } else if !measure.is_time() {
            run["job_seconds"] = json!(5.0);
            run["bits_per_second"] = json!(figure * 1e6);
        }
        if routing == PLACING_ROUTING {
            run["prediction"] = json!({
                "decisions": 1, "cross_rack_bytes": 0, "bytes_counted_by_rules": 0,
                "most_rules": 0, "cores_used_by_agents": 0.0,
            });
        }
        self.runs.push(serde_json::from_value(run).unwrap());
    }

    /// The run of the first point.
    pub fn run(&mut self, routing: &str, seed: u64) -> &mut RunResult {
        let mut runs = self.runs.iter_mut();
        runs.find(|run| run.routing == routing && run.seed == Seed(seed))
            .unwrap()
    }

    pub fn without_decisions_at(mut self, point: usize) -> Self {
        for run in &mut self.runs {
            if run.point == point
                && let Some(prediction) = &mut run.prediction
            {
                prediction.decisions = 0;
            }
        }
        self
    }

    /// Saves the runs, with empty tables, in a new folder or one of the same experiment.
    pub fn save(&self, out: &Path) {
        let experiment = &self.experiment;
        let mut inputs = Snapshot::new(out);
        let writer = Writer::open(out, &experiment.manifest, &mut inputs).unwrap();
        for run in &self.runs {
            let lab = &experiment.labs[run.point - 1];
            let claim = writer.claim(&RunId::of(run)).unwrap();
            writer
                .save(&claim, lab, run, &Tables::default(), &inputs)
                .unwrap();
        }
    }

    pub fn analysis(&self) -> Analysis<'_> {
        Analysis::of(&self.experiment, &self.runs)
    }

    pub fn judgements(&self) -> Vec<Judgement> {
        expectations::judge(&self.analysis())
    }
}
