//! Weighs each shortfall by the time that it can have cost the job, and adds that up by cause.
//!
//! While the link or disk that the job needs most is running at its full rate, nothing else is
//! holding the job up.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use testbed_labfile::{EventAction, Lab};
use testbed_units::Moment;
use testbed_workloads::Workload;
use testbed_workloads::work_log::WorkLog;

use super::cause::Cause;
use super::intervals::Interval;
use super::shortfalls::Shortfall;

/// A shortage of CPU is raised to this power, so that it counts only when it is close to 1.
const SATURATION_EXPONENT: i32 = 4;

/// The real seconds that one cause cost in one interval.
#[derive(Clone, Copy, Default)]
pub(super) struct IntervalCost {
    pub from: Moment,
    pub to: Moment,
    pub seconds: f64,
}

/// What one cause cost over a whole run.
#[derive(Default)]
pub(super) struct CauseCost {
    intervals: Vec<IntervalCost>,
    /// The largest of the shortfalls that name a wire or a disk.
    largest: Option<Shortfall>,
}

impl CauseCost {
    fn add(&mut self, interval: &Interval, shortfall: Shortfall, slack: f64) {
        self.intervals.push(IntervalCost {
            from: interval.from,
            to: interval.end(),
            seconds: share_lost(&shortfall, slack) * interval.seconds(),
        });
        let is_larger = self
            .largest
            .is_none_or(|largest| largest.share < shortfall.share);
        if is_larger && shortfall.culprit.is_some() {
            self.largest = Some(shortfall);
        }
    }

    pub fn seconds(&self) -> f64 {
        self.intervals.iter().map(|cost| cost.seconds).sum()
    }

    /// The index of the wire or disk that is most to blame.
    pub fn culprit(&self) -> Option<usize> {
        self.largest?.culprit
    }

    /// The interval in which the cost so far reaches `share` of the whole cost.
    pub fn interval_reaching(&self, share: f64) -> IntervalCost {
        let target = self.seconds() * share;
        let mut so_far = 0.0;
        for cost in &self.intervals {
            so_far += cost.seconds;
            if so_far >= target {
                return *cost;
            }
        }
        IntervalCost::default()
    }
}

/// `shortfalls` has a list for each interval. Causes overlap, so only the worst of a list counts.
pub(super) fn by_cause(
    lab: &Lab,
    work_log: &WorkLog,
    intervals: &[Interval],
    shortfalls: &[Vec<Shortfall>],
) -> BTreeMap<Cause, CauseCost> {
    let bottleneck = bottleneck(lab, intervals);
    let has_several_jobs = has_several_jobs(lab) || work_log.reported_jobs.len() > 1;
    let mut costs: BTreeMap<Cause, CauseCost> = BTreeMap::new();
    for (interval, shortfalls) in intervals.iter().zip(shortfalls) {
        let mut slack = slack(interval, bottleneck);
        if has_several_jobs {
            slack = slack.max(saturation(shortfalls));
        }
        if let Some(worst) = costliest(shortfalls, slack) {
            let cost = costs.entry(worst.cause).or_default();
            cost.add(interval, worst, slack);
        }
    }
    costs
}

/// Of shortfalls that cost the same, this picks the larger.
fn costliest(shortfalls: &[Shortfall], slack: f64) -> Option<Shortfall> {
    let rank = |shortfall: &Shortfall| (share_lost(shortfall, slack), shortfall.share);
    shortfalls
        .iter()
        .copied()
        .max_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(Ordering::Equal))
}

/// The share of an interval that a shortfall puts in doubt. A delay costs at most the `slack`,
/// while running too fast, or by late decisions, always counts in full.
fn share_lost(shortfall: &Shortfall, slack: f64) -> f64 {
    match shortfall.cause {
        Cause::FastDisk
        | Cause::FastLink
        | Cause::MissingQueue
        | Cause::TcpGrowth
        | Cause::SlowPolicy => shortfall.share,
        _ => shortfall.share.min(slack),
    }
}

/// The share of an interval in which the bottleneck was idle, or all of it if there is none.
fn slack(interval: &Interval, bottleneck: Option<usize>) -> f64 {
    let used = bottleneck.and_then(|index| interval.uses().nth(index));
    1.0 - used.unwrap_or(0.0).min(1.0)
}

/// A full link shows that bytes moved on time, but not whose they were. Threads that are wholly
/// short of CPU start new jobs late and keep them from their queues, so that is never excused.
fn saturation(shortfalls: &[Shortfall]) -> f64 {
    let of_cpu = shortfalls
        .iter()
        .find(|shortfall| shortfall.cause == Cause::Cpu);
    of_cpu.map_or(0.0, |shortfall| shortfall.share.powi(SATURATION_EXPONENT))
}

/// The job's busiest wire or disk, as an index into [`Interval::uses`].
fn bottleneck(lab: &Lab, intervals: &[Interval]) -> Option<usize> {
    // Flows that run for a fixed time all count, and background traffic can fill a link that the
    // job hardly needs. In both cases no single link or disk sets the job's pace.
    if lab.workload.as_ref().is_some_and(Workload::is_cut_off) || has_background_traffic(lab) {
        return None;
    }
    let wire_count = 2 * lab.links.len();
    let mut busy_seconds = vec![0.0; wire_count + lab.disks.len()];
    for interval in intervals {
        for (total, used) in busy_seconds.iter_mut().zip(interval.uses()) {
            *total += used * interval.seconds();
        }
    }
    (0..busy_seconds.len()).max_by(|&a, &b| busy_seconds[a].total_cmp(&busy_seconds[b]))
}

fn has_several_jobs(lab: &Lab) -> bool {
    let arrivals = lab.workload.as_ref().map(Workload::arrivals);
    arrivals.is_some_and(|arrivals| arrivals.len() > 1)
}

fn has_background_traffic(lab: &Lab) -> bool {
    let mut events = lab.events.iter();
    lab.background.is_some() || events.any(|it| matches!(it.action, EventAction::Traffic { .. }))
}
