//! Plots of how busy the links and disks of one run were: where, and when.

use std::collections::BTreeMap;

use testbed_labfile::Lab;

use super::chart::{Axis, Chart, Mark, Point};
use crate::RunResult;
use crate::drawing::{self, Heading, LOAD_COLOURS, load_level};
use crate::tables::{LinkRow, Tables};

const MOST_ROWS: usize = 30;
/// Disks are busy only in spells, so this many are shown even if many links are busier.
const ROWS_KEPT_FOR_DISKS: usize = 4;
const ROW_HEIGHT: f64 = 13.0;
/// A chart with fewer rows is still as high as one with this many.
const LEAST_HEIGHT_IN_ROWS: usize = 7;
/// Shorter times are raised to this before anything is divided by them.
const SHORTEST_SECONDS: f64 = 1e-6;

/// How busy something was for a stretch of time, as a share of its rate.
struct Sample {
    start_seconds: f64,
    end_seconds: f64,
    utilisation: f64,
}

impl Sample {
    fn busy_seconds(&self) -> f64 {
        (self.end_seconds - self.start_seconds) * self.utilisation
    }

    fn level(&self) -> usize {
        load_level(self.utilisation)
    }

    /// Whether `next` follows without a gap and has the same colour, so that one bar shows both.
    fn is_continued_by(&self, next: &Self) -> bool {
        self.end_seconds == next.start_seconds && self.level() == next.level()
    }
}

/// A wire or a disk.
struct Resource {
    name: String,
    /// The position in the lab of a wire's link.
    link_index: Option<usize>,
    samples: Vec<Sample>,
    busy_seconds: f64,
}

impl Resource {
    fn new(name: String, link_index: Option<usize>, samples: Vec<Sample>) -> Self {
        let busy_seconds = samples.iter().map(Sample::busy_seconds).sum();
        Self {
            name,
            link_index,
            samples,
            busy_seconds,
        }
    }
}

fn bytes_per_second(row: &LinkRow) -> f64 {
    row.bytes.0 as f64 / (row.end_seconds - row.start_seconds).max(SHORTEST_SECONDS)
}

fn is_unshaped(tables: &Tables) -> bool {
    tables.links.iter().all(|row| row.utilisation.is_none())
}

/// A wire without a rate is never full, so it has no samples. But if no wire has a rate, each is
/// measured against the busiest.
fn wires(tables: &Tables) -> Vec<Resource> {
    let fastest = tables
        .links
        .iter()
        .map(bytes_per_second)
        .fold(1.0, f64::max);
    let is_unshaped = is_unshaped(tables);
    let mut by_wire: BTreeMap<_, Vec<Sample>> = BTreeMap::new();
    for row in &tables.links {
        let utilisation = if is_unshaped {
            Some(bytes_per_second(row) / fastest)
        } else {
            row.utilisation
        };
        if let Some(utilisation) = utilisation {
            let samples = by_wire.entry((row.link, &row.from, &row.to)).or_default();
            samples.push(Sample {
                start_seconds: row.start_seconds,
                end_seconds: row.end_seconds,
                utilisation,
            });
        }
    }

    let mut wires = Vec::new();
    for ((link_number, from, to), samples) in by_wire {
        // Saved tables count links from 1.
        let link_index = link_number.wrapping_sub(1);
        wires.push(Resource::new(
            format!("{from} → {to}"),
            Some(link_index),
            samples,
        ));
    }
    wires
}

fn disks(tables: &Tables) -> Vec<Resource> {
    let mut by_disk: BTreeMap<_, Vec<Sample>> = BTreeMap::new();
    for row in &tables.disks {
        if let Some(utilisation) = row.utilisation {
            by_disk.entry(&row.disk).or_default().push(Sample {
                start_seconds: row.start_seconds,
                end_seconds: row.end_seconds,
                utilisation,
            });
        }
    }
    by_disk
        .into_iter()
        .map(|(disk, samples)| Resource::new(format!("disk {disk}"), None, samples))
        .collect()
}

/// Those of `resources` that were used at all, the busiest first.
fn busiest_first(mut resources: Vec<Resource>) -> Vec<Resource> {
    resources.retain(|resource| resource.busy_seconds > 0.0);
    resources.sort_by(|a, b| b.busy_seconds.total_cmp(&a.busy_seconds));
    resources
}

/// What the percentages in these plots are of.
pub(super) fn unit(tables: &Tables) -> &'static str {
    let has_traffic = tables.links.iter().any(|row| row.bytes.0 > 0);
    if is_unshaped(tables) && has_traffic {
        "links in % of the highest rate seen"
    } else {
        "% of its rate"
    }
}

/// An SVG of the lab, with each link coloured by the mean use of its busier direction.
pub(super) fn loaded_topology(
    lab: &Lab,
    run: &RunResult,
    tables: &Tables,
    heading: &Heading,
) -> String {
    let job_seconds = run.job_seconds.max(SHORTEST_SECONDS);
    let mut loads = vec![0f64; lab.links.len()];
    for wire in wires(tables) {
        if let Some(index) = wire.link_index
            && let Some(load) = loads.get_mut(index)
        {
            *load = load.max(wire.busy_seconds / job_seconds);
        }
    }
    drawing::load_map(lab, &loads, heading)
}

/// A row for each of the busiest wires and disks, coloured by its use at each moment.
pub(super) fn use_over_time(tables: &Tables, end_seconds: f64) -> Chart {
    let disks = busiest_first(disks(tables));
    let mut shown = busiest_first(wires(tables));
    shown.truncate(MOST_ROWS - disks.len().min(ROWS_KEPT_FOR_DISKS));
    shown.extend(disks);
    shown.truncate(MOST_ROWS);

    let names = shown.iter().map(|resource| resource.name.as_str());
    let mut chart = Chart::new(
        Axis::job_time(end_seconds),
        Axis::named_rows("Link or disk", names),
        ROW_HEIGHT * shown.len().max(LEAST_HEIGHT_IN_ROWS) as f64,
    );

    let mut bars_by_level: Vec<Vec<[Point; 2]>> = vec![Vec::new(); LOAD_COLOURS.len()];
    for (row, resource) in shown.iter().enumerate() {
        let top = row as f64 + 0.04;
        let bottom = row as f64 + 0.96;
        for samples in resource.samples.chunk_by(Sample::is_continued_by) {
            let first = &samples[0];
            let last = &samples[samples.len() - 1];
            let bar = [(first.start_seconds, top), (last.end_seconds, bottom)];
            bars_by_level[first.level()].push(bar);
        }
    }
    for ((label, colour), bars) in LOAD_COLOURS.into_iter().zip(bars_by_level) {
        chart.fill(bars, colour);
        chart.add_to_legend(label, Mark::Swatch, colour);
    }
    chart
}
