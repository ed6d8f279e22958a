//! Makes the runs of an experiment one after the other, and saves each as it ends.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use testbed_labfile::BadInput;
use testbed_results::RunResult;
use testbed_results::folder::{self, Folder};
use testbed_results::manifest::{Experiment, RunId, Shard};
use testbed_results::report::{self, Report};
use testbed_runtime::linux::signals;
use testbed_runtime::protocol::Options;
use testbed_workloads::tracker::Progress;

use super::{forecast, run};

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
    fn planned(&mut self, saved: usize, to_make: usize);
    fn started(&mut self, name: &str);
    fn progressed(&mut self, progress: Progress);
    fn finished(&mut self, result: &RunResult);
    /// The run has failed, and the campaign goes on without it.
    fn failed(&mut self, why: &anyhow::Error);
}

impl Campaign {
    /// All runs of the shard, made or not.
    pub fn runs(&self) -> Vec<RunId> {
        self.experiment.manifest.runs(self.shard)
    }

    /// Makes the runs that are not in the folder yet. Returns those of the shard that exist then,
    /// by seed, point and routing.
    pub fn carry_out(&self, observer: &mut dyn Observer) -> Result<Vec<RunResult>> {
        let manifest = &self.experiment.manifest;
        // A saved experiment may be from a release that has more routings.
        for routing in &manifest.routings {
            let lab = &self.experiment.labs[0];
            lab.routing_named(routing).map_err(BadInput)?;
        }
        let folder = match &self.out {
            Some(out) => Some(Folder::for_experiment(out, manifest)?),
            None => None,
        };

        let mut results = Vec::new();
        let mut to_make = Vec::new();
        for id in self.runs() {
            match folder.as_ref().map(|folder| folder.run(&id)) {
                Some(saved) if saved.0.exists() => results.push(saved.result()?),
                _ => to_make.push(id),
            }
        }
        observer.planned(results.len(), to_make.len());

        for id in to_make {
            ensure!(!signals::was_interrupted(), "interrupted");
            let mut lab = self.experiment.labs[id.point - 1].clone();
            lab.routing = id.routing.clone();
            let options = Options {
                seed: id.seed,
                datapath: manifest.datapath,
                ..self.options.clone()
            };
            observer.started(&manifest.name_of(&id));
            let made = run::run(&lab, options, &mut |progress| observer.progressed(progress));
            let (mut result, tables) = match made {
                Ok(made) => made,
                // If the very first run fails, all the others probably would.
                Err(why) if results.is_empty() || signals::was_interrupted() => return Err(why),
                Err(why) => {
                    observer.failed(&why);
                    continue;
                }
            };
            result.point = id.point;
            result.values = manifest.values_at(id.point);
            if let Some(folder) = &folder {
                folder.save(&lab, &result, &tables)?;
            }
            observer.finished(&result);
            results.push(result);
        }

        let rank_of = |routing| manifest.routings.iter().position(|name| *name == routing);
        results.sort_by_key(|run| (run.seed, run.point, rank_of(run.routing.clone())));
        Ok(results)
    }

    /// Writes the report on all that is in the folder, which other shards may share. Returns its
    /// page, or `None` if the results are not saved.
    pub fn write_report(&self) -> Result<Option<PathBuf>> {
        let Some(out) = &self.out else {
            return Ok(None);
        };
        let _lock = Folder(out.clone()).lock();
        let saved = folder::merge(std::slice::from_ref(out))?;
        let results = saved.results();
        let mut report = Report::of(&saved.experiment, &results);
        report.write(&saved, None, forecast::forecast, out)?;
        Ok(Some(out.join(report::PAGE)))
    }
}
