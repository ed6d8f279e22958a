//! Asks the analytical models about each point of an experiment, and looks up their answers.

use std::collections::BTreeMap;

use testbed_labfile::Lab;
use testbed_labfile::metric::Metric;
use testbed_workloads::Workload;
use testbed_workloads::map_costs::MapCosts;

use super::Report;
use crate::analysis::{Cell, Estimate};
use crate::forecast::{Forecaster, MapStage, RoutingForecast};

/// What a map task cost in a lab with one map slot. The model of interference starts from that.
struct OneSlotCosts {
    lab: Lab,
    costs: Option<MapCosts>,
}

fn has_one_map_slot(lab: &Lab) -> bool {
    let engine = lab.workload.as_ref().and_then(Workload::engine);
    engine.is_some_and(|engine| engine.map_slots == 1)
}

fn stops_after_maps(lab: &Lab) -> bool {
    let engine = lab.workload.as_ref().and_then(Workload::engine);
    engine.is_some_and(|engine| engine.stop_after_maps)
}

impl Report<'_> {
    /// Makes a forecast for each point that has runs.
    pub(super) fn consult_models(&mut self, forecaster: Forecaster) {
        let manifest = self.analysis.manifest;
        let measurements = self.one_slot_costs();
        for (index, lab) in self.experiment.labs.iter().enumerate() {
            let point = index + 1;
            let cells = self.analysis.cells_at(point);
            if cells.iter().all(|cell| cell.runs == 0) {
                continue;
            }
            let one_slot_lab = self.with_one_slot(lab);
            let measurement = measurements.iter().find(|each| each.lab == one_slot_lab);
            let costs = measurement.and_then(|measurement| measurement.costs);
            if let Some(forecast) = forecaster(lab, &manifest.routings, &manifest.seeds, costs) {
                self.forecasts.insert(point, forecast);
            }
        }
    }

    /// For each point with one map slot, the costs in the last of its runs that count.
    fn one_slot_costs(&self) -> Vec<OneSlotCosts> {
        let labs = &self.experiment.labs;
        let mut by_point = BTreeMap::new();
        for run in self.analysis.runs {
            if run.counts() && has_one_map_slot(&labs[run.point - 1]) {
                by_point.insert(run.point, run.map_costs);
            }
        }
        let mut measurements = Vec::new();
        for (point, costs) in by_point {
            let lab = self.with_one_slot(&labs[point - 1]);
            measurements.push(OneSlotCosts { lab, costs });
        }
        measurements
    }

    /// `lab` with one map slot and the first point's speed, so that labs which differ in nothing
    /// else come out equal.
    fn with_one_slot(&self, lab: &Lab) -> Lab {
        let mut lab = lab.clone();
        lab.speed = self.experiment.labs[0].speed;
        if let Some(engine) = lab.workload.as_mut().and_then(Workload::engine_mut) {
            engine.map_slots = 1;
        }
        lab
    }

    pub(super) fn forecast_of(&self, cell: &Cell) -> Option<&RoutingForecast> {
        let routings = &self.forecasts.get(&cell.point)?.routings;
        routings.iter().find(|each| each.routing == cell.routing)
    }

    /// The metric by the flow model, if the model has it.
    pub(super) fn predicted_seconds(&self, metric: Metric, cell: &Cell) -> Option<f64> {
        let of_seeds = &self.forecast_of(cell)?.of_seeds;
        let figures = of_seeds.iter().filter_map(|it| it.figure(metric));
        Some(Estimate::of(figures)?.mean)
    }

    /// Only the end of the last job has a bound.
    pub(super) fn lower_bound_seconds(&self, metric: Metric, point: usize) -> Option<f64> {
        if metric != Metric::JOB_TIME {
            return None;
        }
        Some(self.forecasts.get(&point)?.bound_seconds)
    }

    /// The forecast of the map stage, if that stage is all that the experiment measures.
    pub(super) fn map_only_forecast(&self, metric: Metric, point: usize) -> Option<MapStage> {
        let lab = &self.experiment.labs[point - 1];
        if metric != Metric::JOB_TIME || !stops_after_maps(lab) {
            return None;
        }
        self.forecasts.get(&point)?.map_stage
    }
}
