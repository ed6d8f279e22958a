//! From two samples of a lab's counters to what happened between them.

use std::collections::BTreeMap;
use std::iter::zip;
use std::time::Duration;

use testbed_results::fidelity::intervals::{DiskTime, Interval, QueueUse, WireLimits, WireUse};
use testbed_runtime::linux::load::DiskUse;
use testbed_runtime::recording::{Sample, WireSample};
use testbed_units::{Bytes, QueueId};
use testbed_workloads::storage::{DiskPerformance, REQUEST_BYTES};

/// An interval counts as at least this long, since times are divided by its length.
const SHORTEST_INTERVAL: Duration = Duration::from_micros(1);

/// The kernel counts a request when it ends. On a slow disk, one of a built-in workload lasts for
/// many samples, so this spreads its bytes over those before.
pub fn spread_disk_requests(samples: &mut [Sample]) {
    for index in (2..samples.len()).rev() {
        let (earlier, later) = samples.split_at_mut(index);
        let sample = &mut earlier[index - 1];
        let length = later[0].at.since(sample.at);
        for ((limits, now), (_, next)) in zip(&mut sample.disks, &later[0].disks) {
            for (direction, rate) in [limits.read, limits.write].into_iter().enumerate() {
                let Some(rate) = rate else { continue };
                let counted = now.moved[direction];
                let needed = next.moved[direction].saturating_sub(rate.amount_in(length));
                now.moved[direction] = needed.clamp(counted, counted + Bytes(REQUEST_BYTES as u64));
            }
        }
    }
}

pub fn between(before: &Sample, after: &Sample) -> Interval {
    let length = after.at.since(before.at).max(SHORTEST_INTERVAL);
    let cores = after.cores.count.max(1) as f64;
    let idle = share_of(length, before.cores.idle, after.cores.idle) / cores;
    let stolen = share_of(length, before.cores.stolen, after.cores.stolen) / cores;
    Interval {
        from: before.at,
        length,
        wires: zip(&before.wires, &after.wires)
            .map(|(before, after)| wire_use(length, before, after))
            .collect(),
        disks: zip(&before.disks, &after.disks)
            .map(|(before, after)| disk_time(length, before, after))
            .collect(),
        busy: (1.0 - idle).max(0.0),
        stolen: stolen.min(1.0),
        strains: BTreeMap::new(),
        threads: zip(&before.threads, &after.threads)
            .map(|(before, after)| thread_use(length, before, after))
            .collect(),
        frames_lost: after.frames_lost.saturating_sub(before.frames_lost),
    }
}

/// How much a counter of time has grown, as a share of the interval's length.
fn share_of(length: Duration, before: Duration, after: Duration) -> f64 {
    after.saturating_sub(before).div_duration_f64(length)
}

/// The share of the interval for which a thread ran or waited for a core.
fn thread_use(length: Duration, before: &[Duration; 2], after: &[Duration; 2]) -> f64 {
    share_of(length, before.iter().sum(), after.iter().sum()).min(1.0)
}

fn wire_use(length: Duration, before: &WireSample, after: &WireSample) -> WireUse {
    let sent = after.sent.saturating_sub(before.sent);
    let steady_rate = if before.rate == after.rate {
        after.rate
    } else {
        None
    };
    let drops_before = before.drops.unwrap_or(0);
    WireUse {
        sent,
        used: steady_rate.map(|rate| rate.time_for(sent).div_duration_f64(length)),
        queued: after.queued,
        drops: after.drops.map(|drops| drops.saturating_sub(drops_before)),
        queues: busy_queues(before, after),
        limits: WireLimits {
            is_up: after.is_enabled && !after.is_cut,
            rate: after.rate,
            room: after.room,
        },
    }
}

fn busy_queues(before: &WireSample, after: &WireSample) -> Vec<QueueUse> {
    let mut uses = Vec::new();
    for (queue, now) in QueueId::all().zip(&after.queues) {
        let earlier = before
            .queues
            .get(usize::from(queue.0))
            .copied()
            .unwrap_or_default();
        let sent = now.sent.saturating_sub(earlier.sent);
        let drops = now.drops.saturating_sub(earlier.drops);
        if sent.0 > 0 || now.queued.0 > 0 || drops > 0 {
            uses.push(QueueUse {
                queue,
                sent,
                queued: now.queued,
                drops,
            });
        }
    }
    uses
}

fn disk_time(
    length: Duration,
    (limits_before, before): &(DiskPerformance, DiskUse),
    (limits, after): &(DiskPerformance, DiskUse),
) -> DiskTime {
    let read = after.moved[0].saturating_sub(before.moved[0]);
    let written = after.moved[1].saturating_sub(before.moved[1]);
    let reading = limits
        .read
        .map(|rate| rate.time_for(read).div_duration_f64(length));
    let writing = limits
        .write
        .map(|rate| rate.time_for(written).div_duration_f64(length));
    let used = match (reading, writing) {
        (Some(reading), Some(writing)) if limits.contended => Some(reading + writing),
        (Some(reading), Some(writing)) => Some(reading.max(writing)),
        _ => reading.or(writing),
    };

    // Work that has no limit may take as long as it likes.
    let has_unlimited_work =
        (limits.read.is_none() && read.0 > 0) || (limits.write.is_none() && written.0 > 0);
    let busy = if has_unlimited_work {
        0.0
    } else {
        share_of(length, before.busy, after.busy).min(1.0)
    };
    DiskTime {
        moved: [read, written],
        used: if limits_before == limits { used } else { None },
        busy,
    }
}
