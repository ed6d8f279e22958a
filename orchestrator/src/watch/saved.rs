//! The saved runs that can be replayed.

use std::path::Path;

use testbed_labfile::BadInput;
use testbed_results::FailureKind;
use testbed_results::RunResult;
use testbed_results::folder::{self, RunFolder};

pub struct SavedRun {
    pub name: String,
    pub result: RunResult,
    pub folder: RunFolder,
}

impl SavedRun {
    /// `path` is a folder of results, or one run in it.
    pub fn all_in(path: &Path) -> Result<Vec<Self>, BadInput> {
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
                });
            }
        }
        Ok(runs)
    }
}
