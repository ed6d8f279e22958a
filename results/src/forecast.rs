//! What the analytical models predict for a lab. A report sets it beside the runs.

use serde::Serialize;
use testbed_labfile::Lab;
use testbed_labfile::metric::{JOB_SECONDS, MEAN_JOB_SECONDS, Metric, P95_JOB_SECONDS};
use testbed_units::Seed;
use testbed_workloads::map_costs::MapCosts;

/// Predicts a lab under some routings, as a mean over seeds, perhaps with the costs of a map task
/// from a run with one slot. That takes the controller's policies, so a report is handed this
/// function.
pub type Forecaster = fn(&Lab, &[String], &[Seed], Option<MapCosts>) -> Option<Forecast>;

#[derive(Clone, Debug, Serialize)]
pub struct RoutingForecast {
    pub routing: String,
    pub job_seconds: f64,
    pub mean_job_seconds: f64,
    pub p95_job_seconds: f64,
    pub map_stage_seconds: f64,
    /// What those are the means of. A large lab is played with only its first seeds.
    #[serde(skip)]
    pub of_seeds: Vec<SeedForecast>,
}

#[derive(Clone, Copy, Debug)]
pub struct SeedForecast {
    pub seed: Seed,
    pub job_seconds: f64,
    pub mean_job_seconds: f64,
    pub p95_job_seconds: f64,
    pub bound_seconds: f64,
}

impl SeedForecast {
    /// `None` for a metric that the model does not have.
    pub fn figure(&self, metric: Metric) -> Option<f64> {
        match metric.name {
            JOB_SECONDS => Some(self.job_seconds),
            MEAN_JOB_SECONDS => Some(self.mean_job_seconds),
            P95_JOB_SECONDS => Some(self.p95_job_seconds),
            _ => None,
        }
    }
}

/// The length of the map stage, by the equations of Groot et al.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct MapStage {
    pub with_interference_seconds: f64,
    pub without_interference_seconds: f64,
    /// Whether the costs are from a run with one slot, or else from the lab file.
    pub from_measurement: bool,
}

/// The field names are keys of `--json`.
#[derive(Clone, Debug, Serialize)]
pub struct Forecast {
    pub routings: Vec<RoutingForecast>,
    pub bound_seconds: f64,
    pub shuffle_bound_seconds: f64,
    /// Only a single job with reducers has this.
    pub map_stage: Option<MapStage>,
    /// What the lab has and the models leave out.
    pub ignored: Vec<&'static str>,
}
