//! The process on each host that runs tasks and serves their output. One thread does all networking.
//! Each task has one of its own, on which it waits for its disk and its emulated computation.

mod client;
mod log;
mod map;
mod output;
mod plain;
mod reduce;
mod server;
mod shuffle;
mod task;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Context, Result};
use testbed_units::{HostId, Moment};
use tokio::net::UnixStream;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};

use crate::job::{Data, Task, TaskKind};
use crate::layout::{Block, Layout};
use crate::protocol::{self, Assignment, Order, Outgoing, PULSE_PERIOD, WorkerMessage};
use crate::schedule::Dispatch;
use crate::storage::{Storage, Stored};
use log::Log;
use task::Activity;

/// Hadoop's ports for map outputs and for blocks, and iperf's for plain traffic.
const SHUFFLE_PORT: u16 = 50060;
const BLOCK_PORT: u16 = 50010;
const TRAFFIC_PORT: u16 = 5001;

/// A finished map's file, with the offset of each partition in it, then the end.
struct MapOutput {
    file: Stored,
    offsets: Vec<u64>,
}

struct Worker {
    id: HostId,
    layout: Layout,
    peers: Vec<(String, Ipv4Addr)>,
    storage: Storage,
    log: Log,
    tracker: Outgoing,
    network: Handle,
    began: OnceLock<Moment>,
    map_outputs: Mutex<BTreeMap<Task, MapOutput>>,
    blocks: Mutex<BTreeMap<Block, Stored>>,
    /// For each job, its finished maps and their hosts, in the order of their announcement.
    finished_maps: Vec<watch::Sender<Vec<(Task, HostId)>>>,
}

/// A thread that panics fails the run, so what a poisoned lock holds no longer matters.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Worker {
    fn data(&self, task: Task) -> Data {
        self.layout
            .jobs
            .get(task.job)
            .map_or(Data::Sized, |job| job.data)
    }

    /// Starts a thread for a part of `task`.
    fn spawn<T: Send + 'static, W: FnOnce(Activity) -> Result<T> + Send + 'static>(
        self: &Arc<Self>,
        task: Task,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<T, W> {
        let (activity, (result, done)) = (
            Activity::new(self.clone(), task, Moment::now()),
            oneshot::channel(),
        );
        let is_heavy = self.data(task) == Data::Real;
        let thread = std::thread::Builder::new().spawn(move || {
            if is_heavy {
                // All hosts share the machine's few cores, and one's sorting must not hold up another's
                // transfers. On Linux this concerns the calling thread alone.
                let _ = rustix::process::nice(5);
            }
            let _ = result.send(work(activity));
        });
        async move {
            thread.context("start a thread")?;
            done.await?
        }
    }

    /// Runs a short piece of disk work beside the network's.
    async fn in_background<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let worker = self.clone();
        tokio::task::spawn_blocking(move || work(&worker)).await?
    }

    fn report(&self, result: Result<WorkerMessage>) {
        self.tracker
            .send(&result.unwrap_or_else(|why| WorkerMessage::Failed(format!("{why:#}"))));
    }

    async fn obey(self: Arc<Self>, order: Order) {
        let (task, result) = match order {
            Order::Begin(moment) => return self.began.set(moment).unwrap_or(()),
            Order::Follow(Dispatch::Announce { map, host }) => {
                return self.finished_maps[map.job].send_modify(|maps| maps.push((map, host)));
            }
            Order::Verify => return self.report(self.in_background(output::verify).await),
            Order::Follow(Dispatch::Start { task, source, .. }) if task.kind == TaskKind::Map => (
                task,
                self.spawn(task, move |activity| map::run(activity, source))
                    .await,
            ),
            Order::Follow(Dispatch::Start { task, .. }) => {
                (task, self.spawn(task, reduce::run).await)
            }
            Order::Receive {
                task,
                source,
                amount,
            } => (task, plain::receive(&self, task, source, amount).await),
            Order::Stream {
                task,
                direction,
                size,
            } => (
                task,
                self.spawn(task, move |activity| {
                    plain::stream(activity, direction, size)
                })
                .await,
            ),
        };
        self.report(result.map(|()| WorkerMessage::Done(task)).context(task));
    }
}

/// Works for the tracker at `socket` until that goes away.
pub fn run(socket: &Path, id: HostId) -> Result<()> {
    // Each arriving block holds a thread while it waits for the next host, so none may have to queue for one.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(1 << 16)
        .enable_all()
        .build()?;
    let result = runtime.block_on(async {
        let stream = UnixStream::connect(socket)
            .await
            .context("connect to the job tracker")?;
        let (tracker, mut orders) = protocol::channel(stream);
        tracker.send(&WorkerMessage::Hello(id));
        let Assignment {
            layout,
            host,
            peers,
            footprint,
        } = orders.receive().await?;
        let pulse = tracker.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(PULSE_PERIOD).await;
                pulse.send(&WorkerMessage::Pulse);
            }
        });
        let worker = Arc::new(Worker {
            id,
            finished_maps: layout
                .jobs
                .iter()
                .map(|_| watch::Sender::default())
                .collect(),
            layout,
            peers,
            storage: host.storage,
            log: Log::open(&host.log)?,
            tracker,
            network: Handle::current(),
            began: OnceLock::new(),
            map_outputs: Mutex::default(),
            blocks: Mutex::default(),
        });
        let preparation = async {
            server::start(&worker).await?;
            worker
                .in_background(move |worker| map::write_splits(worker, footprint))
                .await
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
