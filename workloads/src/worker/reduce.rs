//! A reducer. It shuffles, merges until few enough runs are left, and reduces those to its output.

use anyhow::Result;
use testbed_units::Bytes;

use super::activity::{Activity, Commit};
use super::output::Output;
use super::segments::Shuffled;
use super::shuffle::shuffle;
use crate::engine::time_at;
use crate::job::in_proportion;
use crate::runs::{Merge, Run, next_pass};
use crate::storage::{Piece, REQUEST_BYTES};
use crate::work_log::Phase;

pub(super) fn run(mut activity: Activity) -> Result<()> {
    let reporter_began = activity.start_up();

    activity.show_phase(Phase::Shuffle);
    // The task's own thread has a low priority, so the connections stay on the network's thread.
    let worker = activity.worker.clone();
    let attempt = activity.attempt;
    let shuffling = activity.worker.network.spawn(async move {
        let shuffling = shuffle(worker.clone(), attempt);
        worker.setbacks.unless_killed(attempt, shuffling).await?
    });
    let shuffled = activity.wait_for(shuffling)???;
    let input_size = shuffled.size();
    activity.end_phase(Phase::Shuffle, input_size);

    let runs = merge_until_few(&mut activity, shuffled)?;

    activity.show_phase(Phase::Reduce);
    reduce(&mut activity, runs, input_size)?;
    activity.shut_down(
        Phase::Reduce,
        input_size,
        reporter_began,
        Commit::AtHeartbeat,
    );
    Ok(())
}

/// Returns runs that the reduce phase can merge in one pass.
fn merge_until_few(activity: &mut Activity, shuffled: Shuffled) -> Result<Vec<Run>> {
    let engine = activity.engine();
    let Shuffled {
        mut in_memory,
        mut on_disk,
    } = shuffled;
    if !engine.reduce_from_memory && !in_memory.is_empty() {
        let pass = std::mem::take(&mut in_memory);
        on_disk.push(merge_pass(activity, pass)?);
    }
    while let Some(pass) = next_pass(&mut on_disk, engine.merge_factor) {
        on_disk.push(merge_pass(activity, pass)?);
    }
    let mut runs = in_memory;
    runs.append(&mut on_disk);
    Ok(runs)
}

fn merge_pass(activity: &mut Activity, runs: Vec<Run>) -> Result<Run> {
    let file = activity.merge(runs)?;
    activity.end_phase(Phase::Merge, file.size());
    Ok(Run::Disk(file))
}

/// Reads the runs in the order of their keys, and writes output in proportion to what it has read.
fn reduce(activity: &mut Activity, runs: Vec<Run>, input_size: Bytes) -> Result<()> {
    let worker = activity.worker.clone();
    let rate = activity.engine().compute.reduce;
    let output_size = activity.job().output_of_reducer(input_size);
    // If the sizes are the same, as in a sort, each piece of input is itself the next of output.
    let passes_input_on = output_size == input_size;

    let mut merge = Merge::of(runs, activity.data(), &worker.storage, &mut activity.pace)?;
    let mut output = Output::new(output_size, activity.job().block);
    let mut written = Bytes(0);
    while merge.left() > Bytes(0) {
        activity.check_not_killed()?;
        let most = if passes_input_on {
            output.room()
        } else {
            Bytes(REQUEST_BYTES as u64)
        };
        let amount = merge.left().min(most);
        let computed_at = activity.pace.ideal() + time_at(rate, amount);
        let input = merge.take(amount, &mut activity.pace)?;
        let mut passed_on = passes_input_on.then_some(input);

        let read = input_size.saturating_sub(merge.left());
        let due = in_proportion(output_size, read, input_size);
        while written < due {
            let length = output.room().min(due.saturating_sub(written));
            let piece = passed_on.take().unwrap_or(Piece::Sized(length.0 as usize));
            output.write(piece, activity)?;
            written += length;
        }
        activity.pace.advance_to(computed_at);
    }
    merge.finish(&worker.storage)?;
    Ok(())
}
