//! Asks the models of `workloads` what a run of a lab would give.
//!
//! `hardware` describes the lab's links and disks to the models. `map_stage` is the separate model
//! of map tasks that share a disk.

mod hardware;
mod map_stage;

use std::time::Duration;

use testbed_controller::policy::{PathInModel, Routing};
use testbed_labfile::{Lab, tiers};
use testbed_results::forecast::{Forecast, RoutingForecast};
use testbed_results::{JobMeasures, JobTimes};
use testbed_runtime::model_paths::{Network, PathChooser};
use testbed_units::Seed;
use testbed_workloads::Workload;
use testbed_workloads::coflow::Coflows;
use testbed_workloads::model::bound::{Bound, lower_bound, lower_bound_of_coflows};
use testbed_workloads::model::interference::MapCosts;
use testbed_workloads::model::{Hardware, Router, Times, replay, simulate};

pub use map_stage::measured_costs;

/// A forecast is a mean over seeds. A large job gets only as many as make this many transfers.
const TRANSFER_BUDGET: usize = 12_000;
pub const MOST_SEEDS: usize = 10;

/// The replay of a trace with more pairs of hosts would take many minutes.
pub const MOST_COFLOW_PAIRS: usize = 1_000_000;

/// Returns `None` unless the workload is MapReduce, or coflows within [`MOST_COFLOW_PAIRS`],
/// in a lab without routers.
/// `measured` is from a run with one map slot.
pub fn forecast(
    lab: &Lab,
    routings: &[String],
    seeds: &[Seed],
    measured: Option<MapCosts>,
) -> Option<Forecast> {
    let workload = lab.workload.as_ref().filter(|_| !lab.has_routers())?;
    if let Some(coflows) = workload.coflows() {
        return forecast_coflows(lab, coflows, routings, seeds);
    }
    if lab.jobs().is_empty() {
        return None;
    }
    let jobs = lab.jobs().iter();
    let transfers = jobs.map(|job| job.map_count() * (job.reducers + 1)).sum();
    let seeds = affordable_seeds(seeds, transfers);
    let cluster = tiers::cluster(lab);
    let layout_for = |seed| workload.layout(cluster.clone(), seed);
    let hardware = hardware::of_lab(lab);
    let divisions = hardware::divisions(lab, &hardware);
    let bounds: Vec<Bound> = seeds
        .iter()
        .map(|&seed| lower_bound(&layout_for(seed), &hardware, &divisions))
        .collect();

    let first_layout = layout_for(*seeds.first()?);
    let mut ignored = ignored_by_models(lab);
    if first_layout.places_reducers_by_timing() {
        ignored.push("shuffles from the bound");
    }
    let play = |seed, router: &mut dyn Router| simulate(&layout_for(seed), &hardware, router);
    Some(Forecast {
        routings: forecast_routings(lab, &hardware, routings, seeds, play),
        bound_seconds: mean_seconds(&bounds, |bound| bound.whole),
        shuffle_bound_seconds: mean_seconds(&bounds, |bound| bound.shuffle),
        map_stage: map_stage::forecast(lab, &first_layout, measured),
        ignored,
    })
}

fn forecast_coflows(
    lab: &Lab,
    coflows: &Coflows,
    routings: &[String],
    seeds: &[Seed],
) -> Option<Forecast> {
    let pairs = coflows.host_pairs();
    if pairs > MOST_COFLOW_PAIRS {
        return None;
    }
    let hardware = hardware::of_lab(lab);
    let divisions = hardware::divisions(lab, &hardware);
    let bound = lower_bound_of_coflows(coflows, &hardware, &divisions);
    let play = |_, router: &mut dyn Router| replay(coflows, &hardware, router);
    Some(Forecast {
        routings: forecast_routings(
            lab,
            &hardware,
            routings,
            affordable_seeds(seeds, pairs),
            play,
        ),
        bound_seconds: bound.whole.as_secs_f64(),
        shuffle_bound_seconds: bound.shuffle.as_secs_f64(),
        map_stage: None,
        ignored: ignored_by_models(lab),
    })
}

fn affordable_seeds(seeds: &[Seed], transfers: usize) -> &[Seed] {
    let count = (TRANSFER_BUDGET / transfers.max(1)).clamp(1, MOST_SEEDS);
    &seeds[..count.min(seeds.len())]
}

/// `None` if it is unknown, or the lab has given its name to a routing of its own.
pub fn built_in_routing(lab: &Lab, name: &str) -> Option<&'static Routing> {
    Routing::named(name).filter(|_| lab.routings.iter().all(|own| own.name != name))
}

/// Has `play` simulate the workload with every seed, under each of the routings that are built in.
fn forecast_routings(
    lab: &Lab,
    hardware: &Hardware,
    names: &[String],
    seeds: &[Seed],
    play: impl Fn(Seed, &mut dyn Router) -> Times,
) -> Vec<RoutingForecast> {
    let network = Network::of(lab);
    let arrivals: Vec<Duration> = lab.workload.iter().flat_map(Workload::arrivals).collect();
    // Routings that only take the emptiest path are alike in the model, so one is simulated.
    let mut times_on_emptiest_paths: Option<Vec<Times>> = None;
    let mut forecasts = Vec::new();
    for routing in names.iter().filter_map(|name| built_in_routing(lab, name)) {
        let play_all_seeds = || {
            let mut times = Vec::new();
            for &seed in seeds {
                times.push(play(
                    seed,
                    &mut PathChooser::new(&network, hardware, routing, seed),
                ));
            }
            times
        };
        let times: &[Times] =
            if routing.in_model == PathInModel::Emptiest && routing.order.is_none() {
                times_on_emptiest_paths.get_or_insert_with(play_all_seeds)
            } else {
                &play_all_seeds()
            };
        let of_jobs: Vec<JobMeasures> = times
            .iter()
            .filter_map(|times| job_measures(&arrivals, times))
            .collect();
        forecasts.push(RoutingForecast {
            routing: routing.name.into(),
            job_seconds: mean_seconds(times, |times| times.whole),
            mean_job_seconds: mean(&of_jobs, |jobs| jobs.mean_seconds),
            p95_job_seconds: mean(&of_jobs, |jobs| jobs.p95_seconds),
            map_stage_seconds: mean_seconds(times, |times| times.map_stage),
        });
    }
    forecasts
}

fn job_measures(arrivals: &[Duration], times: &Times) -> Option<JobMeasures> {
    let mut jobs = Vec::new();
    for (arrival, end) in arrivals.iter().zip(&times.job_ends) {
        jobs.push(JobTimes {
            arrival_seconds: arrival.as_secs_f64(),
            end_seconds: end.as_secs_f64(),
        });
    }
    JobMeasures::of(&jobs)
}

fn mean<T>(items: &[T], value_of: impl Fn(&T) -> f64) -> f64 {
    let total: f64 = items.iter().map(value_of).sum();
    total / items.len() as f64
}

fn mean_seconds<T>(items: &[T], time_of: fn(&T) -> Duration) -> f64 {
    mean(items, |item| time_of(item).as_secs_f64())
}

/// What the lab has and the models leave out.
fn ignored_by_models(lab: &Lab) -> Vec<&'static str> {
    let mut ignored = Vec::new();
    if !lab.events.is_empty() {
        ignored.push("events");
    }
    if lab.is_ever_impaired() {
        ignored.push("delay and loss");
    }
    if lab.hosts.iter().any(|host| host.cpu.is_some()) {
        ignored.push("CPU limits");
    }
    ignored
}
