//! The folder of one run: its lab file, its result, and each of its tables as CSV and as JSON.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::de::DeserializeOwned;
use testbed_labfile::{self as labfile, BadInput, Lab};

use super::json;
use crate::inputs::{Digests, Snapshot};
use crate::tables::{Table, Tables, job_rows};
use crate::{RunResult, files};

const RESULT_FILE: &str = "run.json";
const LAB_FILE: &str = "lab.yaml";
const DIGESTS_FILE: &str = "files.json";

#[derive(Clone, Debug)]
pub struct RunFolder(pub PathBuf);

impl RunFolder {
    /// Whether `path` is the folder of a run.
    pub fn is_one(path: &Path) -> bool {
        path.join(RESULT_FILE).exists()
    }

    pub fn result(&self) -> Result<RunResult, BadInput> {
        let result: RunResult = json::read_versioned(&self.0.join(RESULT_FILE))?;
        Ok(result.with_derived_figures())
    }

    pub fn lab(&self) -> Result<Lab, BadInput> {
        let path = self.0.join(LAB_FILE);
        let text = files::read_text(&path)?;
        labfile::load_saved(&path, &text)
    }

    /// The files that the run has read.
    pub fn digests(&self) -> Result<Digests, BadInput> {
        let path = self.0.join(DIGESTS_FILE);
        if !path.exists() {
            return Ok(Digests::default());
        }
        json::read(&path)
    }

    /// Adds what to do about it to the complaint that one of the run's files cannot be read.
    pub(crate) fn with_remedy(&self, why: &BadInput) -> String {
        format!(
            "{why}; delete {}, and the command that made it will make it again",
            self.0.display()
        )
    }

    pub fn tables(&self) -> Result<Tables, BadInput> {
        Ok(Tables {
            decisions: self.read_table("decisions")?,
            tasks: self.read_table("tasks")?,
            transfers: self.read_table("transfers")?,
            flows: self.read_if_there("flows")?,
            shares: self.read_if_there("shares")?,
            links: self.read_table("links")?,
            queues: self.read_if_there("queues")?,
            connections: self.read_if_there("connections")?,
            disks: self.read_table("disks")?,
            machine: self.read_table("machine")?,
            outputs: BTreeMap::new(),
        })
    }

    /// Writes all files of a run. The folder must not have its final name yet.
    pub(super) fn write(
        &self,
        lab: &Lab,
        result: &RunResult,
        tables: &Tables,
        inputs: &Snapshot,
    ) -> Result<()> {
        let digests = inputs.digests_of_last_run();
        if !digests.read.is_empty() {
            files::create_file(&self.0.join(DIGESTS_FILE), &json::pretty(&digests)?)?;
            inputs.save_copies(&digests, &self.0)?;
        }
        files::create_file(&self.0.join(LAB_FILE), labfile::lab_file(lab).as_bytes())?;
        files::create_file(&self.0.join(RESULT_FILE), &json::pretty(result)?)?;
        let jobs = job_rows(lab, &result.jobs, &tables.transfers);
        for (name, table) in tables.named(lab, &jobs) {
            self.write_table(name, table)?;
        }
        write_outputs(&self.0, &tables.outputs)
    }

    /// For a table that not every run has.
    fn read_if_there<R: DeserializeOwned>(&self, name: &str) -> Result<Vec<R>, BadInput> {
        if !self.0.join(name).with_extension("json").exists() {
            return Ok(Vec::new());
        }
        self.read_table(name)
    }

    fn read_table<R: DeserializeOwned>(&self, name: &str) -> Result<Vec<R>, BadInput> {
        json::read(&self.0.join(name).with_extension("json"))
    }

    fn write_table(&self, name: &str, table: &dyn Table) -> Result<()> {
        let path = self.0.join(name);
        let csv = [table.csv_heading(&[])?, table.csv_rows(&[])?].concat();
        files::create_file(&path.with_extension("csv"), &csv)?;
        files::create_file(&path.with_extension("json"), &table.json()?)?;
        Ok(())
    }
}

/// `parent` must be new.
pub(super) fn write_outputs(parent: &Path, outputs: &BTreeMap<PathBuf, Vec<u8>>) -> Result<()> {
    for (path, content) in outputs {
        let path = parent.join(path);
        files::create_folders(path.parent().unwrap_or(parent))?;
        files::create_file(&path, content)?;
    }
    Ok(())
}
