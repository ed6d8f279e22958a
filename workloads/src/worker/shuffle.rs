//! The shuffle, in which a reducer fetches its segment of every map's output.
//!
//! It does so as Hadoop does: a few copies at once, at most one from each host, and the hosts in
//! random order.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use anyhow::{Context, Result};
use testbed_units::{HostId, Moment, Rng};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::activity::Activity;
use super::api::Target;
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

/// A segment, and the host that it came from.
struct Copied {
    host: HostId,
    segment: Segment,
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
            let queue = self.waiting.get_mut(&host);
            let map = queue.and_then(VecDeque::pop_front).context("no map")?;
            self.waiting.retain(|_, maps| !maps.is_empty());
            self.busy_hosts.insert(host);

            let worker = self.worker.clone();
            let buffer = self.buffer.clone();
            let reduce = self.reduce;
            self.copies.spawn(async move {
                let target = Target::map_output(host, map, reduce);
                let segment = fetch(&worker, reduce, target, buffer).await?;
                Ok(Copied { host, segment })
            });
        }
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
                let copied = joined?.context("fetch a map's output")?;
                self.busy_hosts.remove(&copied.host);
                self.maps_left -= 1;
                segments.add(copied.segment);
            }
        }
        Ok(())
    }
}

/// Fetches one segment. A large one goes straight to disk, and others wait for room in `buffer`.
async fn fetch(
    worker: &Arc<Worker>,
    reduce: Task,
    target: Target,
    buffer: Arc<Semaphore>,
) -> Result<Segment> {
    let mut download = Download::open(worker, reduce, target).await?;
    let shuffle_buffer = worker.layout.engine.shuffle_buffer;
    if download.size() > shuffle_buffer.part(Engine::LARGEST_SEGMENT) {
        let store = move |activity| download_to_disk(activity, download);
        let run = Activity::spawn(worker, reduce, store).await?;
        return Ok(Segment::OnDisk(run));
    }

    let records = download.size().0 as usize / RECORD_BYTES;
    let reservation = buffer.acquire_many_owned(records.try_into()?).await?;
    let mut pieces = Vec::new();
    while let Some(piece) = download.next().await? {
        pieces.push(piece);
    }
    Ok(Segment::InMemory(Run::Memory(pieces), reservation))
}

fn download_to_disk(mut activity: Activity, mut download: Download) -> Result<Run> {
    let mut file = activity.new_file()?;
    while let Some(mut piece) = activity.wait_for(download.next())? {
        file.append(&mut piece, None, &mut activity.pace)?;
    }
    Ok(Run::Disk(file.finish()?))
}
