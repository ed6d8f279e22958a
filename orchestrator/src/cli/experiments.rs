//! `run` and `compare`.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;
use testbed_units::Seed;
use testbed_workloads::tracker::Progress;

use super::Exit;
use super::arguments::{Compare, Run};
use super::output::{Format, cell, counted, note, table};
use crate::experiment::{self, RunResult, Summary};
use crate::lab::protocol::Options;
use crate::topology::Lab;

/// One bar on stderr for a series of runs, and a line for each that ends.
struct Series {
    bar: ProgressBar,
    runs_done: u64,
    said: BTreeSet<String>,
}

impl Series {
    fn new(runs: u64) -> Result<Self> {
        let style = ProgressStyle::with_template("{bar:30} {percent:>3}% {elapsed:>3}  {msg}")?;
        let bar =
            ProgressBar::new(runs * 100).with_style(style).with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(500));
        Ok(Self { bar, runs_done: 0, said: BTreeSet::new() })
    }

    fn run(&mut self, lab: &Lab, options: Options) -> Result<RunResult> {
        let label = format!("{}, seed {}", lab.routing, options.seed);
        self.bar.set_message(format!("{label}: building the lab"));
        let result = experiment::run(lab, options, |progress| {
            let (percent, phase) = match progress {
                Progress::WritingInput => (0, "writing the input"),
                Progress::Running(percent) => (percent, "sorting"),
                Progress::Verifying => (99, "checking the output"),
            };
            self.bar.set_position(self.runs_done * 100 + u64::from(percent));
            self.bar.set_message(format!("{label}: {phase}"));
        })?;
        self.runs_done += 1;
        let lost = (result.frames_lost > 0).then(|| {
            format!(
                "{label}: the emulation lost {}; doubt this run",
                counted(result.frames_lost as usize, "frame")
            )
        });
        for text in result.notes.iter().chain(&lost).filter(|&text| self.said.insert(text.clone()))
        {
            self.bar.suspend(|| note(text));
        }
        Ok(result)
    }
}

fn headline(run: &RunResult) -> String {
    let verdict =
        run.fault.as_ref().map_or("output verified".into(), |fault| format!("NOT SORTED: {fault}"));
    format!(
        "{}, {} routing, seed {}: {:.2} s, {verdict}",
        run.lab, run.routing, run.seed, run.job_seconds
    )
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

pub(super) fn run(run: Run, format: Format) -> Result<Exit> {
    let mut lab = run.source.load()?;
    experiment::require_workload(&lab)?;
    lab.routing = run.routing.unwrap_or(lab.routing);
    let result = Series::new(1)?.run(&lab, run.machinery.options()?)?;
    format.print(&result, || {
        let share = result.prediction.and_then(|prediction| prediction.share_placed_in_advance);
        let placed = share.map(|share| {
            format!(
                "\n{} of the cross-rack shuffle took a path placed before its first byte",
                percent(share)
            )
        });
        headline(&result) + &placed.unwrap_or_default()
    })?;
    Ok(Exit::done_if(result.sorted))
}

pub(super) fn compare(compare: Compare, format: Format) -> Result<Exit> {
    let (mut lab, mut routings) = (compare.source.load()?, compare.routing);
    experiment::require_workload(&lab)?;
    let mut seen = BTreeSet::new();
    routings.retain(|routing| seen.insert(routing.clone()));
    let options = compare.machinery.options()?;
    let (mut series, mut runs) = (Series::new(compare.repeat * routings.len() as u64)?, Vec::new());
    // Routings take turns, so that a slow spell of the machine does not fall on one of them.
    for seed in (0..compare.repeat).map(|offset| Seed(options.seed.0.wrapping_add(offset))) {
        for routing in &routings {
            lab.routing.clone_from(routing);
            let result = series.run(&lab, Options { seed, ..options.clone() })?;
            series.bar.suspend(|| super::output::log(&headline(&result)));
            runs.push(result);
        }
    }
    drop(series);
    let baseline = routings
        .iter()
        .find(|routing| *routing == "default")
        .or(routings.first())
        .context("no routing")?;
    let summaries = experiment::summarise(&routings, baseline, &runs);
    format.print(
        &json!({"lab": lab.name, "baseline": baseline, "routings": summaries, "runs": runs}),
        || {
            let row = |summary: &Summary| {
                vec![
                    summary.routing.clone(),
                    cell(summary.mean_seconds.map(|seconds| format!("{seconds:.2} s"))),
                    cell(summary.spread_seconds.map(|seconds| format!("±{seconds:.2} s"))),
                    cell(summary.change.map(|change| format!("{:+.1}%", change * 100.0))),
                    cell(summary.share_placed_in_advance.map(percent)),
                    format!("{}/{}", summary.sorted_runs, summary.runs),
                ]
            };
            let against = format!(">vs {baseline}");
            table(
                &["routing", ">mean", ">spread", &against, ">placed ahead", ">verified"],
                summaries.iter().map(row),
            )
        },
    )?;
    Ok(Exit::done_if(runs.iter().all(|run| run.sorted)))
}
