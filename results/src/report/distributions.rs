//! Cumulative distributions over the transfers or the jobs of a run, with a line for each cell.

use testbed_workloads::work_log::Purpose;

use super::chart::{Axis, Chart, Mark, Point, Tick, colours};
use crate::tables::Tables;

const HEIGHT: f64 = 260.0;
/// A line has at most this many steps, since more would not show.
const MOST_STEPS: usize = 300;
/// Shorter transfers are taken to last this long, so that nothing is divided by zero.
const SHORTEST_SECONDS: f64 = 1e-6;
/// Job times get a logarithmic axis if the longest is this many times the shortest.
const LOGARITHMIC_RATIO: f64 = 100.0;
/// A logarithmic axis has no zero, so shorter jobs are drawn at this time.
const SHORTEST_JOB_SECONDS: f64 = 1e-3;

pub(super) struct Series<'a> {
    /// The number of the line's colour and dashes.
    pub style: usize,
    pub name: &'a str,
    /// Sorted, the least first.
    pub values: Vec<f64>,
}

/// The seconds that each transfer across the network took, sorted.
pub(super) fn transfer_times(tables: &Tables) -> Vec<f64> {
    let mut times = Vec::new();
    for row in &tables.transfers {
        let is_of_workload = !matches!(row.purpose, Purpose::Background | Purpose::Udp);
        if is_of_workload && row.source != row.destination {
            times.push(row.end_seconds - row.start_seconds);
        }
    }
    times.sort_by(f64::total_cmp);
    times
}

/// When each rerouted shuffle transfer left the default path, sorted. A transfer starts at 0 and
/// ends at 1.
pub(super) fn reroute_times(tables: &Tables) -> Vec<f64> {
    let mut times = Vec::new();
    for row in &tables.transfers {
        if row.purpose == Purpose::Shuffle
            && let Some(rerouted_seconds) = row.rerouted_seconds
        {
            let duration = (row.end_seconds - row.start_seconds).max(SHORTEST_SECONDS);
            let time = (rerouted_seconds - row.start_seconds) / duration;
            times.push(time.max(-1.0));
        }
    }
    times.sort_by(f64::total_cmp);
    times
}

fn largest_value(all_series: &[Series]) -> f64 {
    all_series
        .iter()
        .filter_map(|series| series.values.last().copied())
        .fold(0.0, f64::max)
}

pub(super) fn transfer_chart(all_series: &[Series]) -> Chart {
    let x_axis = Axis::up_to("Transfer time (s)", largest_value(all_series) * 1.02);
    cumulative_chart(x_axis, "Transfers done (%)", all_series)
}

pub(super) fn job_chart(all_series: &[Series]) -> Chart {
    let longest = largest_value(all_series);
    let shortest = all_series
        .iter()
        .filter_map(|series| series.values.first().copied())
        .fold(longest, f64::min)
        .max(SHORTEST_JOB_SECONDS);
    let x_axis = if longest >= shortest * LOGARITHMIC_RATIO {
        Axis::decades("Time from arrival to end (s)", shortest, longest)
    } else {
        Axis::up_to("Time from arrival to end (s)", longest * 1.02)
    };
    cumulative_chart(x_axis, "Jobs done (%)", all_series)
}

pub(super) fn reroute_chart(all_series: &[Series]) -> Chart {
    let ticks = vec![
        Tick::new(-1.0, "≤ -1"),
        Tick::new(-0.5, "-0.5"),
        Tick::new(0.0, "0"),
        Tick::new(0.5, "0.5"),
        Tick::new(1.0, "1"),
    ];
    let x_title = "Time of path change (0 = transfer's start, 1 = its end)";
    let x_axis = Axis::with_ticks(x_title, ticks);
    cumulative_chart(x_axis, "Rerouted transfers (%)", all_series)
}

fn cumulative_chart(x_axis: Axis, y_title: &str, all_series: &[Series]) -> Chart {
    let mut chart = Chart::new(x_axis, Axis::up_to(y_title, 100.0), HEIGHT);
    for series in all_series {
        if series.values.is_empty() {
            continue;
        }
        let colour = colours::numbered(series.style);
        let dashes = series.style;
        chart.line(staircase(&series.values), colour, dashes);
        chart.add_to_legend(series.name, Mark::Line(dashes), colour);
    }
    chart
}

/// The corners of a line that climbs from 0 to 100%, with a step up at each of the values.
fn staircase(sorted_values: &[f64]) -> Vec<Point> {
    let count = sorted_values.len();
    let steps = count.min(MOST_STEPS);
    let percent_after = |step: usize| 100.0 * step as f64 / steps as f64;
    let mut corners = Vec::new();
    for step in 1..=steps {
        let value = sorted_values[step * count / steps - 1];
        corners.push((value, percent_after(step - 1)));
        corners.push((value, percent_after(step)));
    }
    corners
}
