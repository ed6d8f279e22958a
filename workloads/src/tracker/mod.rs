//! The job tracker: has the workers write the input, times the job, and has them check the output.

mod schedule;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::os::unix::net as blocking;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use axum::routing::get;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use testbed_units::Moment;
use tokio::net::UnixListener;
use tokio::sync::{mpsc, watch};

use crate::job::{HostId, Layout, ReduceId};
pub use crate::protocol::Order;
use crate::protocol::{self, Assignment, Outgoing, Report, Transfer, WorkerHost};
use crate::records::Summary;
pub use schedule::Schedule;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    WritingInput,
    /// The percentage of tasks and transfers that are done.
    Running(u8),
    Verifying,
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub started: Moment,
    pub ended: Moment,
    /// What is wrong with the output, if anything is.
    pub fault: Option<String>,
    /// The Sort Benchmark's checksum of the input.
    pub checksum: u128,
    pub transfers: Vec<Transfer>,
}

/// The answer to `GET /job`.
#[derive(Clone, Serialize)]
struct JobStatus {
    maps: usize,
    maps_done: usize,
    /// Where each reducer runs, once it has been started.
    reducers: Vec<Option<Ipv4Addr>>,
}

pub struct Tracker {
    pub layout: Layout,
    /// Each host's name, for messages, and what its worker is told.
    pub hosts: Vec<(String, WorkerHost)>,
    /// Where the workers connect.
    pub workers: blocking::UnixListener,
    /// Where the HTTP API is served.
    pub api: blocking::UnixListener,
}

fn adopt(listener: &blocking::UnixListener) -> Result<UnixListener> {
    listener.set_nonblocking(true)?;
    Ok(UnixListener::from_std(listener.try_clone()?)?)
}

impl Tracker {
    /// Runs the job to its end. The workers exit when the runtime that this ran on is dropped.
    pub async fn run(self, mut on_progress: impl FnMut(Progress)) -> Result<Outcome> {
        let Layout { sort, .. } = self.layout;
        let status =
            JobStatus { maps: sort.maps(), maps_done: 0, reducers: vec![None; sort.reducers] };
        let (status, published) = watch::channel(status);
        let published = Arc::new(published);
        let api = Router::new().route("/job", get(async move || Json(published.borrow().clone())));
        tokio::spawn(axum::serve(adopt(&self.api)?, api).into_future());

        on_progress(Progress::WritingInput);
        let mut crew = self.assemble().await?;
        let mut input = Summary::default();
        for _ in &self.hosts {
            let (_, Report::Ready(splits)) = crew.hear().await? else {
                bail!("a worker spoke too soon")
            };
            input = input.then(splits);
        }

        let started = Moment::now();
        let transfers = self.drive(&mut crew, &status, &mut on_progress).await?;
        let ended = Moment::now();

        on_progress(Progress::Verifying);
        let fault = self.verify(&mut crew, &input).await?;
        Ok(Outcome { started, ended, fault, checksum: input.checksum, transfers })
    }

    async fn assemble(&self) -> Result<Crew<'_>> {
        let listener = adopt(&self.workers)?;
        let addresses: Vec<_> = self.hosts.iter().map(|(_, host)| host.address).collect();
        let (reporting, reports) = mpsc::unbounded_channel();
        let mut orders = BTreeMap::new();
        while orders.len() < self.hosts.len() {
            let (outgoing, mut incoming) = protocol::channel(listener.accept().await?.0);
            let Report::Hello(id) = incoming.receive().await? else {
                bail!("a worker did not greet")
            };
            let host = self.hosts.get(id.0).context("a worker is on no known host")?.1.clone();
            outgoing.send(&Assignment { layout: self.layout, host, addresses: addresses.clone() });
            orders.insert(id, outgoing);
            let reporting = reporting.clone();
            tokio::spawn(async move {
                while let Ok(report) = incoming.receive().await {
                    let _ = reporting.send((id, report));
                }
                let _ = reporting.send((id, Report::Failed("the process ended".into())));
            });
        }
        Ok(Crew { hosts: &self.hosts, orders, reports })
    }

    async fn drive(
        &self,
        crew: &mut Crew<'_>,
        status: &watch::Sender<JobStatus>,
        on_progress: &mut impl FnMut(Progress),
    ) -> Result<Vec<Transfer>> {
        let sort = self.layout.sort;
        let steps = (sort.maps() + 1) * (sort.reducers + 1) - 1;
        let (mut schedule, mut orders) = Schedule::start(self.layout);
        let (mut transfers, mut steps_done, mut percent) = (Vec::new(), 0, None);
        while !schedule.is_done() {
            for (host, order) in orders.drain(..) {
                if let Order::Reduce(reduce) = order {
                    status.send_modify(|job| {
                        job.reducers[reduce.0] = Some(self.hosts[host.0].1.address)
                    });
                }
                crew.orders[&host].send(&order);
            }
            let current = (steps_done * 100 / steps) as u8;
            if percent.replace(current) != Some(current) {
                on_progress(Progress::Running(current));
            }
            match crew.hear().await?.1 {
                Report::Mapped(map) => {
                    status.send_modify(|job| job.maps_done += 1);
                    orders = schedule.on_mapped(map);
                }
                Report::Fetched(transfer) => transfers.push(transfer),
                Report::Reduced(reduce) => orders = schedule.on_reduced(reduce),
                other => bail!("a worker sent {other:?} during the job"),
            }
            steps_done += 1;
        }
        Ok(transfers)
    }

    /// Every copy of every part is read back from its disk.
    async fn verify(&self, crew: &mut Crew<'_>, input: &Summary) -> Result<Option<String>> {
        let mut expected = 0;
        for reduce in self.layout.reduces() {
            for host in self.layout.holders_of(reduce) {
                crew.orders[&host].send(&Order::Verify(reduce));
                expected += 1;
            }
        }
        let mut parts: BTreeMap<ReduceId, Summary> = BTreeMap::new();
        for _ in 0..expected {
            let (host, Report::Verified(reduce, copy)) = crew.hear().await? else {
                bail!("a worker spoke after the job");
            };
            if *parts.entry(reduce).or_insert(copy) != copy {
                let name = &self.hosts[host.0].0;
                return Ok(Some(format!(
                    "the copy of part {} on {name} differs from another",
                    reduce.0
                )));
            }
        }
        Ok(parts.into_values().fold(Summary::default(), Summary::then).fault_as_sort_of(input))
    }
}

/// The connected workers.
struct Crew<'a> {
    hosts: &'a [(String, WorkerHost)],
    orders: BTreeMap<HostId, Outgoing>,
    reports: mpsc::UnboundedReceiver<(HostId, Report)>,
}

impl Crew<'_> {
    async fn hear(&mut self) -> Result<(HostId, Report)> {
        match self.reports.recv().await.context("all workers are gone")? {
            (host, Report::Failed(why)) => {
                bail!("the worker on {} failed: {why}", self.hosts[host.0].0)
            }
            report => Ok(report),
        }
    }
}
