//! Reads back the blocks of output on this host, after the clock has stopped, so that the tracker
//! can check them.

use anyhow::{Context, Result};
use testbed_units::Moment;

use super::state::Worker;
use crate::block_list::WrittenBlock;
use crate::job::Data;
use crate::pace::Pace;
use crate::records::{RECORD_BYTES, Summary};
use crate::storage::{FileRange, REQUEST_BYTES, Storage};

pub(super) fn summarise_blocks(worker: &Worker) -> Result<Vec<(WrittenBlock, Summary)>> {
    let storage = worker.storage.unpaced();
    let mut summaries = Vec::new();
    for (&block, file) in &worker.blocks.read()? {
        let summary = match file.data {
            Data::Real => summarise_records(&storage, file)?,
            Data::Sized => Summary::of_count(file.size().0 / RECORD_BYTES as u64),
        };
        summaries.push((block, summary));
    }
    Ok(summaries)
}

fn summarise_records(storage: &Storage, file: &FileRange) -> Result<Summary> {
    let mut reader = storage
        .open(file)
        .with_context(|| format!("open {}", file.name))?;
    let mut pace = Pace::starting_at(Moment::now());
    let mut summary = Summary::default();
    while let Some(piece) = reader
        .next(REQUEST_BYTES, &mut pace)
        .with_context(|| format!("read {}", file.name))?
    {
        summary = summary.then(Summary::of(piece.records()));
    }
    Ok(summary)
}
