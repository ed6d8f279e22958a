//! Lays one document over another, for `extends:` and `--set`.

use std::collections::HashMap;

use crate::BadInput;
use crate::document::{Item, Value, parse_fragment};
use crate::problems::Place;

/// Maps merge key by key. Anything else replaces what was there.
pub(crate) fn merge(base: &mut Item, top: Item) {
    let Value::Map(additions) = top.value else {
        return *base = top;
    };
    names_to_keys(base);
    let Value::Map(entries) = &mut base.value else {
        return *base = Item {
            place: top.place,
            value: Value::Map(additions),
        };
    };
    let folded = |key: &Item| key.as_text().map(str::to_ascii_lowercase);
    let mut positions: HashMap<_, _> = entries
        .iter()
        .enumerate()
        .map(|(at, (key, _))| (folded(key), at))
        .collect();
    for (key, value) in additions {
        // A key that is given twice is kept twice, and so reported.
        match positions.remove(&folded(&key)) {
            Some(at) => merge(&mut entries[at].1, value),
            None => entries.push((key, value)),
        }
    }
}

/// `[h1, h2]` means the same as `{h1:, h2:}`, and only the latter can take settings.
fn names_to_keys(item: &mut Item) {
    if let Value::List(names) = &item.value
        && names.iter().all(|name| name.as_text().is_some())
    {
        let entry = |name: &Item| {
            (
                name.clone(),
                Item {
                    place: name.place.clone(),
                    value: Value::Empty,
                },
            )
        };
        item.value = Value::Map(names.iter().map(entry).collect());
    }
}

/// Applies `workload.sort.size=1GB`. A number in the path picks a member of a list, from 0.
pub(crate) fn set(root: &mut Item, assignment: &str) -> Result<(), BadInput> {
    let place = Place::named(format!("--set {assignment}"));
    let Some((path, value)) = assignment.split_once('=') else {
        return Err(place.mistake("write KEY=VALUE, as in defaults.link.rate=10Mbit"));
    };
    if path.trim().eq_ignore_ascii_case("extends") {
        return Err(place.mistake("extends cannot be set; write it in a file"));
    }
    put(root, path, parse_fragment(&place, value)?, &place)
}

/// Lays `value` over what is at `path`, which was written at `place`.
pub(crate) fn put(root: &mut Item, path: &str, value: Item, place: &Place) -> Result<(), BadInput> {
    // The dots of a range are part of its key.
    let path = path.replace("..", "\0");
    let keys: Vec<_> = path
        .split('.')
        .map(|key| key.trim().replace('\0', ".."))
        .collect();
    if keys.len() > super::limits::NESTING {
        return Err(place.mistake("the key is nested too deeply"));
    }
    let mut item = root;
    for (depth, key) in keys.iter().enumerate() {
        // Only the long form of a link can take settings.
        if depth == 2
            && keys[0].eq_ignore_ascii_case("links")
            && key.parse::<usize>().is_err()
            && matches!(item.value, Value::List(_))
        {
            item.value = Value::Map(vec![(Item::text(place, "ends"), item.clone())]);
        }
        item = descend(item, key, place)?;
    }
    merge(item, value);
    Ok(())
}

fn descend<'a>(item: &'a mut Item, key: &str, place: &Place) -> Result<&'a mut Item, BadInput> {
    let position = key.parse::<usize>().ok();
    if position.is_none() {
        names_to_keys(item);
    }
    if matches!(item.value, Value::Empty | Value::Text(_)) {
        item.value = Value::Map(Vec::new());
    }
    match &mut item.value {
        Value::Map(entries) => {
            let at = entries
                .iter()
                .position(|(name, _)| name.is_key(key))
                .unwrap_or_else(|| {
                    entries.push((
                        Item::text(place, key),
                        Item {
                            place: place.clone(),
                            value: Value::Empty,
                        },
                    ));
                    entries.len() - 1
                });
            Ok(&mut entries[at].1)
        }
        Value::List(members) if position.is_some_and(|at| at < members.len()) => {
            Ok(&mut members[position.unwrap_or(0)])
        }
        _ => Err(place.mistake(&format!(
            "{key:?} is not a position in this list; they count from 0"
        ))),
    }
}
