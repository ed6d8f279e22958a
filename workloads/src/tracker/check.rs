//! Judges a job's output from the summaries of all its copies. This does no I/O.

use std::collections::BTreeMap;

use testbed_units::Bytes;

use crate::coflow::Coflows;
use crate::job::{Data, Job};
use crate::layout::Block;
use crate::records::{RECORD_BYTES, Summary};
use crate::work_log::{Purpose, Transfer};

/// For each block of one job's output, a summary of each copy that was found.
pub type Copies = BTreeMap<Block, Vec<Summary>>;

/// Says what is wrong with the first copy of the output of the job at position `job_index`, if
/// anything is.
pub fn fault_of(
    job_index: usize,
    job: &Job,
    input: &Summary,
    copies: &Copies,
    shuffled: Bytes,
) -> Option<String> {
    let mut output = Summary::default();
    for summaries in copies.values() {
        output = output.then(summaries[0]);
    }
    match job.data {
        Data::Real => output.fault_as_sort_of(input),
        Data::Sized => {
            let stored = Bytes(output.records * RECORD_BYTES as u64);
            fault_of_sizes(job_index, job, shuffled, stored)
        }
    }
}

/// A block must have as many copies as the job asks for, and they must all be the same. Each of the
/// hosts that have been out of reach may cost a copy, and a block that was sent again may have
/// more.
pub fn fault_of_copies(job: &Job, all_copies: &Copies, hosts_out: usize) -> Option<String> {
    let wanted = job.replication;
    for (Block { task, index }, copies) in all_copies {
        let found = copies.len();
        let is_short = found + hosts_out < wanted;
        if is_short || (found > wanted && hosts_out == 0) {
            return Some(format!(
                "block {index} of {task} is stored {found} times, not {wanted}"
            ));
        }
        if copies.iter().any(|copy| *copy != copies[0]) {
            return Some(format!("the copies of block {index} of {task} differ"));
        }
    }
    None
}

/// Sized data has no content to check, so its bytes are counted.
fn fault_of_sizes(job_index: usize, job: &Job, shuffled: Bytes, stored: Bytes) -> Option<String> {
    let number = job_index + 1;
    let describe = |verb: &str, Bytes(found), Bytes(wanted)| {
        format!("job {number} {verb} {found} bytes, not {wanted}")
    };

    let to_shuffle = if job.reducers == 0 {
        Bytes(0)
    } else {
        job.map_output
    };
    if shuffled != to_shuffle {
        return Some(describe("shuffled", shuffled, to_shuffle));
    }

    let to_store = job.outputs(job_index).iter().map(|&(_, size)| size).sum();
    if stored != to_store {
        return Some(describe("stored", stored, to_store));
    }
    None
}

/// Names the first coflow of which another amount has arrived than the trace asks for.
pub fn fault_of_coflows(coflows: &Coflows, transfers: &[Transfer]) -> Option<String> {
    let shuffled = bytes_shuffled(coflows.jobs.len(), transfers);
    for (index, shuffle) in coflows.shuffles().enumerate() {
        let Bytes(found) = shuffled[index];
        let Bytes(wanted) = shuffle.size();
        if found != wanted {
            let number = index + 1;
            return Some(format!("job {number} shuffled {found} bytes, not {wanted}"));
        }
    }
    None
}

/// Adds up the bytes that each job has shuffled.
fn bytes_shuffled(job_count: usize, transfers: &[Transfer]) -> Vec<Bytes> {
    let mut totals = vec![Bytes(0); job_count];
    for transfer in transfers {
        if transfer.purpose == Purpose::Shuffle {
            totals[transfer.task.job] += transfer.bytes;
        }
    }
    totals
}
