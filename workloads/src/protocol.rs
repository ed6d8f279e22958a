//! What the tracker and its workers say to each other: JSON lines on a Unix socket, off the
//! emulated links.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, HostId, Moment};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::mpsc;

use crate::job::Task;
use crate::journal::{Phase, Span, Transfer};
use crate::layout::{Block, Footprint, Layout};
use crate::patterns::Amount;
use crate::records::Summary;
use crate::schedule::Dispatch;
use crate::storage::{Direction, Storage};

/// How often a worker shows that it is alive.
pub(crate) const PULSE: std::time::Duration = std::time::Duration::from_secs(1);

/// What a worker needs to know of its own host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerHost {
    pub name: String,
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
    /// The name and address of every host.
    pub peers: Vec<(String, Ipv4Addr)>,
    /// Memory and disk space to get ready before the clock starts.
    pub footprint: Footprint,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// The run's clock started at this moment.
    Begin(Moment),
    Follow(Dispatch),
    Receive {
        task: Task,
        source: HostId,
        amount: Amount,
    },
    Stream {
        task: Task,
        direction: Direction,
        size: Bytes,
    },
    /// Read back all output that is stored here.
    Verify,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum WorkerMessage {
    Hello(HostId),
    /// The input is on disk. For each job, the splits that lie here first.
    Ready(Vec<Summary>),
    Pulse,
    Began(Task, Phase),
    Spent(Span),
    Moved(Transfer),
    Done(Task),
    Verified(Vec<(Block, Summary)>),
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
        Ok(serde_json::from_str(
            &self
                .0
                .next_line()
                .await?
                .context("the connection was closed")?,
        )?)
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
