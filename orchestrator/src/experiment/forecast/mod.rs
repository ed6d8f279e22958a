//! Asks the models of `workloads` what a run of a lab would give.
//!
//! `hardware` describes the lab's links and disks to the models, and `paths` each routing's choice
//! of paths. `map_stage` is the separate model of map tasks that share a disk.

mod hardware;
mod map_stage;
mod paths;

use std::time::Duration;

use testbed_controller::policy::{PathInModel, Routing};
use testbed_labfile::{Lab, tiers};
use testbed_results::forecast::{Forecast, RoutingForecast};
use testbed_units::Seed;
use testbed_workloads::layout::Layout;
use testbed_workloads::model::bound::{Bound, lower_bound};
use testbed_workloads::model::interference::MapCosts;
use testbed_workloads::model::{Hardware, Times, simulate};

pub use map_stage::measured_costs;
use paths::{Network, PathChooser};

/// A forecast is a mean over seeds. A large job gets only as many as make this many transfers.
const TRANSFER_BUDGET: usize = 12_000;
pub const MOST_SEEDS: usize = 10;

/// Returns `None` unless the workload is MapReduce. `measured` is from a run with one map slot.
pub fn forecast(
    lab: &Lab,
    routings: &[String],
    seeds: &[Seed],
    measured: Option<MapCosts>,
) -> Option<Forecast> {
    let workload = lab.workload.as_ref()?;
    if lab.jobs().is_empty() {
        return None;
    }
    let cluster = tiers::cluster(lab);
    let layouts: Vec<Layout> = seeds
        .iter()
        .take(affordable_seeds(lab))
        .map(|&seed| workload.layout(cluster.clone(), seed))
        .collect();
    let hardware = hardware::of_lab(lab);
    let divisions = hardware::divisions(lab, &hardware);
    let bounds: Vec<Bound> = layouts
        .iter()
        .map(|layout| lower_bound(layout, &hardware, &divisions))
        .collect();
    Some(Forecast {
        routings: forecast_routings(lab, &hardware, &layouts, routings),
        bound_seconds: mean_seconds(&bounds, |bound| bound.whole),
        shuffle_bound_seconds: mean_seconds(&bounds, |bound| bound.shuffle),
        map_stage: map_stage::forecast(lab, layouts.first()?, measured),
        ignored: ignored_by_models(lab, layouts.first()?),
    })
}

fn affordable_seeds(lab: &Lab) -> usize {
    let jobs = lab.jobs().iter();
    let transfers: usize = jobs.map(|job| job.map_count() * (job.reducers + 1)).sum();
    (TRANSFER_BUDGET / transfers).clamp(1, MOST_SEEDS)
}

/// Simulates every layout under each of the routings that are built in.
fn forecast_routings(
    lab: &Lab,
    hardware: &Hardware,
    layouts: &[Layout],
    names: &[String],
) -> Vec<RoutingForecast> {
    let network = Network::of(lab);
    // Routings that take the emptiest path are alike in the model, so only one is simulated.
    let mut times_on_emptiest_paths: Option<Vec<Times>> = None;
    let mut forecasts = Vec::new();
    for routing in names.iter().filter_map(|name| Routing::named(name)) {
        let simulate_layouts = || {
            let mut times = Vec::new();
            for layout in layouts {
                let mut chooser = PathChooser::new(&network, hardware, routing, layout.seed);
                times.push(simulate(layout, hardware, &mut chooser));
            }
            times
        };
        let times: &[Times] = if routing.in_model == PathInModel::Emptiest {
            times_on_emptiest_paths.get_or_insert_with(simulate_layouts)
        } else {
            &simulate_layouts()
        };
        forecasts.push(RoutingForecast {
            routing: routing.name.into(),
            job_seconds: mean_seconds(times, |times| times.whole),
            map_stage_seconds: mean_seconds(times, |times| times.map_stage),
        });
    }
    forecasts
}

fn mean_seconds<T>(items: &[T], time_of: fn(&T) -> Duration) -> f64 {
    let total: f64 = items.iter().map(|item| time_of(item).as_secs_f64()).sum();
    total / items.len() as f64
}

/// What the lab has and the models leave out.
fn ignored_by_models(lab: &Lab, layout: &Layout) -> Vec<&'static str> {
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
    if layout.places_reducers_by_timing() {
        ignored.push("shuffles from the bound");
    }
    ignored
}
