//! `scenarios:`, the named variants of a lab. One is laid over the file as by `extends`, and what
//! `--set` and the sweep say goes on top of it.

use crate::document::{Item, Value};
use crate::problems::Place;
use crate::{BadInput, limits, names, overlay};

/// The key that chooses a scenario, and the name of the axis that has them all.
pub(crate) const KEY: &str = "scenario";
/// All scenarios of an experiment share these.
const SHARED_KEYS: &[&str] = &[
    "name",
    "extends",
    "routing",
    "routings",
    "metrics",
    "measure",
    "scenario",
    "scenarios",
    "sweep",
    "by",
    "expect",
];

/// The names and the contents of a document's scenarios.
pub(crate) fn of(root: &Item) -> Result<&[(Item, Item)], BadInput> {
    let Some(section) = root.get("scenarios") else {
        return Ok(&[]);
    };
    let Value::Map(entries) = &section.value else {
        let why = "expected a map of scenarios, like \
                   {healthy: {}, lossy: {defaults: {link: {loss: 1%}}}}";
        return Err(section.place.mistake(why));
    };
    if entries.len() > limits::SWEEP_POINTS {
        let why = format!("over the limit of {} scenarios", limits::SWEEP_POINTS);
        return Err(section.place.mistake(&why));
    }
    for (position, (key, content)) in entries.iter().enumerate() {
        let name = key.to_string();
        names::check(&name).map_err(|why| key.place.mistake(&why))?;
        if entries[..position].iter().any(|(it, _)| it.is_key(&name)) {
            let why = format!("the scenario {name} is given twice; keep one");
            return Err(key.place.mistake(&why));
        }
        check_content(content)?;
    }
    Ok(entries)
}

fn check_content(content: &Item) -> Result<(), BadInput> {
    if !matches!(content.value, Value::Map(_) | Value::Empty) {
        let why = "a scenario is a map of what it changes, or {} if that is nothing";
        return Err(content.place.mistake(why));
    }
    for key in SHARED_KEYS {
        if let Some(item) = content.mention(key) {
            let why = format!("all scenarios share {key}; write it at the top of the file");
            return Err(item.place.mistake(&why));
        }
    }
    Ok(())
}

/// The document with the scenario that `choice` names. It has had its `settings` already, and
/// gets them again, since they outrank the scenario.
pub(crate) fn apply(
    root: &Item,
    choice: Option<&Item>,
    settings: &[String],
) -> Result<Item, BadInput> {
    let scenarios = of(root)?;
    let mut document = root.clone();
    let Some(choice) = choice else {
        return Ok(document);
    };
    let name = choice.to_string();
    let Some((_, content)) = scenarios.iter().find(|(key, _)| key.is_key(&name)) else {
        let known = scenarios.iter().filter_map(|(key, _)| key.as_text());
        return Err(choice.place.mistake(&names::unknown(KEY, &name, known)));
    };
    if let Some(content) = content.filled() {
        let mut top = content.clone();
        let in_file = content.place.clone();
        move_to_overlay(&mut top, &in_file, &in_file.as_overlay());
        overlay::lay_over(&mut document, top);
    }
    for assignment in settings {
        overlay::set(&mut document, assignment)?;
    }
    Ok(document)
}

/// Has what stands in the same file as `in_file` count as an overlay, which may name nodes again.
fn move_to_overlay(item: &mut Item, in_file: &Place, overlay: &Place) {
    if item.place.is_in_same_source(in_file) {
        item.place.source = overlay.source.clone();
    }
    match &mut item.value {
        Value::Empty | Value::Text(_) => {}
        Value::List(members) => {
            for member in members {
                move_to_overlay(member, in_file, overlay);
            }
        }
        Value::Map(entries) => {
            for (key, value) in entries {
                move_to_overlay(key, in_file, overlay);
                move_to_overlay(value, in_file, overlay);
            }
        }
    }
}
