//! The plot of all runs at one point, with a row for each routing, and the axis of the measure
//! that it shares with the plots of a sweep.

use super::Report;
use super::chart::colours::{self, GREY};
use super::chart::{Axis, CIRCLE, Chart, DOTTED, Mark, SQUARE};
use super::figure::Figure;
use crate::analysis::Cell;

const ROW_HEIGHT: f64 = 56.0;
/// How far down its row a routing's mean is drawn, and how far its single runs are.
const MEAN_OFFSET: f64 = 0.42;
const RUNS_OFFSET: f64 = 0.72;
const MODEL_COLOUR: &str = "#000";
/// An interval from two runs can be many times their size, so it may stretch an axis only by this
/// factor.
const MOST_STRETCH: f64 = 1.4;
/// An axis is longer by this factor than what it has to show.
const HEADROOM: f64 = 1.06;

impl Report<'_> {
    /// Converts a value of the experiment's measure to the unit of its axis, such as Mbit/s.
    pub(super) fn in_axis_unit(&self, value: f64) -> f64 {
        let (_, unit_size) = self.analysis.measure.unit();
        value / unit_size
    }

    /// An axis with room for the runs, forecasts and intervals at `points`.
    pub(super) fn axis_of_measure(&self, points: &[usize]) -> Axis {
        let analysis = &self.analysis;
        let mut largest_value = 0f64;
        for run in analysis.runs {
            if points.contains(&run.point) {
                largest_value = largest_value.max(analysis.measure.of(run));
            }
        }
        let mut largest_interval_end = 0f64;
        for cell in points.iter().flat_map(|&point| analysis.cells_at(point)) {
            if let Some(seconds) = self.predicted_seconds(cell) {
                largest_value = largest_value.max(seconds);
            }
            if let Some(stage) = self.map_only_forecast(cell.point) {
                largest_value = largest_value.max(stage.with_interference_seconds);
            }
            if let Some(estimate) = analysis.estimate(cell) {
                let interval_end = estimate.mean + estimate.margin.unwrap_or(0.0);
                largest_interval_end = largest_interval_end.max(interval_end);
            }
        }
        let end = largest_value.max(largest_interval_end);
        let end = end.min(largest_value * MOST_STRETCH);

        let (unit, _) = analysis.measure.unit();
        let title = format!("{} ({unit})", self.capitalised_measure());
        Axis::up_to(&title, self.in_axis_unit(end * HEADROOM))
    }

    pub(super) fn routings_figure(&self) -> Figure {
        let cells = self.analysis.cells_at(self.shown_point);
        let routings = cells.iter().map(|cell| cell.routing.as_str());
        let mut chart = Chart::new(
            self.axis_of_measure(&[self.shown_point]),
            Axis::named_rows("Routing", routings),
            ROW_HEIGHT * cells.len().max(2) as f64,
        );
        chart.add_to_legend("mean, 95% interval", Mark::Solid(SQUARE), GREY);
        for (row, cell) in cells.iter().enumerate() {
            self.draw_routing_row(&mut chart, row, cell);
        }
        if let Some(bound) = self.lower_bound_seconds(self.shown_point) {
            chart.line([(bound, 0.0), (bound, cells.len() as f64)], GREY, DOTTED);
            chart.add_to_legend("lower bound", Mark::Line(DOTTED), GREY);
        }

        let title = format!("{} of each routing", self.capitalised_measure());
        let heading = self.heading(&title, &self.seeds_in_words());
        Figure::of_chart("routings", &heading, chart)
    }

    pub(super) fn capitalised_measure(&self) -> String {
        let (initial, rest) = self.analysis.measure_name().split_at(1);
        initial.to_uppercase() + rest
    }

    pub(super) fn seeds_in_words(&self) -> String {
        match self.analysis.manifest.seeds.len() {
            1 => "one seed".into(),
            count => format!("means over up to {count} seeds, with 95% intervals"),
        }
    }

    fn draw_routing_row(&self, chart: &mut Chart, row: usize, cell: &Cell) {
        let analysis = &self.analysis;
        let colour = colours::numbered(self.style_of(&cell.routing));
        let runs_y = row as f64 + RUNS_OFFSET;
        let mean_y = row as f64 + MEAN_OFFSET;

        for run in analysis.runs_of(cell.point, &cell.routing) {
            let place = (self.in_axis_unit(analysis.measure.of(run)), runs_y);
            if run.counts() {
                chart.mark(place, Mark::Hollow(CIRCLE), colour);
                chart.add_to_legend("run", Mark::Hollow(CIRCLE), GREY);
            } else {
                chart.mark(place, Mark::Cross, colour);
                chart.add_to_legend("run left out", Mark::Cross, GREY);
            }
        }
        if let Some(estimate) = analysis.estimate(cell) {
            let margin = estimate.margin.unwrap_or(0.0);
            let low = self.in_axis_unit(estimate.mean - margin);
            let high = self.in_axis_unit(estimate.mean + margin);
            let mean = self.in_axis_unit(estimate.mean);
            chart.interval((low, mean_y), (high, mean_y), colour);
            chart.mark((mean, mean_y), Mark::Solid(SQUARE), colour);
        }
        if let Some(seconds) = self.predicted_seconds(cell) {
            chart.mark((seconds, mean_y), Mark::Bar, MODEL_COLOUR);
            chart.add_to_legend("model", Mark::Bar, MODEL_COLOUR);
        }
    }
}
