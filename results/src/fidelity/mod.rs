//! Decides whether a run counts. This is pure logic: what was recorded goes in, and a verdict comes
//! out.
//!
//! [`judge_run`] asks two questions. Did the machine keep up? `shortfalls` finds what was wrong in
//! each interval, `costs` weighs that by what it can have cost the job, and `advice` suggests a
//! remedy. And was the run left alone? `disturbances` reads the lab's journal for that, and
//! `stray_traffic` sets the bytes on the links against the workload's.

mod advice;
mod cause;
mod costs;
#[cfg(test)]
mod disturbance_tests;
mod disturbances;
pub mod intervals;
mod shortfalls;
mod stray_traffic;
#[cfg(test)]
mod tests;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_labfile::Lab;
use testbed_labfile::incident::JournalEntry;
use testbed_units::{Moment, Speed};
use testbed_workloads::work_log::WorkLog;

use costs::CauseCost;
use disturbances::Disturbance;
use intervals::{Interval, mean_over_time, total_seconds};

pub use cause::Cause;

/// The share of a job's time that may be in doubt.
const TOLERANCE: f64 = 0.09;
/// Causes that cost less than this share are not listed.
const SMALLEST_LISTED_SHARE: f64 = 0.005;
/// Evidence names the stretch of time in which a cause's cost grew from one share to the other.
const STRETCH_START: f64 = 0.1;
const STRETCH_END: f64 = 0.9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Trusted,
    Untrusted,
}

/// One reason to doubt a run. Times are emulated, and count from the job's start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub cause: Cause,
    pub text: String,
    pub doubtful_seconds: f64,
    /// The stretch that a disturbance may have touched, or that has the middle 80% of a
    /// shortfall's doubtful seconds.
    pub from_seconds: f64,
    pub to_seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fidelity {
    pub verdict: Verdict,
    /// The share of the job's time that the machine may have added or taken away.
    pub doubtful_share: f64,
    /// Disturbances come first, in order of time, and then the shortfalls with the costliest first.
    pub evidence: Vec<Evidence>,
    pub remedy: Option<String>,
    pub suggested_speed: Option<Speed>,
    /// Means over the job, in cores.
    pub cores_busy: f64,
    pub cores_used_by_others: f64,
    pub cores_used_by_monitor: f64,
}

impl Fidelity {
    pub fn is_trusted(&self) -> bool {
        self.verdict == Verdict::Trusted
    }
}

/// The machine's cores, and the CPU time that went to other things than the lab during a run.
#[derive(Clone, Debug, Default)]
pub struct CpuUse {
    pub cores: usize,
    pub of_other_programs: Duration,
    pub of_monitor: Duration,
    /// Which of the user's programs in the lab took the most, in words, and how much.
    pub busiest_program: Option<(String, Duration)>,
}

/// All that is known of a run that has ended, in real time.
pub struct RunFacts<'a> {
    pub work: &'a WorkLog,
    /// All that has happened to the lab beyond its file.
    pub incidents: &'a [JournalEntry],
    pub intervals: &'a [Interval],
    pub cpu: CpuUse,
    /// For each host of a built-in workload, the packets that its TCP has sent again.
    pub resent_packets: &'a [u64],
}

/// Returns the verdict, and notes on the run's incidents.
pub fn judge_run(lab: &Lab, facts: &RunFacts) -> (Fidelity, Vec<String>) {
    let mut fidelity = judge_machine(lab, facts.work, &facts.cpu, facts.intervals);
    let review = disturbances::review(
        lab,
        facts.work,
        facts.incidents,
        facts.intervals,
        facts.resent_packets,
    );
    let Some(first) = review.disturbances.first() else {
        return (fidelity, review.notes);
    };

    // What follows a disturbance, such as a shortage of CPU, is no reason to slow the lab down.
    fidelity.verdict = Verdict::Untrusted;
    fidelity.remedy = Some(first.remedy.into());
    fidelity.suggested_speed = None;
    let job_seconds = seconds_into_job(facts.work.ended, lab, facts.work);
    let mut evidence = Vec::new();
    for disturbance in &review.disturbances {
        let of_disturbance = evidence_of_disturbance(disturbance, lab, facts.work);
        let share = of_disturbance.doubtful_seconds / job_seconds.max(f64::MIN_POSITIVE);
        fidelity.doubtful_share = fidelity.doubtful_share.max(share);
        fidelity.evidence.retain(|it| it.cause != disturbance.cause);
        evidence.push(of_disturbance);
    }
    fidelity.evidence.splice(..0, evidence);
    (fidelity, review.notes)
}

fn seconds_into_job(moment: Moment, lab: &Lab, work_log: &WorkLog) -> f64 {
    let real_time = moment.min(work_log.ended).since(work_log.started);
    lab.speed.emulated_time(real_time).as_secs_f64()
}

fn evidence_of_disturbance(disturbance: &Disturbance, lab: &Lab, work_log: &WorkLog) -> Evidence {
    let from_seconds = seconds_into_job(disturbance.from, lab, work_log);
    let to_seconds = seconds_into_job(disturbance.until, lab, work_log);
    Evidence {
        cause: disturbance.cause,
        text: disturbance.text.clone(),
        doubtful_seconds: to_seconds - from_seconds,
        from_seconds,
        to_seconds,
    }
}

/// Whether the machine has kept up, which can also be asked of a lab that is merely up. `lab` is in
/// emulated time, and the other arguments are in real time.
pub fn judge_machine(
    lab: &Lab,
    work_log: &WorkLog,
    cpu: &CpuUse,
    intervals: &[Interval],
) -> Fidelity {
    let seconds = total_seconds(intervals);
    let shortfalls = shortfalls::find(intervals, &work_log.spans);

    let mut doubtful_share = 0.0;
    let mut evidence = Vec::new();
    for (cause, cost) in costs::by_cause(lab, work_log, intervals, &shortfalls) {
        let share = cost.seconds() / seconds;
        doubtful_share += share;
        if share >= SMALLEST_LISTED_SHARE {
            let mut of_cause = evidence_of(cause, &cost, lab, work_log, intervals);
            if cause == Cause::Cpu
                && let Some(text) = blame_program(cpu, intervals)
            {
                of_cause.text = text;
            }
            evidence.push(of_cause);
        }
    }
    evidence.sort_by(|a, b| b.doubtful_seconds.total_cmp(&a.doubtful_seconds));

    let mut fidelity = Fidelity {
        verdict: Verdict::Trusted,
        doubtful_share,
        evidence,
        remedy: None,
        suggested_speed: None,
        cores_busy: mean_over_time(intervals, |interval| interval.busy) * cpu.cores as f64,
        cores_used_by_others: cpu.of_other_programs.as_secs_f64() / seconds,
        cores_used_by_monitor: cpu.of_monitor.as_secs_f64() / seconds,
    };
    if doubtful_share > TOLERANCE {
        let main_cause = fidelity.evidence.first().map(|evidence| evidence.cause);
        let mut slowdown = advice::slowdown(intervals, doubtful_share);
        if main_cause == Some(Cause::Latency) {
            // The machine's latency is fixed, so its share falls only in step with the speed.
            slowdown = slowdown.min(TOLERANCE / 2.0 / doubtful_share);
        }
        let advice = advice::advise(lab, main_cause, slowdown, fidelity.cores_used_by_others);
        fidelity.verdict = Verdict::Untrusted;
        fidelity.remedy = Some(advice.remedy);
        fidelity.suggested_speed = advice.speed;
    }
    fidelity
}

fn evidence_of(
    cause: Cause,
    cost: &CauseCost,
    lab: &Lab,
    work_log: &WorkLog,
    intervals: &[Interval],
) -> Evidence {
    Evidence {
        cause,
        text: describe(cause, cost.culprit(), lab, intervals),
        doubtful_seconds: cost.seconds() * lab.speed.factor(),
        from_seconds: seconds_into_job(cost.interval_reaching(STRETCH_START).from, lab, work_log),
        to_seconds: seconds_into_job(cost.interval_reaching(STRETCH_END).to, lab, work_log),
    }
}

/// Names the user's program that wanted the most CPU, unless the switches wanted more.
fn blame_program(cpu: &CpuUse, intervals: &[Interval]) -> Option<String> {
    let (program, time) = cpu.busiest_program.as_ref()?;
    let cores = time.as_secs_f64() / total_seconds(intervals);
    let of_switches = mean_over_time(intervals, |interval| {
        interval.threads.first().copied().unwrap_or(0.0)
    });
    (cores > of_switches).then(|| format!("{program} was short of CPU"))
}

/// `culprit` is the index of a disk or of a wire, depending on the cause.
fn describe(cause: Cause, culprit: Option<usize>, lab: &Lab, intervals: &[Interval]) -> String {
    let disk = || match culprit {
        Some(disk) => format!("the disk {}", lab.disks[disk].name),
        None => "the disks".into(),
    };
    let link = || match culprit {
        Some(wire) => lab.wire_name(wire),
        None => String::new(),
    };
    match cause {
        Cause::Cpu => "the lab's network threads were short of CPU".into(),
        Cause::UnscaledCommand => "the command kept real time".into(),
        Cause::TcpTimeout => "TCP waited for a timeout that does not follow the speed".into(),
        Cause::TcpGrowth => "TCP's window grew by real time on a long path".into(),
        Cause::SlowPolicy => format!("the script of {} was behind with its answers", lab.routing),
        Cause::Latency => "the emulation's own latency was much of a flow's time".into(),
        Cause::Steal => "the hypervisor took CPU time away".into(),
        Cause::LateCompute => "real work or late timers overran the emulated computing".into(),
        Cause::SlowDisk => format!("{} had work waiting and ran below the limit", disk()),
        Cause::FastDisk => format!("{} ran above the limit", disk()),
        Cause::SlowLink => format!("the link {} had a backlog and sent below its rate", link()),
        Cause::FastLink => format!("the link {} sent above its rate", link()),
        Cause::MissingQueue => {
            format!(
                "the link {} had lost its queue, and with it its rate",
                link()
            )
        }
        Cause::Drops => {
            let frames: u64 = intervals.iter().map(|interval| interval.frames_lost).sum();
            format!("{frames} frames were dropped outside the links' own queues")
        }
        Cause::ChangedQueue
        | Cause::ChangedByHand
        | Cause::StrayTraffic
        | Cause::Paused
        | Cause::AgentEnded
        | Cause::StartFailed
        | Cause::OutOfMemory
        | Cause::RealTime
        | Cause::RefusedRule => "the run was disturbed".into(),
    }
}
