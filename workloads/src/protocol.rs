//! What the tracker and its workers say to each other: JSON lines on a Unix socket, off the
//! emulated links.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, Moment};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::mpsc;

use crate::job::{HostId, Layout, MapId, ReduceId};
use crate::records::Summary;
use crate::storage::Storage;

/// What a worker needs to know of its own host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerHost {
    pub address: Ipv4Addr,
    pub storage: Storage,
    /// The task tracker's log, which must exist.
    pub log: PathBuf,
}

/// A worker's first order.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub layout: Layout,
    pub host: WorkerHost,
    pub addresses: Vec<Ipv4Addr>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    Map(MapId),
    Reduce(ReduceId),
    /// A map's output can be fetched.
    Announce(MapId),
    /// Read back this host's copy of a part of the output.
    Verify(ReduceId),
}

/// One map output's journey to one reducer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transfer {
    pub map: MapId,
    pub reduce: ReduceId,
    pub source: HostId,
    pub destination: HostId,
    pub destination_port: u16,
    pub bytes: Bytes,
    /// Just before the connection was opened.
    pub started: Moment,
    pub ended: Moment,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    Hello(HostId),
    /// The host's splits are on its disk.
    Ready(Summary),
    Mapped(MapId),
    Fetched(Transfer),
    Reduced(ReduceId),
    Verified(ReduceId, Summary),
    Failed(String),
}

/// Sending never waits. If the peer is gone, the [`Incoming`] half says so.
#[derive(Clone)]
pub(crate) struct Outgoing(mpsc::UnboundedSender<String>);

impl Outgoing {
    pub fn send(&self, message: &impl Serialize) {
        if let Ok(line) = serde_json::to_string(message) {
            let _ = self.0.send(line + "\n");
        }
    }
}

pub(crate) struct Incoming(Lines<BufReader<OwnedReadHalf>>);

impl Incoming {
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        Ok(serde_json::from_str(&self.0.next_line().await?.context("the connection was closed")?)?)
    }
}

pub(crate) fn channel(stream: UnixStream) -> (Outgoing, Incoming) {
    let (reader, mut writer) = stream.into_split();
    let (lines, mut queued) = mpsc::unbounded_channel::<String>();
    tokio::spawn(async move {
        while let Some(line) = queued.recv().await
            && writer.write_all(line.as_bytes()).await.is_ok()
        {}
    });
    (Outgoing(lines), Incoming(BufReader::new(reader).lines()))
}
