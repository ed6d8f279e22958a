//! The process on each host that runs tasks and serves their output. It starts at [`run`].
//!
//! One thread does all networking. Each task has a thread of its own, on which it waits for its
//! disk and its emulated computation.
//!
//! A job's data passes through the modules in this order: `split`, `map`, `sort_buffer`, `shuffle`,
//! `reduce`, `output` and `replica`. Between hosts it travels over HTTP, as `api` describes.

mod activity;
mod api;
mod attempt;
mod client;
mod coflow;
mod download;
mod handlers;
mod log;
mod map;
mod output;
mod plain;
mod reduce;
mod replica;
mod segments;
mod server;
mod shuffle;
mod sort_buffer;
mod split;
mod state;
mod verify;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use testbed_units::HostId;
use tokio::net::UnixStream;

use crate::job::{Task, TaskKind};
use crate::layout::Footprint;
use crate::protocol::{
    self, Assignment, FinishedMap, Order, Outgoing, PULSE_PERIOD, WorkerMessage,
};
use crate::records::Summary;
use crate::schedule::Dispatch;
use activity::Activity;
pub use api::{BLOCK_PORT, SHUFFLE_PORT};
use state::Worker;

/// Each arriving block holds a thread while it waits for the next host. This limit is so high that
/// no block has to queue for a thread.
const MAX_BLOCKING_THREADS: usize = 1 << 16;

/// Works for the tracker at `socket` until that goes away.
pub fn run(socket: &Path, id: HostId) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .enable_all()
        .build()?;
    let result = runtime.block_on(serve_tracker(socket, id));
    runtime.shutdown_background();
    result
}

async fn serve_tracker(socket: &Path, id: HostId) -> Result<()> {
    let stream = UnixStream::connect(socket)
        .await
        .context("connect to the job tracker")?;
    let (tracker, mut orders) = protocol::channel(stream);
    tracker.send(&WorkerMessage::Hello(id));
    let assignment: Assignment = orders.receive().await?;
    tokio::spawn(send_pulses(tracker.clone()));

    let footprint = assignment.footprint;
    let worker = Arc::new(Worker::new(id, assignment, tracker)?);
    match prepare(&worker, footprint).await {
        Ok(inputs) => worker.tracker.send(&WorkerMessage::Ready(inputs)),
        Err(why) => worker.send_failure(why),
    }

    while let Ok(order) = orders.receive().await {
        tokio::spawn(carry_out(worker.clone(), order));
    }
    Ok(())
}

async fn send_pulses(tracker: Outgoing) {
    loop {
        tokio::time::sleep(PULSE_PERIOD).await;
        tracker.send(&WorkerMessage::Pulse);
    }
}

/// Does all that comes before the clock starts. Returns a summary of each job's input on this host.
async fn prepare(worker: &Arc<Worker>, footprint: Footprint) -> Result<Vec<Summary>> {
    server::start(worker).await?;
    worker
        .in_background(move |worker| split::prepare_host(worker, footprint))
        .await
}

async fn carry_out(worker: Arc<Worker>, order: Order) {
    match order {
        Order::Begin(moment) => {
            let _ = worker.run_began.set(moment);
        }
        Order::Follow(Dispatch::Announce { map, host }) => {
            let finished = FinishedMap { map, host };
            worker.finished_maps[map.job].send_modify(|maps| maps.push(finished));
        }
        Order::Follow(Dispatch::Start { task, source, .. }) => {
            let result = if task.kind == TaskKind::Map {
                Activity::spawn(&worker, task, move |activity| map::run(activity, source)).await
            } else {
                Activity::spawn(&worker, task, reduce::run).await
            };
            send_result(&worker, task, result);
        }
        Order::Publish { map, segments } => {
            let result = coflow::publish(&worker, map, &segments);
            send_result(&worker, map, result);
        }
        Order::Fetch { reduce, maps } => {
            let result = coflow::fetch(&worker, reduce, maps).await;
            send_result(&worker, reduce, result);
        }
        Order::Receive { task, flow } => {
            let result = plain::receive(&worker, task, flow).await;
            send_result(&worker, task, result);
        }
        Order::Stream {
            task,
            direction,
            size,
        } => {
            let stream = move |activity| plain::stream(activity, direction, size);
            let result = Activity::spawn(&worker, task, stream).await;
            send_result(&worker, task, result);
        }
        Order::Verify => match worker.in_background(verify::summarise_blocks).await {
            Ok(blocks) => worker.tracker.send(&WorkerMessage::Verified(blocks)),
            Err(why) => worker.send_failure(why),
        },
    }
}

/// Tells the tracker how a task has ended.
fn send_result(worker: &Worker, task: Task, result: Result<()>) {
    match result {
        Ok(()) => worker.tracker.send(&WorkerMessage::Done(task)),
        Err(why) => worker.send_failure(why.context(task)),
    }
}
