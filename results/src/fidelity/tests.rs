//! Verdicts on made-up samples, in which one thing at a time is wrong.

use std::time::Duration;

use testbed_units::{Bytes, HostId, Rate};
use testbed_workloads::job::Task;
use testbed_workloads::work_log::{Lateness, Phase, Span};

use super::intervals::{DiskTime, WireUse};
use super::*;

const STEP: Duration = Duration::from_millis(50);
/// The run lasts five seconds.
const STEPS: u32 = 100;

/// Five seconds in which the first wire is used as given, and nothing is wrong.
fn healthy_intervals(first_wire_use: f64) -> Vec<Interval> {
    let wire = |used| WireUse {
        sent: Bytes(0),
        used: Some(used),
        queued: Some(Bytes(0)),
        drops: None,
    };
    let mut intervals = Vec::new();
    for step in 0..STEPS {
        intervals.push(Interval {
            from: Moment::ORIGIN + STEP * step,
            length: STEP,
            wires: vec![wire(first_wire_use), wire(0.1), wire(0.1), wire(0.1)],
            disks: vec![DiskTime {
                moved: [Bytes(0); 2],
                used: Some(0.2),
                busy: 0.1,
            }],
            busy: 0.5,
            stolen: 0.0,
            crowding: 0.0,
            threads: vec![0.1; 3],
            frames_lost: 0,
        });
    }
    intervals
}

fn judge(intervals: &[Interval], spans: Vec<Span>) -> Fidelity {
    let mut lab = testbed_labfile::load("single", &["hosts.h1.disk.read=1MB/s".into()]).unwrap();
    lab.links[0].shapes[0].rate = Some(Rate::from_bits_per_second(100_000_000));
    let work_log = WorkLog {
        ended: Moment::ORIGIN + STEP * STEPS,
        spans,
        ..WorkLog::default()
    };
    judge_machine(&lab, &work_log, &CpuUse::default(), intervals)
}

#[test]
fn each_shortfall_is_named_with_its_time() {
    assert!(judge(&healthy_intervals(0.5), vec![]).is_trusted());
    type Spoil = fn(&mut Interval);
    let cases: [(Cause, Spoil); 9] = [
        (Cause::Cpu, |interval| interval.threads[1] = 0.9),
        (Cause::Cpu, |interval| interval.threads[0] = 1.0),
        (Cause::Steal, |interval| interval.stolen = 0.4),
        (Cause::Drops, |interval| interval.frames_lost = 1),
        (Cause::SlowLink, |interval| {
            interval.wires[2].queued = Some(Bytes(9000))
        }),
        (Cause::FastLink, |interval| {
            interval.wires[2].used = Some(1.4)
        }),
        (Cause::MissingQueue, |interval| {
            interval.wires[2].queued = None
        }),
        (Cause::SlowDisk, |interval| interval.disks[0].busy = 1.0),
        (Cause::FastDisk, |interval| {
            interval.disks[0].used = Some(1.4)
        }),
    ];
    for (cause, spoil) in cases {
        let mut intervals = healthy_intervals(0.5);
        let second_half = intervals.len() / 2..;
        for interval in &mut intervals[second_half] {
            spoil(interval);
        }
        let fidelity = judge(&intervals, vec![]);
        assert!(!fidelity.is_trusted(), "{fidelity:#?}");
        assert_eq!(fidelity.evidence[0].cause, cause, "{fidelity:#?}");
        assert!(fidelity.evidence[0].from_seconds >= 2.5, "{fidelity:#?}");
        assert!(fidelity.remedy.is_some(), "{fidelity:#?}");
    }
}

#[test]
fn lateness_costs_nothing_while_the_bottleneck_is_full() {
    let late = Lateness {
        compute: Duration::from_secs(2),
        ..Lateness::default()
    };
    let span = Span {
        task: Task::map(0, 0),
        host: HostId(0),
        phase: Phase::Sort,
        started: Moment::ORIGIN,
        ended: Moment::ORIGIN + STEP * STEPS,
        bytes: Bytes(0),
        late,
    };
    assert!(judge(&healthy_intervals(0.98), vec![span]).is_trusted());

    let fidelity = judge(&healthy_intervals(0.5), vec![span]);
    assert_eq!(fidelity.evidence[0].cause, Cause::LateCompute);
    assert!(
        (fidelity.doubtful_share - 0.4).abs() < 1e-6,
        "{fidelity:#?}"
    );
    assert_eq!(fidelity.remedy.unwrap(), "try --speed 0.4");
}
