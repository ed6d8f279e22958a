//! From two samples of a lab's counters to what happened between them.

use std::time::Duration;

use testbed_results::fidelity::intervals::{DiskTime, Interval, WireUse};
use testbed_runtime::linux::load::DiskUse;
use testbed_runtime::recording::{Sample, WireSample};
use testbed_units::Rate;
use testbed_workloads::storage::DiskPerformance;

pub fn between([before, after]: &[Sample; 2]) -> Interval {
    let length = after.at.since(before.at).max(Duration::from_micros(1));
    let share =
        |earlier: Duration, later: Duration| later.saturating_sub(earlier).div_duration_f64(length);
    let time_for = |rate: Rate, bytes| rate.time_for(bytes).div_duration_f64(length);
    let wire = |(before, after): (&WireSample, &WireSample)| {
        let sent = after.sent.saturating_sub(before.sent);
        WireUse {
            sent,
            used: after
                .rate
                .filter(|_| before.rate == after.rate)
                .map(|rate| time_for(rate, sent)),
            queued: after.queued,
            drops: after
                .drops
                .map(|drops| drops.saturating_sub(before.drops.unwrap_or(0))),
        }
    };
    let disk = |((was, before), (disk, after)): (
        &(DiskPerformance, DiskUse),
        &(DiskPerformance, DiskUse),
    )| {
        let moved = [0, 1].map(|way| after.moved[way].saturating_sub(before.moved[way]));
        let ways = [disk.read, disk.write]
            .into_iter()
            .zip(moved)
            .filter(|_| was == disk);
        let combine = if disk.contended {
            std::ops::Add::add
        } else {
            f64::max
        };
        let used = ways
            .filter_map(|(rate, bytes)| Some(time_for(rate?, bytes)))
            .reduce(combine);
        // What has no limit may take as long as it likes.
        let has_free_work = [disk.read, disk.write]
            .iter()
            .zip(moved)
            .any(|(rate, bytes)| rate.is_none() && bytes.0 > 0);
        DiskTime {
            moved,
            used,
            busy: if has_free_work {
                0.0
            } else {
                share(before.busy, after.busy).min(1.0)
            },
        }
    };
    let thread = |(before, after): (&[Duration; 2], &[Duration; 2])| {
        share(before.iter().sum(), after.iter().sum()).min(1.0)
    };
    let cores = after.cores.count.max(1) as f64;
    Interval {
        from: before.at,
        length,
        wires: before.wires.iter().zip(&after.wires).map(wire).collect(),
        disks: before.disks.iter().zip(&after.disks).map(disk).collect(),
        busy: (1.0 - share(before.cores.idle, after.cores.idle) / cores).max(0.0),
        stolen: (share(before.cores.stolen, after.cores.stolen) / cores).min(1.0),
        // The thread that took the sample is one of them.
        crowding: after.cores.runnable.saturating_sub(1) as f64 / cores,
        threads: before
            .threads
            .iter()
            .zip(&after.threads)
            .map(thread)
            .collect(),
        frames_lost: after.frames_lost.saturating_sub(before.frames_lost),
    }
}
