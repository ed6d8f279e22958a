//! A map task. It turns its split into a sorted file with a partition for each reducer. In a job
//! without reducers, it writes the job's output instead.

use anyhow::{Context, Result};
use testbed_units::{Bytes, HostId, Moment};

use super::activity::{Activity, Commit};
use super::output::Output;
use super::sort_buffer::{Finished, SortBuffer};
use super::split::Split;
use crate::job::{Data, Job, in_proportion, whole_records};
use crate::records::RECORD_BYTES;
use crate::storage::{Piece, REQUEST_BYTES};
use crate::work_log::Phase;

/// Runs a map that reads its split from the host `source`.
pub(super) fn run(mut activity: Activity, source: HostId) -> Result<()> {
    let reporter_began = activity.start_up();
    activity.show_phase(Phase::Map);
    let mut split = Split::open(&mut activity, source).context("open the input split")?;
    let mut mapper = Mapper::new(&activity);
    while let Some(piece) = split
        .read_and_map(mapper.piece_size, &mut activity)
        .context("read the input split")?
    {
        activity.check_not_killed()?;
        mapper.emit_output_for(piece, &mut activity)?;
    }

    if mapper.job_output.is_some() {
        let input = mapper.input_size;
        activity.shut_down(Phase::Map, input, reporter_began, Commit::AtHeartbeat);
        return Ok(());
    }
    let finished = mapper.sort_buffer.finish(&mut activity)?;
    publish(activity, finished, reporter_began)
}

/// Makes a map's output from its input.
struct Mapper {
    /// The most that goes into the sort buffer at once.
    piece_size: Bytes,
    input_size: Bytes,
    output_size: Bytes,
    /// How much of the input has been read.
    read: Bytes,
    /// How much of a sized output has been emitted.
    emitted: Bytes,
    sort_buffer: SortBuffer,
    /// In a job without reducers, sized output goes here and not into the sort buffer.
    job_output: Option<Output>,
}

impl Mapper {
    fn new(activity: &Activity) -> Self {
        let job = activity.job();
        let output_size = job.output_of_map(activity.attempt.task.index);
        let spill_size = activity.engine().spill_size();
        let largest_piece = whole_records(spill_size.min(Bytes(REQUEST_BYTES as u64)));
        Self {
            piece_size: largest_piece.max(Bytes(RECORD_BYTES as u64)),
            input_size: job.split_size(activity.attempt.task.index),
            output_size,
            read: Bytes(0),
            emitted: Bytes(0),
            sort_buffer: SortBuffer::default(),
            job_output: (job.reducers == 0).then(|| Output::new(output_size, job.block)),
        }
    }

    fn emit_output_for(&mut self, input: Piece, activity: &mut Activity) -> Result<()> {
        self.read += input.size();
        self.sort_buffer.count_input(input.size());
        match activity.data() {
            Data::Real => self.emit_records(input, activity),
            Data::Sized => self.emit_sized(activity),
        }
    }

    /// Real records pass through a map unchanged.
    fn emit_records(&mut self, records: Piece, activity: &mut Activity) -> Result<()> {
        for part in records.cut(self.piece_size) {
            self.sort_buffer.collect(part, activity)?;
        }
        Ok(())
    }

    /// Sized output keeps in proportion to the input that has been read.
    fn emit_sized(&mut self, activity: &mut Activity) -> Result<()> {
        let due = in_proportion(self.output_size, self.read, self.input_size);
        while self.emitted < due {
            let room = match &self.job_output {
                Some(output) => output.room(),
                None => self.piece_size,
            };
            let size = room.min(due.saturating_sub(self.emitted));
            let piece = Piece::Sized(size.0 as usize);
            self.emitted += size;
            // Waiting for a spill may have ended the phase.
            activity.show_phase(Phase::Map);
            match &mut self.job_output {
                Some(output) => output.write(piece, activity)?,
                None => self.sort_buffer.collect(piece, activity)?,
            }
        }
        Ok(())
    }
}

/// Offers the map's output to the reducers, ends the task, and logs that it is done.
fn publish(activity: Activity, finished: Finished, reporter_began: Moment) -> Result<()> {
    let Finished {
        mut output,
        last_phase,
        last_phase_bytes,
    } = finished;
    let worker = activity.worker.clone();
    let map = activity.attempt;
    if activity.data() == Data::Sized {
        output.offsets = sized_offsets(activity.job(), map.task.index);
    }
    let size = output.file.size();
    worker.lock_map_outputs().insert(map, output);
    activity.shut_down(
        last_phase,
        last_phase_bytes,
        reporter_began,
        Commit::NotNeeded,
    );
    worker.log.map_done(map, size)?;
    Ok(())
}

/// Sized data has no keys, so its partitions get just the shares that the job gives them.
fn sized_offsets(job: &Job, map: usize) -> Vec<u64> {
    job.cuts()
        .into_iter()
        .map(|cut| job.offset_of_cut(map, cut).0)
        .collect()
}
