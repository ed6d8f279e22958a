//! Short names for the values of a swept key: each is the part of its value that varies.

use std::collections::{BTreeMap, BTreeSet};

use crate::document::{Item, Value};

/// A text up to this length is its own label.
const SHORT: usize = 16;
const LONGEST: usize = 48;
const NOTHING: &str = "none";

/// The single values inside a value, each under the keys and positions that lead to it.
type Leaves = Vec<(Vec<String>, String)>;

/// One label for each value. Values that differ get labels that differ.
pub(crate) fn of(values: &[&Item]) -> Vec<String> {
    let mut all_leaves = Vec::new();
    for value in values {
        let mut leaves = Leaves::new();
        gather(value, &mut Vec::new(), &mut leaves);
        all_leaves.push(leaves);
    }
    drop_shared_leaves(&mut all_leaves);
    let paths = BTreeSet::from_iter(all_leaves.iter().flatten().map(|(path, _)| path));
    let names_keys = paths.len() > 1;
    let mut labels = Vec::from_iter(all_leaves.iter().map(|it| in_words(it, names_keys)));
    if labels.iter().any(|label| label.len() > SHORT) {
        labels = without_shared_words(&labels);
    }
    for label in &mut labels {
        if label.is_empty() {
            *label = NOTHING.into();
        } else if label.chars().count() > LONGEST {
            *label = String::from_iter(label.chars().take(LONGEST).chain(['…']));
        }
    }
    let different_values = BTreeSet::from_iter(values.iter().map(|it| it.to_string()));
    if BTreeSet::from_iter(&labels).len() < different_values.len() {
        for (number, label) in (1..).zip(&mut labels) {
            *label = format!("{label} #{number}");
        }
    }
    labels
}

fn gather(item: &Item, path: &mut Vec<String>, leaves: &mut Leaves) {
    let children: Vec<(String, &Item)> = match &item.value {
        Value::Empty => return,
        Value::Text(_) => return leaves.push((path.clone(), item.to_string())),
        Value::List(members) => (0..)
            .zip(members)
            .map(|(n, it)| (format!("{n}"), it))
            .collect(),
        Value::Map(entries) => entries
            .iter()
            .map(|(key, it)| (key.to_string(), it))
            .collect(),
    };
    for (step, child) in children {
        path.push(step);
        gather(child, path, leaves);
        path.pop();
    }
}

/// Drops what all values have, or all but those that are empty, unless nothing would be left.
fn drop_shared_leaves(all_leaves: &mut [Leaves]) {
    let filled = all_leaves.iter().filter(|it| !it.is_empty()).count();
    let mut counts = BTreeMap::new();
    for leaf in all_leaves.iter().flatten() {
        *counts.entry(leaf.clone()).or_insert(0) += 1;
    }
    for leaves in all_leaves {
        if leaves.iter().any(|leaf| counts[leaf] < filled) {
            leaves.retain(|leaf| counts[leaf] < filled);
        }
    }
}

fn in_words(leaves: &Leaves, names_keys: bool) -> String {
    let mut words = Vec::new();
    let mut previous_key = None;
    for (path, text) in leaves {
        let key = path.iter().rfind(|step| step.parse::<usize>().is_err());
        if names_keys && key != previous_key {
            words.extend(key.map(String::as_str));
        }
        words.push(text);
        previous_key = key;
    }
    words.join(" ")
}

/// Cuts off the words with which all texts start, and those with which they all end.
fn without_shared_words(texts: &[String]) -> Vec<String> {
    let all_words = Vec::from_iter(texts.iter().map(|it| Vec::from_iter(it.split_whitespace())));
    let mut rests = Vec::from_iter(all_words.iter().map(Vec::as_slice));
    while rests
        .iter()
        .all(|it| it.len() > 1 && it.first() == rests[0].first())
    {
        rests = rests.iter().map(|it| &it[1..]).collect();
    }
    while rests
        .iter()
        .all(|it| it.len() > 1 && it.last() == rests[0].last())
    {
        rests = rests.iter().map(|it| &it[..it.len() - 1]).collect();
    }
    rests.iter().map(|words| words.join(" ")).collect()
}
