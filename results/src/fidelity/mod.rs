//! Whether the machine kept up with a run. Pure: samples and the workload's journal in, a verdict out.
//!
//! Each shortfall is weighed by what it can have cost. While the link or disk that the job needs most
//! is running at its full rate, nothing else is holding the job up.

pub mod intervals;
mod shortfalls;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_labfile::Lab;
use testbed_units::{Moment, Speed};
use testbed_workloads::Workload;
use testbed_workloads::journal::Journal;
use testbed_workloads::patterns::{Amount, Traffic};

use intervals::Interval;
use shortfalls::Shortfall;

pub use shortfalls::Cause;

/// The share of a job's time that may be in doubt.
const TOLERANCE: f64 = 0.09;
/// Causes that cost less than this share are not listed.
const WORTH_TELLING: f64 = 0.005;
/// Of the cores, what a suggested speed aims to keep busy.
const COMFORTABLE: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Trusted,
    Untrusted,
}

/// Times are emulated, and count from the job's start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub cause: Cause,
    pub text: String,
    pub doubtful_seconds: f64,
    /// The stretch that has the middle 80% of those.
    pub from_seconds: f64,
    pub to_seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fidelity {
    pub verdict: Verdict,
    /// Of the job's time, what the machine may have added or taken away.
    pub doubtful_share: f64,
    /// The costliest first.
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
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuUse {
    pub cores: usize,
    pub of_other_programs: Duration,
    pub of_monitor: Duration,
}

/// The seconds that one cause cost in each interval, and the resource that is most to blame.
#[derive(Default)]
struct Account {
    entries: Vec<(Moment, Moment, f64)>,
    culprit: Option<(f64, usize)>,
}

/// For each interval, the share in which the job's busiest link or disk was idle.
fn slack(lab: &Lab, intervals: &[Interval]) -> Vec<f64> {
    let mut totals = vec![0.0; 2 * lab.links.len() + lab.disks.len()];
    for interval in intervals {
        totals
            .iter_mut()
            .zip(interval.uses())
            .for_each(|(total, used)| *total += used * interval.seconds());
    }
    // Flows that run for a fixed time all count, and background traffic can fill a link that the job hardly needs.
    let has_one_limit = !matches!(
        lab.workload,
        Some(Workload::Traffic(Traffic {
            amount: Amount::Lasting(_),
            ..
        }))
    ) && !lab
        .events
        .iter()
        .any(|event| matches!(event.action, testbed_labfile::EventAction::Traffic { .. }));
    let busiest = (0..totals.len())
        .max_by(|&a, &b| totals[a].total_cmp(&totals[b]))
        .filter(|_| has_one_limit);
    let idle = |interval: &Interval| {
        1.0 - busiest
            .and_then(|at| interval.uses().nth(at))
            .unwrap_or(0.0)
            .min(1.0)
    };
    intervals.iter().map(idle).collect()
}

fn describe(cause: Cause, culprit: Option<usize>, lab: &Lab, intervals: &[Interval]) -> String {
    let disk = || {
        culprit.map_or("the disks".into(), |at| {
            format!("the disk {}", lab.disks[at].name)
        })
    };
    let link = || culprit.map(|at| lab.wire_name(at)).unwrap_or_default();
    match cause {
        Cause::Cpu => "the lab's network threads were short of CPU".into(),
        Cause::UnscaledCommand => {
            "the command was not waiting for a link or disk, and its own pace does not scale".into()
        }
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
    }
}

/// `lab` is in emulated terms, and the rest in real ones.
pub fn judge(lab: &Lab, journal: &Journal, cpu: &CpuUse, intervals: &[Interval]) -> Fidelity {
    let mut accounts: BTreeMap<Cause, Account> = BTreeMap::new();
    let mut found = shortfalls::find(intervals, &journal.spans);
    let unscaled = Shortfall {
        cause: Cause::UnscaledCommand,
        share: (1.0 - lab.speed.factor().recip()).abs().min(1.0),
        culprit: None,
    };
    if matches!(lab.workload, Some(Workload::Command { .. })) {
        found.iter_mut().for_each(|found| found.push(unscaled));
    }
    for ((interval, shortfalls), slack) in intervals.iter().zip(found).zip(slack(lab, intervals)) {
        // Causes overlap, so only the worst of each interval counts.
        let cost = |cause, share: f64| {
            if matches!(
                cause,
                Cause::FastDisk | Cause::FastLink | Cause::MissingQueue
            ) {
                share
            } else {
                share.min(slack)
            }
        };
        let worst = shortfalls.into_iter().max_by(|a, b| {
            (cost(a.cause, a.share), a.share)
                .partial_cmp(&(cost(b.cause, b.share), b.share))
                .unwrap_or(std::cmp::Ordering::Equal)
        });
        let Some(worst) = worst else { continue };
        let account = accounts.entry(worst.cause).or_default();
        account.entries.push((
            interval.from,
            interval.from + interval.length,
            cost(worst.cause, worst.share) * interval.seconds(),
        ));
        if account.culprit.is_none_or(|(share, _)| share < worst.share) {
            account.culprit = worst
                .culprit
                .map(|at| (worst.share, at))
                .or(account.culprit);
        }
    }

    let seconds = intervals
        .iter()
        .map(Interval::seconds)
        .sum::<f64>()
        .max(1e-9);
    let (speed, mut doubtful_share, mut evidence) = (lab.speed, 0.0, Vec::new());
    for (cause, Account { entries, culprit }) in accounts {
        let total: f64 = entries.iter().map(|entry| entry.2).sum();
        doubtful_share += total / seconds;
        let reaching = |share: f64| {
            let mut so_far = 0.0;
            let found = entries.iter().find(|entry| {
                so_far += entry.2;
                so_far >= total * share
            });
            found.copied().unwrap_or_default()
        };
        let emulated = |moment: Moment| {
            speed
                .emulated_time(moment.min(journal.ended).since(journal.started))
                .as_secs_f64()
        };
        evidence.extend((total / seconds >= WORTH_TELLING).then(|| Evidence {
            cause,
            text: describe(cause, culprit.map(|(_, at)| at), lab, intervals),
            doubtful_seconds: total * speed.factor(),
            from_seconds: emulated(reaching(0.1).0),
            to_seconds: emulated(reaching(0.9).1),
        }));
    }
    evidence.sort_by(|a, b| b.doubtful_seconds.total_cmp(&a.doubtful_seconds));

    let busy = intervals
        .iter()
        .map(|interval| interval.busy * interval.seconds())
        .sum::<f64>()
        / seconds;
    let mut fidelity = Fidelity {
        verdict: if doubtful_share > TOLERANCE {
            Verdict::Untrusted
        } else {
            Verdict::Trusted
        },
        doubtful_share,
        evidence,
        remedy: None,
        suggested_speed: None,
        cores_busy: busy * cpu.cores as f64,
        cores_used_by_others: cpu.of_other_programs.as_secs_f64() / seconds,
        cores_used_by_monitor: cpu.of_monitor.as_secs_f64() / seconds,
    };
    if !fidelity.is_trusted() {
        // How much of the lab's pace the machine managed, judged by its busiest resource.
        let achieved =
            |interval: &Interval| interval.uses().fold(0.0, f64::max).min(1.0) * interval.seconds();
        let pace = (intervals.iter().map(achieved).sum::<f64>() / seconds)
            .max(1.0 - doubtful_share)
            .min(1.0);
        advise(
            &mut fidelity,
            lab,
            pace * (COMFORTABLE / busy.max(COMFORTABLE)).min(0.7),
        );
    }
    fidelity
}

/// `factor` is how much slower the lab would have to run.
fn advise(fidelity: &mut Fidelity, lab: &Lab, factor: f64) {
    let wanted = lab.speed.factor() * factor;
    let decade = 10f64.powf(wanted.log10().floor());
    let round = [8.0, 5.0, 4.0, 2.5, 2.0, 1.0]
        .map(|step| (step * decade * 1e6).round() / 1e6)
        .into_iter()
        .find(|&round| round <= wanted * 1.05);
    let is_possible = |&speed: &Speed| {
        let mut slower = lab.clone();
        slower.speed = speed;
        slower.in_real_time().is_ok()
    };
    let is_unshaped = lab
        .links
        .iter()
        .flat_map(|link| link.shapes)
        .all(|shape| shape.rate.is_none());
    let obstacle = match (
        fidelity.evidence.first().map(|evidence| evidence.cause),
        &lab.workload,
    ) {
        (Some(Cause::UnscaledCommand), _) => Some("run it at --speed 1"),
        (Some(Cause::MissingQueue), _) => Some("change links with `testbed link`, not with `tc`"),
        (Some(Cause::FastDisk | Cause::FastLink), _) => {
            Some("make the job longer, so that the first burst matters less")
        }
        (Some(Cause::Cpu | Cause::Drops), Some(Workload::Traffic(_))) if is_unshaped => {
            Some("give the links a rate; without one they run as fast as the machine can")
        }
        _ => None,
    };
    fidelity.suggested_speed = round
        .and_then(|round| round.try_into().ok())
        .filter(is_possible)
        .filter(|_| obstacle.is_none());
    let slower = fidelity
        .suggested_speed
        .map(|speed| format!("try --speed {speed}"));
    let own = slower.unwrap_or(obstacle.unwrap_or("use a smaller lab or more cores").into());
    fidelity.remedy = Some(match fidelity.cores_used_by_others {
        others @ 0.3.. => {
            format!("stop the other programs, which used {others:.1} cores, or {own}")
        }
        _ => own,
    });
}
