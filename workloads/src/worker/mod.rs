//! The process on each host that runs tasks and serves their output.

mod client;
mod log;
mod map;
mod output;
mod reduce;
mod server;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use tokio::net::UnixStream;
use tokio::sync::{oneshot, watch};

use crate::job::{HostId, Layout, MapId};
use crate::protocol::{self, Assignment, Order, Outgoing, Report};
use crate::storage::Storage;
use log::Log;

/// Hadoop's ports for map outputs and for blocks.
pub const SHUFFLE_PORT: u16 = 50060;
const REPLICA_PORT: u16 = 50010;

struct Worker {
    id: HostId,
    layout: Layout,
    addresses: Vec<Ipv4Addr>,
    storage: Storage,
    log: Log,
    tracker: Outgoing,
    /// For each map that ran here, the offset of each partition in its output, then the end.
    partitions: Mutex<BTreeMap<MapId, Vec<usize>>>,
    /// The job's finished maps, in the order of their announcement.
    finished_maps: watch::Sender<Vec<MapId>>,
}

impl Worker {
    fn partitions(&self) -> std::sync::MutexGuard<'_, BTreeMap<MapId, Vec<usize>>> {
        self.partitions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs sorting or merging at a low priority. All hosts share the machine's few cores, and one's
    /// computation must not hold up another's transfers.
    async fn compute<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (worker, (result, done)) = (self.clone(), oneshot::channel());
        std::thread::Builder::new().spawn(move || {
            // On Linux this concerns the calling thread alone.
            let _ = rustix::process::nice(10);
            let _ = result.send(work(&worker));
        })?;
        done.await?
    }

    /// Runs disk work beside the network's.
    async fn in_background<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let worker = self.clone();
        tokio::task::spawn_blocking(move || work(&worker)).await?
    }

    fn report(&self, result: Result<Report>) {
        self.tracker.send(&result.unwrap_or_else(|why| Report::Failed(format!("{why:#}"))));
    }

    async fn obey(self: Arc<Self>, order: Order) {
        let result = match order {
            Order::Announce(map) => return self.finished_maps.send_modify(|maps| maps.push(map)),
            Order::Map(map) => self.compute(move |worker| map::run(worker, map)).await,
            Order::Reduce(reduce) => reduce::run(&self, reduce).await,
            Order::Verify(reduce) => {
                self.in_background(move |worker| output::verify(worker, reduce)).await
            }
        };
        self.report(result);
    }
}

/// Works for the tracker at `socket` until that goes away.
pub fn run(socket: &Path, id: HostId) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        let stream = UnixStream::connect(socket).await.context("connect to the job tracker")?;
        let (tracker, mut orders) = protocol::channel(stream);
        tracker.send(&Report::Hello(id));
        let Assignment { layout, host, addresses } = orders.receive().await?;
        let worker = Arc::new(Worker {
            id,
            layout,
            addresses,
            storage: host.storage,
            log: Log::open(&host.log)?,
            tracker,
            partitions: Mutex::default(),
            finished_maps: watch::Sender::default(),
        });
        let preparation = async {
            server::start(&worker).await?;
            worker.in_background(map::write_splits).await
        };
        worker.report(preparation.await);
        while let Ok(order) = orders.receive().await {
            tokio::spawn(worker.clone().obey(order));
        }
        Ok(())
    });
    runtime.shutdown_background();
    result
}
