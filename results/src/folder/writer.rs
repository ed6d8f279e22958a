//! Adds runs to the folder of an experiment, which other processes may be doing too.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use testbed_labfile::{BadInput, Lab};

use super::experiment_folder::{
    DISCARDED_FOLDER, FAILURES_FOLDER, Folder, MANIFEST_FILE, RUNS_FOLDER,
};
use super::run_folder::{RunFolder, write_outputs};
use super::{json, locks};
use crate::files::{self, UNFINISHED};
use crate::inputs::{Digests, Snapshot};
use crate::manifest::{Manifest, RunId};
use crate::tables::Tables;
use crate::{Failure, RunResult};

pub struct Writer {
    folder: Folder,
}

/// The sole right to make one run, until this is dropped.
pub struct Claim {
    /// `None` on a file system without locks.
    lock: Option<File>,
}

impl Writer {
    /// Makes the folder, or takes up one that holds a part of the same experiment. `inputs` learns
    /// of the files that its runs have read.
    pub fn open(path: &Path, manifest: &Manifest, inputs: &mut Snapshot) -> Result<Self> {
        if !path.is_file() {
            files::create_folders(path)?;
        }
        if is_used_for_something_else(path) {
            bail!(BadInput(format!(
                "{} is in use for something else; choose a new or empty folder for --out",
                path.display()
            )));
        }
        let writer = Self {
            folder: Folder(path.into()),
        };
        let _lock = writer.folder.lock();
        writer.save_manifest(manifest.clone(), inputs)?;
        files::subfolder(path, RUNS_FOLDER)?;
        Ok(writer)
    }

    /// Writes the manifest, or updates a saved one of the same experiment. The longer of the two
    /// lists of seeds is kept.
    fn save_manifest(&self, mut manifest: Manifest, inputs: &mut Snapshot) -> Result<()> {
        let file = self.folder.0.join(MANIFEST_FILE);
        manifest.files = Digests::default();
        files::create_once(&file, &json::pretty(&manifest)?)?;
        let saved = self.folder.experiment()?.manifest;
        inputs.add_earlier(&saved.files);
        manifest.files = inputs.digests();
        if let Some(why) = reason_not_to_resume(&saved, &manifest) {
            bail!(BadInput(format!(
                "{} holds the results of another experiment ({why}); choose a new folder for --out",
                self.folder.0.display()
            )));
        }
        manifest.shards = manifest.shards.or(saved.shards);
        if saved.seeds.len() > manifest.seeds.len() {
            manifest.seeds = saved.seeds.clone();
        }
        if manifest != saved {
            files::replace_file(&file, &json::pretty(&manifest)?)?;
        }
        Ok(())
    }

    /// Adds the files that a run has read, unless another process has recorded other versions.
    fn record_inputs(&self, inputs: &Snapshot) -> Result<()> {
        let digests = inputs.digests();
        if digests == Digests::default() {
            return Ok(());
        }
        let _lock = self.folder.lock();
        let mut manifest = self.folder.experiment()?.manifest;
        if let Some(path) = manifest.files.first_different(&digests) {
            bail!(BadInput(format!(
                "other runs in {} had another {path}, so this one is dropped",
                self.folder.0.display()
            )));
        }
        let before = manifest.files.clone();
        manifest.files.absorb(&digests);
        if manifest.files != before {
            inputs.save_copies(&digests, &self.folder.0)?;
            let file = self.folder.0.join(MANIFEST_FILE);
            files::replace_file(&file, &json::pretty(&manifest)?)?;
        }
        Ok(())
    }

    /// The result of a run, if it has been made.
    pub fn saved_result(&self, id: &RunId) -> Result<Option<RunResult>, BadInput> {
        let run = self.folder.run(id);
        if !run.0.exists() {
            return Ok(None);
        }
        match run.result() {
            Ok(result) => Ok(Some(result)),
            Err(why) => Err(BadInput(run.with_remedy(&why))),
        }
    }

    /// Returns `None` while another process is making the run.
    pub fn claim(&self, id: &RunId) -> Option<Claim> {
        let Some(file) = locks::open(&self.folder.0, &id.folder_name()) else {
            return Some(Claim { lock: None });
        };
        match file.try_lock() {
            Ok(()) => Some(Claim { lock: Some(file) }),
            Err(TryLockError::WouldBlock) => None,
            Err(TryLockError::Error(_)) => Some(Claim { lock: None }),
        }
    }

    /// Returns the folder of the outputs, if there are any. They replace those of an earlier
    /// failure.
    pub fn save_failure(
        &self,
        failure: &Failure,
        outputs: &BTreeMap<PathBuf, Vec<u8>>,
    ) -> Result<Option<PathBuf>> {
        let id = failure.id();
        let failures = files::subfolder(&self.folder.0, FAILURES_FOLDER)?;
        self.clear_failure(&id);
        files::replace_file(&self.folder.failure_file(&id), &json::pretty(failure)?)?;
        if outputs.is_empty() {
            return Ok(None);
        }
        let folder = files::subfolder(&failures, &id.folder_name())?;
        write_outputs(&folder, outputs)?;
        Ok(Some(folder))
    }

    /// A failure that stays behind does no harm, since a saved run outranks it.
    fn clear_failure(&self, id: &RunId) {
        let failures = self.folder.0.join(FAILURES_FOLDER);
        if !failures.is_symlink() {
            let _ = fs::remove_file(self.folder.failure_file(id));
            let _ = fs::remove_dir_all(failures.join(id.folder_name()));
        }
    }

    /// Saves a run whole or not at all, and clears an earlier failure of it. An attempt that it
    /// replaces is moved among the discarded ones.
    pub fn save(
        &self,
        claim: &Claim,
        lab: &Lab,
        result: &RunResult,
        tables: &Tables,
        inputs: &Snapshot,
    ) -> Result<()> {
        let id = RunId::of(result);
        self.record_inputs(inputs)?;
        let write = |draft: &RunFolder| draft.write(lab, result, tables, inputs);
        let replaces = !result.discarded.is_empty();
        self.write_run(claim, &id, replaces, write)
            .with_context(|| {
                format!(
                    "save {}; the runs before it are safe, and the same command goes on from here",
                    self.folder.run(&id).0.display()
                )
            })?;
        self.clear_failure(&id);
        Ok(())
    }

    fn write_run(
        &self,
        claim: &Claim,
        id: &RunId,
        replaces: bool,
        write: impl Fn(&RunFolder) -> Result<()>,
    ) -> Result<()> {
        let runs = self.folder.0.join(RUNS_FOLDER);
        let draft_prefix = format!("{UNFINISHED}{}.", id.folder_name());
        // Without a lock, a draft may be one that another process is still writing.
        if claim.lock.is_some() {
            remove_old_drafts(&runs, &draft_prefix)?;
        }

        let mut draft = tempfile::Builder::new()
            .prefix(&draft_prefix)
            .permissions(Permissions::from_mode(0o777))
            .tempdir_in(&runs)?;
        write(&RunFolder(draft.path().into()))?;
        files::give_to_sudo_user(draft.path());

        if replaces {
            self.discard(id)?;
        }
        // Renaming fails rather than replace a folder that has anything in it.
        fs::rename(draft.path(), self.folder.run(id).0)?;
        draft.disable_cleanup(true);
        File::open(&runs)?.sync_all()?;
        Ok(())
    }

    fn discard(&self, id: &RunId) -> Result<()> {
        let discarded = files::subfolder(&self.folder.0, DISCARDED_FOLDER)?;
        let mut places =
            (1..).map(|it| discarded.join(format!("{}-attempt{it}", id.folder_name())));
        let place = places.find(|place| !place.exists()).unwrap_or_default();
        Ok(fs::rename(self.folder.run(id).0, place)?)
    }
}

fn reason_not_to_resume(saved: &Manifest, new: &Manifest) -> Option<String> {
    if let Some(why) = saved.difference_from(new) {
        return Some(why);
    }
    let path = saved.files.first_missing_from(&new.files)?;
    Some(format!("its runs had the file {path}, which is not here"))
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
