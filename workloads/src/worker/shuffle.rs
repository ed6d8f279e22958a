//! Fetches a reducer's part of every map's output as Hadoop does: a few copies at once, at most one
//! from each host, hosts in random order. What outgrows the buffer is merged to disk meanwhile.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use anyhow::{Context, Result};
use testbed_units::{Bytes, HostId, Moment};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::client::Download;
use super::{SHUFFLE_PORT, Worker, log};
use crate::engine::{Engine, round_up};
use crate::job::Task;
use crate::journal::{Phase, Purpose};
use crate::records::RECORD_BYTES;
use crate::runs::Run;

pub(super) struct Shuffled {
    pub in_memory: Vec<Run>,
    pub on_disk: Vec<Run>,
}

/// A share of the shuffle buffer, counted in records.
type Room = OwnedSemaphorePermit;

/// What has been fetched, and the two threads that merge it.
#[derive(Default)]
struct Segments {
    in_memory: Vec<(Run, Room)>,
    held: Bytes,
    on_disk: Vec<Run>,
    memory_merge: JoinSet<Result<Run>>,
    disk_merge: JoinSet<Result<Run>>,
}

impl Segments {
    fn start_merges(&mut self, worker: &Arc<Worker>, task: Task) {
        let Engine {
            shuffle_buffer,
            merge_at,
            merge_factor,
            ..
        } = worker.layout.engine;
        let merge = |runs, room: Vec<Room>| {
            worker.spawn(task, move |mut activity| {
                let file = activity.merge(runs, drop)?;
                activity.pace.settle();
                activity.end_phase(Phase::Merge, file.size());
                drop(room);
                Ok(Run::Disk(file))
            })
        };
        if self.memory_merge.is_empty() && self.held >= shuffle_buffer.part(merge_at) {
            let (runs, room) = self.in_memory.drain(..).unzip();
            self.held = Bytes(0);
            self.memory_merge.spawn(merge(runs, room));
        }
        if self.disk_merge.is_empty() && self.on_disk.len() >= 2 * merge_factor - 1 {
            self.on_disk.sort_by_cached_key(Run::size);
            self.disk_merge.spawn(merge(
                self.on_disk.drain(..merge_factor).collect(),
                Vec::new(),
            ));
        }
    }

    fn is_merging(&self) -> bool {
        !self.memory_merge.is_empty() || !self.disk_merge.is_empty()
    }
}

pub(super) async fn shuffle(worker: Arc<Worker>, reduce: Task) -> Result<Shuffled> {
    let (engine, began) = (worker.layout.engine, Moment::now());
    let mut rng = worker
        .layout
        .seed
        .for_purpose("copy order")
        .mix(reduce.number())
        .rng();
    let buffer = Arc::new(Semaphore::new(
        engine.shuffle_buffer.0 as usize / RECORD_BYTES,
    ));
    let mut announced = worker.finished_maps[reduce.job].subscribe();
    let mut waiting: BTreeMap<HostId, VecDeque<Task>> = BTreeMap::new();
    let (mut known, mut left) = (0, worker.layout.jobs[reduce.job].maps());
    let (mut busy, mut copies, mut segments) =
        (BTreeSet::new(), JoinSet::new(), Segments::default());
    let (mut next_poll, mut asleep_until) = (began, began);
    while left > 0 || segments.is_merging() {
        let now = Moment::now();
        if now >= next_poll {
            for &(map, host) in &announced.borrow_and_update()[known..] {
                waiting.entry(host).or_default().push_back(map);
                known += 1;
            }
            next_poll = began + round_up(now.since(began), engine.poll);
        }
        while now >= asleep_until && busy.len() < engine.parallel_copies {
            let free: Vec<_> = waiting
                .keys()
                .filter(|host| !busy.contains(*host))
                .copied()
                .collect();
            if free.is_empty() {
                asleep_until = if busy.is_empty() {
                    now + engine.idle_sleep
                } else {
                    now
                };
                break;
            }
            let host = *rng.pick(&free);
            let map = waiting
                .get_mut(&host)
                .and_then(VecDeque::pop_front)
                .context("no map")?;
            waiting.retain(|_, maps| !maps.is_empty());
            busy.insert(host);
            let (worker, buffer) = (worker.clone(), buffer.clone());
            copies.spawn(async move { (host, fetch(&worker, reduce, map, host, buffer).await) });
        }
        tokio::select! {
            _ = announced.changed(), if engine.poll.is_zero() => {}
            () = sleep(next_poll.since(now)), if !engine.poll.is_zero() => {}
            () = sleep(asleep_until.since(now)), if asleep_until > now => {}
            Some(run) = segments.memory_merge.join_next() => segments.on_disk.push(run??),
            Some(run) = segments.disk_merge.join_next() => segments.on_disk.push(run??),
            Some(copy) = copies.join_next() => {
                let (host, segment) = copy?;
                busy.remove(&host);
                left -= 1;
                match segment.context("fetch a map's output")? {
                    (run, Some(room)) => {
                        segments.held += run.size();
                        segments.in_memory.push((run, room));
                    }
                    (run, None) => segments.on_disk.push(run),
                }
            }
        }
        if left > 0 {
            segments.start_merges(&worker, reduce);
        }
    }
    let in_memory = segments.in_memory.into_iter().map(|(run, _)| run).collect();
    Ok(Shuffled {
        in_memory,
        on_disk: segments.on_disk,
    })
}

async fn fetch(
    worker: &Arc<Worker>,
    reduce: Task,
    map: Task,
    source: HostId,
    buffer: Arc<Semaphore>,
) -> Result<(Run, Option<Room>)> {
    let path = format!(
        "/mapOutput?map={}&reduce={}",
        log::attempt_name(map),
        reduce.index
    );
    let mut download = Download::open(
        worker,
        reduce,
        Purpose::Shuffle,
        (source, SHUFFLE_PORT),
        path,
    )
    .await?;
    let size = download.size();
    if size
        > worker
            .layout
            .engine
            .shuffle_buffer
            .part(Engine::LARGEST_SEGMENT)
    {
        let storing = worker.spawn(reduce, move |mut activity| {
            let (mut file, network) = (activity.new_file()?, activity.worker.network.clone());
            while let Some(mut piece) = activity.pace.wait(|| network.block_on(download.next()))? {
                file.append(&mut piece, None, &mut activity.pace)?;
            }
            Ok(file.finish()?)
        });
        return Ok((Run::Disk(storing.await?), None));
    }
    let room = buffer
        .acquire_many_owned((size.0 as usize / RECORD_BYTES).try_into()?)
        .await?;
    let mut pieces = Vec::new();
    while let Some(piece) = download.next().await? {
        pieces.push(piece);
    }
    Ok((Run::Memory(pieces), Some(room)))
}
