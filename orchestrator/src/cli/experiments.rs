//! `run`, `compare` and `rerun`.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use testbed_labfile::study::{Point, Study};
use testbed_labfile::{self as labfile, BadInput, Lab};
use testbed_results::RunResult;
use testbed_results::analysis::Measure;
use testbed_results::folder::{self, Folder, RunFolder};
use testbed_results::manifest::{Experiment, RunId, Shard};
use testbed_results::report::{self, Report};
use testbed_results::tables::Tables;
use testbed_runtime::linux::signals;
use testbed_runtime::protocol::Options;
use testbed_units::{Seed, Speed};
use testbed_workloads::tracker::Progress;

use super::Exit;
use super::arguments::experiments::{Compare, Keeping, Rerun, Run};
use super::arguments::{Machinery, Source};
use super::output::{Format, complain, counted, log, note};
use super::reports::{exit_after, findings, judgements};
use crate::experiment;

pub(super) const USUAL_ROUTINGS: [&str; 3] = ["default", "ecmp", "predictive"];

/// One bar on stderr for a series of runs.
struct Series {
    bar: ProgressBar,
    runs_done: u64,
    /// Notes that earlier runs have made.
    said: BTreeSet<String>,
}

impl Series {
    fn new(runs: usize) -> Result<Self> {
        let style =
            ProgressStyle::with_template("{bar:30} {percent:>3}% {elapsed:>3}  {wide_msg}")?;
        let bar = ProgressBar::new(runs as u64 * 100)
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(500));
        Ok(Self {
            bar,
            runs_done: 0,
            said: BTreeSet::new(),
        })
    }

    fn run(&mut self, label: &str, lab: &Lab, options: Options) -> Result<(RunResult, Tables)> {
        self.bar.set_message(format!("{label}: building the lab"));
        let (result, tables) = experiment::run(lab, options, |progress| {
            let (percent, phase) = match progress {
                Progress::WritingInput => (0, "writing the input"),
                Progress::Running(percent) => (percent, "running"),
                Progress::Verifying => (99, "checking the output"),
            };
            self.bar
                .set_position(self.runs_done * 100 + u64::from(percent));
            self.bar.set_message(format!("{label}: {phase}"));
        })?;
        self.runs_done += 1;
        for text in result
            .notes
            .iter()
            .filter(|&text| self.said.insert(text.clone()))
        {
            self.bar.suspend(|| note(text));
        }
        Ok((result, tables))
    }
}

/// What a run found, after its name.
fn outcome(run: &RunResult, measure: Measure) -> String {
    let mut parts = vec![Measure::JobTime.text(run.job_seconds)];
    parts.extend(run.bits_per_second.map(|rate| measure.text(rate)));
    parts.extend(match &run.fault {
        Some(fault) => Some(format!("WRONG OUTPUT: {fault}")),
        None => run
            .sorted
            .and(Some("output sorted".into()))
            .or(run.bytes_checked.and(Some("byte counts checked".into()))),
    });
    parts.push(if run.fidelity.is_trusted() {
        "trusted".into()
    } else {
        format!("UNTRUSTED\n  {}", report::doubt(&run.fidelity))
    });
    parts.join(", ")
}

struct Campaign<'a> {
    experiment: Experiment,
    shard: Option<Shard>,
    out: Option<&'a Path>,
    options: Options,
}

impl Campaign<'_> {
    /// Makes the runs that are not in the folder yet, and returns those of the shard that exist then.
    fn carry_out(&self, tells_each: bool) -> Result<Vec<RunResult>> {
        let (manifest, measure) = (
            &self.experiment.manifest,
            Measure::for_labs(&self.experiment.labs),
        );
        // A saved experiment may be from a release that has more routings.
        for routing in &manifest.routings {
            self.experiment.labs[0]
                .routing_named(routing)
                .map_err(BadInput)?;
        }
        let folder = self
            .out
            .map(|out| Folder::for_experiment(out, manifest))
            .transpose()?;
        let saved = |id: &RunId| {
            folder
                .as_ref()
                .map(|folder| folder.run(id))
                .filter(|run| run.0.exists())
        };
        let (done, to_do): (Vec<_>, Vec<_>) = manifest
            .runs(self.shard)
            .into_iter()
            .partition(|id| saved(id).is_some());
        let mut runs: Vec<_> = done
            .iter()
            .filter_map(saved)
            .map(|run| run.result())
            .collect::<Result<_, _>>()?;
        if let Some(out) = self.out.filter(|_| !done.is_empty()) {
            note(&format!(
                "{} already has {}; {} to go",
                out.display(),
                counted(done.len(), "run"),
                to_do.len()
            ));
        }
        let mut series = Series::new(to_do.len())?;
        for id in to_do {
            anyhow::ensure!(!signals::was_interrupted(), "interrupted");
            let (label, lab) = (manifest.name_of(&id), {
                let mut lab = self.experiment.labs[id.point - 1].clone();
                lab.routing = id.routing.clone();
                lab
            });
            let options = Options {
                seed: id.seed,
                datapath: manifest.datapath,
                ..self.options.clone()
            };
            let made = series.run(&label, &lab, options);
            let (result, tables) = match made {
                // If the very first run fails, all the others probably would.
                Err(why) if !runs.is_empty() && !signals::was_interrupted() => {
                    series.bar.suspend(|| {
                        complain(&format!(
                            "{label}: {}",
                            testbed_runtime::linux::explain(&why)
                        ))
                    });
                    continue;
                }
                other if tells_each => other.context(label.clone())?,
                other => other?,
            };
            let result = RunResult {
                point: id.point,
                values: manifest.values_at(id.point),
                ..result
            };
            folder
                .as_ref()
                .map(|folder| folder.save(&lab, &result, &tables))
                .transpose()?;
            if tells_each {
                series
                    .bar
                    .suspend(|| log(&format!("{label}: {}", outcome(&result, measure))));
            }
            runs.push(result);
        }
        Ok(runs)
    }

    /// The report covers all that is in the folder, which other shards may share.
    fn write_report(&self) -> Result<()> {
        let Some(out) = self.out else { return Ok(()) };
        let _lock = Folder(out.into()).lock();
        let saved = folder::merge(&[out.into()])?;
        Report::of(&saved.experiment, &saved.results()).write(
            &saved,
            None,
            experiment::forecast::forecast,
            out,
        )?;
        log(&format!(
            "saved in {}; open {}",
            out.display(),
            out.join(report::PAGE).display()
        ));
        Ok(())
    }

    fn one(self, format: Format) -> Result<Exit> {
        let runs = self.carry_out(false)?;
        let (run, report) = (
            runs.first().context("no run")?,
            Report::of(&self.experiment, &runs),
        );
        let mut data = serde_json::to_value(run)?;
        data["expectations"] = serde_json::to_value(&report.judgements)?;
        format.print(&data, || {
            let found = outcome(run, report.analysis.measure);
            format!(
                "{}, {} routing, seed {}: {found}\n{}",
                run.lab,
                run.routing,
                run.seed,
                judgements(&report)
            )
        })?;
        self.write_report().map(|()| exit_after(&report))
    }

    fn many(self, format: Format) -> Result<Exit> {
        let mut runs = self.carry_out(true)?;
        let order = |run: &RunResult| {
            self.experiment
                .manifest
                .routings
                .iter()
                .position(|routing| *routing == run.routing)
        };
        runs.sort_by_key(|run| (run.seed, run.point, order(run)));
        let report = Report::of(&self.experiment, &runs);
        format.print(&report.summary(), || findings(&report))?;
        let is_complete = runs.len() == self.experiment.manifest.runs(self.shard).len();
        self.write_report().map(|()| {
            if is_complete {
                exit_after(&report)
            } else {
                Exit::FAILED
            }
        })
    }
}

impl Source {
    fn study(&self, speed: Option<Speed>, machinery: &Machinery) -> Result<Study, BadInput> {
        let settings = self
            .settings
            .set
            .iter()
            .cloned()
            .chain(machinery.settings())
            .chain(speed.map(|speed| format!("speed={speed}")));
        let study = labfile::load_study(&self.lab, &settings.collect::<Vec<_>>());
        study.map_err(|why| {
            BadInput(if speed.is_some() {
                why.0.replace("--set speed=", "--speed ")
            } else {
                why.0
            })
        })
    }
}

fn campaign<'a>(
    study: Study,
    routings: Vec<String>,
    seeds: Vec<Seed>,
    keeping: &'a Keeping,
    machinery: &Machinery,
) -> Result<Campaign<'a>> {
    let routings = routings
        .iter()
        .map(|name| study.lab.routing_named(name).map_err(BadInput))
        .collect::<Result<_, _>>()?;
    let experiment = Experiment::new(study, routings, seeds, machinery.datapath)?;
    Ok(Campaign {
        experiment,
        shard: None,
        out: keeping.out.as_deref(),
        options: machinery.options()?,
    })
}

fn without_sweep(study: Study) -> Study {
    Study {
        axes: Vec::new(),
        points: vec![Point {
            values: Vec::new(),
            lab: study.lab.clone(),
        }],
        ..study
    }
}

pub(super) fn run(run: Run, format: Format) -> Result<Exit> {
    let study = run.source.study(run.keeping.speed, &run.machinery)?;
    if !study.axes.is_empty() {
        note("`run` makes one run, and leaves the sweep aside; `compare` makes them all");
    }
    let (routing, seed) = (
        run.routing.unwrap_or(study.lab.routing.clone()),
        run.machinery.options()?.seed,
    );
    campaign(
        without_sweep(study),
        vec![routing],
        vec![seed],
        &run.keeping,
        &run.machinery,
    )?
    .one(format)
}

pub(super) fn compare(compare: Compare, format: Format) -> Result<Exit> {
    const REPEAT: u64 = 3;
    let study = compare
        .source
        .study(compare.keeping.speed, &compare.machinery)?;
    let routings = compare
        .routing
        .or(study.routings.clone())
        .unwrap_or(USUAL_ROUTINGS.map(Into::into).into());
    let seeds = match (&study.seeds, compare.machinery.seed, compare.repeat) {
        (Some(seeds), None, None) => seeds.clone(),
        (own, first, repeat) => {
            let first = first
                .or(own.iter().flatten().next().map(|seed| seed.0))
                .unwrap_or(1);
            let count = repeat
                .or(own.as_ref().map(|seeds| seeds.len() as u64))
                .unwrap_or(REPEAT);
            (0..count)
                .map(|offset| Seed(first.wrapping_add(offset)))
                .collect()
        }
    };
    Campaign {
        shard: compare.shard,
        ..campaign(study, routings, seeds, &compare.keeping, &compare.machinery)?
    }
    .many(format)
}

pub(super) fn rerun(rerun: Rerun, format: Format) -> Result<Exit> {
    let (out, options) = (rerun.out.as_deref(), Machinery::default().options()?);
    if !RunFolder::is_one(&rerun.folder) {
        let mut experiment = Folder(rerun.folder.clone()).experiment()?;
        experiment.manifest.testbed = testbed_results::VERSION.into();
        return Campaign {
            experiment,
            shard: rerun.shard,
            out,
            options,
        }
        .many(format);
    }
    if rerun.shard.is_some() {
        return Err(BadInput("one run cannot be cut into shards; leave --shard out".into()).into());
    }
    let folder = RunFolder(rerun.folder.clone());
    let (lab, earlier) = (folder.lab()?, folder.result()?);
    let (routings, (axes, points, seeds, expectations)) =
        (vec![lab.routing.clone()], Default::default());
    let study = without_sweep(Study {
        lab,
        axes,
        points,
        routings: None,
        seeds,
        expectations,
    });
    let experiment = Experiment::new(
        study,
        routings,
        vec![earlier.seed],
        Some(earlier.mechanisms.datapath),
    )?;
    Campaign {
        experiment,
        shard: None,
        out,
        options,
    }
    .one(format)
}
