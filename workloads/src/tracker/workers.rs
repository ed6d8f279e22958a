//! The tracker's connections to its workers.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use testbed_units::HostId;
use tokio::net::UnixListener;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::layout::Layout;
use crate::protocol::{
    self, Assignment, Incoming, Order, Outgoing, PULSE_PERIOD, WorkerHost, WorkerMessage,
};

/// A message, and the host whose worker sent it.
pub(super) struct Received {
    pub host: HostId,
    pub message: WorkerMessage,
}

pub(super) struct Workers {
    hosts: Vec<WorkerHost>,
    connections: BTreeMap<HostId, Outgoing>,
    /// The messages of all workers, in the order of their arrival.
    inbox: mpsc::UnboundedReceiver<Received>,
}

impl Workers {
    /// Returns once every host's worker has connected and has been sent its assignment.
    pub async fn accept(
        listener: UnixListener,
        layout: &Layout,
        hosts: &[WorkerHost],
    ) -> Result<Self> {
        let peers: Vec<_> = hosts
            .iter()
            .map(|host| (host.name.clone(), host.address))
            .collect();
        let footprints = layout.footprints();
        let longest_silence = layout.engine.patience + PULSE_PERIOD;
        let (to_inbox, inbox) = mpsc::unbounded_channel();

        let mut connections = BTreeMap::new();
        while connections.len() < hosts.len() {
            let (stream, _) = listener.accept().await?;
            let (outgoing, mut incoming) = protocol::channel(stream);
            let WorkerMessage::Hello(id) = incoming.receive().await? else {
                bail!("a worker did not greet")
            };
            let host = hosts.get(id.0).context("a worker is on no known host")?;
            outgoing.send(&Assignment {
                layout: layout.clone(),
                host: host.clone(),
                peers: peers.clone(),
                footprint: footprints[id.0],
            });
            connections.insert(id, outgoing);
            tokio::spawn(forward(id, incoming, to_inbox.clone(), longest_silence));
        }
        Ok(Self {
            hosts: hosts.to_vec(),
            connections,
            inbox,
        })
    }

    pub fn count(&self) -> usize {
        self.hosts.len()
    }

    pub fn address_of(&self, host: HostId) -> Ipv4Addr {
        self.hosts[host.0].address
    }

    pub fn send(&self, host: HostId, order: Order) {
        self.connections[&host].send(&order);
    }

    pub fn send_to_all(&self, order: Order) {
        for connection in self.connections.values() {
            connection.send(&order);
        }
    }

    /// Waits for the next message of any worker. A worker's failure is returned as an error.
    pub async fn receive(&mut self) -> Result<Received> {
        let received = self.inbox.recv().await.context("all workers are gone")?;
        if let WorkerMessage::Failed(why) = &received.message {
            let name = &self.hosts[received.host.0].name;
            bail!("the worker on {name} failed: {why}");
        }
        Ok(received)
    }
}

/// Passes on all that one worker says but its pulses. If the worker ends or falls silent, that is
/// passed on as its failure.
async fn forward(
    host: HostId,
    mut incoming: Incoming,
    to_inbox: mpsc::UnboundedSender<Received>,
    longest_silence: Duration,
) {
    let why = loop {
        match timeout(longest_silence, incoming.receive()).await {
            Ok(Ok(WorkerMessage::Pulse)) => {}
            Ok(Ok(message)) => {
                let _ = to_inbox.send(Received { host, message });
            }
            Ok(Err(_)) => break "the process ended".into(),
            Err(_) => break format!("it has been silent for {longest_silence:?}"),
        }
    };
    let message = WorkerMessage::Failed(why);
    let _ = to_inbox.send(Received { host, message });
}
