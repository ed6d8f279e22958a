//! What all threads of a worker share: its assignment, and the output that it stores.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Context, Result};
use testbed_units::{HostId, Moment};
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::log::Log;
use super::setbacks::Setbacks;
use crate::block_list::BlockList;
use crate::job::{Attempt, Data, Task};
use crate::layout::Layout;
use crate::protocol::{Assignment, FinishedMap, Outgoing, WorkerMessage};
use crate::storage::{FileRange, Storage, Writer};

/// The file that a map has written, which has a partition for each reducer.
pub(super) struct MapOutput {
    pub file: FileRange,
    /// Where each partition starts in the file, and then where the last one ends.
    pub offsets: Vec<u64>,
}

impl MapOutput {
    pub fn partition(&self, reducer: usize) -> Option<FileRange> {
        let start = *self.offsets.get(reducer)?;
        let end = *self.offsets.get(reducer + 1)?;
        Some(FileRange {
            range: start..end,
            ..self.file.clone()
        })
    }
}

pub(super) struct Peer {
    pub name: String,
    pub address: Ipv4Addr,
}

pub(super) struct Worker {
    pub id: HostId,
    pub layout: Layout,
    /// Every host of the cluster, this one included.
    pub peers: Vec<Peer>,
    pub storage: Storage,
    pub log: Log,
    pub tracker: Outgoing,
    /// The runtime whose thread does all networking.
    pub network: Handle,
    /// When the run's clock started.
    pub run_began: OnceLock<Moment>,
    /// For each job, its finished maps on all hosts, in the order of their announcement.
    pub finished_maps: Vec<watch::Sender<Vec<FinishedMap>>>,
    pub setbacks: Setbacks,
    /// The blocks of the jobs' output that have a copy on this host.
    pub blocks: BlockList,
    map_outputs: Mutex<BTreeMap<Attempt, MapOutput>>,
}

impl Worker {
    /// This must be called on the network's thread.
    pub fn new(id: HostId, assignment: Assignment, tracker: Outgoing) -> Result<Self> {
        let Assignment {
            layout,
            host,
            peers,
            ..
        } = assignment;
        let peers = peers
            .into_iter()
            .map(|(name, address)| Peer { name, address })
            .collect();
        let finished_maps = layout
            .jobs
            .iter()
            .map(|_| watch::Sender::default())
            .collect();
        Ok(Self {
            id,
            layout,
            peers,
            storage: host.storage,
            log: Log::open(&host.log)?,
            tracker,
            network: Handle::current(),
            run_began: OnceLock::new(),
            finished_maps,
            map_outputs: Mutex::default(),
            setbacks: Setbacks::default(),
            blocks: host.blocks,
        })
    }

    /// The kind of data that a task moves. Flows and disk streams have no job, and move sized data.
    pub fn data(&self, task: Task) -> Data {
        match self.layout.jobs.get(task.job) {
            Some(job) => job.data,
            None => Data::Sized,
        }
    }

    /// Where a map's output is read from. A coflow has no job in the layout, and uses no disk.
    pub fn storage_of_output(&self, map: Task) -> Storage {
        match self.layout.jobs.get(map.job) {
            Some(_) => self.storage.clone(),
            None => self.storage.unpaced(),
        }
    }

    /// The output of the maps that ran on this host.
    pub fn lock_map_outputs(&self) -> MutexGuard<'_, BTreeMap<Attempt, MapOutput>> {
        // A thread that panics fails the run, so what a poisoned lock holds no longer matters.
        let outputs = self.map_outputs.lock();
        outputs.unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a file for an attempt, with a name that no other file has.
    pub fn new_file(&self, Attempt { task, number }: Attempt, kind: &str) -> Result<Writer> {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);
        let serial = NEXT_SERIAL.fetch_add(1, Ordering::Relaxed);
        let name = format!("{task}.{number}-{kind}-{serial}");
        let file = self.storage.create(name, self.data(task));
        file.context("create a file")
    }

    /// Runs a short piece of disk work on another thread, so that the network's need not wait.
    pub async fn in_background<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let worker = self.clone();
        tokio::task::spawn_blocking(move || work(&worker)).await?
    }

    /// Tells the tracker, which then fails the run.
    pub fn send_failure(&self, why: anyhow::Error) {
        self.tracker
            .send(&WorkerMessage::Failed(format!("{why:#}")));
    }
}
