//! Verdicts on made-up samples, in which one thing at a time is wrong.

use std::time::Duration;

use testbed_units::{Bytes, HostId, Rate};
use testbed_workloads::job::Task;
use testbed_workloads::work_log::{Lateness, Phase, Span};

use super::intervals::WireLimits;
use super::intervals::{DiskTime, WireUse};
use super::*;

const STEP: Duration = Duration::from_millis(50);
/// The run lasts five seconds.
const STEPS: u32 = 100;

/// Five seconds in which the first wire is used as given, and nothing is wrong.
fn healthy_intervals(first_wire_use: f64) -> Vec<Interval> {
    let wire = |used| WireUse {
        queues: Vec::new(),
        limits: WireLimits::default(),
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
            strains: Default::default(),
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
        attempt: 0,
        is_wasted: false,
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

/// The verdict on the lab `minimal` with these settings, of which `spoil` changes every interval.
fn judge_lab(settings: &[&str], cpu: CpuUse, spoil: impl Fn(&mut Interval)) -> Fidelity {
    let mut settings: Vec<String> = settings.iter().map(|&setting| setting.into()).collect();
    settings.push("hosts.h1.disk.read=1MB/s".into());
    let lab = testbed_labfile::load("minimal", &settings).unwrap();
    let mut intervals = healthy_intervals(0.5);
    for interval in &mut intervals {
        spoil(interval);
    }
    let work_log = WorkLog {
        ended: Moment::ORIGIN + STEP * STEPS,
        ..WorkLog::default()
    };
    judge_machine(&lab, &work_log, &cpu, &intervals)
}

#[test]
fn a_full_link_excuses_no_saturation_among_several_jobs() {
    let is_trusted = |jobs: &str, thread_use: f64| {
        let workload = format!("workload.jobs={jobs}");
        let verdict = judge_lab(&[&workload], CpuUse::default(), |interval| {
            interval.wires[0].used = Some(1.0);
            interval.threads[1] = thread_use;
        });
        verdict.is_trusted()
    };
    let two_jobs = "[{size: 1MB}, {size: 1MB}]";
    assert!(is_trusted("[{size: 1MB}]", 1.0));
    assert!(is_trusted(two_jobs, 0.6));
    assert!(!is_trusted(two_jobs, 1.0));
}

#[track_caller]
fn assert_close(value: f64, wanted: f64) {
    assert!((value - wanted).abs() < 1e-6, "{value} is not {wanted}");
}

#[test]
fn figures_are_in_cores_and_in_emulated_seconds() {
    let cpu = CpuUse {
        cores: 4,
        of_other_programs: Duration::from_secs(10),
        of_monitor: Duration::from_secs(1),
        busiest_program: None,
    };
    let fidelity = judge_lab(&["speed=2"], cpu, |interval| interval.stolen = 0.25);
    assert_close(fidelity.cores_busy, 2.0);
    assert_close(fidelity.cores_used_by_others, 2.0);
    assert_close(fidelity.cores_used_by_monitor, 0.2);
    assert_close(fidelity.doubtful_share, 0.25);
    assert_close(fidelity.evidence[0].doubtful_seconds, 2.5);
    let remedy = "stop the other programs, which used 2.0 cores, or try --speed 1";
    assert_eq!(fidelity.remedy.unwrap(), remedy);
}

#[test]
fn the_evidence_names_the_worst_wire() {
    let spoil = |interval: &mut Interval| {
        let is_late = interval.from >= Moment::ORIGIN + STEP * STEPS / 2;
        let (wire, used) = if is_late { (3, 1.5) } else { (1, 1.3) };
        interval.wires[wire].used = Some(used);
    };
    let fidelity = judge_lab(&[], CpuUse::default(), spoil);
    assert_eq!(
        fidelity.evidence[0].text,
        "the link s1→h2 sent above its rate"
    );
}

#[test]
fn a_lower_speed_is_advised_only_where_it_helps() {
    const TRAFFIC: &str = "workload.traffic={pattern: stride, for: 5s}";
    type Spoil = fn(&mut Interval);
    let short_of_cpu: Spoil = |interval| interval.threads[0] = 1.0;
    let cases: [(&[&str], Spoil, &str); 6] = [
        (&[], short_of_cpu, "try --speed"),
        (
            &[TRAFFIC, "defaults.link.rate=1Gbit"],
            short_of_cpu,
            "try --speed",
        ),
        (&[TRAFFIC], short_of_cpu, "give the links a rate"),
        (&[], |it| it.wires[2].queued = None, "change links with"),
        (
            &[],
            |it| it.wires[2].used = Some(1.4),
            "make the job longer",
        ),
        (
            &["speed=0.5"],
            |it| it.strains = [(Cause::TcpGrowth, 0.5)].into(),
            "choose a speed nearer to 1",
        ),
    ];
    for (settings, spoil, start) in cases {
        let fidelity = judge_lab(settings, CpuUse::default(), spoil);
        let remedy = fidelity.remedy.unwrap();
        assert!(remedy.starts_with(start), "{remedy}");
        assert_eq!(fidelity.suggested_speed.is_some(), start == "try --speed");
    }
}
