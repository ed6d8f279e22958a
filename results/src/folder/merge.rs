//! Reads the shards of one experiment as a whole, and refuses folders that do not belong together.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use testbed_labfile::BadInput;

use super::experiment_folder::Folder;
use super::run_folder::RunFolder;
use crate::manifest::{Experiment, Manifest, RunId};
use crate::{Failure, FailureKind, RunResult};

/// An experiment, and those of its runs that exist.
pub struct Saved {
    pub experiment: Experiment,
    pub runs: BTreeMap<RunId, (RunResult, RunFolder)>,
    /// These may include runs that were made after all, later or in another shard.
    failures: BTreeMap<RunId, Failure>,
}

impl Saved {
    pub fn results(&self) -> Vec<RunResult> {
        self.runs
            .values()
            .map(|(result, _)| result.clone())
            .collect()
    }

    /// The runs that have no result because they failed, or because it cannot be read.
    pub fn failures(&self) -> Vec<Failure> {
        let mut failures = Vec::new();
        for (id, failure) in &self.failures {
            if !self.runs.contains_key(id) {
                failures.push(failure.clone());
            }
        }
        failures
    }

    /// Adds the runs in `shard`, each of which must be in that shard's own `manifest`.
    fn add_runs(&mut self, shard: &Folder, manifest: &Manifest) -> Result<(), BadInput> {
        let planned: BTreeSet<RunId> = manifest.runs(None).into_iter().collect();
        for id in &planned {
            if let Some(failure) = shard.failure(id) {
                self.failures.insert(id.clone(), failure);
            }
        }
        for folder in shard.run_folders() {
            let result = match folder.result() {
                Ok(result) => result,
                Err(why) => {
                    let failure = damage_in(&folder, &why, &planned)?;
                    self.failures.insert(failure.id(), failure);
                    continue;
                }
            };
            let id = RunId::of(&result);
            let belongs = planned.contains(&id)
                && result.lab == manifest.name
                && result.values == manifest.values_at(id.point);
            if !belongs {
                return Err(BadInput(format!(
                    "{} is not a run of the experiment around it",
                    folder.0.display()
                )));
            }
            if let Some((earlier_result, earlier_folder)) = self.runs.get(&id)
                && *earlier_result != result
            {
                return Err(BadInput(format!(
                    "{} and {} are two measurements of one run; leave one out",
                    earlier_folder.0.display(),
                    folder.0.display()
                )));
            }
            self.runs.insert(id, (result, folder));
        }
        Ok(())
    }
}

/// The failure of a run whose result cannot be read, so that only its folder's name tells which
/// run it is.
fn damage_in(
    folder: &RunFolder,
    why: &BadInput,
    planned: &BTreeSet<RunId>,
) -> Result<Failure, BadInput> {
    let Some(id) = planned
        .iter()
        .find(|id| folder.0.ends_with(id.folder_name()))
    else {
        return Err(BadInput(format!(
            "{} is not a run of the experiment around it; move it away",
            folder.0.display()
        )));
    };
    Ok(Failure::new(
        id,
        FailureKind::Damaged,
        folder.with_remedy(why),
    ))
}

/// Reads shards of one experiment. The merged experiment has the longest of their lists of seeds.
pub fn merge(paths: &[PathBuf]) -> Result<Saved, BadInput> {
    let Some(first) = paths.first() else {
        return Err(BadInput("name a folder of results".into()));
    };
    let mut saved = Saved {
        experiment: Folder(first.clone()).experiment()?,
        runs: BTreeMap::new(),
        failures: BTreeMap::new(),
    };
    for path in paths {
        let shard = Folder(path.clone());
        let experiment = shard.experiment()?;
        if let Some(why) = reason_not_to_merge(&saved.experiment, &experiment) {
            return Err(BadInput(format!(
                "{} and {} are not of one experiment: {why}",
                first.display(),
                path.display()
            )));
        }
        let manifest = experiment.manifest;
        let merged = &mut saved.experiment.manifest;
        if manifest.seeds.len() > merged.seeds.len() {
            merged.seeds = manifest.seeds.clone();
        }
        merged.files.absorb(&manifest.files);
        merged.shards = merged.shards.or(manifest.shards);
        saved.add_runs(&shard, &manifest)?;
    }
    Ok(saved)
}

fn reason_not_to_merge(merged: &Experiment, shard: &Experiment) -> Option<String> {
    if let Some(why) = merged.manifest.difference_from(&shard.manifest) {
        return Some(why);
    }
    if merged.manifest.expectations != shard.manifest.expectations {
        return Some("their expectations differ".into());
    }
    if merged.measure() != shard.measure() {
        return Some("their measures differ".into());
    }
    None
}
