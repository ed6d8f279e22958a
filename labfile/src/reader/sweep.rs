//! `sweep:`, read as a list of axes. `study.rs` crosses them to make the points.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::state::Reader;
use super::values::Parsed;
use crate::document::{Item, Value};
use crate::problems::Place;
use crate::{labels, limits};

const UNSWEEPABLE_KEYS: &[&str] = &[
    "name",
    "extends",
    "sweep",
    "expect",
    "measure",
    "metrics",
    "by",
    "scenario",
    "scenarios",
];
/// These make no points of their own. Every point is run with each of their values.
const CROSSED_KEYS: &[&str] = &["routing", "seed"];

/// Keys that vary together, and their values at each step.
pub(super) struct Axis {
    pub written_at: Place,
    /// There is at least one.
    pub keys: Vec<String>,
    pub steps: Vec<Step>,
}

impl Axis {
    /// Each of `rows` has a value for each key.
    pub fn new(written_at: Place, keys: Vec<String>, rows: Vec<Vec<Item>>) -> Self {
        let mut steps = Vec::new();
        for values in rows {
            let labels = Vec::new();
            steps.push(Step { values, labels });
        }
        for position in 0..keys.len() {
            let column = Vec::from_iter(steps.iter().map(|step| &step.values[position]));
            for (label, step) in labels::of(&column).into_iter().zip(&mut steps) {
                step.labels.push(label);
            }
        }
        Self {
            written_at,
            keys,
            steps,
        }
    }

    /// An axis goes by its first key.
    pub fn name(&self) -> &str {
        &self.keys[0]
    }

    pub fn step_named(&self, name: &str) -> Option<&Step> {
        self.steps.iter().find(|step| step.is_named(name))
    }
}

/// Both lists have an entry for each key of the axis.
pub(super) struct Step {
    pub values: Vec<Item>,
    pub labels: Vec<String>,
}

impl Step {
    /// A step goes by its first value.
    pub fn text(&self) -> String {
        self.values[0].to_string()
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.text().eq_ignore_ascii_case(name) || self.labels[0].eq_ignore_ascii_case(name)
    }
}

impl Reader {
    pub(super) fn read_sweep(&mut self, section: &Item) -> Vec<Axis> {
        let mut axes = Vec::new();
        self.read_axes(section, "", &mut axes);
        axes
    }

    /// A key may be dotted, or nested as it is in the lab. `prefix` is the path that led to `map`.
    fn read_axes(&mut self, map: &Item, prefix: &str, axes: &mut Vec<Axis>) {
        let Value::Map(entries) = &map.value else {
            let why = "expected a map like \"defaults.link.rate: [10Mbit, 100Mbit]\"";
            self.problems.add(&map.place, why);
            return;
        };
        for (key, list) in entries {
            if list.filled().is_none() {
                continue;
            }
            let Some(text) = self.text(key) else {
                continue;
            };
            let text = text.to_ascii_lowercase();
            if matches!(list.value, Value::Map(_)) {
                self.read_axes(list, &format!("{prefix}{text}."), axes);
                continue;
            }
            let keys = text.split(',').map(|key| format!("{prefix}{}", key.trim()));
            match new_axis(keys.collect(), &key.place, list, axes) {
                Ok(axis) => axes.push(axis),
                Err(why) => self.problems.add(&key.place, why),
            }
        }
    }
}

fn new_axis(keys: Vec<String>, place: &Place, list: &Item, others: &[Axis]) -> Parsed<Axis> {
    check_swept_keys(&keys, others)?;
    let rows = rows_of(list, keys.len())?;
    check_rows(&rows, keys.len())?;
    Ok(Axis::new(place.as_overlay(), keys, rows))
}

fn check_swept_keys(keys: &[String], others: &[Axis]) -> Parsed<()> {
    if others.len() == limits::NESTING {
        return Err(format!("a sweep has at most {} keys", limits::NESTING));
    }
    for key in keys {
        let top = key.split('.').next().unwrap_or_default();
        if UNSWEEPABLE_KEYS.contains(&top) {
            return Err(format!("{top} cannot be swept"));
        }
        if CROSSED_KEYS.contains(&top) && keys != [top] {
            return Err(format!(
                "{top} is crossed with all else, so it takes a line and a list of its own"
            ));
        }
        if others.iter().any(|axis| axis.keys.contains(key)) {
            return Err(format!("{key} is swept twice; keep one"));
        }
    }
    Ok(())
}

/// With several keys, each member of the list is a list of their values. With one key, it is a
/// value or a range of numbers.
fn rows_of(list: &Item, key_count: usize) -> Parsed<Vec<Vec<Item>>> {
    let mut rows = Vec::new();
    for member in list.members() {
        if key_count > 1 {
            rows.push(member.members().to_vec());
        } else if let Some(range) = member.as_text().and_then(number_range) {
            // One value over the limit is enough for the range to be refused.
            for number in range.take(limits::SEEDS + 1) {
                rows.push(vec![Item::text(&member.place, &number.to_string())]);
            }
        } else {
            rows.push(vec![member.clone()]);
        }
        if rows.len() > limits::SEEDS {
            return Err(format!("over the limit of {} values", limits::SEEDS));
        }
    }
    Ok(rows)
}

/// A range is written like `1..8`, and includes both ends.
fn number_range(text: &str) -> Option<RangeInclusive<u64>> {
    let (first, last) = text.split_once("..")?;
    let first = first.trim().parse().ok()?;
    let last = last.trim().parse().ok()?;
    Some(first..=last)
}

fn check_rows(rows: &[Vec<Item>], key_count: usize) -> Parsed<()> {
    if rows.is_empty() || rows.iter().any(|row| row.len() != key_count) {
        let each = if key_count > 1 {
            ", each a list with one for each key"
        } else {
            ""
        };
        return Err(format!("expected a list of values{each}"));
    }
    let mut seen = BTreeSet::new();
    for label in rows.iter().map(|row| row[0].to_string()) {
        if !seen.insert(label.to_lowercase()) {
            return Err(format!("the value {label} is given twice; keep one"));
        }
    }
    Ok(())
}
