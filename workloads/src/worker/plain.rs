//! The tasks of workloads that only move bytes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use testbed_units::{Bytes, HostId, Moment};

use super::client::Download;
use super::task::Activity;
use super::{TRAFFIC_PORT, Worker};
use crate::job::{Data, Task};
use crate::journal::{Phase, Purpose};
use crate::patterns::Amount;
use crate::storage::{Direction, Piece, REQUEST_BYTES, Stored};

/// More than any flow can carry.
const ENDLESS: Bytes = Bytes(1 << 60);

pub(super) async fn receive(
    worker: &Arc<Worker>,
    task: Task,
    source: HostId,
    amount: Amount,
) -> Result<()> {
    let mut activity = Activity::new(worker.clone(), task, Moment::now());
    activity.announce(Phase::Run);
    let (size, time) = match amount {
        Amount::Size(size) => (size, Duration::MAX),
        Amount::Lasting(time) => (ENDLESS, time),
    };
    let (deadline, path) = (
        tokio::time::sleep(time),
        format!("/traffic?size={}", size.0),
    );
    tokio::pin!(deadline);
    let mut download = tokio::select! {
        opened = Download::open(worker, task, Purpose::Traffic, (source, TRAFFIC_PORT), path) => opened?,
        () = &mut deadline => {
            activity.end_phase(Phase::Run, Bytes(0));
            return Ok(());
        }
    };
    let draining = async {
        while download.next().await?.is_some() {}
        anyhow::Ok(())
    };
    tokio::select! {
        drained = draining => drained?,
        () = deadline => download.call.finish(None),
    }
    activity.end_phase(Phase::Run, download.received());
    Ok(())
}

pub(super) fn stream(mut activity: Activity, direction: Direction, size: Bytes) -> Result<()> {
    activity.announce(Phase::Run);
    if direction == Direction::Write {
        activity.new_file()?.append(
            &mut Piece::Sized(size.0 as usize),
            None,
            &mut activity.pace,
        )?;
    } else {
        let file = Stored {
            name: String::new(),
            data: Data::Sized,
            range: 0..size.0,
        };
        let mut reader = activity.worker.storage.open(&file)?;
        while reader.next(REQUEST_BYTES, &mut activity.pace)?.is_some() {}
    }
    activity.pace.settle();
    activity.end_phase(Phase::Run, size);
    Ok(())
}
