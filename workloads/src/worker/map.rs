//! The map side: the input splits, and the task that turns one into a sorted, partitioned file.

use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow};
use testbed_units::{Bytes, HostId, Moment};

use super::client::Download;
use super::task::Activity;
use super::{BLOCK_PORT, MapOutput, Worker, lock, log, output};
use crate::job::{Data, Task, in_proportion, whole_records};
use crate::journal::{Phase, Purpose};
use crate::layout::Footprint;
use crate::pace::Pace;
use crate::protocol::WorkerMessage;
use crate::records::{RECORD_BYTES, Summary, sort_and_partition};
use crate::runs::{Run, next_pass};
use crate::storage::{Buffer, Piece, REQUEST_BYTES, Reader, Stored};

pub(super) fn split_file(worker: &Worker, map: Task) -> Stored {
    let job = &worker.layout.jobs[map.job];
    Stored {
        name: format!("{map}-split"),
        data: job.data,
        range: 0..job.split(map.index).0,
    }
}

pub(super) fn write_splits(worker: &Worker, footprint: Footprint) -> Result<WorkerMessage> {
    let (layout, storage) = (&worker.layout, worker.storage.unpaced());
    let mut still_to_store = footprint.stored;
    let mut summaries = vec![Summary::default(); layout.jobs.len()];
    for job in (0..layout.jobs.len()).filter(|&job| layout.jobs[job].data == Data::Real) {
        for map in layout
            .maps(job)
            .filter(|&map| layout.holders_of_split(map).contains(&worker.id))
        {
            let file = split_file(worker, map);
            still_to_store = still_to_store.saturating_sub(file.size());
            let mut split = Buffer::zeroed(file.size().0 as usize);
            layout
                .seed
                .for_purpose("input")
                .mix(map.number())
                .rng()
                .fill(&mut split);
            if layout.home(map) == worker.id {
                summaries[job] = summaries[job].then(Summary::of(split.as_chunks().0));
            }
            let mut pace = Pace::from(Moment::now());
            (storage.create(file.name, Data::Real))
                .and_then(|mut file| file.append(&mut Piece::Records(split), None, &mut pace))
                .context("write an input split")?;
        }
    }
    let real_blocks = layout
        .jobs
        .iter()
        .filter(|job| job.data == Data::Real)
        .map(|job| job.split(0));
    let size = real_blocks.min().unwrap_or(Bytes(1));
    storage
        .prepare((still_to_store.0 / size.0).min(footprint.files), size)
        .context("write to the disk")?;
    // Real hosts would fault their memory in side by side. Here they would queue for the same cores,
    // so it is done before the clock starts.
    std::hint::black_box(vec![1u8; footprint.memory.0 as usize]);
    Ok(WorkerMessage::Ready(summaries))
}

enum Split {
    Local(Reader),
    Remote(Box<Download>),
}

impl Split {
    fn open(activity: &mut Activity, source: HostId) -> Result<Self> {
        let (worker, task) = (&activity.worker, activity.task);
        if source == worker.id {
            return Ok(Self::Local(worker.storage.open(&split_file(worker, task))?));
        }
        let path = format!("/split?map={}", log::attempt_name(task));
        let download = Download::open(worker, task, Purpose::Split, (source, BLOCK_PORT), path);
        Ok(Self::Remote(Box::new(
            activity.pace.wait(|| worker.network.block_on(download))?,
        )))
    }

    /// Reads a piece of about `most` bytes, and maps it meanwhile.
    fn map_next(&mut self, most: Bytes, activity: &mut Activity) -> Result<Option<Piece>> {
        let (began, cost) = (activity.pace.ideal(), activity.engine().compute.map);
        let piece = match self {
            Self::Local(reader) => reader.next(most.0 as usize, &mut activity.pace)?,
            Self::Remote(download) => activity
                .pace
                .wait(|| activity.worker.network.block_on(download.next()))?,
        };
        activity.pace.reach(
            began + crate::engine::time_at(cost, piece.as_ref().map_or(Bytes(0), Piece::size)),
        );
        Ok(piece)
    }
}

/// It stays in memory too, as it would in the page cache.
struct Spill {
    cached: Piece,
    output: MapOutput,
}

fn spill(activity: &mut Activity, collected: Vec<Piece>) -> Result<Spill> {
    activity.announce(Phase::Sort);
    let (size, compute) = (
        collected.iter().map(Piece::size).sum::<Bytes>(),
        activity.engine().compute,
    );
    let (mut sorted, cuts) = (
        Piece::zeroed(activity.data(), size.0 as usize),
        activity.job().cuts(),
    );
    let starts = activity
        .pace
        .overlap(compute.sort, size, |_| match &mut sorted {
            Piece::Sized(_) => Vec::new(),
            Piece::Records(output) => {
                let input: Vec<_> = collected
                    .iter()
                    .map(|piece| piece.content().as_chunks().0)
                    .collect();
                sort_and_partition(&input, output.as_chunks_mut().0, &cuts)
            }
        });
    drop(collected);
    activity.end_phase(Phase::Sort, size);
    activity.announce(Phase::Spill);
    let mut file = activity.new_file()?;
    file.append(&mut sorted, compute.spill, &mut activity.pace)
        .context("write a map's output")?;
    let offsets = starts
        .into_iter()
        .map(|record| (record * RECORD_BYTES) as u64)
        .collect();
    Ok(Spill {
        cached: sorted,
        output: MapOutput {
            file: file.finish()?,
            offsets,
        },
    })
}

/// A thread that gives its spill, and the ideal time of its end.
type Spilling = JoinHandle<Result<(Spill, Moment)>>;

/// The sort buffer. While one part of it is spilled in the background, the map fills the rest.
#[derive(Default)]
struct Collector {
    pieces: Vec<Piece>,
    held: Bytes,
    /// Input that has been mapped since the phase was last recorded.
    mapped: Bytes,
    spilling: Option<(Bytes, Spilling)>,
    spills: Vec<Spill>,
}

impl Collector {
    fn collect(&mut self, piece: Piece, activity: &mut Activity) -> Result<()> {
        let engine = activity.engine();
        self.held += piece.size();
        self.pieces.push(piece);
        let is_due = self.held >= whole_records(engine.spill_size());
        if self
            .spilling
            .as_ref()
            .is_some_and(|(size, _)| is_due || *size + self.held >= engine.sort_buffer)
        {
            self.pause(activity)?;
        }
        if is_due {
            let (size, pieces) = (
                std::mem::take(&mut self.held),
                std::mem::take(&mut self.pieces),
            );
            let mut background = activity.fork();
            let thread = std::thread::Builder::new().spawn(move || {
                let spill = spill(&mut background, pieces)?;
                background.end_phase(Phase::Spill, size);
                Ok((spill, background.pace.ideal()))
            });
            self.spilling = Some((size, thread?));
        }
        Ok(())
    }

    /// Stops mapping until the spill in the background, if any, is done.
    fn pause(&mut self, activity: &mut Activity) -> Result<()> {
        activity.end_phase(Phase::Map, std::mem::take(&mut self.mapped));
        if let Some((_, thread)) = self.spilling.take() {
            let (spill, ended) = thread.join().map_err(|_| anyhow!("a spill failed"))??;
            self.spills.push(spill);
            activity.pace.reach(ended);
            activity.skip_phase();
        }
        Ok(())
    }

    /// Returns the map's output, and the phase that wrote it unless that has been recorded.
    fn finish(mut self, activity: &mut Activity) -> Result<(MapOutput, Option<Phase>)> {
        self.pause(activity)?;
        let is_needed = self.held.0 > 0 || self.spills.is_empty();
        let last = is_needed
            .then(|| spill(activity, self.pieces))
            .transpose()?;
        if self.spills.len() + usize::from(is_needed) == 1 {
            return Ok((
                last.or(self.spills.pop()).context("no spill")?.output,
                is_needed.then_some(Phase::Spill),
            ));
        }
        if let Some(last) = last {
            activity.end_phase(Phase::Spill, self.held);
            self.spills.push(last);
        }
        let (mut runs, mut offsets) = (Vec::new(), vec![0; self.spills[0].output.offsets.len()]);
        for Spill { cached, output } in self.spills {
            offsets
                .iter_mut()
                .zip(output.offsets)
                .for_each(|(total, offset)| *total += offset);
            activity.worker.storage.remove(&output.file)?;
            runs.push(Run::Memory(vec![cached]));
        }
        while let Some(pass) = next_pass(&mut runs, activity.engine().merge_factor) {
            let mut cached = Vec::new();
            let file = activity.merge(pass, |piece| cached.push(piece))?;
            activity.worker.storage.remove(&file)?;
            activity.end_phase(Phase::Merge, file.size());
            runs.push(Run::Memory(cached));
        }
        Ok((
            MapOutput {
                file: activity.merge(runs, drop)?,
                offsets,
            },
            Some(Phase::Merge),
        ))
    }
}

pub(super) fn run(mut activity: Activity, source: HostId) -> Result<()> {
    let began = activity.start_up();
    activity.announce(Phase::Map);
    let (worker, task, job, engine) = (
        activity.worker.clone(),
        activity.task,
        activity.job().clone(),
        activity.engine(),
    );
    let (input, total) = (job.split(task.index), job.output_of_map(task.index));
    let mut split = Split::open(&mut activity, source).context("open the input split")?;
    let step = whole_records(engine.spill_size().min(Bytes(REQUEST_BYTES as u64)));
    let step = step.max(Bytes(RECORD_BYTES as u64));
    let (mut read, mut emitted) = (Bytes(0), Bytes(0));
    let mut sink = (job.reducers == 0).then(|| output::Output::new(total));
    let mut collector = Collector::default();
    while let Some(piece) = split
        .map_next(step, &mut activity)
        .context("read the input split")?
    {
        read += piece.size();
        collector.mapped += piece.size();
        if job.data == Data::Real {
            piece
                .cut(step)
                .into_iter()
                .try_for_each(|part| collector.collect(part, &mut activity))?;
            continue;
        }
        let due = in_proportion(total, read, input);
        while emitted < due {
            let room = sink.as_ref().map_or(step, |sink| sink.room(&job));
            let piece = Piece::Sized(room.min(due.saturating_sub(emitted)).0 as usize);
            emitted += piece.size();
            activity.announce(Phase::Map);
            match &mut sink {
                Some(sink) => sink.write(piece, &mut activity)?,
                None => collector.collect(piece, &mut activity)?,
            }
        }
    }
    if sink.is_some() {
        activity.shut_down(Phase::Map, input, began, true);
        return Ok(());
    }

    let (mut output, last_phase) = collector.finish(&mut activity)?;
    if job.data == Data::Sized {
        output.offsets = job
            .cuts()
            .into_iter()
            .map(|cut| job.offset_of_cut(task.index, cut).0)
            .collect();
    }
    let size = output.file.size();
    lock(&worker.map_outputs).insert(task, output);
    let (phase, bytes) = last_phase.map_or((Phase::Spill, Bytes(0)), |phase| (phase, size));
    activity.shut_down(phase, bytes, began, false);
    Ok(worker.log.map_done(task, size)?)
}
