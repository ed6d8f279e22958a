//! Makes the runs of an experiment one after the other, and saves each as it ends.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use testbed_labfile::BadInput;
use testbed_results::folder::{self, Folder, Writer};
use testbed_results::inputs::Snapshot;
use testbed_results::manifest::{Experiment, RunId, Shard};
use testbed_results::report::Report;
use testbed_results::{Failure, FailureKind, RunResult};
use testbed_runtime::linux::signals;
use testbed_runtime::protocol::Options;

pub use super::attempts::Observer;
use super::attempts::{Attempt, Attempts, failure_of};
use super::forecast;

pub struct Campaign {
    pub experiment: Experiment,
    /// With this set, only that part of the runs is made.
    pub shard: Option<Shard>,
    /// Where the results are saved.
    pub out: Option<PathBuf>,
    /// What all runs share. The seed and the datapath are the experiment's.
    pub options: Options,
    /// How often one run may be made again at a lower speed. With 0, no speed is ever lowered.
    pub retries: u32,
}

/// What became of the runs of a shard.
#[derive(Default)]
pub struct Tally {
    /// These are sorted by seed, point and routing.
    pub results: Vec<RunResult>,
    pub failures: Vec<Failure>,
}

impl Campaign {
    /// All runs of the shard, made or not.
    pub fn runs(&self) -> Vec<RunId> {
        self.experiment.manifest.runs(self.shard)
    }

    /// Makes the runs that are not in the folder yet.
    pub fn carry_out(&self, observer: &mut dyn Observer) -> Result<Tally> {
        let manifest = &self.experiment.manifest;
        // A saved experiment may be from a release that has more routings.
        for routing in &manifest.routings {
            let lab = &self.experiment.labs[0];
            lab.routing_named(routing).map_err(BadInput)?;
        }
        for lab in &self.experiment.labs {
            lab.check_speed()?;
        }
        let mut attempts = self.prepare_attempts()?;

        let mut tally = Tally::default();
        let mut to_make = Vec::new();
        for id in self.runs() {
            match attempts.final_saved_result(&id)? {
                Some(result) => tally.results.push(result),
                None => to_make.push(id),
            }
        }
        observer.planned(&tally.results, to_make.len());

        for id in to_make {
            ensure!(!signals::was_interrupted(), "interrupted");
            observer.started(&manifest.name_of(&id));
            match attempts.make(&id, None, observer)? {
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

        self.even_out_speeds(&mut attempts, &mut tally.results, observer)?;

        let rank_of = |routing| manifest.routings.iter().position(|name| *name == routing);
        let results = &mut tally.results;
        results.sort_by_key(|run| (run.seed, run.point, rank_of(run.routing.clone())));
        Ok(tally)
    }

    /// Makes those runs again that were made before their point slowed down, if that matters. The
    /// machine may fall behind in one of these too, and so start another round.
    fn even_out_speeds(
        &self,
        attempts: &mut Attempts,
        results: &mut [RunResult],
        observer: &mut dyn Observer,
    ) -> Result<()> {
        for _ in 0..attempts.retries {
            for result in results.iter_mut() {
                if !attempts.is_too_quick(result) {
                    continue;
                }
                ensure!(!signals::was_interrupted(), "interrupted");
                let id = RunId::of(result);
                observer.reopened(&self.experiment.manifest.name_of(&id));
                if let Attempt::Made(again) = attempts.make(&id, Some(result.clone()), observer)? {
                    observer.finished(&again);
                    *result = *again;
                }
            }
        }
        Ok(())
    }

    fn prepare_attempts(&self) -> Result<Attempts<'_>> {
        let mut inputs = Snapshot::new(&self.options.working_folder);
        let writer = match &self.out {
            Some(out) => Some(Writer::open(out, &self.experiment.manifest, &mut inputs)?),
            None => None,
        };
        let has_several_runs = self.experiment.manifest.runs(None).len() > 1;
        // A single run that is not saved has no others to be mixed with.
        let may_mix = has_several_runs || writer.is_some();
        let options = Options {
            datapath: self.experiment.manifest.datapath,
            watches_files: may_mix && !self.experiment.commands().is_empty(),
            ..self.options.clone()
        };
        // A sweep of speeds is about just those speeds.
        let is_speed_swept = self.experiment.manifest.sweeps("speed");
        Ok(Attempts {
            experiment: &self.experiment,
            options,
            has_several_runs,
            retries: if is_speed_swept { 0 } else { self.retries },
            writer,
            inputs,
            speeds: self.experiment.labs.iter().map(|lab| lab.speed).collect(),
        })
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
        report.write(&saved, None, forecast::for_report, out)?;
        let mut damaged = report.failures().to_vec();
        damaged.retain(|failure| failure.kind != FailureKind::Failed);
        Ok(damaged)
    }
}
