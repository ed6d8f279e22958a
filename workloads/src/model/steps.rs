//! What each task has to do, one thing after another.

use std::collections::VecDeque;
use std::time::Duration;

use testbed_units::{Bytes, HostId, Rate};

use crate::engine::time_at;
use crate::job::Task;
use crate::layout::{Block, Layout};

/// Computing on `bytes` while reading and writing.
#[derive(Clone, Default)]
pub(super) struct Work {
    pub bytes: Bytes,
    pub compute: Option<Rate>,
    /// Whose disk is read, and how much of it.
    pub read: Option<(HostId, Bytes)>,
    /// The hosts that each write this much, in the order it passes through them.
    pub chain: Vec<HostId>,
    pub written: Bytes,
    /// Whether the read is a new stream.
    pub seeks: bool,
}

impl Work {
    pub fn local_write(host: HostId, bytes: Bytes, compute: Option<Rate>) -> Self {
        Self {
            bytes,
            compute,
            chain: vec![host],
            written: bytes,
            ..Self::default()
        }
    }
}

#[derive(Clone)]
pub(super) enum Step {
    Wait(Duration),
    Work(Work),
    Shuffle,
    /// Until the host's next heartbeat.
    Commit,
    /// Until the reporter wakes.
    Shutdown,
}

/// Spreads `work` over the blocks of `output`, each with its own chain.
fn replicated(layout: &Layout, task: Task, host: HostId, work: Work, output: Bytes) -> Vec<Step> {
    let job = &layout.jobs[task.job];
    if output.0 == 0 || job.replication == 1 {
        return vec![
            Step::Work(Work {
                chain: vec![host],
                written: output,
                ..work
            }),
            Step::Commit,
        ];
    }
    let block = |(index, written): (usize, Bytes)| {
        let part = |whole| crate::job::in_proportion(whole, written, output).max(Bytes(1));
        Step::Work(Work {
            bytes: part(work.bytes),
            read: work.read.map(|(from, bytes)| (from, part(bytes))),
            chain: layout.holders_of_block(Block { task, index }, host),
            written,
            seeks: work.seeks && index == 0,
            ..work
        })
    };
    job.blocks(output)
        .enumerate()
        .map(block)
        .chain([Step::Commit])
        .collect()
}

/// Spills are taken to follow the reading, though up to a fifth of each overlaps it.
pub(super) fn of_map(layout: &Layout, task: Task, host: HostId, source: HostId) -> VecDeque<Step> {
    let (job, engine) = (&layout.jobs[task.job], &layout.engine);
    let (input, output, compute) = (
        job.split(task.index),
        job.output_of_map(task.index),
        engine.compute,
    );
    let read = Work {
        bytes: input,
        compute: compute.map,
        read: Some((source, input)),
        seeks: true,
        ..Work::default()
    };
    let mut steps = VecDeque::from([Step::Wait(engine.task_start)]);
    if job.reducers == 0 {
        steps.extend(replicated(layout, task, host, read, output));
    } else {
        let spill = Work::local_write(host, output, compute.spill);
        steps.extend([
            Step::Work(read),
            Step::Wait(time_at(compute.sort, output)),
            Step::Work(spill),
        ]);
        let spills = output.0.div_ceil(engine.spill_size().0) as usize;
        if spills > 1 {
            let merged = output + in_early_passes(output, spills, engine.merge_factor);
            steps.push_back(Step::Work(Work::local_write(host, merged, compute.merge)));
        }
    }
    steps.push_back(Step::Shutdown);
    steps
}

/// The bytes that are merged before the last pass over `runs` equal runs.
fn in_early_passes(total: Bytes, runs: usize, factor: usize) -> Bytes {
    let excess = runs.saturating_sub(factor);
    Bytes(total.0 / runs.max(1) as u64).times((excess + excess.div_ceil(factor - 1)) as u64)
}

/// What a reducer has when its shuffle is over.
#[derive(Clone, Copy, Default)]
pub(super) struct Holdings {
    pub in_memory: Bytes,
    pub on_disk: Bytes,
    pub files: usize,
}

pub(super) fn after_shuffle(
    layout: &Layout,
    task: Task,
    host: HostId,
    mut has: Holdings,
) -> VecDeque<Step> {
    let (engine, input) = (&layout.engine, has.in_memory + has.on_disk);
    let mut steps = VecDeque::new();
    if !engine.reduce_from_memory && has.in_memory.0 > 0 {
        steps.push_back(Step::Work(Work::local_write(
            host,
            has.in_memory,
            engine.compute.merge,
        )));
        (has.on_disk, has.files) = (input, has.files + 1);
    }
    let early = in_early_passes(has.on_disk, has.files, engine.merge_factor);
    steps.push_back(Step::Work(Work {
        read: Some((host, early)),
        ..Work::local_write(host, early, engine.compute.merge)
    }));
    let read = (has.on_disk.0 > 0).then_some((host, has.on_disk));
    let reduce = Work {
        bytes: input,
        compute: engine.compute.reduce,
        read,
        seeks: true,
        ..Work::default()
    };
    steps.extend(replicated(
        layout,
        task,
        host,
        reduce,
        layout.jobs[task.job].output_of_reducer(input),
    ));
    steps.push_back(Step::Shutdown);
    steps
}
