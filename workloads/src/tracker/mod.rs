//! The job tracker. It has the workers write the input, times the workload, and then has them read
//! back the output. [`Tracker::run`] takes those three steps.

mod api;
pub mod check;
mod plain;
mod progress;
mod replay;
mod timed;
mod workers;

use std::os::unix::net::UnixListener as BlockingListener;

use anyhow::{Result, bail};
use testbed_units::Seed;
use tokio::net::UnixListener;

use crate::job::{Data, Job};
use crate::protocol::{Order, WorkerMessage};
use crate::records::Summary;
use crate::work_log::{Check, WorkLog};
use crate::{Cluster, WorkerHost, Workload};
use api::Api;
use check::Copies;
use timed::TimedRun;
use workers::Workers;

pub use progress::{ActivePhases, Progress};

pub struct Tracker {
    pub board: ActivePhases,
    pub workload: Workload,
    pub cluster: Cluster,
    pub seed: Seed,
    pub hosts: Vec<WorkerHost>,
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
        let mut workers = Workers::accept(to_async(&self.workers)?, &layout, &self.hosts).await?;
        let inputs = wait_for_input(&mut workers, layout.jobs.len()).await?;

        on_progress(Progress::Running(0))?;
        let mut timed = TimedRun::start(&mut workers, &self.board, &mut on_progress);
        match &self.workload {
            Workload::MapReduce { .. } => timed.run_jobs(&layout, &api).await?,
            Workload::Coflows(coflows) => timed.run_coflows(coflows, &api).await?,
            Workload::Traffic(traffic) => {
                let orders = plain::traffic_orders(traffic, &self.cluster, self.seed);
                timed.run_all(orders).await?;
            }
            Workload::Streams(streams) => timed.run_all(plain::stream_orders(streams)).await?,
            // These are not run by workers.
            Workload::Flows(_) | Workload::Command { .. } => {}
        }
        let mut work_log = timed.stop();

        on_progress(Progress::Verifying)?;
        let has_output = !layout.jobs.is_empty() && !layout.engine.stop_after_maps;
        if has_output {
            let copies = read_back_output(&mut workers, layout.jobs.len(), &mut work_log).await?;
            work_log.check = Some(check_output(&layout.jobs, &inputs, &copies, &work_log));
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
async fn wait_for_input(workers: &mut Workers, job_count: usize) -> Result<Vec<Summary>> {
    let mut inputs = vec![Summary::default(); job_count];
    for _ in 0..workers.count() {
        let WorkerMessage::Ready(parts) = workers.receive().await?.message else {
            bail!("a worker spoke too soon")
        };
        for (input, part) in inputs.iter_mut().zip(parts) {
            *input = input.then(part);
        }
    }
    Ok(inputs)
}

/// Has every copy of every block read back from its disk. Returns what was found of each job.
async fn read_back_output(
    workers: &mut Workers,
    job_count: usize,
    work_log: &mut WorkLog,
) -> Result<Vec<Copies>> {
    workers.send_to_all(Order::Verify);
    let mut copies = vec![Copies::new(); job_count];
    let mut answers = 0;
    while answers < workers.count() {
        match workers.receive().await?.message {
            WorkerMessage::Verified(blocks) => {
                answers += 1;
                for (block, copy) in blocks {
                    copies[block.task.job].entry(block).or_default().push(copy);
                }
            }
            // A host in the middle of a chain tells of its transfer itself, and that message can
            // arrive after the block's writer has said that it is done.
            WorkerMessage::Moved(transfer) => work_log.transfers.push(transfer),
            other => bail!("a worker sent {other:?} after the job"),
        }
    }
    Ok(copies)
}

/// `inputs` and `copies` have an entry for each job. Only the first fault is named.
fn check_output(jobs: &[Job], inputs: &[Summary], copies: &[Copies], work_log: &WorkLog) -> Check {
    let is_all_real = jobs.iter().all(|job| job.data == Data::Real);
    let checksum = is_all_real.then(|| inputs.iter().map(|input| input.checksum).sum());

    let shuffled = check::bytes_shuffled(jobs.len(), &work_log.transfers);
    let fault = jobs.iter().enumerate().find_map(|(index, job)| {
        check::fault_of(index, job, &inputs[index], &copies[index], shuffled[index])
    });
    Check { checksum, fault }
}
