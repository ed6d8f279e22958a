//! The shuffle, in which a reducer fetches its segment of every map's output.
//!
//! It does so as Hadoop does: a few copies at once, at most one from each host, and the hosts in
//! random order. A batch of copies from one host follow each other over one connection.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use anyhow::{Context, Result};
use testbed_units::{HostId, Moment, Rng};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::activity::Activity;
use super::api::Target;
use super::client::KeptConnection;
use super::download::Download;
use super::segments::{Segment, Segments, Shuffled};
use super::state::Worker;
use crate::engine::{Engine, round_up};
use crate::job::Task;
use crate::protocol::FinishedMap;
use crate::records::RECORD_BYTES;
use crate::runs::Run;

/// Returns once all of the reducer's input is here, and no merge is running.
pub(super) async fn shuffle(worker: Arc<Worker>, reduce: Task) -> Result<Shuffled> {
    let mut shuffle = Shuffle::new(worker, reduce);
    while shuffle.maps_left > 0 || shuffle.segments.is_merging() {
        let now = Moment::now();
        if now >= shuffle.next_poll {
            shuffle.poll_finished_maps(now);
        }
        if now >= shuffle.asleep_until {
            shuffle.start_copies(now)?;
        }
        shuffle.wait_for_change(now).await?;
        if shuffle.maps_left > 0 {
            shuffle.segments.start_merges(&shuffle.worker, reduce);
        }
    }
    Ok(shuffle.segments.finish())
}

struct Shuffle {
    worker: Arc<Worker>,
    reduce: Task,
    began: Moment,
    /// Picks the host for each copy.
    rng: Rng,
    /// The shuffle buffer has a permit for each record that fits into it.
    buffer: Arc<Semaphore>,

    finished_maps: watch::Receiver<Vec<FinishedMap>>,
    /// How many of `finished_maps` the reducer has seen.
    maps_seen: usize,
    /// When the reducer next looks at `finished_maps`.
    next_poll: Moment,
    /// The reducer starts no copy before this moment.
    asleep_until: Moment,

    /// The maps whose copy has not started yet, by host. No queue in here is empty.
    waiting: BTreeMap<HostId, VecDeque<Task>>,
    /// The hosts from which a copy is running.
    busy_hosts: BTreeSet<HostId>,
    copies: JoinSet<Result<Copied>>,
    /// How many maps' segments have not arrived yet.
    maps_left: usize,
    segments: Segments,
}

/// A segment, and the batch that it came in.
struct Copied {
    batch: Batch,
    segment: Segment,
}

/// Copies from one host that share a connection.
struct Batch {
    host: HostId,
    /// How many have been made so far.
    count: usize,
    connection: Option<KeptConnection>,
}

impl Shuffle {
    fn new(worker: Arc<Worker>, reduce: Task) -> Self {
        let began = Moment::now();
        let layout = &worker.layout;
        let seed = layout.seed.for_purpose("copy order").mix(reduce.number());
        let buffer_records = layout.engine.shuffle_buffer.0 as usize / RECORD_BYTES;
        Self {
            reduce,
            began,
            rng: seed.rng(),
            buffer: Arc::new(Semaphore::new(buffer_records)),
            finished_maps: worker.finished_maps[reduce.job].subscribe(),
            maps_seen: 0,
            next_poll: began,
            asleep_until: began,
            waiting: BTreeMap::new(),
            busy_hosts: BTreeSet::new(),
            copies: JoinSet::new(),
            maps_left: layout.jobs[reduce.job].map_count(),
            segments: Segments::default(),
            worker,
        }
    }

    fn engine(&self) -> &Engine {
        &self.worker.layout.engine
    }

    /// Queues the maps that have finished since the last poll.
    fn poll_finished_maps(&mut self, now: Moment) {
        for &FinishedMap { map, host } in &self.finished_maps.borrow_and_update()[self.maps_seen..]
        {
            self.waiting.entry(host).or_default().push_back(map);
            self.maps_seen += 1;
        }
        self.next_poll = self.began + round_up(now.since(self.began), self.engine().poll);
    }

    /// Starts as many copies as may run. If there is nothing at all to copy, the reducer sleeps.
    fn start_copies(&mut self, now: Moment) -> Result<()> {
        while self.busy_hosts.len() < self.engine().parallel_copies {
            let Some(host) = self.pick_free_host() else {
                if self.busy_hosts.is_empty() {
                    self.asleep_until = now + self.engine().idle_sleep;
                }
                break;
            };
            self.busy_hosts.insert(host);
            self.start_copy(Batch {
                host,
                count: 0,
                connection: None,
            })?;
        }
        Ok(())
    }

    /// Starts the copy of the next map that waits on the batch's host.
    fn start_copy(&mut self, batch: Batch) -> Result<()> {
        let queue = self.waiting.get_mut(&batch.host);
        let map = queue.and_then(VecDeque::pop_front).context("no map")?;
        self.waiting.retain(|_, maps| !maps.is_empty());

        let worker = self.worker.clone();
        let buffer = self.buffer.clone();
        self.copies
            .spawn(fetch(worker, self.reduce, map, batch, buffer));
        Ok(())
    }

    /// Goes on with the batch, or closes its connection and frees its place for any host.
    fn on_copied(&mut self, Copied { batch, segment }: Copied) -> Result<()> {
        self.maps_left -= 1;
        self.segments.add(segment);
        if batch.count < self.engine().fetch_batch && self.waiting.contains_key(&batch.host) {
            return self.start_copy(batch);
        }
        self.busy_hosts.remove(&batch.host);
        Ok(())
    }

    /// Picks one of the hosts that have a map waiting and no copy running.
    fn pick_free_host(&mut self) -> Option<HostId> {
        let hosts = self.waiting.keys().copied();
        let free: Vec<_> = hosts
            .filter(|host| !self.busy_hosts.contains(host))
            .collect();
        if free.is_empty() {
            return None;
        }
        Some(*self.rng.pick(&free))
    }

    /// Waits until it is time to poll or to wake up, or until a merge or a copy has ended.
    async fn wait_for_change(&mut self, now: Moment) -> Result<()> {
        // A reducer that does not poll hears of each finished map at once.
        let polls = !self.engine().poll.is_zero();
        let segments = &mut self.segments;
        tokio::select! {
            _ = self.finished_maps.changed(), if !polls => {}
            () = sleep(self.next_poll.since(now)), if polls => {}
            () = sleep(self.asleep_until.since(now)), if self.asleep_until > now => {}
            Some(merged) = segments.memory_merge.join_next() => segments.on_disk.push(merged??),
            Some(merged) = segments.disk_merge.join_next() => segments.on_disk.push(merged??),
            Some(joined) = self.copies.join_next() => {
                self.on_copied(joined?.context("fetch a map's output")?)?;
            }
        }
        Ok(())
    }
}

/// Fetches one segment. A large one goes straight to disk, and others wait for room in `buffer`.
async fn fetch(
    worker: Arc<Worker>,
    reduce: Task,
    map: Task,
    batch: Batch,
    buffer: Arc<Semaphore>,
) -> Result<Copied> {
    let target = Target::map_output(batch.host, map, reduce);
    let download = Download::open_over(batch.connection, &worker, reduce, target).await?;
    let shuffle_buffer = worker.layout.engine.shuffle_buffer;
    let (segment, download) = if download.size() > shuffle_buffer.part(Engine::LARGEST_SEGMENT) {
        let store = move |activity| download_to_disk(activity, download);
        Activity::spawn(&worker, reduce, store).await?
    } else {
        download_to_memory(download, buffer).await?
    };
    let batch = Batch {
        host: batch.host,
        count: batch.count + 1,
        connection: download.into_connection(),
    };
    Ok(Copied { batch, segment })
}

async fn download_to_memory(
    mut download: Download,
    buffer: Arc<Semaphore>,
) -> Result<(Segment, Download)> {
    let records = download.size().0 as usize / RECORD_BYTES;
    let reservation = buffer.acquire_many_owned(records.try_into()?).await?;
    let mut pieces = Vec::new();
    while let Some(piece) = download.next().await? {
        pieces.push(piece);
    }
    Ok((
        Segment::InMemory(Run::Memory(pieces), reservation),
        download,
    ))
}

fn download_to_disk(mut activity: Activity, mut download: Download) -> Result<(Segment, Download)> {
    let mut file = activity.new_file()?;
    while let Some(mut piece) = activity.wait_for(download.next())? {
        file.append(&mut piece, None, &mut activity.pace)?;
    }
    Ok((Segment::OnDisk(Run::Disk(file.finish()?)), download))
}
