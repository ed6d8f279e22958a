//! Plots of single runs: where the load was, when, and what the tasks and transfers did.

use std::collections::BTreeMap;

use testbed_labfile::Lab;
use testbed_workloads::job::TaskKind;
use testbed_workloads::journal::{Phase, Purpose};

use super::chart::{Axis, COLOURS, Chart, Mark, Point};
use super::overview::colour;
use crate::RunResult;
use crate::drawing::{self, LOAD_COLOURS, load_level};
use crate::tables::{LinkRow, Tables, TaskRow, TransferRow};

const MOST_RESOURCES: usize = 30;
/// More would not show.
const MOST_STEPS: usize = 300;
const TIME: &str = "Time since the start of the job (s)";
const PHASES: [(Phase, &str, &str); 9] = [
    (Phase::Init, "init", "#bbbbbb"),
    (Phase::Map, "read and map", COLOURS[0]),
    (Phase::Shuffle, "shuffle", COLOURS[1]),
    (Phase::Reduce, "reduce and write", COLOURS[4]),
    (Phase::Run, "running", COLOURS[0]),
    (Phase::Shutdown, "shutdown", "#555555"),
    (Phase::Sort, "sort", COLOURS[5]),
    (Phase::Spill, "spill", COLOURS[2]),
    (Phase::Merge, "merge", COLOURS[3]),
];

/// A wire or a disk: its name, and its use in each stretch of time.
struct Resource {
    name: String,
    /// Its link's position, if it is a wire.
    link: Option<usize>,
    uses: Vec<[f64; 3]>,
    busy_seconds: f64,
}

/// Wires without a rate are never full. Only if no wire has one are they set against the busiest.
fn resources(tables: &Tables) -> Vec<Resource> {
    let speed =
        |row: &LinkRow| row.bytes.0 as f64 / (row.end_seconds - row.start_seconds).max(1e-6);
    let fastest = tables.links.iter().map(speed).fold(1.0, f64::max);
    let is_unshaped = tables.links.iter().all(|row| row.utilisation.is_none());
    let mut uses: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for row in &tables.links {
        let used = row
            .utilisation
            .or(is_unshaped.then(|| speed(row) / fastest));
        uses.entry((Some(row.link), &row.from, Some(&row.to)))
            .or_default()
            .extend(used.map(|used| [row.start_seconds, row.end_seconds, used]));
    }
    for row in &tables.disks {
        uses.entry((None, &row.disk, None)).or_default().extend(
            row.utilisation
                .map(|used| [row.start_seconds, row.end_seconds, used]),
        );
    }
    let mut resources = Vec::new();
    for ((link, from, to), uses) in uses {
        resources.push(Resource {
            name: to.map_or(format!("disk {from}"), |to| format!("{from} → {to}")),
            link: link.map(|number| number.wrapping_sub(1)),
            busy_seconds: uses.iter().map(|[from, to, used]| (to - from) * used).sum(),
            uses,
        });
    }
    resources
}

pub(super) fn loaded_topology(lab: &Lab, run: &RunResult, tables: &Tables) -> String {
    let mut loads = vec![0f64; lab.links.len()];
    for resource in resources(tables) {
        if let Some(load) = resource.link.and_then(|link| loads.get_mut(link)) {
            *load = load.max(resource.busy_seconds / run.job_seconds.max(1e-6));
        }
    }
    drawing::svg(lab, Some(&loads))
}

pub(super) fn use_over_time(tables: &Tables, seconds: f64) -> Chart {
    let mut resources = resources(tables);
    resources.retain(|resource| resource.busy_seconds > 0.0);
    resources.sort_by(|a, b| b.busy_seconds.total_cmp(&a.busy_seconds));
    // Disks are busy only in spells, so the busiest are shown even if many links are busier.
    let disks = resources.iter().filter(|resource| resource.link.is_none());
    let links: Vec<_> = resources
        .iter()
        .filter(|resource| resource.link.is_some())
        .take(MOST_RESOURCES - disks.clone().count().min(4))
        .collect();
    let shown: Vec<_> = links
        .iter()
        .copied()
        .chain(disks)
        .take(MOST_RESOURCES)
        .collect();
    let labels = shown
        .iter()
        .zip(0..)
        .map(|(resource, row)| (f64::from(row) + 0.5, resource.name.clone()))
        .collect();
    let rows = Axis::rows("Link or disk", shown.len(), labels);
    let mut chart = Chart::new(
        Axis::up_to(TIME, seconds),
        rows,
        13.0 * shown.len().max(7) as f64,
    );
    let mut cells = LOAD_COLOURS.map(|_| Vec::<[Point; 2]>::new());
    for (row, resource) in shown.iter().enumerate() {
        for stretch in resource
            .uses
            .chunk_by(|a, b| a[1] == b[0] && load_level(a[2]) == load_level(b[2]))
        {
            let ([start, _, used], [_, end, _], top) =
                (stretch[0], stretch[stretch.len() - 1], row as f64);
            cells[load_level(used)].push([(start, top + 0.04), (end, top + 0.96)]);
        }
    }
    for ((label, colour), cells) in LOAD_COLOURS.into_iter().zip(cells) {
        chart.fill(cells, colour);
        chart.explain(label, Mark::Swatch, colour);
    }
    chart
}

/// Each host has a row for each slot that it used, those of maps first.
pub(super) fn timeline(lab: &Lab, tables: &Tables, seconds: f64) -> Chart {
    let hosts: BTreeMap<_, _> = lab.hosts.iter().map(|host| &host.name).zip(0..).collect();
    let mut extents: BTreeMap<_, (usize, f64, f64)> = BTreeMap::new();
    for row in &tables.tasks {
        let host = hosts.get(&row.host).copied().unwrap_or(0);
        let extent = extents.entry((row.job, row.kind, row.index)).or_insert((
            host,
            row.start_seconds,
            row.end_seconds,
        ));
        *extent = (
            host,
            extent.1.min(row.start_seconds),
            extent.2.max(row.end_seconds),
        );
    }
    let mut tasks: Vec<_> = extents.into_iter().collect();
    tasks.sort_by(|(a, at), (b, bt)| (at.0, a.1).cmp(&(bt.0, b.1)).then(at.1.total_cmp(&bt.1)));
    let (mut rows, mut labels, mut count) = (BTreeMap::new(), Vec::new(), 0);
    for of_host in tasks.chunk_by(|(_, a), (_, b)| a.0 == b.0) {
        let first = count;
        for of_kind in of_host.chunk_by(|(a, _), (b, _)| a.1 == b.1) {
            let mut free_from: Vec<f64> = Vec::new();
            for &(task, (_, start, end)) in of_kind {
                let slot = free_from
                    .iter()
                    .position(|&free| free <= start)
                    .unwrap_or(free_from.len());
                free_from.resize(free_from.len().max(slot + 1), 0.0);
                free_from[slot] = end;
                rows.insert(task, (count + slot) as f64);
            }
            count += free_from.len();
        }
        labels.push((
            (first + count) as f64 / 2.0,
            lab.hosts[of_host[0].1.0].name.clone(),
        ));
    }
    let title = if tables.tasks.iter().any(|row| row.kind == TaskKind::Map) {
        "Host and slot"
    } else {
        "Host"
    };
    let mut chart = Chart::new(
        Axis::up_to(TIME, seconds),
        Axis::rows(title, count, labels),
        (9.0 * count as f64).clamp(110.0, 560.0),
    );
    for (phase, label, colour) in PHASES
        .into_iter()
        .filter(|(phase, ..)| tables.tasks.iter().any(|row| row.phase == *phase))
    {
        // These can run beside another phase, which then shows above them.
        let top = if matches!(phase, Phase::Sort | Phase::Spill | Phase::Merge) {
            0.35
        } else {
            0.1
        };
        let bar = |row: &TaskRow| {
            let at = rows[&(row.job, row.kind, row.index)];
            [(row.start_seconds, at + top), (row.end_seconds, at + 0.9)]
        };
        chart.fill(
            tables
                .tasks
                .iter()
                .filter(|row| row.phase == phase)
                .map(bar),
            colour,
        );
        chart.explain(label, Mark::Swatch, colour);
    }
    chart
}

/// The seconds of each transfer that crossed the network, in order.
pub(super) fn transfer_times(tables: &Tables) -> Vec<f64> {
    let remote = tables
        .transfers
        .iter()
        .filter(|row| row.source != row.destination);
    let mut times: Vec<_> = remote
        .map(|row| row.end_seconds - row.start_seconds)
        .collect();
    times.sort_by(f64::total_cmp);
    times
}

/// For each transfer that left the default path, when it did: 0 at its start and 1 at its end. In order.
pub(super) fn reroute_times(tables: &Tables) -> Vec<f64> {
    let shuffle = tables
        .transfers
        .iter()
        .filter(|row| row.purpose == Purpose::Shuffle);
    let normalised = |row: &TransferRow| {
        Some(
            (row.rerouted_seconds? - row.start_seconds)
                / (row.end_seconds - row.start_seconds).max(1e-6),
        )
    };
    let mut times: Vec<_> = shuffle
        .filter_map(normalised)
        .map(|time| time.max(-1.0))
        .collect();
    times.sort_by(f64::total_cmp);
    times
}

/// A routing's position and name, and its values in order.
pub(super) type Series<'a> = (usize, &'a str, Vec<f64>);

pub(super) fn transfer_distribution(series: &[Series]) -> Chart {
    let longest = series
        .iter()
        .filter_map(|(.., times)| times.last().copied())
        .fold(0.0, f64::max);
    distribution(
        Axis::up_to("Transfer time (s)", longest * 1.02),
        "Transfers done (%)",
        series,
    )
}

pub(super) fn reroute_distribution(series: &[Series]) -> Chart {
    let ticks = [
        (-1.0, "≤ -1"),
        (-0.5, "-0.5"),
        (0.0, "0"),
        (0.5, "0.5"),
        (1.0, "1"),
    ]
    .map(|(at, label)| (at, label.into()));
    distribution(
        Axis::through(
            "Time of path change (0 = transfer's start, 1 = its end)",
            ticks.into(),
        ),
        "Rerouted transfers (%)",
        series,
    )
}

fn distribution(axis: Axis, title: &str, series: &[Series]) -> Chart {
    let mut chart = Chart::new(axis, Axis::up_to(title, 100.0), 260.0);
    for (index, routing, values) in series.iter().filter(|(.., values)| !values.is_empty()) {
        let (steps, count) = (values.len().min(MOST_STEPS), values.len());
        let corners = |step: usize| {
            [step - 1, step].map(|done| {
                (
                    values[step * count / steps - 1],
                    100.0 * done as f64 / steps as f64,
                )
            })
        };
        chart.line((1..=steps).flat_map(corners), colour(*index), *index);
        chart.explain(routing, Mark::Line(*index), colour(*index));
    }
    chart
}
