//! Asks the models what the runs of a lab would give, and takes the means over seeds.

use std::time::Duration;

use anyhow::{Result, anyhow};
use testbed_labfile::{BadInput, Lab};
use testbed_model::{Model, Times};
use testbed_results::folder::RunFolder;
use testbed_results::forecast::{Forecast, MapStage, RoutingForecast, SeedForecast};
use testbed_results::{JobMeasures, JobTimes};
use testbed_units::{Routing, Seed};
use testbed_workloads::Workload;
use testbed_workloads::map_costs::MapCosts;

/// What to do about a routing that the model cannot play.
#[derive(Clone, Copy)]
pub enum OnFailure {
    Fail,
    LeaveOut,
}

/// The forecast for a report. It leaves out the lab's own routings, since a report may be drawn
/// from anybody's results, and so must never run their commands.
pub fn for_report(
    lab: &Lab,
    routings: &[String],
    seeds: &[Seed],
    measured: Option<MapCosts>,
) -> Option<Forecast> {
    let mut built_in = routings.to_vec();
    built_in.retain(|name| {
        Routing::named(name).is_some() && lab.routings.iter().all(|own| own.name != *name)
    });
    forecast(lab, &built_in, seeds, measured, OnFailure::LeaveOut).ok()
}

/// `measured` is from a run with one map slot.
pub fn forecast(
    lab: &Lab,
    routings: &[String],
    seeds: &[Seed],
    measured: Option<MapCosts>,
    on_failure: OnFailure,
) -> Result<Forecast> {
    let model = Model::of(lab)?;
    let seeds = model.affordable(seeds);
    let bounds = Vec::from_iter(seeds.iter().map(|&seed| model.bound(seed)));
    let whole_bounds = Vec::from_iter(
        seeds
            .iter()
            .zip(&bounds)
            .map(|(&seed, it)| (seed, it.whole)),
    );
    let mut forecasts = Vec::new();
    for (routing, plays) in routings
        .iter()
        .zip(play_side_by_side(&model, routings, seeds))
    {
        match (plays, on_failure) {
            (Ok(plays), _) => forecasts.push(means_of(lab, routing, &plays, &whole_bounds)),
            (Err(why), OnFailure::Fail) => return Err(why),
            (Err(_), OnFailure::LeaveOut) => {}
        }
    }
    let map_stage = model.map_stage(measured).map(|stage| MapStage {
        with_interference_seconds: stage.with_interference.as_secs_f64(),
        without_interference_seconds: stage.without_interference.as_secs_f64(),
        from_measurement: measured.is_some(),
    });
    Ok(Forecast {
        routings: forecasts,
        bound_seconds: mean_seconds(&bounds, |bound| bound.whole),
        shuffle_bound_seconds: mean_seconds(&bounds, |bound| bound.shuffle),
        map_stage,
        ignored: model.ignored(),
    })
}

/// Each routing gets a thread, on which its seeds follow each other.
fn play_side_by_side(
    model: &Model,
    routings: &[String],
    seeds: &[Seed],
) -> Vec<Result<Vec<Times>>> {
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for routing in routings {
            let play_all = || seeds.iter().map(|&it| model.play(routing, it)).collect();
            threads.push(scope.spawn(play_all));
        }
        let outcomes = threads.into_iter().map(|thread| thread.join());
        outcomes
            .map(|outcome| outcome.unwrap_or_else(|_| Err(anyhow!("the model has crashed"))))
            .collect()
    })
}

/// `bounds` has the seed of each play, with the time that no routing can beat.
fn means_of(
    lab: &Lab,
    routing: &str,
    plays: &[Times],
    bounds: &[(Seed, Duration)],
) -> RoutingForecast {
    let arrivals = Vec::from_iter(lab.workload.iter().flat_map(Workload::arrivals));
    let mut of_seeds = Vec::new();
    for (times, &(seed, bound)) in plays.iter().zip(bounds) {
        let job_seconds = times.whole.as_secs_f64();
        let jobs = job_measures(&arrivals, times);
        of_seeds.push(SeedForecast {
            seed,
            job_seconds,
            mean_job_seconds: jobs.as_ref().map_or(job_seconds, |it| it.mean_seconds),
            p95_job_seconds: jobs.as_ref().map_or(job_seconds, |it| it.p95_seconds),
            bound_seconds: bound.as_secs_f64(),
        });
    }
    RoutingForecast {
        routing: routing.into(),
        job_seconds: mean(&of_seeds, |it| it.job_seconds),
        mean_job_seconds: mean(&of_seeds, |it| it.mean_job_seconds),
        p95_job_seconds: mean(&of_seeds, |it| it.p95_job_seconds),
        map_stage_seconds: mean_seconds(plays, |times| times.map_stage),
        of_seeds,
    }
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

/// The costs of a map task, as a saved run with one map slot has measured them.
pub fn measured_costs(folder: &RunFolder) -> Result<MapCosts, BadInput> {
    let run = folder.result()?;
    let workload = folder.lab()?.workload;
    let engine = workload.as_ref().and_then(Workload::engine);
    let has_one_slot = engine.is_some_and(|engine| engine.map_slots == 1);
    match run.map_costs {
        Some(costs) if has_one_slot && run.counts() => Ok(costs),
        _ => Err(BadInput(format!(
            "{} is not a trusted run with one map slot; make one with \
             --set workload.engine.map_slots=1",
            folder.0.display()
        ))),
    }
}
