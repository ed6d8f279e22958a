//! A folder of results. Each run has a folder in it, which is renamed into place once it is complete
//! and never touched again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use testbed_labfile::{self as labfile, BadInput, Lab};

use crate::files::{self, UNFINISHED};
use crate::manifest::{Experiment, Manifest, RunId};
use crate::tables::{Row, Tables, to_csv};
use crate::{FORMAT, RunResult};

const MANIFEST: &str = "experiment.json";
const RUNS: &str = "runs";
const RESULT: &str = "run.json";
const LAB: &str = "lab.yaml";

/// A file of a later format is refused as that, whatever else is in it.
fn read_versioned<T: DeserializeOwned>(path: &Path) -> Result<T, BadInput> {
    #[derive(Deserialize)]
    struct Stamp {
        format: u32,
    }
    let text = files::read_text(path)?;
    match files::parse_json(path, &text)? {
        Stamp { format: FORMAT } => files::parse_json(path, &text),
        Stamp { format } => Err(BadInput(format!(
            "{} has format {format}, and this testbed reads {FORMAT}; use a newer one",
            path.display()
        ))),
    }
}

fn pretty(value: &impl serde::Serialize) -> Result<Vec<u8>> {
    Ok((serde_json::to_string_pretty(value)? + "\n").into())
}

/// What is in a folder, but for hidden files.
fn listing(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| entry.path())
        .collect()
}

#[derive(Clone, Debug)]
pub struct RunFolder(pub PathBuf);

impl RunFolder {
    pub fn is_one(path: &Path) -> bool {
        path.join(RESULT).exists()
    }

    pub fn result(&self) -> Result<RunResult, BadInput> {
        read_versioned(&self.0.join(RESULT))
    }

    pub fn lab(&self) -> Result<Lab, BadInput> {
        let path = self.0.join(LAB);
        labfile::load_saved(&path, &files::read_text(&path)?)
    }

    fn rows<R: DeserializeOwned>(&self, table: &str) -> Result<Vec<R>, BadInput> {
        let path = self.0.join(table).with_extension("json");
        files::parse_json(&path, &files::read_text(&path)?)
    }

    pub fn tables(&self) -> Result<Tables, BadInput> {
        Ok(Tables {
            decisions: self.rows("decisions")?,
            tasks: self.rows("tasks")?,
            transfers: self.rows("transfers")?,
            links: self.rows("links")?,
            disks: self.rows("disks")?,
            machine: self.rows("machine")?,
        })
    }

    fn put_rows<R: Row>(&self, table: &str, rows: &[R]) -> Result<()> {
        files::create_file(&self.0.join(table).with_extension("csv"), &to_csv(rows)?)?;
        Ok(files::create_file(
            &self.0.join(table).with_extension("json"),
            &serde_json::to_vec(rows)?,
        )?)
    }

    fn fill(&self, lab: &Lab, result: &RunResult, tables: &Tables) -> Result<()> {
        files::create_file(&self.0.join(LAB), labfile::lab_file(lab).as_bytes())?;
        files::create_file(&self.0.join(RESULT), &pretty(result)?)?;
        self.put_rows("decisions", &tables.decisions)?;
        self.put_rows("tasks", &tables.tasks)?;
        self.put_rows("transfers", &tables.transfers)?;
        self.put_rows("links", &tables.links)?;
        self.put_rows("disks", &tables.disks)?;
        self.put_rows("machine", &tables.machine)
    }
}

pub struct Folder(pub PathBuf);

impl Folder {
    /// Makes the folder, or takes up one that holds a part of the same experiment.
    pub fn for_experiment(path: &Path, manifest: &Manifest) -> Result<Self> {
        let (folder, file, name) = (Self(path.into()), path.join(MANIFEST), path.display());
        if !path.is_file() {
            files::create_folders(path)?;
        }
        if path.is_file() || !listing(path).is_empty() && !file.exists() {
            return Err(BadInput(format!(
                "{name} is in use for something else; choose a new or empty folder for --out"
            ))
            .into());
        }
        files::create_once(&file, &pretty(manifest)?)?;
        let there = folder.experiment()?.manifest;
        if let Some(why) = there.difference_from(manifest) {
            return Err(BadInput(format!("{name} holds the results of another experiment ({why}); choose a new folder for --out")).into());
        }
        let seeds = [&there.seeds, &manifest.seeds]
            .into_iter()
            .max_by_key(|seeds| seeds.len())
            .cloned()
            .unwrap_or_default();
        let current = Manifest {
            seeds,
            ..manifest.clone()
        };
        if current != there {
            files::replace_file(&file, &pretty(&current)?)?;
        }
        files::subfolder(path, RUNS).map(|_| folder)
    }

    pub fn is_one(path: &Path) -> bool {
        path.join(MANIFEST).exists()
    }

    /// Keeps other shards from drawing a report until the result is dropped. Not every shared file system can.
    pub fn lock(&self) -> Option<fs::File> {
        fs::File::open(&self.0)
            .ok()
            .filter(|folder| folder.lock().is_ok())
    }

    fn manifest(&self) -> Result<Manifest, BadInput> {
        let (file, name) = (self.0.join(MANIFEST), self.0.display());
        if !file.exists() {
            return Err(BadInput(format!(
                "{name} has no {MANIFEST}; name a folder that `run` or `compare` wrote with --out"
            )));
        }
        read_versioned(&file)
    }

    pub fn experiment(&self) -> Result<Experiment, BadInput> {
        Experiment::from_saved(self.manifest()?, &self.0.join(MANIFEST))
    }

    pub fn run(&self, id: &RunId) -> RunFolder {
        RunFolder(self.0.join(RUNS).join(id.folder_name()))
    }

    pub fn save(&self, lab: &Lab, result: &RunResult, tables: &Tables) -> Result<()> {
        let (runs, id) = (self.0.join(RUNS), RunId::of(result));
        let (place, prefix) = (
            self.run(&id).0,
            format!("{UNFINISHED}{}.", id.folder_name()),
        );
        let save = || {
            // What a process that was killed left of this same run.
            for entry in fs::read_dir(&runs)?
                .flatten()
                .filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix))
            {
                fs::remove_dir_all(entry.path())?;
            }
            let mut draft = tempfile::Builder::new()
                .prefix(&prefix)
                .permissions(Permissions::from_mode(0o777))
                .tempdir_in(&runs)?;
            RunFolder(draft.path().into()).fill(lab, result, tables)?;
            files::hand_over(draft.path());
            // This fails rather than replace a folder that has anything in it.
            fs::rename(draft.path(), &place)?;
            draft.disable_cleanup(true);
            anyhow::Ok(fs::File::open(&runs)?.sync_all()?)
        };
        save().with_context(|| {
            format!(
                "save {}; the runs before it are safe, and the same command goes on from here",
                place.display()
            )
        })
    }
}

/// An experiment, and those of its runs that exist.
pub struct Saved {
    pub experiment: Experiment,
    pub runs: BTreeMap<RunId, (RunResult, RunFolder)>,
}

impl Saved {
    pub fn results(&self) -> Vec<RunResult> {
        self.runs
            .values()
            .map(|(result, _)| result.clone())
            .collect()
    }
}

/// Reads shards of one experiment.
pub fn merge(paths: &[PathBuf]) -> Result<Saved, BadInput> {
    let first = paths
        .first()
        .ok_or(BadInput("name a folder of results".into()))?;
    let mut saved = Saved {
        experiment: Folder(first.clone()).experiment()?,
        runs: BTreeMap::new(),
    };
    for path in paths {
        let (own, all) = (
            Folder(path.clone()).experiment()?.manifest,
            &mut saved.experiment.manifest,
        );
        let expect =
            (own.expectations != all.expectations).then(|| "their expectations differ".into());
        if let Some(why) = all.difference_from(&own).or(expect) {
            return Err(BadInput(format!(
                "{} and {} are not of one experiment: {why}",
                first.display(),
                path.display()
            )));
        }
        let planned: BTreeSet<_> = own.runs(None).into_iter().collect();
        all.seeds.extend(own.seeds.iter().skip(all.seeds.len()));
        for folder in listing(&path.join(RUNS))
            .into_iter()
            .filter(|path| path.is_dir())
            .map(RunFolder)
        {
            let result = folder.result()?;
            let (id, name) = (RunId::of(&result), folder.0.display().to_string());
            if !planned.contains(&id)
                || result.lab != own.name
                || result.values != own.values_at(id.point)
            {
                return Err(BadInput(format!(
                    "{name} is not a run of the experiment around it"
                )));
            }
            if let Some((_, other)) = saved
                .runs
                .insert(id, (result.clone(), folder))
                .filter(|(earlier, _)| *earlier != result)
            {
                return Err(BadInput(format!(
                    "{} and {name} are two measurements of one run; leave one out",
                    other.0.display()
                )));
            }
        }
    }
    Ok(saved)
}
