//! Makes the runs of an experiment one after the other, and saves each as it ends.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use testbed_labfile::BadInput;
use testbed_results::folder::{self, Claim, Folder, Writer};
use testbed_results::inputs::Snapshot;
use testbed_results::manifest::{Experiment, RunId, Shard};
use testbed_results::report::Report;
use testbed_results::{Failure, FailureKind, RunResult};
use testbed_runtime::linux::{self, signals};
use testbed_runtime::protocol::Options;
use testbed_workloads::tracker::Progress;

use super::{forecast, run};

/// How often a run that another process is making is asked for again.
const CLAIM_PERIOD: Duration = Duration::from_millis(100);

pub struct Campaign {
    pub experiment: Experiment,
    /// With this set, only that part of the runs is made.
    pub shard: Option<Shard>,
    /// Where the results are saved.
    pub out: Option<PathBuf>,
    /// What all runs share. The seed and the datapath are the experiment's.
    pub options: Options,
}

/// Is told how a campaign goes. A run's `name` is for people.
pub trait Observer {
    /// `saved` runs are in the folder already, and `to_make` will follow.
    fn planned(&mut self, saved: &[RunResult], to_make: usize);
    fn started(&mut self, name: &str);
    /// Another process is making the run, in the same folder.
    fn waiting(&mut self);
    fn progressed(&mut self, progress: Progress);
    fn finished(&mut self, result: &RunResult);
    /// The run has failed, and the campaign goes on without it.
    fn failed(&mut self, why: &anyhow::Error);
}

/// What became of the runs of a shard.
#[derive(Default)]
pub struct Tally {
    /// These are sorted by seed, point and routing.
    pub results: Vec<RunResult>,
    pub failures: Vec<Failure>,
}

/// What came of one run. An error that ends the whole campaign is not among these.
enum Attempt {
    Made(Box<RunResult>),
    Failed(anyhow::Error),
}

impl Campaign {
    /// All runs of the shard, made or not.
    pub fn runs(&self) -> Vec<RunId> {
        self.experiment.manifest.runs(self.shard)
    }

    /// The files that the runs' commands name, as they are now.
    pub fn read_inputs(&self) -> Snapshot {
        Snapshot::take(&self.experiment.commands(), &self.options.working_folder)
    }

    /// Makes the runs that are not in the folder yet.
    pub fn carry_out(&self, observer: &mut dyn Observer) -> Result<Tally> {
        let manifest = &self.experiment.manifest;
        // A saved experiment may be from a release that has more routings.
        for routing in &manifest.routings {
            let lab = &self.experiment.labs[0];
            lab.routing_named(routing).map_err(BadInput)?;
        }
        let mut inputs = self.read_inputs();
        let writer = match &self.out {
            Some(out) => Some(Writer::open(out, manifest, &inputs)?),
            None => None,
        };
        let writer = writer.as_ref();

        let mut tally = Tally::default();
        let mut to_make = Vec::new();
        for id in self.runs() {
            match saved_result(writer, &id)? {
                Some(result) => tally.results.push(result),
                None => to_make.push(id),
            }
        }
        observer.planned(&tally.results, to_make.len());

        for id in to_make {
            ensure!(!signals::was_interrupted(), "interrupted");
            observer.started(&manifest.name_of(&id));
            match self.attempt(&id, writer, &mut inputs, observer)? {
                Attempt::Made(result) => {
                    observer.finished(&result);
                    tally.results.push(*result);
                }
                // If the very first run fails, all the others probably would.
                Attempt::Failed(why) if tally.results.is_empty() => {
                    // The run's error matters more than one in drawing the report on it.
                    let _ = self.write_report();
                    return Err(why);
                }
                Attempt::Failed(why) => {
                    observer.failed(&why);
                    tally.failures.extend(failure_of(&id, &why));
                }
            }
        }

        let rank_of = |routing| manifest.routings.iter().position(|name| *name == routing);
        let results = &mut tally.results;
        results.sort_by_key(|run| (run.seed, run.point, rank_of(run.routing.clone())));
        Ok(tally)
    }

    /// Makes one run, unless another process does, and saves its result or its failure.
    fn attempt(
        &self,
        id: &RunId,
        writer: Option<&Writer>,
        inputs: &mut Snapshot,
        observer: &mut dyn Observer,
    ) -> Result<Attempt> {
        let claim = match writer {
            Some(writer) => Some(wait_for_claim(writer, id, observer)?),
            None => None,
        };
        if let Some(result) = saved_result(writer, id)? {
            return Ok(Attempt::Made(Box::new(result)));
        }

        let manifest = &self.experiment.manifest;
        let mut lab = self.experiment.labs[id.point - 1].clone();
        lab.routing = id.routing.clone();
        let options = Options {
            seed: id.seed,
            datapath: manifest.datapath,
            sweep_point: manifest.label(id.point),
            ..self.options.clone()
        };
        let made = run::run(&lab, options, &mut |progress| observer.progressed(progress));
        let notes = self.check_inputs(writer, inputs)?;
        let (mut result, tables) = match made {
            Ok(made) => made,
            Err(why) if signals::was_interrupted() => return Err(why),
            Err(why) => {
                if let Some(writer) = writer
                    && let Some(failure) = failure_of(id, &why)
                    && let Err(unsaved) = writer.save_failure(&failure)
                {
                    return Err(unsaved.context(failure.cause));
                }
                return Ok(Attempt::Failed(why));
            }
        };
        result.point = id.point;
        result.values = manifest.values_at(id.point);
        result.notes.extend(notes);
        if let Some(writer) = writer
            && let Some(claim) = &claim
        {
            writer.save(claim, &lab, &result, &tables, inputs)?;
        }
        Ok(Attempt::Made(Box::new(result)))
    }

    /// Fails if a program was edited during the run. Returns notes on other files that changed.
    fn check_inputs(&self, writer: Option<&Writer>, inputs: &mut Snapshot) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        // A single run that is not saved has no others to be mixed with.
        if writer.is_none() && self.runs().len() == 1 {
            return Ok(notes);
        }
        for path in inputs.check_after_run()? {
            notes.push(format!(
                "{path} changed during a run, so it is taken for a command's output; if you \
                 edited it, the runs before and after do not compare"
            ));
        }
        if let Some(writer) = writer {
            writer.record_outputs(&inputs.digests)?;
        }
        Ok(notes)
    }

    /// Writes the report on all that is in the folder, which other shards may share, if the results
    /// are saved. Returns the runs whose files turned out to be damaged.
    pub fn write_report(&self) -> Result<Vec<Failure>> {
        let Some(out) = &self.out else {
            return Ok(Vec::new());
        };
        let _lock = Folder(out.clone()).lock();
        let saved = folder::merge(std::slice::from_ref(out))?;
        let results = saved.results();
        let mut report = Report::of(&saved.experiment, &results).with_failures(saved.failures());
        report.write(&saved, None, forecast::forecast, out)?;
        let mut damaged = report.failures().to_vec();
        damaged.retain(|failure| failure.kind != FailureKind::Failed);
        Ok(damaged)
    }
}

fn saved_result(writer: Option<&Writer>, id: &RunId) -> Result<Option<RunResult>, BadInput> {
    match writer {
        Some(writer) => writer.saved_result(id),
        None => Ok(None),
    }
}

fn wait_for_claim(writer: &Writer, id: &RunId, observer: &mut dyn Observer) -> Result<Claim> {
    loop {
        if let Some(claim) = writer.claim(id) {
            return Ok(claim);
        }
        observer.waiting();
        std::thread::sleep(CLAIM_PERIOD);
        ensure!(!signals::was_interrupted(), "interrupted");
    }
}

/// Returns `None` for bad input, since a run that was refused has not been tried.
fn failure_of(id: &RunId, why: &anyhow::Error) -> Option<Failure> {
    if why.is::<BadInput>() {
        return None;
    }
    Some(Failure::new(id, FailureKind::Failed, linux::explain(why)))
}
