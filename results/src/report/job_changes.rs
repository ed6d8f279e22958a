//! The plot of each job's time as a multiple of its time under the baseline.

use super::chart::colours::{self, GREY};
use super::chart::{Axis, Chart, DASHED, Mark, Tick};

const HEIGHT: f64 = 260.0;
/// A logarithmic axis has no zero, so shorter jobs count as this long.
const SHORTEST_SECONDS: f64 = 1e-3;
/// Of more jobs than this, an even sample is drawn.
const MOST_JOBS: usize = 1000;
/// The axis reaches at least this many doublings to either side of 1.
const LEAST_DOUBLINGS: i32 = 2;

pub(super) struct JobChanges<'a> {
    pub name: &'a str,
    pub style: usize,
    /// For each job, its time under the baseline and then its time here.
    pub seconds: Vec<[f64; 2]>,
}

/// `None` if there is no job.
pub(super) fn chart(all_series: &[JobChanges], baseline: &str) -> Option<Chart> {
    let place_of = |times: &[f64; 2]| {
        let [before, after] = times.map(|seconds| seconds.max(SHORTEST_SECONDS));
        (before, after / before)
    };
    let places = || all_series.iter().flat_map(|it| &it.seconds).map(place_of);
    let shortest = places().map(|(seconds, _)| seconds).reduce(f64::min)?;
    let longest = places().map(|(seconds, _)| seconds).reduce(f64::max)?;
    let doublings = places().map(|(_, ratio)| ratio.log2().abs().ceil() as i32);
    let doublings = doublings.fold(LEAST_DOUBLINGS, i32::max);

    let mut ticks = Vec::new();
    for power in -doublings..=doublings {
        let factor = 2f64.powi(power.abs());
        let label = if power < 0 {
            format!("1/{factor}")
        } else {
            factor.to_string()
        };
        ticks.push(Tick::new(2f64.powi(power), &label));
    }
    let x_title = format!("The job's time under {baseline} (s)");
    let x_axis = Axis::decades(&x_title, shortest, 2.0 * longest);
    let mut chart = Chart::new(x_axis, Axis::with_ticks("Multiple of that", ticks), HEIGHT);
    chart.line([(0.1 * shortest, 1.0), (4.0 * longest, 1.0)], GREY, DASHED);
    chart.add_to_legend("no change; below is quicker", Mark::Line(DASHED), GREY);
    for series in all_series {
        let colour = colours::numbered(series.style);
        let mark = Mark::Hollow(series.style);
        let step = series.seconds.len().div_ceil(MOST_JOBS).max(1);
        for times in series.seconds.iter().step_by(step) {
            chart.mark(place_of(times), mark, colour);
        }
        chart.add_to_legend(series.name, mark, colour);
    }
    Some(chart)
}
