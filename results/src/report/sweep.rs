//! The plots of a sweep: the measure against the first swept key, with a line for each routing.

use std::collections::BTreeMap;

use testbed_labfile::study::SweptValue;
use testbed_units::{Bytes, Rate, Share, parse_duration};

use super::Report;
use super::chart::colours::{self, GREY, VERMILION};
use super::chart::{Axis, Chart, DASHED, DOTTED, Mark, Point, Tick, UNBROKEN};
use super::figure::Figure;
use crate::drawing::Heading;
use crate::manifest::{self, Manifest};

const HEIGHT: f64 = 300.0;

/// The points of each chart, which differ only in the first axis. The groups come in the order of
/// their first points. An experiment of one point has none.
fn groups(manifest: &Manifest) -> Vec<Vec<usize>> {
    if manifest.points.len() <= 1 {
        return Vec::new();
    }
    let mut by_fixed_values: BTreeMap<&[String], Vec<usize>> = BTreeMap::new();
    for (index, point) in manifest.points.iter().enumerate() {
        if let Some(fixed_values) = point.values.get(1..) {
            by_fixed_values
                .entry(fixed_values)
                .or_default()
                .push(index + 1);
        }
    }
    let mut groups: Vec<_> = by_fixed_values.into_values().collect();
    groups.sort();
    groups
}

/// The keys or the values of the first axis at a point, as in `slots / speed`.
fn first_axis(manifest: &Manifest, point: usize, part: fn(SweptValue) -> String) -> String {
    let settings = manifest.settings_at(point).into_iter();
    let parts: Vec<String> = settings.filter(|it| it.axis == 0).map(part).collect();
    parts.join(" / ")
}

/// Where swept values stand on an axis: by their size if they have one, else in their order.
fn positions(values: &[&String]) -> Vec<f64> {
    let parsers: [fn(&str) -> Option<f64>; 5] = [
        |text| text.parse().ok().filter(|number: &f64| number.is_finite()),
        |text| Some(text.parse::<Rate>().ok()?.bits_per_second() as f64),
        |text| Some(text.parse::<Bytes>().ok()?.0 as f64),
        |text| Some(parse_duration(text).ok()?.as_secs_f64()),
        |text| Some(text.parse::<Share>().ok()?.0),
    ];
    for parse in parsers {
        let sizes: Option<Vec<f64>> = values.iter().map(|value| parse(value)).collect();
        if let Some(sizes) = sizes {
            return sizes;
        }
    }
    (0..values.len()).map(|index| index as f64).collect()
}

/// A point of the sweep, and where it stands on the x axis.
struct Step {
    point: usize,
    x: f64,
}

impl Report<'_> {
    pub(super) fn sweep_figures(&self) -> Vec<Figure> {
        let manifest = self.analysis.manifest;
        let mut figures = Vec::new();
        for (index, points) in groups(manifest).iter().enumerate() {
            let keys = first_axis(manifest, points[0], |setting| setting.key);
            let mut fixed = manifest.settings_at(points[0]);
            fixed.retain(|setting| setting.axis > 0);
            let mut subject = manifest.name.clone();
            if !fixed.is_empty() {
                subject += &format!(" at {}", manifest::in_words(&fixed));
            }
            if let [routing] = &manifest.routings[..] {
                subject += &format!(", {routing} routing");
            }
            let heading = Heading {
                title: format!("{} by {keys}", self.capitalised_measure()),
                subject: format!("{subject}: {}", self.seeds_in_words()),
            };
            let file_stem = format!("sweep-{}", index + 1);
            figures.push(Figure::of_chart(
                &file_stem,
                &heading,
                self.sweep_chart(points, &keys),
            ));
        }
        figures
    }

    fn sweep_chart(&self, points: &[usize], keys: &str) -> Chart {
        let manifest = self.analysis.manifest;
        let values: Vec<_> = points
            .iter()
            .map(|&point| &manifest.points[point - 1].values[0])
            .collect();
        let mut ticks = Vec::new();
        let mut steps = Vec::new();
        for (index, x) in positions(&values).into_iter().enumerate() {
            let label = first_axis(manifest, points[index], |setting| setting.value);
            ticks.push(Tick::new(x, &label));
            steps.push(Step {
                point: points[index],
                x,
            });
        }
        steps.sort_by(|a, b| a.x.total_cmp(&b.x));

        let x_axis = Axis::with_ticks(keys, ticks);
        let mut chart = Chart::new(x_axis, self.axis_of_measure(points), HEIGHT);
        for routing_index in 0..manifest.routings.len() {
            self.draw_measured(&mut chart, &steps, routing_index);
        }
        if steps
            .iter()
            .any(|step| self.map_only_forecast(step.point).is_some())
        {
            self.draw_interference_model(&mut chart, &steps);
        } else {
            self.draw_flow_model(&mut chart, &steps);
        }
        chart
    }

    /// A line through those `steps` at whose points `value_at` has a value.
    fn line_through(&self, steps: &[Step], value_at: impl Fn(usize) -> Option<f64>) -> Vec<Point> {
        let mut line = Vec::new();
        for step in steps {
            if let Some(value) = value_at(step.point) {
                line.push((step.x, self.in_axis_unit(value)));
            }
        }
        line
    }

    /// Draws one routing's means with their intervals, and its runs that were left out.
    fn draw_measured(&self, chart: &mut Chart, steps: &[Step], routing_index: usize) {
        let analysis = &self.analysis;
        let routings = &analysis.manifest.routings;
        let routing = &routings[routing_index];
        let style = self.style_of(routing);
        let colour = colours::numbered(style);
        let mark = Mark::Solid(style);
        let estimate_at = |point| analysis.estimate(&analysis.cells_at(point)[routing_index]);

        let means = self.line_through(steps, |point| Some(estimate_at(point)?.mean));
        chart.line(means, colour, UNBROKEN);
        let label = if routings.len() == 1 {
            "measured"
        } else {
            routing
        };
        chart.add_to_legend(label, mark, colour);

        for step in steps {
            let place_of = |value| (step.x, self.in_axis_unit(value));
            if let Some(estimate) = estimate_at(step.point) {
                let mean = estimate.mean;
                if let Some(margin) = estimate.margin {
                    chart.interval(place_of(mean - margin), place_of(mean + margin), colour);
                }
                chart.mark(place_of(mean), mark, colour);
            }
            for run in analysis.runs_of(step.point, routing) {
                if !run.counts() {
                    chart.mark(place_of(analysis.measure.of(run)), Mark::Cross, colour);
                    chart.add_to_legend("run left out", Mark::Cross, GREY);
                }
            }
        }
    }

    /// Draws each routing's predicted times, and the lower bound.
    fn draw_flow_model(&self, chart: &mut Chart, steps: &[Step]) {
        for (routing_index, routing) in self.analysis.manifest.routings.iter().enumerate() {
            let predicted = self.line_through(steps, |point| {
                self.predicted_seconds(&self.analysis.cells_at(point)[routing_index])
            });
            if !predicted.is_empty() {
                chart.line(predicted, colours::numbered(self.style_of(routing)), DASHED);
                chart.add_to_legend("model", Mark::Line(DASHED), GREY);
            }
        }
        let bound = self.line_through(steps, |point| self.lower_bound_seconds(point));
        if !bound.is_empty() {
            chart.line(bound, GREY, DOTTED);
            chart.add_to_legend("lower bound", Mark::Line(DOTTED), GREY);
        }
    }

    /// Draws the predicted times of the map stage, with interference and without.
    fn draw_interference_model(&self, chart: &mut Chart, steps: &[Step]) {
        let with = self.line_through(steps, |point| {
            Some(self.map_only_forecast(point)?.with_interference_seconds)
        });
        chart.line(with, VERMILION, DASHED);
        chart.add_to_legend("model with interference", Mark::Line(DASHED), VERMILION);

        let without = self.line_through(steps, |point| {
            Some(self.map_only_forecast(point)?.without_interference_seconds)
        });
        chart.line(without, GREY, DOTTED);
        chart.add_to_legend("model without", Mark::Line(DOTTED), GREY);
    }
}
