//! The map side: the input splits, and the task that turns one into a sorted, partitioned spill.

use anyhow::{Context, Result};

use super::Worker;
use crate::job::MapId;
use crate::protocol::Report;
use crate::records::{RECORD_BYTES, Summary, sort_and_partition};
use crate::storage::Buffer;

fn split_file(map: MapId) -> String {
    format!("split-{:06}", map.0)
}

pub(super) fn spill_file(map: MapId) -> String {
    format!("spill-{:06}", map.0)
}

pub(super) fn write_splits(worker: &Worker) -> Result<Report> {
    let mut summary = Summary::default();
    for map in worker.layout.maps_on(worker.id) {
        let mut split = Buffer::zeroed(worker.layout.records_in(map) * RECORD_BYTES);
        worker.layout.seed.for_purpose("input").mix(map.0 as u64).rng().fill(&mut split);
        summary = summary.then(Summary::of(split.as_chunks().0));
        worker.storage.write(&split_file(map), [split]).context("write an input split")?;
    }
    // Real hosts would fault their memory in side by side. Here they would queue for the same cores,
    // so it is done before the clock starts.
    std::hint::black_box(vec![1u8; worker.layout.memory_needed(worker.id).0 as usize]);
    Ok(Report::Ready(summary))
}

pub(super) fn run(worker: &Worker, map: MapId) -> Result<Report> {
    let length = worker.layout.records_in(map) * RECORD_BYTES;
    let split = worker.storage.read(&split_file(map), 0..length).context("read an input split")?;
    let mut spill = Buffer::zeroed(length);
    let starts = sort_and_partition(
        split.as_chunks().0,
        spill.as_chunks_mut().0,
        worker.layout.sort.reducers,
    );
    drop(split);
    worker.storage.write(&spill_file(map), [spill]).context("write a map's output")?;
    worker
        .partitions()
        .insert(map, starts.into_iter().map(|record| record * RECORD_BYTES).collect());
    worker.log.map_done(map, length)?;
    Ok(Report::Mapped(map))
}
