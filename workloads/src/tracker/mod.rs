//! The job tracker. It has the workers write the input, times the workload, and then has them read
//! back the output. [`Tracker::run`] takes those three steps.

mod api;
pub mod check;
mod jobs;
mod output;
mod plain;
mod progress;
mod recorder;
mod replay;
mod single_tries;
mod workers;

use std::os::unix::net::UnixListener as BlockingListener;

use anyhow::{Result, bail};
use testbed_units::Seed;
use tokio::net::UnixListener;
use tokio::sync::watch;

use crate::protocol::{Order, WorkerMessage};
use crate::records::Summary;
use crate::work_log::{Check, WorkLog};
use crate::{Cluster, Reach, WorkerHost, Workload};
use api::Api;
use recorder::Recorder;
use single_tries::SingleTries;
use workers::{News, Workers};

pub use progress::{ActivePhases, Progress};

pub struct Tracker {
    pub board: ActivePhases,
    pub workload: Workload,
    pub cluster: Cluster,
    pub seed: Seed,
    pub hosts: Vec<WorkerHost>,
    /// How each host stands, whenever that changes.
    pub reach: watch::Receiver<Vec<Reach>>,
    /// Where the workers connect.
    pub workers: BlockingListener,
    /// Where the HTTP API is served.
    pub api: BlockingListener,
}

impl Tracker {
    /// Runs the workload to its end. The workers exit when the Tokio runtime that this ran on is
    /// dropped.
    pub async fn run(self, mut on_progress: impl FnMut(Progress) -> Result<()>) -> Result<WorkLog> {
        let layout = self.workload.layout(self.cluster.clone(), self.seed);
        let api = Api::serve(to_async(&self.api)?, &layout.jobs);

        on_progress(Progress::WritingInput)?;
        let listener = to_async(&self.workers)?;
        let mut workers = Workers::listen(listener, &layout, &self.hosts, self.reach.clone());
        let inputs = wait_for_input(&mut workers, layout.jobs.len()).await?;

        on_progress(Progress::Running(0))?;
        let mut recorder = Recorder::start(&self.board, &mut on_progress);
        workers.send_to_all(Order::Begin(recorder.work_log.started));
        let mut tries = SingleTries::new(&mut workers, &mut recorder);
        match &self.workload {
            Workload::MapReduce { .. } => {
                jobs::run(&layout, &api, &mut workers, &mut recorder).await?;
            }
            Workload::Coflows(coflows) => tries.run_coflows(coflows, &api).await?,
            Workload::Traffic(traffic) => {
                let orders = plain::traffic_orders(traffic, &self.cluster, self.seed);
                tries.run_all(orders).await?;
            }
            Workload::Streams(streams) => tries.run_all(plain::stream_orders(streams)).await?,
            // These are not run by workers.
            Workload::Flows(_) | Workload::Command { .. } => {}
        }
        let mut work_log = recorder.stop();

        on_progress(Progress::Verifying)?;
        let has_output = !layout.jobs.is_empty() && !layout.engine.stop_after_maps;
        if has_output {
            let check = output::check(&layout, &inputs, &mut workers, &mut work_log).await?;
            work_log.check = Some(check);
        }
        if let Some(coflows) = self.workload.coflows() {
            work_log.check = Some(Check {
                checksum: None,
                fault: check::fault_of_coflows(coflows, &work_log.transfers),
            });
        }
        Ok(work_log)
    }
}

fn to_async(listener: &BlockingListener) -> Result<UnixListener> {
    listener.set_nonblocking(true)?;
    Ok(UnixListener::from_std(listener.try_clone()?)?)
}

/// Waits until every worker has written its splits. Returns a summary of each job's input.
async fn wait_for_input(workers: &mut Workers<'_>, job_count: usize) -> Result<Vec<Summary>> {
    let mut inputs = vec![Summary::default(); job_count];
    for _ in 0..workers.hosts.len() {
        let News::Message(_, WorkerMessage::Ready(parts)) = workers.receive().await? else {
            bail!("a worker ended, or its host was cut off, before the clock started")
        };
        for (input, part) in inputs.iter_mut().zip(parts) {
            *input = input.then(part);
        }
    }
    Ok(inputs)
}
