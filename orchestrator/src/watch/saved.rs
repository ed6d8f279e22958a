//! The saved runs that can be replayed.

use std::path::{Path, PathBuf};

use testbed_labfile::BadInput;
use testbed_results::FailureKind;
use testbed_results::RunResult;
use testbed_results::folder::{self, RunFolder};

pub struct SavedRun {
    pub name: String,
    pub result: RunResult,
    pub folder: RunFolder,
    /// The position of the folder that it was found in, among those that were given.
    pub given_folder: usize,
}

impl SavedRun {
    /// Each of `paths` is a folder of results, or one run in it. If there are several, each run's
    /// name starts with its own.
    pub fn all_of(paths: &[PathBuf]) -> Result<Vec<Self>, BadInput> {
        let mut all = Vec::new();
        for (position, path) in paths.iter().enumerate() {
            for mut run in Self::all_in(path, position)? {
                if paths.len() > 1 {
                    run.name = format!("{}: {}", path.display(), run.name);
                }
                all.push(run);
            }
        }
        Ok(all)
    }

    fn all_in(path: &Path, given_folder: usize) -> Result<Vec<Self>, BadInput> {
        if RunFolder::is_one(path) {
            let folder = RunFolder(path.into());
            let result = folder.result()?;
            let mut name = String::new();
            for (key, value) in &result.values {
                name += &format!("{key}={value}, ");
            }
            name += &format!("{}, seed {}", result.routing, result.seed);
            return Ok(vec![Self {
                name,
                result,
                folder,
                given_folder,
            }]);
        }

        let mut saved = folder::merge(&[path.into()])?;
        let failures = saved.failures();
        if let Some(damaged) = failures.iter().find(|it| it.kind == FailureKind::Damaged) {
            return Err(BadInput(damaged.cause.clone()));
        }
        if saved.runs.is_empty() {
            return Err(BadInput(format!("{} has no run yet", path.display())));
        }
        let manifest = &saved.experiment.manifest;
        let mut runs = Vec::new();
        for id in manifest.runs(None) {
            if let Some((result, folder)) = saved.runs.remove(&id) {
                runs.push(Self {
                    name: manifest.name_of(&id),
                    result,
                    folder,
                    given_folder,
                });
            }
        }
        Ok(runs)
    }
}
