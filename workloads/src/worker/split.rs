//! The splits of the input, one for each map. They are written before the clock starts, and a map
//! reads its split from its own disk or from another host's.

use std::io;

use anyhow::{Context, Result};
use testbed_units::{Bytes, HostId, Moment};

use super::activity::Activity;
use super::api::Target;
use super::download::Download;
use super::state::Worker;
use crate::engine::time_at;
use crate::job::{Data, Task};
use crate::layout::{Footprint, Layout};
use crate::pace::Pace;
use crate::records::Summary;
use crate::storage::{Buffer, FileRange, Piece, Reader, Storage};

pub(super) fn split_file(worker: &Worker, map: Task) -> FileRange {
    let job = &worker.layout.jobs[map.job];
    FileRange {
        name: format!("{map}-split"),
        data: job.data,
        range: 0..job.split_size(map.index).0,
    }
}

/// Writes the splits of real records that this host holds, and gets the rest of its footprint
/// ready. Returns a summary, for each job, of the splits whose first copy is here.
pub(super) fn prepare_host(worker: &Worker, footprint: Footprint) -> Result<Vec<Summary>> {
    let layout = &worker.layout;
    let storage = worker.storage.unpaced();
    let mut summaries = vec![Summary::default(); layout.jobs.len()];
    let mut written = Bytes(0);
    for (index, job) in layout.jobs.iter().enumerate() {
        if job.data != Data::Real {
            continue;
        }
        for map in layout.maps(index) {
            if !layout.holders_of_split(map).contains(&worker.id) {
                continue;
            }
            let file = split_file(worker, map);
            written += file.size();
            let split = random_split(layout, map, file.size());
            if layout.home(map) == worker.id {
                summaries[index] = summaries[index].then(Summary::of(split.records()));
            }
            write_split(&storage, file.name, split).context("write an input split")?;
        }
    }

    let still_to_store = footprint.stored.saturating_sub(written);
    let spare_size = smallest_real_block(layout).unwrap_or(Bytes(1));
    let spare_count = (still_to_store.0 / spare_size.0).min(footprint.files);
    storage
        .prepare(spare_count, spare_size)
        .context("write to the disk")?;

    // Real hosts would fault their memory in side by side. Here they would queue for the same
    // cores, so it is done before the clock starts.
    std::hint::black_box(vec![1u8; footprint.memory.0 as usize]);
    Ok(summaries)
}

/// The records follow from the seed, so every host that holds the split makes the same ones.
fn random_split(layout: &Layout, map: Task, size: Bytes) -> Piece {
    let mut buffer = Buffer::zeroed(size.0 as usize);
    let mut rng = layout.seed.for_purpose("input").mix(map.number()).rng();
    rng.fill(&mut buffer);
    Piece::Records(buffer)
}

fn write_split(storage: &Storage, name: String, mut split: Piece) -> io::Result<()> {
    let mut pace = Pace::starting_at(Moment::now());
    let mut file = storage.create(name, Data::Real)?;
    file.append(&mut split, None, &mut pace)
}

/// A job's first split is as large as its blocks get.
fn smallest_real_block(layout: &Layout) -> Option<Bytes> {
    let real_jobs = layout.jobs.iter().filter(|job| job.data == Data::Real);
    real_jobs.map(|job| job.split_size(0)).min()
}

/// A split that its map is reading.
pub(super) enum Split {
    Local(Reader),
    Remote(Box<Download>),
}

impl Split {
    pub fn open(activity: &mut Activity, source: HostId) -> Result<Self> {
        let worker = activity.worker.clone();
        let map = activity.attempt.task;
        if source == worker.id {
            let reader = worker.storage.open(&split_file(&worker, map))?;
            return Ok(Self::Local(reader));
        }
        let target = Target::split(source, activity.attempt);
        let download = activity.wait_for(Download::open(&worker, map, target))??;
        Ok(Self::Remote(Box::new(download)))
    }

    /// Reads the next piece, while the ideal machine also maps it. A local piece has at most `most`
    /// bytes, but a remote one may have those of a whole request.
    pub fn read_and_map(&mut self, most: Bytes, activity: &mut Activity) -> Result<Option<Piece>> {
        let began = activity.pace.ideal();
        let piece = match self {
            Self::Local(reader) => reader.next(most.0 as usize, &mut activity.pace)?,
            Self::Remote(download) => activity.wait_for(download.next())??,
        };
        let size = piece.as_ref().map_or(Bytes(0), Piece::size);
        let map_time = time_at(activity.engine().compute.map, size);
        activity.pace.advance_to(began + map_time);
        Ok(piece)
    }
}
