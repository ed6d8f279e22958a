//! A map's sort buffer. When enough output has been collected, it is sorted and spilled to a file
//! in the background, while the map fills the rest of the buffer. At the end, the spills are merged
//! into one file.

use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow};
use testbed_units::{Bytes, Moment};

use super::activity::Activity;
use super::state::MapOutput;
use crate::job::whole_records;
use crate::records::{RECORD_BYTES, sort_and_partition};
use crate::runs::{Run, next_pass};
use crate::storage::Piece;
use crate::work_log::Phase;

/// A sorted part of a map's output that has been written to disk.
struct Spill {
    output: MapOutput,
    /// The same bytes stay in memory too, as they would in the page cache.
    cached: Piece,
}

struct BackgroundSpill {
    /// How much of the buffer the spill takes up until it is done.
    size: Bytes,
    /// The thread returns its spill, and the ideal time at which it ended.
    thread: JoinHandle<Result<(Spill, Moment)>>,
}

/// A map's complete output, and the phase that the map has still to record.
pub(super) struct Finished {
    pub output: MapOutput,
    pub last_phase: Phase,
    pub last_phase_bytes: Bytes,
}

#[derive(Default)]
pub(super) struct SortBuffer {
    /// The output that is in no spill yet.
    pieces: Vec<Piece>,
    /// The size of `pieces`.
    held: Bytes,
    /// The input that has been mapped since the map phase was last recorded.
    mapped: Bytes,
    background: Option<BackgroundSpill>,
    spills: Vec<Spill>,
}

impl SortBuffer {
    /// Counts input towards the map phase, which is recorded whenever the buffer stops the map.
    pub fn count_input(&mut self, size: Bytes) {
        self.mapped += size;
    }

    /// Adds a piece of output. The map has to wait for the spill in the background if the buffer
    /// is full, or if the next spill is due.
    pub fn collect(&mut self, piece: Piece, activity: &mut Activity) -> Result<()> {
        let engine = activity.engine();
        self.held += piece.size();
        self.pieces.push(piece);

        let is_spill_due = self.held >= whole_records(engine.spill_size());
        if let Some(background) = &self.background {
            let is_full = background.size + self.held >= engine.sort_capacity();
            if is_spill_due || is_full {
                self.pause_mapping(activity)?;
            }
        }
        if is_spill_due {
            self.start_background_spill(activity)?;
        }
        Ok(())
    }

    /// Spills what is left, and merges the spills if there are several.
    pub fn finish(mut self, activity: &mut Activity) -> Result<Finished> {
        self.pause_mapping(activity)?;

        let is_all_spilled = self.held == Bytes(0);
        if is_all_spilled && self.spills.len() == 1 {
            // The spill's own thread has recorded its bytes.
            return Ok(Finished {
                output: self.spills.remove(0).output,
                last_phase: Phase::Spill,
                last_phase_bytes: Bytes(0),
            });
        }
        if self.spills.is_empty() {
            let output = sort_and_spill(activity, self.pieces)?.output;
            return Ok(Finished {
                last_phase: Phase::Spill,
                last_phase_bytes: output.file.size(),
                output,
            });
        }

        if !is_all_spilled {
            let last = sort_and_spill(activity, self.pieces)?;
            activity.end_phase(Phase::Spill, self.held);
            self.spills.push(last);
        }
        let output = merge_spills(activity, self.spills)?;
        Ok(Finished {
            last_phase: Phase::Merge,
            last_phase_bytes: output.file.size(),
            output,
        })
    }

    fn start_background_spill(&mut self, activity: &Activity) -> Result<()> {
        let size = std::mem::take(&mut self.held);
        let pieces = std::mem::take(&mut self.pieces);
        let mut forked = activity.fork();
        let thread = std::thread::Builder::new().spawn(move || {
            let spill = sort_and_spill(&mut forked, pieces)?;
            forked.end_phase(Phase::Spill, size);
            Ok((spill, forked.pace.ideal()))
        })?;
        self.background = Some(BackgroundSpill { size, thread });
        Ok(())
    }

    /// Records the map phase so far, and waits for the spill in the background, if there is one.
    fn pause_mapping(&mut self, activity: &mut Activity) -> Result<()> {
        activity.end_phase(Phase::Map, std::mem::take(&mut self.mapped));
        let Some(background) = self.background.take() else {
            return Ok(());
        };
        let joined = background.thread.join();
        let (spill, ended) = joined.map_err(|_| anyhow!("a spill failed"))??;
        self.spills.push(spill);
        activity.pace.advance_to(ended);
        activity.skip_phase();
        Ok(())
    }
}

/// Sorts `pieces` and writes them to a new file. The caller has to record the spill phase.
fn sort_and_spill(activity: &mut Activity, pieces: Vec<Piece>) -> Result<Spill> {
    let compute = activity.engine().compute;

    activity.show_phase(Phase::Sort);
    let size: Bytes = pieces.iter().map(Piece::size).sum();
    let mut sorted = Piece::zeroed(activity.data(), size.0 as usize);
    let cuts = activity.job().cuts();
    let offsets = activity
        .pace
        .overlap(compute.sort, size, |_| sort(&pieces, &mut sorted, &cuts));
    drop(pieces);
    activity.end_phase(Phase::Sort, size);

    activity.show_phase(Phase::Spill);
    let mut writer = activity.new_file()?;
    writer
        .append(&mut sorted, compute.spill, &mut activity.pace)
        .context("write a map's output")?;
    let file = writer.finish()?;
    Ok(Spill {
        output: MapOutput { file, offsets },
        cached: sorted,
    })
}

/// Sorts `pieces` into `sorted`, and returns the offsets of the partitions in it. Sized data has
/// nothing to sort, and gets no offsets.
fn sort(pieces: &[Piece], sorted: &mut Piece, cuts: &[f64]) -> Vec<u64> {
    let Piece::Records(buffer) = sorted else {
        return Vec::new();
    };
    let input: Vec<_> = pieces.iter().map(Piece::records).collect();
    let (output, _) = buffer.as_chunks_mut();
    let first_records = sort_and_partition(&input, output, cuts);
    first_records
        .into_iter()
        .map(|record| (record * RECORD_BYTES) as u64)
        .collect()
}

/// Merges the spills into one file. Every pass writes to the disk, but reads from the cache, so the
/// files of earlier passes can go at once. The caller has to record the last pass.
fn merge_spills(activity: &mut Activity, spills: Vec<Spill>) -> Result<MapOutput> {
    let mut runs = Vec::new();
    // What comes before a partition in the merged file is what comes before it in all the spills.
    let mut offsets = vec![0; spills[0].output.offsets.len()];
    for Spill { output, cached } in spills {
        for (total, offset) in offsets.iter_mut().zip(output.offsets) {
            *total += offset;
        }
        activity.worker.storage.remove(&output.file)?;
        runs.push(Run::Memory(vec![cached]));
    }

    while let Some(pass) = next_pass(&mut runs, activity.engine().merge_factor) {
        let mut cached = Vec::new();
        let file = activity.merge_with(pass, |piece| cached.push(piece))?;
        activity.worker.storage.remove(&file)?;
        activity.end_phase(Phase::Merge, file.size());
        runs.push(Run::Memory(cached));
    }
    let file = activity.merge(runs)?;
    Ok(MapOutput { file, offsets })
}
