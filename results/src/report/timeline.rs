//! The plot of one run's tasks: a bar for each, coloured by phase, in the rows of its host.

use std::collections::BTreeMap;

use testbed_labfile::Lab;
use testbed_workloads::job::TaskKind;
use testbed_workloads::work_log::Phase;

use super::chart::{Axis, Chart, Mark, Tick, colours};
use crate::tables::{Tables, TaskRow};

const ROW_HEIGHT: f64 = 9.0;
const LEAST_HEIGHT: f64 = 110.0;
const MOST_HEIGHT: f64 = 560.0;
/// Each phase with its label and colour. Later ones are drawn over earlier ones.
const PHASES: [(Phase, &str, &str); 9] = [
    (Phase::Init, "init", "#bbbbbb"),
    (Phase::Map, "read and map", colours::BLUE),
    (Phase::Shuffle, "shuffle", colours::ORANGE),
    (Phase::Reduce, "reduce and write", colours::VERMILION),
    (Phase::Run, "running", colours::BLUE),
    (Phase::Shutdown, "shutdown", "#555555"),
    (Phase::Sort, "sort", colours::SKY_BLUE),
    (Phase::Spill, "spill", colours::GREEN),
    (Phase::Merge, "merge", colours::PURPLE),
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct TaskKey {
    job: usize,
    kind: TaskKind,
    index: usize,
    attempt: u32,
}

impl TaskKey {
    fn of(row: &TaskRow) -> Self {
        Self {
            job: row.job,
            kind: row.kind,
            index: row.index,
            attempt: row.attempt,
        }
    }
}

/// An attempt at a task, from the start of its first phase to the end of its last.
struct Task {
    key: TaskKey,
    host_index: usize,
    start_seconds: f64,
    end_seconds: f64,
}

/// All tasks, sorted by host, then by kind, then by start.
fn sorted_tasks(lab: &Lab, tables: &Tables) -> Vec<Task> {
    let mut host_indices = BTreeMap::new();
    for (index, host) in lab.hosts.iter().enumerate() {
        host_indices.insert(&host.name, index);
    }

    let mut by_key = BTreeMap::new();
    for row in &tables.tasks {
        let key = TaskKey::of(row);
        let host_index = host_indices.get(&row.host).copied().unwrap_or(0);
        let task = by_key.entry(key).or_insert(Task {
            key,
            host_index,
            start_seconds: row.start_seconds,
            end_seconds: row.end_seconds,
        });
        task.host_index = host_index;
        task.start_seconds = task.start_seconds.min(row.start_seconds);
        task.end_seconds = task.end_seconds.max(row.end_seconds);
    }

    let mut tasks: Vec<Task> = by_key.into_values().collect();
    tasks.sort_by(|a, b| {
        a.host_index
            .cmp(&b.host_index)
            .then(a.key.kind.cmp(&b.key.kind))
            .then(a.start_seconds.total_cmp(&b.start_seconds))
    });
    tasks
}

/// The rows of the plot. Each host has a row for each slot that it used, those of maps first.
#[derive(Default)]
struct Rows {
    count: usize,
    row_of: BTreeMap<TaskKey, usize>,
    host_labels: Vec<Tick>,
}

impl Rows {
    fn of(lab: &Lab, tables: &Tables) -> Self {
        let mut rows = Self::default();
        let tasks = sorted_tasks(lab, tables);
        for of_host in tasks.chunk_by(|a, b| a.host_index == b.host_index) {
            let first_row = rows.count;
            for of_kind in of_host.chunk_by(|a, b| a.key.kind == b.key.kind) {
                rows.add_slots_for(of_kind);
            }
            let middle = (first_row + rows.count) as f64 / 2.0;
            let host = &lab.hosts[of_host[0].host_index];
            rows.host_labels.push(Tick::new(middle, &host.name));
        }
        rows
    }

    /// Puts each of `tasks` in the first new row that is free when the task starts.
    fn add_slots_for(&mut self, tasks: &[Task]) {
        let mut busy_until: Vec<f64> = Vec::new();
        for task in tasks {
            let free_slot = busy_until.iter().position(|&end| end <= task.start_seconds);
            let slot = free_slot.unwrap_or(busy_until.len());
            match free_slot {
                Some(slot) => busy_until[slot] = task.end_seconds,
                None => busy_until.push(task.end_seconds),
            }
            self.row_of.insert(task.key, self.count + slot);
        }
        self.count += busy_until.len();
    }
}

pub(super) fn timeline(lab: &Lab, tables: &Tables, end_seconds: f64) -> Chart {
    let rows = Rows::of(lab, tables);
    let has_maps = tables.tasks.iter().any(|row| row.kind == TaskKind::Map);
    let title = if has_maps { "Host and slot" } else { "Host" };
    let mut chart = Chart::new(
        Axis::job_time(end_seconds),
        Axis::rows(title, rows.count, rows.host_labels),
        (ROW_HEIGHT * rows.count as f64).clamp(LEAST_HEIGHT, MOST_HEIGHT),
    );

    let mut draw = |spans: Vec<&TaskRow>, top: f64, label, colour| {
        let mut bars = Vec::new();
        for span in spans {
            let row = rows.row_of[&TaskKey::of(span)] as f64;
            bars.push([
                (span.start_seconds, row + top),
                (span.end_seconds, row + 0.9),
            ]);
        }
        if !bars.is_empty() {
            chart.fill(bars, colour);
            chart.add_to_legend(label, Mark::Swatch, colour);
        }
    };
    for (phase, label, colour) in PHASES {
        // These phases can run beside another. Their bars are lower, so that it shows above them.
        let may_overlap = matches!(phase, Phase::Sort | Phase::Spill | Phase::Merge);
        let top = if may_overlap { 0.35 } else { 0.1 };
        let spans = tables.tasks.iter().filter(|span| span.phase == phase);
        draw(
            spans.filter(|span| !span.wasted).collect(),
            top,
            label,
            colour,
        );
    }
    let wasted = tables.tasks.iter().filter(|span| span.wasted);
    draw(wasted.collect(), 0.1, "wasted work", colours::BLACK);
    chart
}
