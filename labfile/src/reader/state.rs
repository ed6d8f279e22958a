//! What is known while a file is being read, and the ways to read one key or value of it.
//!
//! A mistake does not stop the reading. The method that finds one records it and returns `None`,
//! and its caller carries on as far as it can, so that the user sees all mistakes at once.

use std::collections::HashMap;
use std::rc::Rc;

use testbed_units::quoted;

use super::values::{self, Parsed};
use crate::document::{Item, Value};
use crate::problems::{Place, Problems, Source};
use crate::{Lab, Node, TraceId};

pub(super) struct Reader {
    /// The parts of the lab that have been read so far.
    pub lab: Lab,
    pub problems: Problems,
    /// The hosts and switches, by lower-case name.
    pub nodes: HashMap<String, Declaration>,
    /// Whether some declaration was unusable. An unknown name may then be no further mistake.
    pub nodes_are_incomplete: bool,
    /// This count is limited, since a short range can stand for thousands of names.
    pub names_looked_up: usize,
    /// Saved results may come from anybody, and must not make the root user read other files.
    pub may_read_files: bool,
    /// The section `traces:`.
    pub named_traces: HashMap<String, Rc<Source>>,
    /// The key has the file that names a trace, and that name.
    pub traces_read: HashMap<(String, String), Option<TraceId>>,
}

/// A node, and where it was last declared.
pub(super) struct Declaration {
    pub node: Node,
    pub place: Place,
}

impl Reader {
    pub fn new(lab_name: String) -> Self {
        Self {
            lab: Lab::empty(lab_name),
            problems: Problems::default(),
            nodes: HashMap::new(),
            nodes_are_incomplete: false,
            names_looked_up: 0,
            may_read_files: true,
            named_traces: HashMap::new(),
            traces_read: HashMap::new(),
        }
    }

    /// Like `Result::ok`, but an error is recorded as a mistake at `place`.
    pub fn ok_or_report<T>(&mut self, place: &Place, result: Parsed<T>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(why) => {
                self.problems.add(place, why);
                None
            }
        }
    }

    /// The trimmed text of an item that must be a single value.
    pub fn text<'a>(&mut self, item: &'a Item) -> Option<&'a str> {
        if self.problems.is_full() {
            return None;
        }
        let why = match &item.value {
            Value::Text(text) => return Some(text.trim()),
            Value::Empty => "a value is missing here",
            Value::List(_) => "expected one value here, not a list",
            Value::Map(_) => "expected one value here, not a map",
        };
        self.problems.add(&item.place, why);
        None
    }

    /// Parses an item that must be a single value.
    pub fn value<T>(&mut self, item: &Item, parse: impl FnOnce(&str) -> Parsed<T>) -> Option<T> {
        let text = self.text(item)?;
        self.ok_or_report(&item.place, parse(text))
    }

    /// Parses each of `items`, and leaves out those that have a mistake.
    pub fn each_value<T>(&mut self, items: &[Item], parse: impl Fn(&str) -> Parsed<T>) -> Vec<T> {
        let mut parsed = Vec::new();
        for item in items {
            if let Some(value) = self.value(item, &parse) {
                parsed.push(value);
            }
        }
        parsed
    }

    /// Parses the value of a key that may be left out.
    pub fn field<T>(
        &mut self,
        map: &Item,
        key: &str,
        parse: impl FnOnce(&str) -> Parsed<T>,
    ) -> Option<T> {
        self.value(map.get(key)?, parse)
    }

    /// Parses the value of a key that must be given.
    pub fn required_field<T>(
        &mut self,
        map: &Item,
        key: &str,
        example: &str,
        parse: impl FnOnce(&str) -> Parsed<T>,
    ) -> Option<T> {
        let item = self.required_item(map, key, example)?;
        self.value(item, parse)
    }

    /// The value of a key that must be given. If it is missing, the message suggests `example`.
    pub fn required_item<'a>(
        &mut self,
        map: &'a Item,
        key: &str,
        example: &str,
    ) -> Option<&'a Item> {
        let item = map.get(key);
        if item.is_none() {
            let why = format!("{key} is missing; add \"{key}: {example}\"");
            self.problems.add(&map.place, why);
        }
        item
    }

    /// Reports anything but a map whose keys are `known` and given once. `what` is the messages'
    /// word for such a key.
    pub fn check_keys(&mut self, item: &Item, what: &str, known: &[&str]) {
        let is_empty = match &item.value {
            Value::Empty => true,
            Value::Map(entries) => entries.is_empty(),
            Value::Text(_) | Value::List(_) => false,
        };
        if is_empty {
            return;
        }
        if known.is_empty() {
            self.problems.add(&item.place, "this takes no settings");
            return;
        }
        let Value::Map(entries) = &item.value else {
            let why = format!("expected a map with any of: {}", known.join(", "));
            self.problems.add(&item.place, why);
            return;
        };

        let mut seen = Vec::new();
        for (key, _) in entries {
            let name = self.value(key, |text| {
                values::choice_by(text, what, known, |name| name)
            });
            let Some(name) = name else {
                continue;
            };
            if seen.contains(name) {
                let why = format!("{name} is given twice; keep one", name = quoted(name));
                self.problems.add(&key.place, why);
            } else {
                seen.push(*name);
            }
        }
    }
}
