//! What to tell the user to do about an untrusted run. Usually that is to slow the lab down.

use testbed_labfile::Lab;
use testbed_units::Speed;
use testbed_workloads::Workload;

use super::cause::Cause;
use super::intervals::{Interval, mean_over_time};

/// The share of the cores that a suggested speed aims to keep busy.
const TARGET_CPU_SHARE: f64 = 0.5;
/// A suggested speed aims at no more than this share of the pace that the machine managed.
const LARGEST_SHARE_OF_PACE: f64 = 0.7;
/// A suggested speed is one of these times a power of ten.
const ROUND_NUMBERS: [f64; 6] = [8.0, 5.0, 4.0, 2.5, 2.0, 1.0];
/// A round number may be this many times the speed that it stands for.
const ROUNDING_ALLOWANCE: f64 = 1.05;
/// Other programs are blamed if they used at least this many cores.
const CORES_WORTH_BLAMING: f64 = 0.3;

pub(super) struct Advice {
    pub remedy: String,
    pub speed: Option<Speed>,
}

/// The factor by which the lab's speed would have to be multiplied for the machine to keep up.
pub(super) fn slowdown(intervals: &[Interval], doubtful_share: f64) -> f64 {
    // The pace is how much of the lab's speed the machine managed, judged by its busiest resource.
    let busiest_use = |interval: &Interval| interval.uses().fold(0.0, f64::max).min(1.0);
    let pace = mean_over_time(intervals, busiest_use)
        .max(1.0 - doubtful_share)
        .min(1.0);
    let cpu_share = mean_over_time(intervals, |interval| interval.busy);
    let cpu_factor = TARGET_CPU_SHARE / cpu_share.max(TARGET_CPU_SHARE);
    pace * cpu_factor.min(LARGEST_SHARE_OF_PACE)
}

pub(super) fn advise(
    lab: &Lab,
    main_cause: Option<Cause>,
    slowdown: f64,
    cores_used_by_others: f64,
) -> Advice {
    if let Some(Cause::TcpTimeout | Cause::TcpGrowth) = main_cause {
        return for_tcp_timers(lab);
    }
    let mut speed = None;
    let mut remedy = if let Some(remedy) = main_cause.and_then(|cause| special_remedy(cause, lab)) {
        remedy.to_owned()
    } else if let Some(slower) = slower_speed(lab, slowdown) {
        speed = Some(slower);
        format!("try --speed {slower}")
    } else {
        "use a smaller lab or more cores".to_owned()
    };
    if cores_used_by_others >= CORES_WORTH_BLAMING {
        remedy = format!(
            "stop the other programs, which used {cores_used_by_others:.1} cores, or {remedy}"
        );
    }
    Advice { remedy, speed }
}

/// TCP's timers are right at speed 1, which is a cure only for a lab that was quicker.
fn for_tcp_timers(lab: &Lab) -> Advice {
    if lab.speed.factor() > 1.0 {
        return Advice {
            remedy: "try --speed 1".into(),
            speed: Some(Speed::REAL),
        };
    }
    Advice {
        remedy: "choose a speed nearer to 1, or use CUBIC as root where `testbed doctor` finds it \
                 in emulated time"
            .into(),
        speed: None,
    }
}

/// The remedy for a cause that a lower speed would not remove.
fn special_remedy(cause: Cause, lab: &Lab) -> Option<&'static str> {
    match cause {
        Cause::MissingQueue => Some("change links with `testbed link`, not with `tc`"),
        Cause::FastDisk | Cause::FastLink => {
            Some("make the job longer, so that the first burst matters less")
        }
        Cause::Cpu | Cause::Drops if is_traffic_without_rates(lab) => {
            Some("give the links a rate; without one they run as fast as the machine can")
        }
        _ => None,
    }
}

fn is_traffic_without_rates(lab: &Lab) -> bool {
    match lab.workload {
        Some(Workload::Traffic(_)) => {
            let mut shapes = lab.links.iter().flat_map(|link| link.shapes);
            shapes.all(|shape| shape.rate.is_none())
        }
        Some(
            Workload::MapReduce { .. }
            | Workload::Coflows(_)
            | Workload::Flows(_)
            | Workload::Streams(_)
            | Workload::Command { .. },
        )
        | None => false,
    }
}

/// A round speed for the slowed lab. `None` if the lab cannot run that slowly.
fn slower_speed(lab: &Lab, slowdown: f64) -> Option<Speed> {
    let factor = round_down(lab.speed.factor() * slowdown)?;
    let speed = Speed::try_from(factor).ok()?;
    let mut slower_lab = lab.clone();
    slower_lab.speed = speed;
    slower_lab.check_speed().ok()?;
    Some(speed)
}

fn round_down(wanted: f64) -> Option<f64> {
    let power_of_ten = 10f64.powf(wanted.log10().floor());
    for number in ROUND_NUMBERS {
        // Keeping six decimals drops the error of floating point, which would be printed.
        let candidate = (number * power_of_ten * 1e6).round() / 1e6;
        if candidate <= wanted * ROUNDING_ALLOWANCE {
            return Some(candidate);
        }
    }
    None
}
