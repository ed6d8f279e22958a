//! The plots of a sweep: a metric against a swept key, with a line for each of what is compared.

use std::collections::BTreeMap;

use testbed_labfile::metric::Metric;
use testbed_labfile::study::SweptValue;
use testbed_units::{Bytes, Rate, Share, parse_duration};

use super::chart::colours::{self, GREY, VERMILION};
use super::chart::{Axis, Chart, DASHED, DOTTED, Mark, Point, Tick, UNBROKEN};
use super::figure::Figure;
use super::{Report, at};
use crate::analysis::Cell;
use crate::drawing::Heading;
use crate::manifest::{self, Manifest};

const HEIGHT: f64 = 300.0;

/// Which axes of the sweep a chart shows.
#[derive(Clone, Copy)]
struct Arrangement {
    across: usize,
    /// Each value of this axis has a line. Without it, each routing has one.
    lines: Option<usize>,
}

impl Arrangement {
    /// The compared axis goes across only if there is no other, and its values are quantities.
    fn of(manifest: &Manifest) -> Option<Self> {
        if manifest.points.len() <= 1 {
            return None;
        }
        let lines = manifest.compared_axis();
        if let Some(across) = (0..manifest.axes.len()).find(|&axis| Some(axis) != lines) {
            return Some(Self { across, lines });
        }
        let across = lines?;
        let labels = Vec::from_iter(manifest.points.iter().map(|it| it.label_on(across)));
        sizes(&labels).map(|_| Self {
            across,
            lines: None,
        })
    }

    fn name_of_line(self, cell: &Cell) -> &str {
        match self.lines {
            Some(_) => &cell.label,
            None => &cell.routing,
        }
    }

    /// What all cells of a cell's chart have in common, as in ` at slots=2, ecmp routing`.
    fn setting_of(self, manifest: &Manifest, cell: &Cell) -> String {
        let mut fixed = manifest.settings_at(cell.point);
        fixed.retain(|it| it.axis != self.across && Some(it.axis) != self.lines);
        let mut words = at(&manifest::in_words(&fixed));
        if self.lines.is_some() || manifest.routings.len() == 1 {
            words += &format!(", {} routing", cell.routing);
        }
        words
    }

    /// The keys or the values that go across, as in `slots / speed`.
    fn words_across(
        self,
        manifest: &Manifest,
        cell: &Cell,
        part: fn(SweptValue) -> String,
    ) -> String {
        let settings = manifest.settings_at(cell.point).into_iter();
        let parts = settings.filter(|it| it.axis == self.across).map(part);
        Vec::from_iter(parts).join(" / ")
    }
}

/// The size of each value, if all are quantities of one kind.
fn sizes(values: &[&str]) -> Option<Vec<f64>> {
    let parsers: [fn(&str) -> Option<f64>; 5] = [
        |text| text.parse().ok().filter(|number: &f64| number.is_finite()),
        |text| Some(text.parse::<Rate>().ok()?.bits_per_second() as f64),
        |text| Some(text.parse::<Bytes>().ok()?.0 as f64),
        |text| Some(parse_duration(text).ok()?.as_secs_f64()),
        |text| Some(text.parse::<Share>().ok()?.0),
    ];
    let mut parsers = parsers.into_iter();
    parsers.find_map(|parse| values.iter().map(|value| parse(value)).collect())
}

/// Sorts cells into groups by a key. The groups come in the order of their first cells.
fn grouped<'a, Key: Ord>(
    cells: impl IntoIterator<Item = &'a Cell>,
    key_of: impl Fn(&'a Cell) -> Key,
) -> Vec<Vec<&'a Cell>> {
    let mut positions = BTreeMap::new();
    let mut groups: Vec<Vec<&Cell>> = Vec::new();
    for cell in cells {
        let position = *positions.entry(key_of(cell)).or_insert(groups.len());
        groups.resize(groups.len().max(position + 1), Vec::new());
        groups[position].push(cell);
    }
    groups
}

/// The cells of one line, from left to right, each with its place on the x axis.
struct Line<'a> {
    metric: Metric<'a>,
    steps: Vec<(f64, &'a Cell)>,
}

impl Line<'_> {
    /// The pieces of a line through each figure. A step without one leaves a gap.
    fn through(&self, figure_of: impl Fn(&Cell) -> Option<f64>) -> Vec<Vec<Point>> {
        let mut pieces = vec![Vec::new()];
        for &(x, cell) in &self.steps {
            match figure_of(cell).zip(pieces.last_mut()) {
                Some((figure, piece)) => piece.push((x, figure / self.metric.unit.size)),
                None => pieces.push(Vec::new()),
            }
        }
        pieces.retain(|piece| !piece.is_empty());
        pieces
    }
}

impl Report<'_> {
    pub(super) fn sweep_figures(&self, metric: Metric) -> Vec<Figure> {
        let manifest = self.analysis.manifest;
        let Some(arrangement) = Arrangement::of(manifest) else {
            return Vec::new();
        };
        let setting_of = |cell| arrangement.setting_of(manifest, cell);
        let mut figures = Vec::new();
        for (number, cells) in (1..).zip(grouped(&self.analysis.cells, setting_of)) {
            let keys = arrangement.words_across(manifest, cells[0], |setting| setting.key);
            let setting = setting_of(cells[0]);
            let heading = Heading {
                title: format!("{} by {keys}", self.title_of(metric)),
                subject: format!("{}{setting}: {}", manifest.name, self.seeds_in_words()),
            };
            let file_stem = self.file_stem(&format!("sweep-{number}"), metric);
            let chart = self.sweep_chart(metric, arrangement, &cells, &keys);
            figures.push(Figure::of_chart(&file_stem, &heading, chart));
        }
        figures
    }

    fn sweep_chart(
        &self,
        metric: Metric,
        arrangement: Arrangement,
        cells: &[&Cell],
        keys: &str,
    ) -> Chart {
        let manifest = self.analysis.manifest;
        let all_lines = grouped(cells.iter().copied(), |it| arrangement.name_of_line(it));
        let label_of = |cell: &&Cell| manifest.points[cell.point - 1].label_on(arrangement.across);
        let values = Vec::from_iter(all_lines[0].iter().map(label_of));
        let in_order = || (0..values.len()).map(|index| index as f64).collect();
        let positions = sizes(&values).unwrap_or_else(in_order);

        let mut ticks = Vec::new();
        for (&x, cell) in positions.iter().zip(&all_lines[0]) {
            let label = arrangement.words_across(manifest, cell, |setting| setting.value);
            ticks.push(Tick::new(x, &label));
        }
        let x_axis = Axis::with_ticks(keys, ticks);
        // The charts of one sweep are read together, so they share their scale.
        let of_all_charts = Vec::from_iter(&self.analysis.cells);
        let mut chart = Chart::new(x_axis, self.axis_of(metric, &of_all_charts), HEIGHT);

        let mut styled_lines = Vec::new();
        for (index, cells) in all_lines.iter().enumerate() {
            let mut steps = Vec::from_iter(positions.iter().copied().zip(cells.iter().copied()));
            steps.sort_by(|a, b| a.0.total_cmp(&b.0));
            let line = Line { metric, steps };
            let name = arrangement.name_of_line(cells[0]);
            let style = arrangement.lines.map_or(self.style_of(name), |_| index);
            let label = if all_lines.len() == 1 {
                "measured"
            } else {
                name
            };
            self.draw_measured(&mut chart, &line, label, style);
            styled_lines.push((line, style));
        }
        for (line, style) in styled_lines {
            self.draw_models(&mut chart, &line, style);
        }
        chart
    }

    /// Draws the means with their intervals, and the runs that were left out.
    fn draw_measured(&self, chart: &mut Chart, line: &Line, label: &str, style: usize) {
        let metric = line.metric;
        let colour = colours::numbered(style);
        let mark = Mark::Solid(style);
        for piece in line.through(|cell| Some(cell.estimate_of(metric)?.mean)) {
            chart.line(piece, colour, UNBROKEN);
        }
        chart.add_to_legend(label, mark, colour);

        for &(x, cell) in &line.steps {
            let place_of = |figure: f64| (x, figure / metric.unit.size);
            if let Some(estimate) = cell.estimate_of(metric) {
                let mean = estimate.mean;
                if let Some(margin) = estimate.margin {
                    chart.interval(place_of(mean - margin), place_of(mean + margin), colour);
                }
                chart.mark(place_of(mean), mark, colour);
            }
            for run in self.analysis.runs_of(cell.point, &cell.routing) {
                if let Some(figure) = run.figure(metric).filter(|_| !run.counts()) {
                    chart.mark(place_of(figure), Mark::Cross, colour);
                    chart.add_to_legend("run left out", Mark::Cross, GREY);
                }
            }
        }
    }

    /// Draws the flow model and the lower bound, or for a map stage the model of interference.
    fn draw_models(&self, chart: &mut Chart, line: &Line, style: usize) {
        let mut draw = |pieces: Vec<Vec<Point>>, label, [colour, in_legend]: [&str; 2], dashes| {
            for piece in pieces {
                chart.line(piece, colour, dashes);
                chart.add_to_legend(label, Mark::Line(dashes), in_legend);
            }
        };
        let stage_of = |cell: &Cell| self.map_only_forecast(line.metric, cell.point);
        let with = line.through(|cell| Some(stage_of(cell)?.with_interference_seconds));
        if with.is_empty() {
            let predicted = line.through(|cell| self.predicted_seconds(line.metric, cell));
            draw(predicted, "model", [colours::numbered(style), GREY], DASHED);
            let bound = line.through(|cell| self.lower_bound_seconds(line.metric, cell.point));
            draw(bound, "lower bound", [GREY; 2], DOTTED);
        } else {
            draw(with, "model with interference", [VERMILION; 2], DASHED);
            let without = line.through(|cell| Some(stage_of(cell)?.without_interference_seconds));
            draw(without, "model without", [GREY; 2], DOTTED);
        }
    }
}
