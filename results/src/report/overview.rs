//! The plot of all runs that are compared at one point, with a row for each cell, and the axis of a
//! metric that it shares with the plots of a sweep.

use testbed_labfile::metric::{Metric, Scope};

use super::chart::colours::{self, GREY};
use super::chart::{Axis, CIRCLE, Chart, DOTTED, Mark, SQUARE};
use super::figure::Figure;
use super::{Report, Shown};
use crate::analysis::Cell;

const ROW_HEIGHT: f64 = 56.0;
/// How far down its row a cell's mean is drawn, and how far its single runs are.
const MEAN_OFFSET: f64 = 0.42;
const RUNS_OFFSET: f64 = 0.72;
const MODEL_COLOUR: &str = "#000";
/// An interval from two runs can be many times their size, so it may stretch an axis only by this
/// factor.
const MOST_STRETCH: f64 = 1.4;
/// An axis is longer by this factor than what it has to show.
const HEADROOM: f64 = 1.06;

pub(super) fn capitalised(words: &str) -> String {
    let mut letters = words.chars();
    let initial = letters.next().into_iter().flat_map(char::to_uppercase);
    initial.chain(letters).collect()
}

impl Report<'_> {
    /// An axis with room for the runs, forecasts and intervals of `cells`. It counts in the
    /// metric's unit, such as Mbit/s.
    pub(super) fn axis_of(&self, metric: Metric, cells: &[&Cell]) -> Axis {
        let mut values = Vec::new();
        let mut largest_interval_end = 0f64;
        for cell in cells {
            let runs = self.analysis.runs_of(cell.point, &cell.routing);
            values.extend(runs.iter().filter_map(|run| run.figure(metric)));
            values.extend(self.predicted_seconds(metric, cell));
            let stage = self.map_only_forecast(metric, cell.point);
            values.extend(stage.map(|stage| stage.with_interference_seconds));
            if let Some(estimate) = cell.estimate_of(metric) {
                let interval_end = estimate.mean + estimate.margin.unwrap_or(0.0);
                largest_interval_end = largest_interval_end.max(interval_end);
            }
        }
        let least = values.iter().copied().fold(0.0, f64::min);
        let largest = values.iter().copied().fold(0.0, f64::max);
        let end = largest_interval_end
            .min(largest * MOST_STRETCH)
            .max(largest);

        let mut title = self.title_of(metric);
        if !metric.unit.name.is_empty() {
            title += &format!(" ({})", metric.unit.name);
        }
        let scale = HEADROOM / metric.unit.size;
        Axis::around_zero(&title, least * scale, end * scale)
    }

    pub(super) fn overview_figure(&self, metric: Metric) -> Figure {
        let shown = self.shown_cells();
        let cells = Vec::from_iter(shown.iter().map(|it| it.cell));
        let names = shown.iter().map(|it| it.name.as_str());
        let mut chart = Chart::new(
            self.axis_of(metric, &cells),
            Axis::named_rows(&capitalised(self.compared_key()), names),
            ROW_HEIGHT * cells.len().max(2) as f64,
        );
        chart.add_to_legend("mean, 95% interval", Mark::Solid(SQUARE), GREY);
        for (row, shown) in shown.iter().enumerate() {
            self.draw_row(&mut chart, metric, row as f64, shown);
        }

        let title = format!("{} of each {}", self.title_of(metric), self.compared_key());
        let heading = self.heading(&title, &self.seeds_in_words());
        Figure::of_chart(&self.file_stem("routings", metric), &heading, chart)
    }

    /// The plots of the experiment's measure have the plain names.
    pub(super) fn file_stem(&self, plain: &str, metric: Metric) -> String {
        if metric == self.analysis.measure {
            return plain.into();
        }
        format!("metric-{}-{plain}", metric.name)
    }

    /// A user's own name keeps its spelling.
    pub(super) fn title_of(&self, metric: Metric) -> String {
        match metric.scope {
            Scope::Own => metric.words.into(),
            _ => capitalised(self.analysis.name_of(metric)),
        }
    }

    pub(super) fn seeds_in_words(&self) -> String {
        match self.analysis.manifest.seeds.len() {
            1 => "one seed".into(),
            count => format!("means over up to {count} seeds, with 95% intervals"),
        }
    }

    fn draw_row(&self, chart: &mut Chart, metric: Metric, top: f64, shown: &Shown) {
        let cell = shown.cell;
        let colour = colours::numbered(shown.style);
        let at_mean = |figure: f64| (figure / metric.unit.size, top + MEAN_OFFSET);

        for run in self.analysis.runs_of(cell.point, &cell.routing) {
            let Some(figure) = run.figure(metric) else {
                continue;
            };
            let place = (figure / metric.unit.size, top + RUNS_OFFSET);
            if run.counts() {
                chart.mark(place, Mark::Hollow(CIRCLE), colour);
                chart.add_to_legend("run", Mark::Hollow(CIRCLE), GREY);
            } else {
                chart.mark(place, Mark::Cross, colour);
                chart.add_to_legend("run left out", Mark::Cross, GREY);
            }
        }
        if let Some(estimate) = cell.estimate_of(metric) {
            let mean = estimate.mean;
            let margin = estimate.margin.unwrap_or(0.0);
            chart.interval(at_mean(mean - margin), at_mean(mean + margin), colour);
            chart.mark(at_mean(mean), Mark::Solid(SQUARE), colour);
        }
        if let Some(seconds) = self.predicted_seconds(metric, cell) {
            chart.mark(at_mean(seconds), Mark::Bar, MODEL_COLOUR);
            chart.add_to_legend("model", Mark::Bar, MODEL_COLOUR);
        }
        if let Some(bound) = self.lower_bound_seconds(metric, cell.point) {
            chart.line([(bound, top), (bound, top + 1.0)], GREY, DOTTED);
            chart.add_to_legend("lower bound", Mark::Line(DOTTED), GREY);
        }
    }
}
