//! Adds runs to the folder of an experiment, which other processes may be doing too.

use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use testbed_labfile::{BadInput, Lab};

use super::experiment_folder::{FAILURES_FOLDER, Folder, MANIFEST_FILE, RUNS_FOLDER};
use super::run_folder::RunFolder;
use super::{json, locks};
use crate::files::{self, UNFINISHED};
use crate::inputs::{Digests, Snapshot};
use crate::manifest::{Manifest, RunId};
use crate::tables::Tables;
use crate::{Failure, RunResult};

pub struct Writer {
    folder: Folder,
    /// Every writer shares this lock, so that a new one can tell whether it is alone.
    presence: Option<File>,
}

/// The sole right to make one run, until this is dropped.
pub struct Claim {
    /// `None` on a file system without locks.
    lock: Option<File>,
}

impl Writer {
    /// Makes the folder, or takes up one that holds a part of the same experiment.
    pub fn open(path: &Path, manifest: &Manifest, inputs: &Snapshot) -> Result<Self> {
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
            presence: locks::open(path, "writers"),
        };
        let _lock = writer.folder.lock();
        let is_alone = writer.announce_presence();
        let manifest = Manifest {
            files: inputs.digests.clone(),
            ..manifest.clone()
        };
        writer.save_manifest(manifest, is_alone)?;
        inputs.save_copies(path)?;
        files::subfolder(path, RUNS_FOLDER)?;
        Ok(writer)
    }

    /// Returns whether it is certain that there is no other writer.
    fn announce_presence(&self) -> bool {
        let Some(presence) = &self.presence else {
            return false;
        };
        let is_alone = presence.try_lock().is_ok();
        let _ = presence.try_lock_shared();
        is_alone
    }

    /// Writes the manifest, or updates a saved one of the same experiment. The longer of the two
    /// lists of seeds is kept.
    fn save_manifest(&self, mut manifest: Manifest, is_alone: bool) -> Result<()> {
        let file = self.folder.0.join(MANIFEST_FILE);
        files::create_once(&file, &json::pretty(&manifest)?)?;
        let saved = self.folder.experiment()?.manifest;

        let mut binding = saved.clone();
        // A script that failed in the very first run can be mended, as there is nothing to mix.
        if is_alone && self.folder.run_folders().next().is_none() {
            binding.files.read.clear();
        }
        if let Some(why) = reason_not_to_resume(&binding, &manifest) {
            bail!(BadInput(format!(
                "{} holds the results of another experiment ({why}); choose a new folder for --out",
                self.folder.0.display()
            )));
        }
        manifest.files.absorb(&binding.files);
        manifest.shards = manifest.shards.or(saved.shards);
        if saved.seeds.len() > manifest.seeds.len() {
            manifest.seeds = saved.seeds.clone();
        }
        if manifest != saved {
            files::replace_file(&file, &json::pretty(&manifest)?)?;
        }
        Ok(())
    }

    /// Records which files have turned out to be output, so that they do not block a resume.
    pub fn record_outputs(&self, digests: &Digests) -> Result<()> {
        if digests.written.is_empty() {
            return Ok(());
        }
        let _lock = self.folder.lock();
        let mut manifest = self.folder.experiment()?.manifest;
        if !digests.written.is_subset(&manifest.files.written) {
            manifest.files.absorb(digests);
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

    pub fn save_failure(&self, failure: &Failure) -> Result<()> {
        files::subfolder(&self.folder.0, FAILURES_FOLDER)?;
        let file = self.folder.failure_file(&failure.id());
        files::replace_file(&file, &json::pretty(failure)?)
    }

    /// Saves a run whole or not at all, and clears an earlier failure of it.
    pub fn save(
        &self,
        claim: &Claim,
        lab: &Lab,
        result: &RunResult,
        tables: &Tables,
        inputs: &Snapshot,
    ) -> Result<()> {
        let id = RunId::of(result);
        let write = |draft: &RunFolder| draft.write(lab, result, tables, inputs);
        self.write_run(claim, &id, write).with_context(|| {
            format!(
                "save {}; the runs before it are safe, and the same command goes on from here",
                self.folder.run(&id).0.display()
            )
        })?;
        // A failure that stays behind does no harm, since a saved run outranks it.
        if !self.folder.0.join(FAILURES_FOLDER).is_symlink() {
            let _ = fs::remove_file(self.folder.failure_file(&id));
        }
        Ok(())
    }

    fn write_run(
        &self,
        claim: &Claim,
        id: &RunId,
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

        // Renaming fails rather than replace a folder that has anything in it.
        fs::rename(draft.path(), self.folder.run(id).0)?;
        draft.disable_cleanup(true);
        File::open(&runs)?.sync_all()?;
        Ok(())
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
