//! The tracker's connections to its workers. A worker goes when its host crashes, and a new one
//! comes when that has booted.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use testbed_units::HostId;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use crate::Reach;
use crate::layout::{Footprint, Layout};
use crate::protocol::{self, Assignment, Order, Outgoing, PULSE_PERIOD, WorkerHost, WorkerMessage};
use crate::schedule::Dispatch;

/// What the tracker has to act on.
pub(super) enum News {
    Message(HostId, WorkerMessage),
    /// The host has a new worker, which knows nothing of what the last one did.
    Rebooted(HostId),
    /// A worker has gone, or the reach of some host has changed.
    Changed,
}

/// What a connection's task passes on.
enum Arrival {
    Joined(HostId, Outgoing),
    Said(HostId, WorkerMessage),
    Left(HostId, Outgoing),
}

pub(super) struct Workers<'a> {
    layout: &'a Layout,
    pub hosts: &'a [WorkerHost],
    reach: watch::Receiver<Vec<Reach>>,
    /// Each is handed to its host's first worker.
    footprints: Vec<Option<Footprint>>,
    connections: BTreeMap<HostId, Outgoing>,
    /// The hosts whose worker serves requests.
    ready: BTreeSet<HostId>,
    /// The hosts that have been out of reach at some time.
    pub ever_out: BTreeSet<HostId>,
    /// A worker that joins late is told all this too.
    told_to_all: Vec<Order>,
    /// From all workers, in the order of arrival.
    inbox: mpsc::UnboundedReceiver<Arrival>,
}

impl<'a> Workers<'a> {
    /// Workers can connect from now on. [`Self::receive`] gives each its assignment.
    pub fn listen(
        listener: UnixListener,
        layout: &'a Layout,
        hosts: &'a [WorkerHost],
        reach: watch::Receiver<Vec<Reach>>,
    ) -> Self {
        let longest_silence = layout.engine.patience + PULSE_PERIOD;
        let (to_inbox, inbox) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(forward(stream, to_inbox.clone(), longest_silence));
            }
        });
        Self {
            layout,
            hosts,
            reach,
            footprints: layout.footprints().into_iter().map(Some).collect(),
            connections: BTreeMap::new(),
            ready: BTreeSet::new(),
            ever_out: BTreeSet::new(),
            told_to_all: Vec::new(),
            inbox,
        }
    }

    pub fn name_of(&self, host: HostId) -> &'a str {
        &self.hosts[host.0].name
    }

    pub fn address_of(&self, host: HostId) -> Ipv4Addr {
        self.hosts[host.0].address
    }

    pub fn reach_of(&self, host: HostId) -> Reach {
        self.reach.borrow()[host.0]
    }

    pub fn is_ready(&self, host: HostId) -> bool {
        self.ready.contains(&host)
    }

    /// A host without a worker misses the order.
    pub fn send(&self, host: HostId, order: Order) {
        if let Some(connection) = self.connections.get(&host) {
            connection.send(&order);
        }
    }

    pub fn send_to_all(&mut self, order: Order) {
        for connection in self.connections.values() {
            connection.send(&order);
        }
        self.told_to_all.push(order);
    }

    /// Waits for the next news of any worker. A worker's failure is returned as an error.
    pub async fn receive(&mut self) -> Result<News> {
        loop {
            let arrival = tokio::select! {
                arrival = self.inbox.recv() => arrival.context("no worker can connect")?,
                Ok(()) = self.reach.changed() => {
                    self.note_hosts_out();
                    return Ok(News::Changed);
                }
            };
            if let Some(news) = self.take_in(arrival)? {
                return Ok(news);
            }
        }
    }

    fn note_hosts_out(&mut self) {
        for host in self.layout.cluster.hosts() {
            if self.reach_of(host) != Reach::Reachable {
                self.ever_out.insert(host);
            }
        }
    }

    fn take_in(&mut self, arrival: Arrival) -> Result<Option<News>> {
        match arrival {
            Arrival::Joined(host, connection) => self.assign(host, connection),
            Arrival::Said(host, WorkerMessage::Failed(why)) => {
                bail!("the worker on {} failed: {why}", self.name_of(host))
            }
            Arrival::Said(host, message) => {
                if matches!(message, WorkerMessage::Ready(_)) {
                    self.ready.insert(host);
                }
                Ok(Some(News::Message(host, message)))
            }
            // Whoever started the worker ends the run, unless a crash explains this.
            Arrival::Left(host, connection) => {
                if self.connections.get(&host) == Some(&connection) {
                    self.connections.remove(&host);
                    self.ready.remove(&host);
                }
                self.ever_out.insert(host);
                Ok(Some(News::Changed))
            }
        }
    }

    fn assign(&mut self, id: HostId, connection: Outgoing) -> Result<Option<News>> {
        let host = self.hosts.get(id.0);
        let host = host.context("a worker is on no known host")?;
        let footprint = self.footprints[id.0].take();
        let peers = self.hosts.iter();
        connection.send(&Assignment {
            layout: self.layout.clone(),
            host: host.clone(),
            peers: peers.map(|it| (it.name.clone(), it.address)).collect(),
            footprint,
        });
        for order in &self.told_to_all {
            // The host's last worker may have been told to start that attempt.
            if !matches!(order, Order::Follow(Dispatch::Start { .. })) {
                connection.send(order);
            }
        }
        self.connections.insert(id, connection);
        self.ready.remove(&id);
        Ok(footprint.is_none().then_some(News::Rebooted(id)))
    }
}

/// Passes on all that one worker says but its pulses. If the worker hangs, that is passed on as its
/// failure.
async fn forward(
    stream: UnixStream,
    to_inbox: mpsc::UnboundedSender<Arrival>,
    longest_silence: Duration,
) {
    let (outgoing, mut incoming) = protocol::channel(stream);
    let Ok(WorkerMessage::Hello(host)) = incoming.receive().await else {
        return;
    };
    let _ = to_inbox.send(Arrival::Joined(host, outgoing.clone()));
    let last = loop {
        match timeout(longest_silence, incoming.receive()).await {
            Ok(Ok(WorkerMessage::Pulse)) => {}
            Ok(Ok(message)) => {
                let _ = to_inbox.send(Arrival::Said(host, message));
            }
            Ok(Err(_)) => break Arrival::Left(host, outgoing),
            Err(_) => {
                let why = format!("it has been silent for {longest_silence:?}");
                break Arrival::Said(host, WorkerMessage::Failed(why));
            }
        }
    };
    let _ = to_inbox.send(last);
}
