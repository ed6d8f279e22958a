//! Judges the output from the summaries of all its copies. Pure.

use std::collections::BTreeMap;

use testbed_units::Bytes;

use crate::job::{Data, Job};
use crate::journal::{Purpose, Transfer};
use crate::layout::Block;
use crate::records::{RECORD_BYTES, Summary};

/// What is wrong with the output of the job at position `index`, if anything is. `copies` has only its
/// blocks.
pub fn fault_of(
    index: usize,
    job: &Job,
    input: &Summary,
    copies: &BTreeMap<Block, Vec<Summary>>,
    shuffled: Bytes,
) -> Option<String> {
    let mut output = Summary::default();
    for (Block { task, index }, copies) in copies {
        if copies.len() != job.replication {
            let (found, wanted) = (copies.len(), job.replication);
            return Some(format!(
                "block {index} of {task} is stored {found} times, not {wanted}"
            ));
        }
        if copies.iter().any(|copy| *copy != copies[0]) {
            return Some(format!("the copies of block {index} of {task} differ"));
        }
        output = output.then(copies[0]);
    }
    if job.data == Data::Real {
        return output.fault_as_sort_of(input);
    }
    let counts = [
        (
            "shuffled",
            shuffled,
            if job.reducers == 0 {
                Bytes(0)
            } else {
                job.map_output
            },
        ),
        (
            "stored",
            Bytes(output.records * RECORD_BYTES as u64),
            job.outputs(index).iter().map(|output| output.1).sum(),
        ),
    ];
    let (what, found, wanted) = counts
        .into_iter()
        .find(|(_, found, wanted)| found != wanted)?;
    Some(format!(
        "job {} {what} {} bytes, not {}",
        index + 1,
        found.0,
        wanted.0
    ))
}

/// For each of that many jobs.
pub(super) fn bytes_shuffled(jobs: usize, transfers: &[Transfer]) -> Vec<Bytes> {
    let mut totals = vec![Bytes(0); jobs];
    for transfer in transfers
        .iter()
        .filter(|transfer| transfer.purpose == Purpose::Shuffle)
    {
        totals[transfer.task.job] += transfer.bytes;
    }
    totals
}
