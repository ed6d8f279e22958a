//! A reducer: shuffles, merges until few enough runs are left, and reduces them to its output.

use anyhow::Result;
use testbed_units::Bytes;

use super::output::Output;
use super::shuffle::{Shuffled, shuffle};
use super::task::Activity;
use crate::engine::time_at;
use crate::job::in_proportion;
use crate::journal::Phase;
use crate::runs::{Merge, Run, next_pass};
use crate::storage::{Piece, REQUEST_BYTES};

pub(super) fn run(mut activity: Activity) -> Result<()> {
    let began = activity.start_up();
    let (worker, task, job, engine) = (
        activity.worker.clone(),
        activity.task,
        activity.job().clone(),
        activity.engine(),
    );
    // The task's own thread has a low priority, so the connections stay on the network's.
    activity.announce(Phase::Shuffle);
    let shuffling = worker.network.spawn(shuffle(worker.clone(), task));
    let Shuffled {
        mut in_memory,
        mut on_disk,
    } = activity
        .pace
        .wait(|| worker.network.block_on(shuffling))??;
    let input: Bytes = in_memory.iter().chain(&on_disk).map(Run::size).sum();
    activity.end_phase(Phase::Shuffle, input);

    let mut pass = (!engine.reduce_from_memory && !in_memory.is_empty())
        .then(|| std::mem::take(&mut in_memory));
    while let Some(runs) = pass
        .take()
        .or_else(|| next_pass(&mut on_disk, engine.merge_factor))
    {
        let file = activity.merge(runs, drop)?;
        activity.end_phase(Phase::Merge, file.size());
        on_disk.push(Run::Disk(file));
    }
    activity.announce(Phase::Reduce);

    in_memory.append(&mut on_disk);
    let mut merge = Merge::of(in_memory, job.data, &worker.storage, &mut activity.pace)?;
    let (total, mut written) = (job.output_of_reducer(input), Bytes(0));
    let mut output = Output::new(total);
    while merge.left().0 > 0 {
        let most = if total == input {
            output.room(&job)
        } else {
            Bytes(REQUEST_BYTES as u64)
        };
        let amount = merge.left().min(most);
        let due = activity.pace.ideal() + time_at(engine.compute.reduce, amount);
        let mut records = Some(merge.take(amount, &mut activity.pace)?).filter(|_| total == input);
        let owed = in_proportion(total, input.saturating_sub(merge.left()), input);
        while written < owed {
            let length = output.room(&job).min(owed.saturating_sub(written));
            output.write(
                records.take().unwrap_or(Piece::Sized(length.0 as usize)),
                &mut activity,
            )?;
            written += length;
        }
        activity.pace.reach(due);
    }
    merge.finish(&worker.storage)?;
    activity.shut_down(Phase::Reduce, input, began, true);
    Ok(())
}
