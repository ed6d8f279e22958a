//! The ways in which a machine can fail its lab. Each is measured as the share of an interval that it
//! would have cost if everything had depended on it.

use serde::{Deserialize, Serialize};
use testbed_workloads::journal::{Phase, Span};

use super::intervals::Interval;

/// Links and disks are judged over this many samples at a time.
const WINDOW: usize = 50;
/// Standard deviations by which a queue must be full more often than its link's use explains. Each
/// window of each link is a test, so this is strict.
const SIGNIFICANCE: f64 = 3.5;
/// What samples taken a moment apart, and a file system's own writes, can add.
const LINK_TOLERANCE: f64 = 1.02;
const DISK_TOLERANCE: f64 = 1.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Cpu,
    Steal,
    LateCompute,
    UnscaledCommand,
    SlowDisk,
    SlowLink,
    Drops,
    FastDisk,
    FastLink,
    MissingQueue,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Shortfall {
    pub cause: Cause,
    pub share: f64,
    /// The wire or the disk.
    pub culprit: Option<usize>,
}

/// For each interval, what was wrong with it.
pub(super) fn find(intervals: &[Interval], spans: &[Span]) -> Vec<Vec<Shortfall>> {
    let whole = |cause, share| Shortfall {
        cause,
        share,
        culprit: None,
    };
    let own = |(interval, [compute, disk]): (&Interval, [f64; 2])| {
        let mut found = vec![
            whole(Cause::Cpu, held_up(interval)),
            whole(Cause::Steal, interval.stolen),
            whole(Cause::LateCompute, compute),
            whole(Cause::SlowDisk, disk),
            whole(
                Cause::Drops,
                if interval.frames_lost > 0 { 1.0 } else { 0.0 },
            ),
        ];
        let unbound = interval
            .wires
            .iter()
            .position(|wire| wire.used.is_some() && wire.queued.is_none());
        found.extend(unbound.map(|at| Shortfall {
            culprit: Some(at),
            ..whole(Cause::MissingQueue, 1.0)
        }));
        found
    };
    let mut found: Vec<_> = intervals
        .iter()
        .zip(lateness(intervals, spans))
        .map(own)
        .collect();
    // Equal windows, so that the last is not too short to judge.
    let size = intervals
        .len()
        .div_ceil((intervals.len() / WINDOW).max(1))
        .max(1);
    for (window, found) in intervals.chunks(size).zip(found.chunks_mut(size)) {
        let shared = of_resources(window);
        found.iter_mut().for_each(|found| found.extend(&shared));
    }
    found
}

/// Socket buffers keep links busy through a thread's short delays, so these cost little until they
/// follow each other closely. The square of its busy time is the chance that they do.
fn held_up(interval: &Interval) -> f64 {
    let Some((switches, workers)) = interval.threads.split_first() else {
        return 0.0;
    };
    let of_workers = match workers.len() {
        // Of a user's own command it is only known how crowded the cores were.
        0 => interval.busy * (1.0 - 1.0 / interval.crowding.max(1.0)),
        _ => {
            workers.iter().map(|busy| busy.powi(3)).sum::<f64>()
                / workers.iter().sum::<f64>().max(1e-9)
        }
    };
    // The switches' thread has a queue of its own, which hides all but saturation.
    of_workers.max(switches.powi(8))
}

/// For each interval, the share of its running tasks' time that late computing and late disks took.
fn lateness(intervals: &[Interval], spans: &[Span]) -> Vec<[f64; 2]> {
    let mut sums = vec![[0.0; 3]; intervals.len()];
    for span in spans
        .iter()
        .filter(|span| span.phase != Phase::Shuffle && span.ended > span.started)
    {
        let first =
            intervals.partition_point(|interval| interval.from + interval.length <= span.started);
        let shares = [span.late.compute, span.late.disk]
            .map(|late| late.div_duration_f64(span.ended.since(span.started)));
        for (interval, sum) in intervals
            .iter()
            .zip(&mut sums)
            .skip(first)
            .take_while(|(interval, _)| interval.from < span.ended)
        {
            let overlap = span
                .ended
                .min(interval.from + interval.length)
                .since(span.started.max(interval.from))
                .as_secs_f64();
            *sum = [
                sum[0] + overlap * shares[0],
                sum[1] + overlap * shares[1],
                sum[2] + overlap,
            ];
        }
    }
    let share = |([compute, disk, running], interval): ([f64; 3], &Interval)| {
        [compute, disk].map(|late| late / running.max(interval.seconds()))
    };
    sums.into_iter().zip(intervals).map(share).collect()
}

/// The lower end of Wilson's interval for a proportion.
fn at_least(proportion: f64, samples: f64) -> f64 {
    let spread = SIGNIFICANCE.powi(2) / samples;
    let margin = (spread * proportion * (1.0 - proportion) + spread.powi(2) / 4.0).sqrt();
    (proportion + spread / 2.0 - margin) / (1.0 + spread)
}

/// The worst link and the worst disk, each way. A link with a backlog must be sending, so it cannot have
/// one for longer than it was in use; nor may a device be busy for longer than the disk that it plays.
fn of_resources(window: &[Interval]) -> Vec<Shortfall> {
    let seconds: f64 = window.iter().map(Interval::seconds).sum();
    let mean = |of: &dyn Fn(&Interval) -> Option<f64>| {
        window
            .iter()
            .filter_map(|interval| Some(of(interval)? * interval.seconds()))
            .sum::<f64>()
            / seconds
    };
    let mut found = Vec::new();
    for at in 0..window[0].wires.len() {
        let used = mean(&|interval| interval.wires[at].used);
        let backlogged = mean(&|interval| {
            interval.wires[at]
                .used
                .and(Some(interval.wires[at].queued?.0.min(1) as f64))
        });
        found.push((
            Cause::SlowLink,
            at_least(backlogged.min(1.0), window.len() as f64) - used,
            at,
        ));
        found.push((Cause::FastLink, used - LINK_TOLERANCE, at));
    }
    for at in 0..window[0].disks.len() {
        let used = mean(&|interval| interval.disks[at].used);
        let busy = mean(&|interval| interval.disks[at].used.and(Some(interval.disks[at].busy)));
        found.push((Cause::SlowDisk, busy - used * DISK_TOLERANCE, at));
        found.push((Cause::FastDisk, used - DISK_TOLERANCE, at));
    }
    found.retain(|&(_, share, _)| share > 0.0);
    found.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
    found.dedup_by_key(|(cause, ..)| *cause);
    found
        .into_iter()
        .map(|(cause, share, at)| Shortfall {
            cause,
            share,
            culprit: Some(at),
        })
        .collect()
}
