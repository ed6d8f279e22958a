//! The plot of one run's jobs: a bar for each from its arrival to its end, the first at the top.

use super::chart::{Axis, Bar, Chart, Mark, colours};
use crate::JobTimes;

const ROW_HEIGHT: f64 = 18.0;
const LEAST_HEIGHT: f64 = 72.0;
/// The plots of several routings are read together, so hundreds of jobs share this height.
const MOST_HEIGHT: f64 = 280.0;
/// The share of its row's height that a bar takes.
const BAR_SHARE: f64 = 0.7;

pub(super) fn job_timeline(
    jobs: &[JobTimes],
    routing: &str,
    style: usize,
    end_seconds: f64,
) -> Chart {
    let count = jobs.len() as f64;
    let height = (ROW_HEIGHT * count).clamp(LEAST_HEIGHT, MOST_HEIGHT);
    let mut chart = Chart::new(
        Axis::up_to("Time since the start of the run (s)", end_seconds),
        Axis::numbered_rows("Job", jobs.len()),
        height,
    );
    let mut bars = Vec::new();
    for (row, job) in jobs.iter().enumerate() {
        bars.push(Bar {
            from_x: job.arrival_seconds,
            to_x: job.end_seconds,
            y: row as f64 + 0.5,
        });
    }
    let colour = colours::numbered(style);
    chart.add_to_legend(routing, Mark::Swatch, colour);
    chart.bars(&bars, BAR_SHARE * height / count, colour);
    chart
}
