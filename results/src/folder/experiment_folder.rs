//! The folder of an experiment, which `--out` names: its manifest, and a folder for each run.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use testbed_labfile::{BadInput, Lab};

use super::json;
use super::run_folder::RunFolder;
use crate::RunResult;
use crate::files::{self, UNFINISHED};
use crate::manifest::{Experiment, Manifest, RunId};
use crate::tables::Tables;

const MANIFEST_FILE: &str = "experiment.json";
const RUNS_FOLDER: &str = "runs";

pub struct Folder(pub PathBuf);

impl Folder {
    /// Makes the folder, or takes up one that holds a part of the same experiment.
    pub fn for_experiment(path: &Path, manifest: &Manifest) -> Result<Self> {
        if !path.is_file() {
            files::create_folders(path)?;
        }
        if is_used_for_something_else(path) {
            bail!(BadInput(format!(
                "{} is in use for something else; choose a new or empty folder for --out",
                path.display()
            )));
        }
        let folder = Self(path.into());
        folder.save_manifest(manifest)?;
        files::subfolder(path, RUNS_FOLDER)?;
        Ok(folder)
    }

    /// Writes the manifest, or updates a saved one of the same experiment. The longer of the two
    /// lists of seeds is kept.
    fn save_manifest(&self, manifest: &Manifest) -> Result<()> {
        let file = self.0.join(MANIFEST_FILE);
        files::create_once(&file, &json::pretty(manifest)?)?;
        let saved = self.experiment()?.manifest;
        if let Some(why) = saved.difference_from(manifest) {
            bail!(BadInput(format!(
                "{} holds the results of another experiment ({why}); choose a new folder for --out",
                self.0.display()
            )));
        }
        let mut updated = manifest.clone();
        if saved.seeds.len() > updated.seeds.len() {
            updated.seeds = saved.seeds.clone();
        }
        if updated != saved {
            files::replace_file(&file, &json::pretty(&updated)?)?;
        }
        Ok(())
    }

    /// Whether `path` is the folder of an experiment.
    pub fn is_one(path: &Path) -> bool {
        path.join(MANIFEST_FILE).exists()
    }

    /// Keeps other shards from drawing a report until the returned file is dropped. Not every
    /// shared file system has locks, and without them this returns `None`.
    pub fn lock(&self) -> Option<File> {
        let folder = File::open(&self.0).ok()?;
        folder.lock().ok()?;
        Some(folder)
    }

    pub fn experiment(&self) -> Result<Experiment, BadInput> {
        let file = self.0.join(MANIFEST_FILE);
        if !file.exists() {
            return Err(BadInput(format!(
                "{} has no {MANIFEST_FILE}; name a folder that `run` or `compare` wrote with --out",
                self.0.display()
            )));
        }
        let manifest = json::read_versioned(&file)?;
        Experiment::from_saved(manifest, &file)
    }

    /// Where a run is saved, or will be.
    pub fn run(&self, id: &RunId) -> RunFolder {
        RunFolder(self.0.join(RUNS_FOLDER).join(id.folder_name()))
    }

    /// The folders of the runs that are complete.
    pub(super) fn run_folders(&self) -> impl Iterator<Item = RunFolder> {
        files::visible_entries(&self.0.join(RUNS_FOLDER))
            .into_iter()
            .filter(|path| path.is_dir())
            .map(RunFolder)
    }

    /// Saves a run whole or not at all.
    pub fn save(&self, lab: &Lab, result: &RunResult, tables: &Tables) -> Result<()> {
        let id = RunId::of(result);
        self.write_run(&id, lab, result, tables).with_context(|| {
            format!(
                "save {}; the runs before it are safe, and the same command goes on from here",
                self.run(&id).0.display()
            )
        })
    }

    fn write_run(&self, id: &RunId, lab: &Lab, result: &RunResult, tables: &Tables) -> Result<()> {
        let runs = self.0.join(RUNS_FOLDER);
        let draft_prefix = format!("{UNFINISHED}{}.", id.folder_name());
        remove_old_drafts(&runs, &draft_prefix)?;

        let mut draft = tempfile::Builder::new()
            .prefix(&draft_prefix)
            .permissions(Permissions::from_mode(0o777))
            .tempdir_in(&runs)?;
        RunFolder(draft.path().into()).write(lab, result, tables)?;
        files::give_to_sudo_user(draft.path());

        // Renaming fails rather than replace a folder that has anything in it.
        fs::rename(draft.path(), self.run(id).0)?;
        draft.disable_cleanup(true);
        File::open(&runs)?.sync_all()?;
        Ok(())
    }
}

fn is_used_for_something_else(path: &Path) -> bool {
    if path.is_file() {
        return true;
    }
    let is_empty = files::visible_entries(path).is_empty();
    !is_empty && !Folder::is_one(path)
}

/// Removes what a killed process left of the run whose drafts start with `prefix`.
fn remove_old_drafts(runs: &Path, prefix: &str) -> Result<()> {
    for entry in fs::read_dir(runs)?.flatten() {
        if entry.file_name().to_string_lossy().starts_with(prefix) {
            fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}
