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
mod setbacks;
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

use crate::job::{Attempt, TaskKind};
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

    // Tasks start in the order in which they are spawned, so news is taken in in its order.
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

/// Does all that comes before the first task. Returns a summary of each job's input on this host.
async fn prepare(worker: &Arc<Worker>, footprint: Option<Footprint>) -> Result<Vec<Summary>> {
    server::start(worker).await?;
    let Some(footprint) = footprint else {
        return Ok(Vec::new());
    };
    worker
        .in_background(move |worker| split::prepare_host(worker, footprint))
        .await
}

async fn carry_out(worker: Arc<Worker>, order: Order) {
    match order {
        Order::Begin(moment) => {
            let _ = worker.run_began.set(moment);
        }
        Order::Follow(dispatch) => {
            if let Err(why) = follow(&worker, dispatch).await {
                worker.send_failure(why);
            }
        }
        Order::Publish { map, segments } => {
            let map = Attempt::first(map);
            let result = coflow::publish(&worker, map, &segments);
            send_result(&worker, map, result);
        }
        Order::Fetch { reduce, maps } => {
            let result = coflow::fetch(&worker, reduce, maps).await;
            send_result(&worker, Attempt::first(reduce), result);
        }
        Order::Receive { task, flow } => {
            let result = plain::receive(&worker, task, flow).await;
            send_result(&worker, Attempt::first(task), result);
        }
        Order::Stream {
            task,
            direction,
            size,
        } => {
            let attempt = Attempt::first(task);
            let stream = move |activity| plain::stream(activity, direction, size);
            let result = Activity::spawn(&worker, attempt, stream).await;
            send_result(&worker, attempt, result);
        }
        Order::Verify => match worker.in_background(verify::summarise_blocks).await {
            Ok(blocks) => worker.tracker.send(&WorkerMessage::Verified(blocks)),
            Err(why) => worker.send_failure(why),
        },
    }
}

async fn follow(worker: &Arc<Worker>, dispatch: Dispatch) -> Result<()> {
    match dispatch {
        Dispatch::Announce { map, host } => {
            let finished = FinishedMap { map, host };
            worker.finished_maps[map.task.job].send_modify(|maps| maps.push(finished));
        }
        Dispatch::Start {
            attempt,
            host,
            source,
        } => {
            if attempt.number > 0 {
                worker.log.new_attempt(attempt)?;
            }
            if host == worker.id {
                let result = run_attempt(worker, attempt, source).await;
                send_result(worker, attempt, result);
            }
        }
        Dispatch::Kill { attempt, .. } => {
            worker.setbacks.note_killed(attempt);
            worker.lock_map_outputs().remove(&attempt);
            worker.log.killed(attempt)?;
        }
        Dispatch::Slow(host) => worker.setbacks.note_slow(host),
        Dispatch::Lost(host) => worker.setbacks.note_lost(host),
        Dispatch::Back(host) => worker.setbacks.note_back(host),
    }
    Ok(())
}

async fn run_attempt(worker: &Arc<Worker>, attempt: Attempt, source: HostId) -> Result<()> {
    if attempt.task.kind == TaskKind::Map {
        Activity::spawn(worker, attempt, move |activity| map::run(activity, source)).await
    } else {
        Activity::spawn(worker, attempt, reduce::run).await
    }
}

/// Tells the tracker how an attempt has ended, unless it was the tracker that ended it.
fn send_result(worker: &Worker, attempt: Attempt, result: Result<()>) {
    match result {
        _ if worker.setbacks.is_killed(attempt) => {}
        Ok(()) => worker.tracker.send(&WorkerMessage::Done(attempt)),
        Err(why) => worker.send_failure(why.context(attempt.task)),
    }
}
