//! Lays one document over another, for `extends:`, scenarios, `--set` and sweeps.

use std::collections::HashMap;

use testbed_units::quoted;

use crate::document::{Item, Value};
use crate::problems::Place;
use crate::{BadInput, limits, yaml};

/// Lays the whole document `top` over `base`.
pub(crate) fn lay_over(base: &mut Item, top: Item) {
    drop_steps_of_replaced_command(base, &top);
    merge(base, top);
}

/// Maps merge key by key, and anything else replaces what was there.
fn merge(base: &mut Item, top: Item) {
    if matches!(top.value, Value::Map(_)) {
        names_to_keys(base);
    }
    match (&mut base.value, top.value) {
        (Value::Map(entries), Value::Map(additions)) => merge_entries(entries, additions),
        (_, value) => {
            base.place = top.place;
            base.value = value;
        }
    }
}

fn merge_entries(entries: &mut Vec<(Item, Item)>, additions: Vec<(Item, Item)>) {
    let lower_case = |key: &Item| key.as_text().map(str::to_ascii_lowercase);
    let mut positions = HashMap::with_capacity(entries.len());
    for (position, (key, _)) in entries.iter().enumerate() {
        positions.insert(lower_case(key), position);
    }
    for (key, addition) in additions {
        // Each position is used once. A key that is given twice is kept twice, and so reported.
        if let Some(position) = positions.remove(&lower_case(&key)) {
            let (_, value) = &mut entries[position];
            merge(value, addition);
        } else {
            entries.push((key, addition));
        }
    }
}

/// A command's `setup` and `check` are made for its `run`. So a lab that has a `run` of its own
/// inherits neither.
fn drop_steps_of_replaced_command(base: &mut Item, top: &Item) {
    let command = top.get("workload").and_then(|it| it.get("command"));
    if command.and_then(|it| it.get("run")).is_none() {
        return;
    }
    let inherited = base
        .get_mut("workload")
        .and_then(|it| it.get_mut("command"));
    if let Some(inherited) = inherited
        && let Value::Map(entries) = &mut inherited.value
    {
        entries.retain(|(key, _)| !key.is_key("setup") && !key.is_key("check"));
    }
}

/// Turns `[h1, h2]` into `{h1:, h2:}`, which means the same and can take settings.
fn names_to_keys(item: &mut Item) {
    if let Value::List(names) = &item.value
        && names.iter().all(|name| name.as_text().is_some())
    {
        let entries = names
            .iter()
            .map(|name| (name.clone(), Item::empty(&name.place)))
            .collect();
        item.value = Value::Map(entries);
    }
}

/// Applies an assignment such as `workload.sort.size=1GB`.
pub(crate) fn set(root: &mut Item, assignment: &str) -> Result<(), BadInput> {
    let place = Place::named(format!("--set {assignment}"));
    let Some((path, text)) = assignment.split_once('=') else {
        return Err(place.mistake("write KEY=VALUE, as in defaults.link.rate=10Mbit"));
    };
    if path.trim().eq_ignore_ascii_case("extends") {
        return Err(place.mistake("extends cannot be set; write it in a file"));
    }
    let value = yaml::parse_fragment(&place, text)?;
    put(root, path, value, &place)
}

/// Lays `value` over what is at `path`, which was written at `place`. A number in the path picks a
/// member of a list, counting from 0.
pub(crate) fn put(root: &mut Item, path: &str, value: Item, place: &Place) -> Result<(), BadInput> {
    let keys = split_path(path);
    if keys.len() > limits::NESTING {
        return Err(place.mistake("the key is nested too deeply"));
    }
    let mut item = root;
    for (depth, key) in keys.iter().enumerate() {
        if is_link_setting(&keys[..=depth]) {
            link_to_long_form(item, place);
        }
        item = descend(item, key, place)?;
    }
    merge(item, value);
    Ok(())
}

/// Splits a path at its dots, except those of a range: `hosts.h1..h4.cpu` has three keys.
fn split_path(path: &str) -> Vec<String> {
    const RANGE_PLACEHOLDER: &str = "\0";
    path.replace("..", RANGE_PLACEHOLDER)
        .split('.')
        .map(|key| key.trim().replace(RANGE_PLACEHOLDER, ".."))
        .collect()
}

/// Whether the path is like `links.3.rate`. One like `links.3.0` leads to an end of the link.
fn is_link_setting(keys: &[String]) -> bool {
    let [section, _link, key] = keys else {
        return false;
    };
    section.eq_ignore_ascii_case("links") && key.parse::<usize>().is_err()
}

/// Turns `[h1, s1]` into `{ends: [h1, s1]}`, which means the same and can take settings.
fn link_to_long_form(link: &mut Item, place: &Place) {
    if matches!(link.value, Value::List(_)) {
        let ends = (Item::text(place, "ends"), link.clone());
        link.value = Value::Map(vec![ends]);
    }
}

/// The child of `item` that `key` names. Anything but a list gains the key if it lacks it.
fn descend<'a>(item: &'a mut Item, key: &str, place: &Place) -> Result<&'a mut Item, BadInput> {
    let position = key.parse::<usize>().ok();
    if position.is_none() {
        names_to_keys(item);
    }
    if matches!(item.value, Value::Empty | Value::Text(_)) {
        item.value = Value::Map(Vec::new());
    }
    let child = match (&mut item.value, position) {
        (Value::Map(entries), _) => Some(get_or_insert(entries, key, place)),
        (Value::List(members), Some(position)) => members.get_mut(position),
        _ => None,
    };
    child.ok_or_else(|| {
        let message = format!(
            "{key} is not a position in this list; they count from 0",
            key = quoted(key)
        );
        place.mistake(&message)
    })
}

fn get_or_insert<'a>(entries: &'a mut Vec<(Item, Item)>, key: &str, place: &Place) -> &'a mut Item {
    let position = match entries.iter().position(|(name, _)| name.is_key(key)) {
        Some(position) => position,
        None => {
            entries.push((Item::text(place, key), Item::empty(place)));
            entries.len() - 1
        }
    };
    let (_, value) = &mut entries[position];
    value
}
