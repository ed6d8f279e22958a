//! The shuffle, in which a reducer fetches its segment of every map's output.
//! `fetching.rs` says in which order.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use testbed_units::{HostId, Moment};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::activity::Activity;
use super::api::Target;
use super::client::KeptConnection;
use super::download::Download;
use super::segments::{Segment, Segments, Shuffled};
use super::setbacks::Gone;
use super::state::Worker;
use crate::engine::{Engine, round_up};
use crate::fetching::{Fetches, FinishedMaps, MapCopy};
use crate::job::{Attempt, Task};
use crate::protocol::{FinishedMap, WorkerMessage};
use crate::records::RECORD_BYTES;
use crate::runs::Run;

/// Returns once all of the reducer's input is here, and no merge is running.
pub(super) async fn shuffle(worker: Arc<Worker>, reduce: Attempt) -> Result<Shuffled> {
    let mut shuffle = Shuffle::new(worker, reduce);
    while shuffle.fetches.needs_more() || shuffle.segments.is_merging() {
        let now = Moment::now();
        if now >= shuffle.next_poll {
            shuffle.poll_finished_maps(now);
        }
        if now >= shuffle.asleep_until {
            shuffle.start_copies(now);
        }
        shuffle.wait_for_change(now).await?;
        if shuffle.fetches.needs_more() {
            shuffle.segments.start_merges(&shuffle.worker, reduce);
        }
    }
    Ok(shuffle.segments.finish())
}

struct Shuffle {
    worker: Arc<Worker>,
    reduce: Attempt,
    began: Moment,
    /// The shuffle buffer has a permit for each record that fits into it.
    buffer: Arc<Semaphore>,

    finished_maps: watch::Receiver<Vec<FinishedMap>>,
    /// How many of `finished_maps` the reducer has seen.
    maps_seen: usize,
    /// When the reducer next looks at `finished_maps`.
    next_poll: Moment,
    /// The reducer starts no copy before this moment.
    asleep_until: Moment,

    /// The maps that the reducer has seen.
    known_maps: FinishedMaps,
    /// The latest attempt at each of them that has finished on a host.
    attempts: BTreeMap<(Task, HostId), Attempt>,
    /// The maps whose segments are here.
    fetched: BTreeSet<Task>,
    fetches: Fetches,
    copies: JoinSet<(MapCopy, Result<Copied>)>,
    segments: Segments,
}

struct Copied {
    segment: Segment,
    /// The next copy of the batch goes over this.
    connection: Option<KeptConnection>,
}

impl Shuffle {
    fn new(worker: Arc<Worker>, reduce: Attempt) -> Self {
        let began = Moment::now();
        let layout = &worker.layout;
        let known_maps = FinishedMaps::default();
        let buffer_records = layout.engine.shuffle_buffer.0 as usize / RECORD_BYTES;
        Self {
            reduce,
            began,
            buffer: Arc::new(Semaphore::new(buffer_records)),
            finished_maps: worker.finished_maps[reduce.task.job].subscribe(),
            maps_seen: 0,
            next_poll: began,
            asleep_until: began,
            fetches: Fetches::new(layout, reduce.task, &known_maps),
            attempts: BTreeMap::new(),
            fetched: BTreeSet::new(),
            known_maps,
            copies: JoinSet::new(),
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
            self.maps_seen += 1;
            if !self.fetched.contains(&map.task) {
                self.attempts.insert((map.task, host), map);
                self.known_maps.add(map.task, host);
                self.fetches.note_finished_map(host);
            }
        }
        self.next_poll = self.began + round_up(now.since(self.began), self.engine().poll);
    }

    /// Starts as many copies as may run. If there is nothing at all to copy, the reducer sleeps.
    fn start_copies(&mut self, now: Moment) {
        while let Some(copy) = self.fetches.begin_batch(&self.known_maps) {
            self.start_copy(copy, None);
        }
        if self.fetches.is_idle() {
            self.asleep_until = now + self.engine().idle_sleep;
        }
    }

    fn start_copy(&mut self, copy: MapCopy, connection: Option<KeptConnection>) {
        let map = self.attempts[&(copy.map, copy.host)];
        if self.worker.setbacks.is_killed(map) || self.fetched.contains(&copy.map) {
            self.copies.spawn(async move { (copy, Err(Gone.into())) });
            return;
        }
        let target = Target::map_output(copy.host, map, self.reduce.task.index);
        let worker = self.worker.clone();
        let buffer = self.buffer.clone();
        let fetching = fetch(worker, self.reduce, target, connection, buffer);
        self.copies.spawn(async move { (copy, fetching.await) });
    }

    /// Goes on with the batch, or else closes its connection. An output that is gone will be made
    /// again, and announced again.
    fn on_copy_ended(&mut self, copy: MapCopy, outcome: Result<Copied>) -> Result<()> {
        let mut connection = None;
        let next = match outcome {
            Ok(copied) if self.fetched.insert(copy.map) => {
                self.segments.add(copied.segment);
                connection = copied.connection;
                self.worker.tracker.send(&WorkerMessage::Fetched {
                    reduce: self.reduce,
                    map: copy.map,
                });
                self.fetches.end_copy(copy, &self.known_maps)
            }
            Err(why) if !why.is::<Gone>() => return Err(why),
            Ok(_) | Err(_) => self.fetches.give_up_copy(copy, &self.known_maps),
        };
        if let Some(next) = next {
            self.start_copy(next, connection);
        }
        Ok(())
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
                let (copy, outcome) = joined?;
                self.on_copy_ended(copy, outcome).context("fetch a map's output")?;
            }
        }
        Ok(())
    }
}

/// Fetches one segment. A large one goes straight to disk, and others wait for room in `buffer`.
async fn fetch(
    worker: Arc<Worker>,
    reduce: Attempt,
    target: Target,
    connection: Option<KeptConnection>,
    buffer: Arc<Semaphore>,
) -> Result<Copied> {
    let download = Download::open_over(connection, &worker, reduce.task, target).await?;
    let (segment, download) = if worker.layout.engine.copies_to_disk(download.size()) {
        let store = move |activity| download_to_disk(activity, download);
        Activity::spawn(&worker, reduce, store).await?
    } else {
        download_to_memory(download, buffer).await?
    };
    Ok(Copied {
        segment,
        connection: download.into_connection(),
    })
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
    while let Some(mut piece) = activity.wait_for(download.next())?? {
        file.append(&mut piece, None, &mut activity.pace)?;
    }
    Ok((Segment::OnDisk(Run::Disk(file.finish()?)), download))
}
