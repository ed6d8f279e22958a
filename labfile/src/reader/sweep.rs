//! `sweep:`, read as a list of axes. `study.rs` crosses them to make the points.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::state::Reader;
use super::values::Parsed;
use crate::document::{Item, Value};
use crate::limits;
use crate::problems::Place;

const UNSWEEPABLE_KEYS: &[&str] = &["name", "extends", "sweep", "expect", "measure"];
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
    /// An axis goes by its first key.
    pub fn name(&self) -> &str {
        &self.keys[0]
    }
}

pub(super) struct Step {
    /// There is one for each key of the axis.
    pub values: Vec<Item>,
}

impl Step {
    /// A step goes by its first value.
    pub fn label(&self) -> String {
        self.values[0].to_string()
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
    let steps = steps_of(list, keys.len())?;
    check_steps(&steps, keys.len())?;
    Ok(Axis {
        written_at: place.as_overlay(),
        keys,
        steps,
    })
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
fn steps_of(list: &Item, key_count: usize) -> Parsed<Vec<Step>> {
    let mut steps = Vec::new();
    for member in list.members() {
        if key_count > 1 {
            let values = member.members().to_vec();
            steps.push(Step { values });
        } else if let Some(range) = member.as_text().and_then(number_range) {
            // One value over the limit is enough for the range to be refused.
            for number in range.take(limits::SEEDS + 1) {
                let values = vec![Item::text(&member.place, &number.to_string())];
                steps.push(Step { values });
            }
        } else {
            let values = vec![member.clone()];
            steps.push(Step { values });
        }
        if steps.len() > limits::SEEDS {
            return Err(format!("over the limit of {} values", limits::SEEDS));
        }
    }
    Ok(steps)
}

/// A range is written like `1..8`, and includes both ends.
fn number_range(text: &str) -> Option<RangeInclusive<u64>> {
    let (first, last) = text.split_once("..")?;
    let first = first.trim().parse().ok()?;
    let last = last.trim().parse().ok()?;
    Some(first..=last)
}

fn check_steps(steps: &[Step], key_count: usize) -> Parsed<()> {
    if steps.is_empty() || steps.iter().any(|step| step.values.len() != key_count) {
        let each = if key_count > 1 {
            ", each a list with one for each key"
        } else {
            ""
        };
        return Err(format!("expected a list of values{each}"));
    }
    let mut seen = BTreeSet::new();
    for label in steps.iter().map(Step::label) {
        if !seen.insert(label.to_lowercase()) {
            return Err(format!("the value {label} is given twice; keep one"));
        }
    }
    Ok(())
}
