//! The folder `tables`, which has each table of all runs together, with the run's keys as columns.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use crate::files::{create_draft, create_folders, subfolder};
use crate::folder::Saved;
use crate::manifest::Manifest;
use crate::tables::{inert, job_rows};
use crate::{Failure, FailureKind, RunResult};

const FOLDER: &str = "tables";

/// Files that are complete, but do not have their names yet.
pub(super) struct Drafts {
    out: PathBuf,
    by_name: BTreeMap<&'static str, NamedTempFile>,
}

/// Holds one run's tables in memory at a time. Also returns the runs whose tables cannot be read.
pub(super) fn draft_tables(saved: &Saved, out: &Path) -> Result<(Drafts, Vec<Failure>)> {
    create_folders(out)?;
    let mut by_name = BTreeMap::new();
    let mut damaged = Vec::new();
    for (id, (run, folder)) in &saved.runs {
        let tables = match folder.tables() {
            Ok(tables) => tables,
            Err(why) => {
                let cause = folder.with_remedy(&why);
                damaged.push(Failure::new(id, FailureKind::DamagedTable, cause));
                continue;
            }
        };
        let lab = &saved.experiment.labs[run.point - 1];
        let jobs = job_rows(lab, &run.jobs, &tables.transfers);
        let (headings, keys): (Vec<_>, Vec<_>) = keys_of(&saved.experiment.manifest, run).unzip();
        for (name, table) in tables.named(lab, &jobs) {
            let draft = match by_name.entry(name) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    let draft = unknown.insert(create_draft(&out.join(name))?);
                    draft.write_all(&table.csv_heading(&headings)?)?;
                    draft
                }
            };
            let written = draft.write_all(&table.csv_rows(&keys)?);
            written.with_context(|| format!("write the tables in {}", out.display()))?;
        }
    }
    let out = out.into();
    Ok((Drafts { out, by_name }, damaged))
}

/// The heading and the value of each column that says which run a row is of.
fn keys_of(manifest: &Manifest, run: &RunResult) -> impl Iterator<Item = (String, String)> {
    let mut keys = vec![
        ("point".into(), run.point.to_string()),
        ("routing".into(), run.routing.clone()),
        ("seed".into(), run.seed.to_string()),
        ("counted".into(), run.counts().to_string()),
    ];
    for setting in manifest.labels_at(run.point) {
        keys.push((inert(&setting.key), inert(&setting.value)));
    }
    keys.into_iter()
}

impl Drafts {
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let folder = self.out.join(FOLDER);
        let names = self.by_name.keys();
        names.map(move |name| folder.join(name).with_extension("csv"))
    }

    pub fn finish(self) -> Result<()> {
        subfolder(&self.out, FOLDER)?;
        let paths = Vec::from_iter(self.paths());
        for (draft, path) in self.by_name.into_values().zip(paths) {
            let renamed = draft.persist(&path);
            renamed.with_context(|| format!("write {}", path.display()))?;
        }
        Ok(())
    }
}
