//! Has the jobs' output read back from the disks after the clock has stopped, and judges it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use testbed_units::{Bytes, HostId};

use super::check::{self, Copies};
use super::workers::{News, Workers};
use crate::Reach;
use crate::block_list::WrittenBlock;
use crate::job::{Attempt, Data};
use crate::layout::{Block, Layout};
use crate::protocol::{Order, WorkerMessage};
use crate::records::Summary;
use crate::work_log::{Check, Phase, WorkLog};

/// The blocks that each host has, with a summary of each.
type Found = BTreeMap<HostId, Vec<(WrittenBlock, Summary)>>;

/// `inputs` has an entry for each job. Only the first fault is named. Output that has gone with its
/// hosts is no fault of the engine's, and is returned as an error.
pub(super) async fn check(
    layout: &Layout,
    inputs: &[Summary],
    workers: &mut Workers<'_>,
    work_log: &mut WorkLog,
) -> Result<Check> {
    let jobs = &layout.jobs;
    let mut winners = BTreeSet::new();
    let mut shuffled = vec![Bytes(0); jobs.len()];
    for span in work_log.spans.iter().filter(|span| !span.is_wasted) {
        winners.insert(span.attempt());
        if span.phase == Phase::Shuffle {
            shuffled[span.task.job] += span.bytes;
        }
    }

    let found = read_back(layout, workers, work_log).await?;
    let mut copies = vec![Copies::new(); jobs.len()];
    for &(written, summary) in found.values().flatten() {
        if winners.contains(&written.attempt) {
            let block = block_of(written);
            let of_job = &mut copies[block.task.job];
            of_job.entry(block).or_default().push(summary);
        }
    }
    check_none_is_lost(workers, &found, &winners, &copies)?;

    let is_all_real = jobs.iter().all(|job| job.data == Data::Real);
    let checksum = is_all_real.then(|| inputs.iter().map(|input| input.checksum).sum());
    let fault = jobs.iter().enumerate().find_map(|(index, job)| {
        let copies = &copies[index];
        check::fault_of_copies(job, copies, workers.ever_out.len())
            .or_else(|| check::fault_of(index, job, &inputs[index], copies, shuffled[index]))
    });
    Ok(Check { checksum, fault })
}

fn block_of(written: WrittenBlock) -> Block {
    Block {
        task: written.attempt.task,
        index: written.index,
    }
}

/// Asks every host that is up. One that is cut off still has its disk.
async fn read_back(
    layout: &Layout,
    workers: &mut Workers<'_>,
    work_log: &mut WorkLog,
) -> Result<Found> {
    workers.send_to_all(Order::Verify);
    let mut found = Found::new();
    loop {
        let is_awaited =
            |host| !found.contains_key(&host) && workers.reach_of(host) != Reach::Crashed;
        if !layout.cluster.hosts().any(is_awaited) {
            return Ok(found);
        }
        match workers.receive().await? {
            News::Message(host, WorkerMessage::Verified(blocks)) => {
                found.insert(host, blocks);
            }
            // A host in the middle of a chain tells of its transfer itself, and that message can
            // arrive after the block's writer has said that it is done.
            News::Message(_, WorkerMessage::Moved(transfer)) => work_log.transfers.push(transfer),
            // Killed attempts may still be speaking.
            News::Message(..) | News::Rebooted(_) | News::Changed => {}
        }
    }
}

fn check_none_is_lost(
    workers: &Workers,
    found: &Found,
    winners: &BTreeSet<Attempt>,
    copies: &[Copies],
) -> Result<()> {
    let mut lost: BTreeMap<Block, Vec<&str>> = BTreeMap::new();
    for (index, host) in workers.hosts.iter().enumerate() {
        if found.contains_key(&HostId(index)) {
            continue;
        }
        for written in host.blocks.read()?.into_keys() {
            let block = block_of(written);
            if winners.contains(&written.attempt) && !copies[block.task.job].contains_key(&block) {
                lost.entry(block).or_default().push(&host.name);
            }
        }
    }
    if let Some((Block { task, index }, hosts)) = lost.first_key_value() {
        bail!(
            "block {index} of the output of {task} is lost: it was only on {}, which crashed; \
             raise the job's replication",
            hosts.join(" and ")
        );
    }
    Ok(())
}
