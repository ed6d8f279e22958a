//! The tasks of a coflow. They look like maps and reducers from outside, but they have no thread,
//! no disk and no computing.

use std::sync::Arc;

use anyhow::{Context, Result};
use testbed_units::{Bytes, Moment};
use tokio::task::JoinSet;

use super::activity::Activity;
use super::api::Target;
use super::download::Download;
use super::state::{MapOutput, Worker};
use crate::job::{Attempt, Task};
use crate::protocol::FinishedMap;
use crate::storage::FileRange;
use crate::work_log::Phase;

/// Offers a map's output, which has a segment for each reducer, and logs that the map is done.
pub(super) fn publish(worker: &Worker, map: Attempt, segments: &[Bytes]) -> Result<()> {
    let mut size = Bytes(0);
    let mut offsets = vec![0];
    for &segment in segments {
        size += segment;
        offsets.push(size.0);
    }
    let file = FileRange::filler(size);
    worker
        .lock_map_outputs()
        .insert(map, MapOutput { file, offsets });
    worker.log.map_done(map, size).context("write the log")
}

/// Fetches a reducer's segments of all `maps` at once.
pub(super) async fn fetch(
    worker: &Arc<Worker>,
    reduce: Task,
    maps: Vec<FinishedMap>,
) -> Result<()> {
    let mut activity = Activity::new(worker.clone(), Attempt::first(reduce), Moment::now());
    activity.show_phase(Phase::Shuffle);
    let mut copies = JoinSet::new();
    for FinishedMap { map, host } in maps {
        let target = Target {
            can_starve: true,
            ..Target::map_output(host, map, reduce.index)
        };
        copies.spawn(receive(worker.clone(), reduce, target));
    }
    let mut received = Bytes(0);
    while let Some(copied) = copies.join_next().await {
        received += copied?.context("fetch a map's output")?;
    }
    activity.end_phase(Phase::Shuffle, received);
    Ok(())
}

/// Returns how much has arrived.
async fn receive(worker: Arc<Worker>, reduce: Task, target: Target) -> Result<Bytes> {
    let mut download = Download::open(&worker, reduce, target).await?;
    download.drain().await?;
    Ok(download.received())
}
