//! The tasks of workloads that only move bytes: flows of traffic, and disk streams.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use testbed_units::{Bytes, Moment};

use super::activity::Activity;
use super::api::Target;
use super::download::Download;
use super::state::Worker;
use crate::job::{Attempt, Task};
use crate::patterns::{Amount, LongFlow};
use crate::storage::{Direction, FileRange, Piece, REQUEST_BYTES};
use crate::work_log::Phase;

/// A flow that lasts for a given time asks for this size, which is more than any flow can carry.
const ENDLESS: Bytes = Bytes(1 << 60);

/// Waits for the start of a flow, and receives it.
pub(super) async fn receive(worker: &Arc<Worker>, task: Task, flow: LongFlow) -> Result<()> {
    if let Some(&began) = worker.run_began.get()
        && !flow.start.is_zero()
    {
        tokio::time::sleep((began + flow.start).since(Moment::now())).await;
    }
    let mut activity = Activity::new(worker.clone(), Attempt::first(task), Moment::now());
    activity.show_phase(Phase::Run);
    let (size, time_limit) = match flow.amount {
        Amount::Size(size) => (size, Duration::MAX),
        Amount::Lasting(time) => (ENDLESS, time),
    };
    let mut deadline = pin!(tokio::time::sleep(time_limit));

    let target = Target::traffic(flow.from, size);
    let mut download = tokio::select! {
        opened = Download::open(worker, task, target) => opened?,
        () = &mut deadline => {
            activity.end_phase(Phase::Run, Bytes(0));
            return Ok(());
        }
    };
    tokio::select! {
        drained = download.drain() => drained?,
        () = deadline => download.record_unfinished(),
    }
    activity.end_phase(Phase::Run, download.received());
    Ok(())
}

/// Reads `size` from the disk, or writes as much to it.
pub(super) fn stream(mut activity: Activity, direction: Direction, size: Bytes) -> Result<()> {
    activity.show_phase(Phase::Run);
    match direction {
        Direction::Read => {
            let mut reader = activity.worker.storage.open(&FileRange::filler(size))?;
            while reader.next(REQUEST_BYTES, &mut activity.pace)?.is_some() {}
        }
        Direction::Write => {
            let mut file = activity.new_file()?;
            let mut piece = Piece::Sized(size.0 as usize);
            file.append(&mut piece, None, &mut activity.pace)?;
        }
    }
    activity.pace.stop_catching_up();
    activity.end_phase(Phase::Run, size);
    Ok(())
}
