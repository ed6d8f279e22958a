//! Plots of all runs together: one point's figures by routing, and the curves of a sweep.

use std::collections::BTreeMap;

use testbed_units::{Bytes, Rate, Share, parse_duration};
use testbed_workloads::Workload;

use super::chart::{Axis, COLOURS, Chart, GREY, Mark};
use super::{Figure, Report};
use crate::analysis::Cell;
use crate::forecast::Forecast;

/// A sweep of several keys has a chart for each setting of all but the first, up to this many.
const MOST_CHARTS: usize = 12;

pub(super) fn colour(routing: usize) -> &'static str {
    COLOURS[routing % COLOURS.len()]
}

/// Where swept values stand on an axis: by their size if they have one, else in their order.
fn positions(values: &[&String]) -> Vec<f64> {
    let kinds: [fn(&str) -> Option<f64>; 5] = [
        |text| text.parse().ok().filter(|number: &f64| number.is_finite()),
        |text| Some(text.parse::<Rate>().ok()?.bits_per_second() as f64),
        |text| Some(text.parse::<Bytes>().ok()?.0 as f64),
        |text| Some(parse_duration(text).ok()?.as_secs_f64()),
        |text| Some(text.parse::<Share>().ok()?.0),
    ];
    let by_size = kinds
        .iter()
        .find_map(|read| values.iter().map(|value| read(value)).collect());
    by_size.unwrap_or_else(|| (0..values.len()).map(|at| at as f64).collect())
}

impl Report<'_> {
    fn axis_of_measure(&self, points: &[usize]) -> Axis {
        let (measure, (unit, worth)) = (self.analysis.measure, self.analysis.measure.unit());
        let runs = self
            .analysis
            .runs
            .iter()
            .filter(|run| points.contains(&run.point))
            .map(|run| measure.of(run));
        let cells = || {
            points
                .iter()
                .flat_map(|&point| self.analysis.cells_at(point))
        };
        let predicted = cells()
            .flat_map(|cell| {
                [
                    self.predicted(cell),
                    self.by_interference(cell.point).map(|[with, _]| with),
                ]
            })
            .flatten();
        let most = runs.chain(predicted).fold(0.0, f64::max);
        // An interval from two runs can be many times their size.
        let reach = cells()
            .filter_map(|cell| self.analysis.estimate(cell))
            .map(|at| at.mean + at.margin.unwrap_or(0.0));
        let name = measure.name();
        Axis::up_to(
            &format!("{}{} ({unit})", name[..1].to_uppercase(), &name[1..]),
            reach.fold(most, f64::max).min(most * 1.4) * 1.06 / worth,
        )
    }

    pub(super) fn predicted(&self, cell: &Cell) -> Option<f64> {
        let forecast = self.forecasts.get(&cell.point)?;
        Some(
            forecast
                .routings
                .iter()
                .find(|routing| routing.routing == cell.routing)?
                .job_seconds,
        )
    }

    /// With and without interference, where the map stage is all there is.
    fn by_interference(&self, point: usize) -> Option<[f64; 2]> {
        let is_all = matches!(&self.experiment.labs[point - 1].workload, Some(Workload::MapReduce { engine, .. }) if engine.stop_after_maps);
        let stage = self.forecasts.get(&point)?.map_stage.filter(|_| is_all)?;
        Some([
            stage.with_interference_seconds,
            stage.without_interference_seconds,
        ])
    }

    pub(super) fn by_routing(&self) -> Figure {
        let (analysis, worth) = (&self.analysis, self.analysis.measure.unit().1);
        let cells = analysis.cells_at(self.point);
        let labels = cells
            .iter()
            .zip(0..)
            .map(|(cell, row)| (f64::from(row) + 0.5, cell.routing.clone()))
            .collect();
        let rows = Axis::rows("Routing", cells.len(), labels);
        let mut chart = Chart::new(
            self.axis_of_measure(&[self.point]),
            rows,
            56.0 * cells.len().max(2) as f64,
        );
        chart.explain("mean, 95% interval", Mark::Solid(1), GREY);
        for (index, cell) in cells.iter().enumerate() {
            let row = index as f64;
            for run in analysis.runs_of(cell.point, &cell.routing) {
                let (label, mark) = if run.counts() {
                    ("run", Mark::Hollow(0))
                } else {
                    ("run left out", Mark::Cross)
                };
                chart.mark(
                    (analysis.measure.of(run) / worth, row + 0.72),
                    mark,
                    colour(index),
                );
                chart.explain(label, mark, GREY);
            }
            if let Some(estimate) = analysis.estimate(cell) {
                let place = |side: f64| {
                    (
                        (estimate.mean + side * estimate.margin.unwrap_or(0.0)) / worth,
                        row + 0.42,
                    )
                };
                chart.interval([-1.0, 1.0].map(place), colour(index));
                chart.mark(place(0.0), Mark::Solid(1), colour(index));
            }
            if let Some(seconds) = self.predicted(cell) {
                chart.mark((seconds, row + 0.42), Mark::Bar, "#000");
                chart.explain("model", Mark::Bar, "#000");
            }
        }
        if let Some(Forecast { bound_seconds, .. }) = self.forecasts.get(&self.point) {
            chart.line(
                [0.0, cells.len() as f64].map(|row| (*bound_seconds, row)),
                GREY,
                2,
            );
            chart.explain("lower bound", Mark::Line(2), GREY);
        }
        Figure::new(
            "routings",
            format!(
                "Each routing's {}{}.",
                analysis.measure.name(),
                self.at_point()
            ),
            |caption| chart.finish(caption),
        )
    }

    pub(super) fn curves(&self) -> Vec<Figure> {
        let manifest = self.analysis.manifest;
        let mut groups: BTreeMap<&[String], Vec<usize>> = BTreeMap::new();
        for (point, saved) in (1..)
            .zip(&manifest.points)
            .filter(|_| manifest.points.len() > 1)
        {
            saved
                .values
                .get(1..)
                .inspect(|others| groups.entry(others).or_default().push(point));
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_key(|(_, points)| points[0]);
        let figure = |((others, points), number): ((&[String], Vec<usize>), usize)| {
            let fixed: String = others
                .iter()
                .zip(1..)
                .map(|(value, axis)| format!(", {}={value}", manifest.short_name(axis)))
                .collect();
            let caption = format!(
                "Mean {} with its 95% interval, by {}{fixed}.",
                self.analysis.measure.name(),
                manifest.short_name(0)
            );
            Figure::new(&format!("sweep-{number}"), caption, |caption| {
                self.curve(&points).finish(caption)
            })
        };
        groups
            .into_iter()
            .zip(1..=MOST_CHARTS)
            .map(figure)
            .collect()
    }

    fn curve(&self, points: &[usize]) -> Chart {
        let (analysis, worth) = (&self.analysis, self.analysis.measure.unit().1);
        let values: Vec<_> = points
            .iter()
            .map(|&point| &analysis.manifest.points[point - 1].values[0])
            .collect();
        let mut steps: Vec<_> = positions(&values)
            .into_iter()
            .zip(points.iter().copied())
            .collect();
        let ticks = steps
            .iter()
            .zip(values)
            .map(|((x, _), value)| (*x, value.clone()))
            .collect();
        steps.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut chart = Chart::new(
            Axis::through(&analysis.manifest.axes[0], ticks),
            self.axis_of_measure(points),
            300.0,
        );
        let series = |of: &dyn Fn(usize) -> Option<f64>| -> Vec<_> {
            steps
                .iter()
                .filter_map(|&(x, point)| Some((x, of(point)? / worth)))
                .collect()
        };
        let mut models = Vec::new();
        for (index, routing) in analysis.manifest.routings.iter().enumerate() {
            let cell = |point| &analysis.cells_at(point)[index];
            chart.line(
                series(&|point| Some(analysis.estimate(cell(point))?.mean)),
                colour(index),
                0,
            );
            chart.explain(
                if analysis.manifest.routings.len() == 1 {
                    "measured"
                } else {
                    routing
                },
                Mark::Solid(index),
                colour(index),
            );
            for &(x, point) in &steps {
                if let Some(estimate) = analysis.estimate(cell(point)) {
                    estimate.margin.inspect(|margin| {
                        chart.interval(
                            [-margin, *margin].map(|side| (x, (estimate.mean + side) / worth)),
                            colour(index),
                        )
                    });
                    chart.mark(
                        (x, estimate.mean / worth),
                        Mark::Solid(index),
                        colour(index),
                    );
                }
                for run in analysis
                    .runs_of(point, routing)
                    .iter()
                    .filter(|run| !run.counts())
                {
                    chart.mark(
                        (x, analysis.measure.of(run) / worth),
                        Mark::Cross,
                        colour(index),
                    );
                    chart.explain("run left out", Mark::Cross, GREY);
                }
            }
            models.push((
                "model",
                series(&|point| self.predicted(cell(point))),
                [colour(index), GREY],
                1,
            ));
        }
        let bound = series(&|point| Some(self.forecasts.get(&point)?.bound_seconds));
        models.push(("lower bound", bound, [GREY; 2], 2));
        let [with, without] =
            [0, 1].map(|which| series(&|point| Some(self.by_interference(point)?[which])));
        if !with.is_empty() {
            models = vec![
                ("model with interference", with, [COLOURS[4]; 2], 1),
                ("model without", without, [GREY; 2], 2),
            ];
        }
        for (label, line, [own, in_legend], dashes) in
            models.into_iter().filter(|(_, line, ..)| !line.is_empty())
        {
            chart.line(line, own, dashes);
            chart.explain(label, Mark::Line(dashes), in_legend);
        }
        chart
    }
}
