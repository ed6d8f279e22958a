use std::time::Duration;

use testbed_units::{Bytes, HostId, Rate};
use testbed_workloads::job::Task;
use testbed_workloads::journal::{Lateness, Phase, Span};

use super::intervals::{DiskTime, WireUse};
use super::*;

const STEP: Duration = Duration::from_millis(50);

/// Five seconds in which the first wire is used as given, and nothing is wrong until `spoil` has been at it.
fn verdict(used: f64, spans: Vec<Span>, spoil: impl Fn(usize, &mut Interval)) -> Fidelity {
    let mut lab = testbed_labfile::load("single", &["hosts.h1.disk.read=1MB/s".into()]).unwrap();
    lab.links[0].shapes[0].rate = Some(Rate::from_bits_per_second(100_000_000));
    let interval = |index: usize| {
        let wire = |at| WireUse {
            sent: Bytes(0),
            used: Some(if at == 0 { used } else { 0.1 }),
            queued: Some(Bytes(0)),
            drops: None,
        };
        let mut interval = Interval {
            from: Moment::ORIGIN + STEP * index as u32,
            length: STEP,
            wires: (0..4).map(wire).collect(),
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
        };
        spoil(index, &mut interval);
        interval
    };
    let journal = Journal {
        ended: Moment::ORIGIN + STEP * 100,
        spans,
        ..Journal::default()
    };
    judge(
        &lab,
        &journal,
        &CpuUse::default(),
        &(0..100).map(interval).collect::<Vec<_>>(),
    )
}

#[test]
fn each_shortfall_is_named_with_its_time() {
    assert!(verdict(0.5, vec![], |_, _| {}).is_trusted());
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
        let fidelity = verdict(0.5, vec![], |index, interval| {
            if index >= 50 {
                spoil(interval)
            }
        });
        let first = &fidelity.evidence[0];
        assert!(
            !fidelity.is_trusted()
                && first.cause == cause
                && first.from_seconds >= 2.5
                && fidelity.remedy.is_some(),
            "{fidelity:#?}"
        );
    }
}

#[test]
fn lateness_costs_nothing_while_the_bottleneck_is_full() {
    let late = Lateness {
        compute: Duration::from_secs(2),
        ..Lateness::default()
    };
    let (started, ended) = (Moment::ORIGIN, Moment::ORIGIN + STEP * 100);
    let span = Span {
        task: Task::map(0, 0),
        host: HostId(0),
        phase: Phase::Sort,
        started,
        ended,
        bytes: Bytes(0),
        late,
    };
    assert!(verdict(0.98, vec![span], |_, _| {}).is_trusted());
    let fidelity = verdict(0.5, vec![span], |_, _| {});
    assert!(
        fidelity.evidence[0].cause == Cause::LateCompute
            && (fidelity.doubtful_share - 0.4).abs() < 1e-6,
        "{fidelity:#?}"
    );
    assert_eq!(fidelity.remedy.unwrap(), "try --speed 0.4");
}
