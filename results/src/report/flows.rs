//! Plots of flows: their slowdown by size, their shares over time, and the traces that they met.

use std::collections::BTreeMap;

use testbed_labfile::Lab;

use super::chart::colours::{self, BLUE};
use super::chart::{Axis, Chart, Mark, Point, UNBROKEN};
use crate::statistics::{Estimate, percentile};
use crate::tables::{FlowRow, LinkRow, ShareRow};

const HEIGHT: f64 = 260.0;
const HEADROOM: f64 = 1.06;
/// Flows are sorted by size into this many classes with equally many in each.
const SIZE_CLASSES: usize = 10;
/// Slowdowns get a logarithmic axis from here on.
const LOGARITHMIC_SLOWDOWN: f64 = 30.0;
const MOST_FLOWS: usize = 11;
const MOST_TRACED_WIRES: usize = 4;
/// A trace is drawn in about this many steps, since single samples are too ragged to read.
const TRACE_STEPS: f64 = 120.0;
const CAPACITY_COLOUR: &str = "#cfcfcf";
const MEGABIT: f64 = 1e6;

/// Flows of about one size.
pub(super) struct SizeClass {
    median_bytes: f64,
    pub mean: f64,
    pub p99: f64,
}

pub(super) fn size_classes(flows: &[FlowRow]) -> Vec<SizeClass> {
    let mut flows = Vec::from_iter(flows.iter().filter_map(|it| Some((it.bytes, it.slowdown?))));
    flows.sort_by_key(|&(bytes, _)| bytes);
    let mut classes = Vec::new();
    for class in flows.chunks(flows.len().div_ceil(SIZE_CLASSES).max(1)) {
        let mut slowdowns = Vec::from_iter(class.iter().map(|&(_, slowdown)| slowdown));
        slowdowns.sort_by(f64::total_cmp);
        if let Some((p99, estimate)) = percentile(&slowdowns, 99).zip(Estimate::of(slowdowns)) {
            let (bytes, _) = class[class.len() / 2];
            classes.push(SizeClass {
                median_bytes: bytes.0 as f64,
                mean: estimate.mean,
                p99,
            });
        }
    }
    classes
}

/// Each series has a name, a style and its classes.
pub(super) fn slowdown_chart(
    all_series: &[(&str, usize, Vec<SizeClass>)],
    title: &str,
    figure_of: fn(&SizeClass) -> f64,
) -> Chart {
    let classes = || all_series.iter().flat_map(|(.., classes)| classes);
    let smallest = classes().map(|it| it.median_bytes).fold(f64::MAX, f64::min);
    let largest = classes().map(|it| it.median_bytes).fold(0.0, f64::max);
    let worst = classes().map(figure_of).fold(0.0, f64::max);
    let y_axis = if worst < LOGARITHMIC_SLOWDOWN {
        Axis::up_to(title, worst * HEADROOM)
    } else {
        Axis::decades(title, 1.0, worst)
    };
    let x_title = "Median size of each tenth of the flows (kB)";
    let x_axis = Axis::decades(x_title, smallest / 1e3, largest * HEADROOM / 1e3);
    let mut chart = Chart::new(x_axis, y_axis, HEIGHT);
    for (name, style, classes) in all_series {
        let colour = colours::numbered(*style);
        let places = classes
            .iter()
            .map(|it| (it.median_bytes / 1e3, figure_of(it)));
        chart.line(places.clone(), colour, UNBROKEN);
        for place in places {
            chart.mark(place, Mark::Solid(*style), colour);
        }
        chart.add_to_legend(name, Mark::Solid(*style), colour);
    }
    chart
}

/// The throughput of each flow over time, and their fairness. `None` with too many flows. The
/// axis reaches `most` bits a second.
pub(super) fn share_charts(rows: &[ShareRow], most: f64, end_seconds: f64) -> Option<[Chart; 2]> {
    let mut by_flow: BTreeMap<usize, Vec<&ShareRow>> = BTreeMap::new();
    for row in rows {
        by_flow.entry(row.flow).or_default().push(row);
    }
    if !(2..=MOST_FLOWS).contains(&by_flow.len()) {
        return None;
    }
    let step = |row: &ShareRow, y: f64| [(row.start_seconds, y), (row.end_seconds, y)];
    let y_axis = Axis::up_to("Throughput (Mbit/s)", most / MEGABIT * HEADROOM);
    let mut shares = Chart::new(Axis::job_time(end_seconds), y_axis, HEIGHT);
    for (style, (number, rows)) in by_flow.iter().enumerate() {
        let colour = colours::numbered(style);
        let places = rows
            .iter()
            .flat_map(|it| step(it, it.bits_per_second / MEGABIT));
        shares.line(places, colour, UNBROKEN);
        let name = format!("{number}: {}→{}", rows[0].source, rows[0].destination);
        shares.add_to_legend(&name, Mark::Line(UNBROKEN), colour);
    }

    let y_axis = Axis::up_to("Jain's index", HEADROOM);
    let mut fairness = Chart::new(Axis::job_time(end_seconds), y_axis, HEIGHT / 2.0);
    let stretches = rows.chunk_by(|a, b| a.start_seconds == b.start_seconds);
    let places = stretches.filter_map(|rows| Some(step(&rows[0], rows[0].fairness?)));
    fairness.line(places.flatten(), BLUE, UNBROKEN);
    Some([shares, fairness])
}

/// A stretch of time on a wire, with its rates in Mbit/s.
struct Step {
    start_seconds: f64,
    end_seconds: f64,
    capacity: f64,
    carried: f64,
}

/// For the busiest wires that follow a trace: the name, and what was carried before the capacity.
pub(super) fn trace_charts(lab: &Lab, rows: &[LinkRow], end_seconds: f64) -> Vec<(String, Chart)> {
    let mut by_wire: BTreeMap<usize, Vec<&LinkRow>> = BTreeMap::new();
    for row in rows {
        let Some(link) = lab.links.get(row.link.wrapping_sub(1)) else {
            continue;
        };
        let end = usize::from(lab.name_of(link.ends[0]) != row.from);
        if link.shapes[end].trace.is_some() {
            by_wire
                .entry(2 * (row.link - 1) + end)
                .or_default()
                .push(row);
        }
    }
    let mut wires = Vec::from_iter(by_wire);
    wires.sort_by_key(|(_, rows)| std::cmp::Reverse(rows.iter().map(|it| it.bytes.0).sum::<u64>()));
    let mut charts = Vec::new();
    for (wire, rows) in wires.iter().take(MOST_TRACED_WIRES) {
        charts.push((lab.wire_name(*wire), trace_chart(rows, end_seconds)));
    }
    charts
}

fn trace_chart(rows: &[&LinkRow], end_seconds: f64) -> Chart {
    let number_of_step = |row: &LinkRow| (row.start_seconds / end_seconds * TRACE_STEPS) as usize;
    let steps = rows.chunk_by(|a, b| number_of_step(a) == number_of_step(b));
    let steps = Vec::from_iter(steps.filter_map(merged));
    let most = steps
        .iter()
        .map(|it| it.capacity.max(it.carried))
        .fold(0.0, f64::max);
    let y_axis = Axis::up_to("Rate (Mbit/s)", most * HEADROOM);
    let mut chart = Chart::new(Axis::job_time(end_seconds), y_axis, HEIGHT);

    let area = |it: &Step| [(it.start_seconds, 0.0), (it.end_seconds, it.capacity)];
    chart.fill(steps.iter().map(area).collect(), CAPACITY_COLOUR);
    chart.add_to_legend("capacity", Mark::Swatch, CAPACITY_COLOUR);
    let level = |it: &Step| -> [Point; 2] {
        [(it.start_seconds, it.carried), (it.end_seconds, it.carried)]
    };
    chart.line(steps.iter().flat_map(level), BLUE, UNBROKEN);
    chart.add_to_legend("carried", Mark::Line(UNBROKEN), BLUE);
    chart
}

fn merged(rows: &[&LinkRow]) -> Option<Step> {
    let start_seconds = rows.first()?.start_seconds;
    let end_seconds = rows.last()?.end_seconds;
    let mut possible_bits = 0.0;
    let mut bits = 0.0;
    for row in rows {
        possible_bits += row.limit_bits_per_second? as f64 * (row.end_seconds - row.start_seconds);
        bits += row.bytes.0 as f64 * 8.0;
    }
    let seconds = end_seconds - start_seconds;
    (seconds > 0.0).then_some(Step {
        start_seconds,
        end_seconds,
        capacity: possible_bits / seconds / MEGABIT,
        carried: bits / seconds / MEGABIT,
    })
}
