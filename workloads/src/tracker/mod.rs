//! The job tracker: has the workers write the input, times the workload, and has them check the output.

pub mod check;
mod crew;

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::os::unix::net as blocking;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, bail};
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use testbed_units::{HostId, Moment, Seed};
use tokio::net::UnixListener;
use tokio::sync::watch;

use crate::job::{Data, Job, Task, TaskKind};
use crate::journal::{Check, Journal, Phase, Purpose};
use crate::layout::Layout;
use crate::protocol::{Order, WorkerMessage};
use crate::records::Summary;
use crate::schedule::{Dispatch, Schedule};
use crate::{Cluster, WorkerHost, Workload};
use crew::Crew;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    WritingInput,
    /// The percentage of tasks and transfers that are done. The clock starts after the first of these.
    Running(u8),
    /// The clock has stopped.
    Verifying,
}

/// The answer to `GET /job/N`, which counts from 1.
#[derive(Clone, Serialize)]
struct JobStatus {
    maps: usize,
    maps_done: usize,
    /// Where each reducer runs, once it has been started.
    reducers: Vec<Option<Ipv4Addr>>,
}

/// The phases that tasks are in just now, for someone who is watching.
pub type Board = Arc<Mutex<BTreeSet<(Task, Phase)>>>;

pub struct Tracker {
    pub board: Board,
    pub workload: Workload,
    pub cluster: Cluster,
    pub seed: Seed,
    pub hosts: Vec<WorkerHost>,
    /// Where the workers connect.
    pub workers: blocking::UnixListener,
    /// Where the HTTP API is served.
    pub api: blocking::UnixListener,
}

fn adopt(listener: &blocking::UnixListener) -> Result<UnixListener> {
    listener.set_nonblocking(true)?;
    Ok(UnixListener::from_std(listener.try_clone()?)?)
}

/// The timed part of a run.
struct Timed<'a, F> {
    crew: Crew<'a>,
    board: &'a Board,
    journal: Journal,
    on_progress: F,
    steps_done: usize,
    steps: usize,
}

impl Tracker {
    /// Runs the workload to its end. The workers exit when the runtime that this ran on is dropped.
    pub async fn run(self, mut on_progress: impl FnMut(Progress) -> Result<()>) -> Result<Journal> {
        let layout = self.workload.layout(self.cluster.clone(), self.seed);
        let status = self.serve_api(&layout)?;
        on_progress(Progress::WritingInput)?;
        let mut crew = Crew::assemble(adopt(&self.workers)?, &layout, &self.hosts).await?;
        let mut inputs = vec![Summary::default(); layout.jobs.len()];
        for _ in &self.hosts {
            let (_, WorkerMessage::Ready(splits)) = crew.hear().await? else {
                bail!("a worker spoke too soon")
            };
            inputs
                .iter_mut()
                .zip(splits)
                .for_each(|(input, splits)| *input = input.then(splits));
        }

        on_progress(Progress::Running(0))?;
        let journal = Journal {
            started: Moment::now(),
            ..Journal::default()
        };
        crew.tell_all(Order::Begin(journal.started));
        let mut timed = Timed {
            crew,
            board: &self.board,
            journal,
            on_progress,
            steps_done: 0,
            steps: 0,
        };
        match &self.workload {
            Workload::MapReduce { .. } => timed.follow_schedule(&layout, &status).await?,
            _ => timed.await_all(self.plain_orders()).await?,
        }
        let Timed {
            mut crew,
            mut journal,
            mut on_progress,
            ..
        } = timed;
        journal.ended = Moment::now();

        on_progress(Progress::Verifying)?;
        if !layout.jobs.is_empty() && !layout.engine.stop_after_maps {
            journal.check = Some(verify(&mut crew, &layout.jobs, &inputs, &mut journal).await?);
        }
        Ok(journal)
    }

    fn serve_api(&self, layout: &Layout) -> Result<watch::Sender<Vec<JobStatus>>> {
        let waiting = |job: &Job| JobStatus {
            maps: job.maps(),
            maps_done: 0,
            reducers: vec![None; job.reducers],
        };
        let (status, published) =
            watch::channel(layout.jobs.iter().map(waiting).collect::<Vec<_>>());
        let answer = async move |Path(number): Path<usize>| {
            published
                .borrow()
                .get(number.wrapping_sub(1))
                .cloned()
                .map(Json)
                .ok_or(StatusCode::NOT_FOUND)
        };
        let api = Router::new().route("/job/{number}", get(answer));
        tokio::spawn(axum::serve(adopt(&self.api)?, api).into_future());
        Ok(status)
    }

    fn plain_orders(&self) -> Vec<(HostId, Order)> {
        let tasks = |kind| {
            (0..).map(move |index| Task {
                job: 0,
                kind,
                index,
            })
        };
        match &self.workload {
            Workload::Traffic(traffic) => {
                let flows = traffic.pattern.flows(&self.cluster, self.seed).into_iter();
                let order = |([source, to], task): ([HostId; 2], _)| {
                    (
                        to,
                        Order::Receive {
                            task,
                            source,
                            amount: traffic.amount,
                        },
                    )
                };
                flows.zip(tasks(TaskKind::Flow)).map(order).collect()
            }
            Workload::Streams(streams) => {
                let hosts = streams
                    .hosts
                    .iter()
                    .flat_map(|&host| std::iter::repeat_n(host, streams.count));
                let (direction, size) = (streams.direction, streams.size);
                hosts
                    .zip(tasks(TaskKind::Stream).map(|task| Order::Stream {
                        task,
                        direction,
                        size,
                    }))
                    .collect()
            }
            _ => Vec::new(),
        }
    }
}

impl<F: FnMut(Progress) -> Result<()>> Timed<'_, F> {
    /// Notes one report, and returns the task if it says that one is done.
    fn note(&mut self, report: WorkerMessage) -> Result<Option<Task>> {
        let (mut done, mut is_step) = (None, false);
        let mut board = self.board.lock().unwrap_or_else(PoisonError::into_inner);
        match report {
            WorkerMessage::Began(task, phase) => drop(board.insert((task, phase))),
            WorkerMessage::Spent(span) => {
                board.remove(&(span.task, span.phase));
                self.journal.spans.push(span);
            }
            WorkerMessage::Moved(transfer) => {
                is_step = transfer.purpose == Purpose::Shuffle;
                self.journal.transfers.push(transfer);
            }
            WorkerMessage::Done(task) => {
                board
                    .extract_if((task, Phase::Init)..=(task, Phase::Run), |_| true)
                    .for_each(drop);
                (done, is_step) = (Some(task), true);
            }
            other => bail!("a worker sent {other:?} during the job"),
        }
        drop(board);
        let percent = |done: usize| (done * 100 / self.steps) as u8;
        let before = percent(self.steps_done);
        self.steps_done += usize::from(is_step);
        if percent(self.steps_done) != before {
            (self.on_progress)(Progress::Running(percent(self.steps_done)))?;
        }
        Ok(done)
    }

    async fn await_all(&mut self, orders: Vec<(HostId, Order)>) -> Result<()> {
        self.steps = orders.len();
        orders
            .into_iter()
            .for_each(|(host, order)| self.crew.tell(host, order));
        while self.steps_done < self.steps {
            let (_, report) = self.crew.hear().await?;
            self.note(report)?;
        }
        Ok(())
    }

    async fn follow_schedule(
        &mut self,
        layout: &Layout,
        status: &watch::Sender<Vec<JobStatus>>,
    ) -> Result<()> {
        let steps = |job| (layout.maps(job).count() + 1) * (layout.reduces(job).count() + 1) - 1;
        self.steps = (0..layout.jobs.len()).map(steps).sum();
        let (mut schedule, started) = (Schedule::new(layout), self.journal.started);
        loop {
            for decision in schedule.step(Moment::now().since(started)) {
                self.pass_on(decision, status);
            }
            if let Some(ends) = schedule.ends() {
                self.journal.job_ends = ends.into_iter().map(|end| started + end).collect();
                return Ok(());
            }
            let due = schedule
                .next_step()
                .map_or(Duration::MAX, |due| (started + due).since(Moment::now()));
            let mut alarm = std::pin::pin!(tokio::time::sleep(due));
            loop {
                let (host, report) = tokio::select! {
                    heard = self.crew.hear() => heard?,
                    () = &mut alarm => break,
                };
                if let Some(task) = self.note(report)? {
                    break schedule.on_done(task, host);
                }
            }
        }
    }

    fn pass_on(&self, decision: Dispatch, status: &watch::Sender<Vec<JobStatus>>) {
        match decision {
            Dispatch::Start { task, host, .. } => {
                if task.kind == TaskKind::Reduce {
                    let address = self.crew.hosts[host.0].address;
                    status.send_modify(|jobs| jobs[task.job].reducers[task.index] = Some(address));
                }
                self.crew.tell(host, Order::Follow(decision));
            }
            Dispatch::Announce { map, .. } => {
                status.send_modify(|jobs| jobs[map.job].maps_done += 1);
                self.crew.tell_all(Order::Follow(decision));
            }
        }
    }
}

/// Every copy of every block is read back from its disk.
async fn verify(
    crew: &mut Crew<'_>,
    jobs: &[Job],
    inputs: &[Summary],
    journal: &mut Journal,
) -> Result<Check> {
    crew.tell_all(Order::Verify);
    let (mut copies, mut answers) = (vec![BTreeMap::<_, Vec<_>>::new(); jobs.len()], 0);
    while answers < crew.hosts.len() {
        match crew.hear().await?.1 {
            WorkerMessage::Verified(blocks) => {
                answers += 1;
                for (block, copy) in blocks {
                    copies[block.task.job].entry(block).or_default().push(copy);
                }
            }
            // The word of a host in the middle of a chain can be overtaken by that of the writer.
            WorkerMessage::Moved(transfer) => journal.transfers.push(transfer),
            other => bail!("a worker sent {other:?} after the job"),
        }
    }
    let shuffled = check::bytes_shuffled(jobs.len(), &journal.transfers);
    let fault_of = |at| check::fault_of(at, &jobs[at], &inputs[at], &copies[at], shuffled[at]);
    let is_real = jobs.iter().all(|job| job.data == Data::Real);
    Ok(Check {
        checksum: is_real.then(|| inputs.iter().map(|input| input.checksum).sum()),
        fault: (0..jobs.len()).find_map(fault_of),
    })
}
