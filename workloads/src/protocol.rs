//! What the tracker and its workers say to each other. Each message is a line of JSON on a Unix
//! socket, so none of it crosses the emulated links.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, HostId, Moment};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc;

use crate::block_list::{BlockList, WrittenBlock};
use crate::job::{Attempt, Task};
use crate::layout::{Footprint, Layout};
use crate::patterns::LongFlow;
use crate::records::Summary;
use crate::schedule::Dispatch;
use crate::storage::{Direction, Storage};
use crate::work_log::{Phase, Span, Transfer};

/// How often a worker sends [`WorkerMessage::Pulse`].
pub(crate) const PULSE_PERIOD: Duration = Duration::from_secs(1);

/// What a worker needs to know of its own host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerHost {
    pub name: String,
    pub address: Ipv4Addr,
    pub storage: Storage,
    /// The task tracker's log, which must exist.
    pub log: PathBuf,
    pub blocks: BlockList,
}

/// The tracker's first message to a worker. Every later one is an [`Order`].
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub layout: Layout,
    pub host: WorkerHost,
    /// The name and address of every host.
    pub peers: Vec<(String, Ipv4Addr)>,
    /// The memory and disk space to get ready before the clock starts. A host that has booted again
    /// has its input already, and gets `None`.
    pub footprint: Option<Footprint>,
}

/// A map whose output can be fetched from `host`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct FinishedMap {
    pub map: Attempt,
    pub host: HostId,
}

/// What the tracker tells a worker to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// Note that the run's clock started at this moment.
    Begin(Moment),
    /// Start or stop an attempt, or take note of a finished map or a lost host.
    Follow(Dispatch),
    /// Offer the output of a coflow's map, which has so many bytes for each reducer.
    Publish { map: Task, segments: Vec<Bytes> },
    /// Fetch the segments of a coflow's reducer from all these maps at once.
    Fetch {
        reduce: Task,
        maps: Vec<FinishedMap>,
    },
    /// Fetch a flow of plain traffic from another host.
    Receive { task: Task, flow: LongFlow },
    /// Read from the disk, or write to it, in one sequential stream.
    Stream {
        task: Task,
        direction: Direction,
        size: Bytes,
    },
    /// Read back all output that is stored here.
    Verify,
}

/// What a worker tells the tracker.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum WorkerMessage {
    /// This comes first, and says which host the worker is on.
    Hello(HostId),
    /// The input is on disk. Each job has a summary of the splits whose first copy is here.
    Ready(Vec<Summary>),
    /// The worker is still alive.
    Pulse,
    /// A task has entered a phase.
    Began(Attempt, Phase),
    /// A task has left a phase.
    Spent(Span),
    /// A transfer has ended.
    Moved(Transfer),
    /// A reducer has its part of a map's output.
    Fetched {
        reduce: Attempt,
        map: Task,
    },
    /// The worker has tried to reach a peer for as long as its patience lasts, and goes on trying.
    Unreachable {
        peer: HostId,
        why: String,
    },
    Done(Attempt),
    /// This answers [`Order::Verify`] with a summary of each block that is stored here.
    Verified(Vec<(WrittenBlock, Summary)>),
    Failed(String),
}

impl WorkerMessage {
    /// The attempt whose progress it tells of.
    pub fn attempt(&self) -> Option<Attempt> {
        match *self {
            Self::Began(attempt, _) | Self::Done(attempt) => Some(attempt),
            Self::Fetched { reduce, .. } => Some(reduce),
            Self::Spent(span) => Some(span.attempt()),
            Self::Hello(_)
            | Self::Ready(_)
            | Self::Pulse
            | Self::Moved(_)
            | Self::Unreachable { .. }
            | Self::Verified(_)
            | Self::Failed(_) => None,
        }
    }
}

/// The sending half of a connection.
#[derive(Clone)]
pub(crate) struct Outgoing {
    queue: mpsc::UnboundedSender<String>,
}

/// Clones of one connection are equal.
impl PartialEq for Outgoing {
    fn eq(&self, other: &Self) -> bool {
        self.queue.same_channel(&other.queue)
    }
}

impl Outgoing {
    /// This never waits and never fails. If the peer is gone, the [`Incoming`] half says so.
    pub fn send(&self, message: &impl Serialize) {
        if let Ok(line) = serde_json::to_string(message) {
            let _ = self.queue.send(line + "\n");
        }
    }
}

/// The receiving half of a connection.
pub(crate) struct Incoming {
    lines: Lines<BufReader<OwnedReadHalf>>,
}

impl Incoming {
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let line = self.lines.next_line().await?;
        let line = line.context("the connection was closed")?;
        Ok(serde_json::from_str(&line)?)
    }
}

/// Splits a connection into its halves, and starts the task that writes what is sent.
pub(crate) fn channel(stream: UnixStream) -> (Outgoing, Incoming) {
    let (reader, writer) = stream.into_split();
    let (queue, queued) = mpsc::unbounded_channel();
    tokio::spawn(write_lines(queued, writer));
    let lines = BufReader::new(reader).lines();
    (Outgoing { queue }, Incoming { lines })
}

async fn write_lines(mut queued: mpsc::UnboundedReceiver<String>, mut writer: OwnedWriteHalf) {
    while let Some(line) = queued.recv().await {
        if writer.write_all(line.as_bytes()).await.is_err() {
            return;
        }
    }
}
