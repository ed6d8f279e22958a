//! The tracker's connections to its workers.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use testbed_units::HostId;
use tokio::net::UnixListener;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::WorkerHost;
use crate::layout::Layout;
use crate::protocol::{self, Assignment, Order, Outgoing, PULSE, WorkerMessage};

pub(super) struct Crew<'a> {
    pub hosts: &'a [WorkerHost],
    orders: BTreeMap<HostId, Outgoing>,
    reports: mpsc::UnboundedReceiver<(HostId, WorkerMessage)>,
}

impl<'a> Crew<'a> {
    /// Returns once every host's worker has its assignment.
    pub async fn assemble(
        listener: UnixListener,
        layout: &Layout,
        hosts: &'a [WorkerHost],
    ) -> Result<Self> {
        let peers: Vec<_> = hosts
            .iter()
            .map(|host| (host.name.clone(), host.address))
            .collect();
        let (footprints, patience) = (layout.footprints(), layout.engine.patience + PULSE);
        let (reporting, reports) = mpsc::unbounded_channel();
        let mut orders = BTreeMap::new();
        while orders.len() < hosts.len() {
            let (outgoing, mut incoming) = protocol::channel(listener.accept().await?.0);
            let WorkerMessage::Hello(id) = incoming.receive().await? else {
                bail!("a worker did not greet")
            };
            let host = hosts
                .get(id.0)
                .context("a worker is on no known host")?
                .clone();
            let footprint = footprints[id.0];
            outgoing.send(&Assignment {
                layout: layout.clone(),
                host,
                peers: peers.clone(),
                footprint,
            });
            orders.insert(id, outgoing);
            let reporting = reporting.clone();
            tokio::spawn(async move {
                let why = loop {
                    match timeout(patience, incoming.receive()).await {
                        Ok(Ok(WorkerMessage::Pulse)) => {}
                        Ok(Ok(report)) => drop(reporting.send((id, report))),
                        Ok(Err(_)) => break "the process ended".into(),
                        Err(_) => break format!("it has been silent for {patience:?}"),
                    }
                };
                let _ = reporting.send((id, WorkerMessage::Failed(why)));
            });
        }
        Ok(Self {
            hosts,
            orders,
            reports,
        })
    }

    pub fn tell(&self, host: HostId, order: Order) {
        self.orders[&host].send(&order);
    }

    pub fn tell_all(&self, order: Order) {
        self.orders.values().for_each(|worker| worker.send(&order));
    }

    pub async fn hear(&mut self) -> Result<(HostId, WorkerMessage)> {
        match self.reports.recv().await.context("all workers are gone")? {
            (host, WorkerMessage::Failed(why)) => {
                bail!("the worker on {} failed: {why}", self.hosts[host.0].name)
            }
            report => Ok(report),
        }
    }
}
