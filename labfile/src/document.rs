//! YAML as a tree of text in which every value knows its place. Derived deserialisers would stop at
//! the first mistake, and lose places wherever a value has two forms.

use std::fmt;
use std::rc::Rc;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{DuplicateKeyPolicy, Location, Spanned};

use crate::problems::{Place, Source};
use crate::{BadInput, limits};

#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub place: Place,
    pub value: Value<Item>,
}

#[derive(Clone, Debug)]
pub(crate) enum Value<T> {
    Empty,
    Text(String),
    List(Vec<T>),
    Map(Vec<(T, T)>),
}

impl Item {
    pub fn text(place: &Place, text: &str) -> Self {
        Self {
            place: place.clone(),
            value: Value::Text(text.into()),
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) => Some(text.trim()),
            _ => None,
        }
    }

    pub fn is_key(&self, name: &str) -> bool {
        self.as_text()
            .is_some_and(|text| text.eq_ignore_ascii_case(name))
    }

    /// The value of a map's key, unless it is left empty.
    pub fn get(&self, key: &str) -> Option<&Item> {
        self.mention(key)?.filled()
    }

    pub fn filled(&self) -> Option<&Item> {
        (!matches!(self.value, Value::Empty)).then_some(self)
    }

    /// The value of a map's key, even an empty one.
    pub fn mention(&self, key: &str) -> Option<&Item> {
        let Value::Map(entries) = &self.value else {
            return None;
        };
        entries
            .iter()
            .find(|(name, _)| name.is_key(key))
            .map(|(_, value)| value)
    }

    /// The members of a list. A lone value counts as a list of one.
    pub fn members(&self) -> &[Item] {
        match &self.value {
            Value::Empty => &[],
            Value::List(members) => members,
            _ => std::slice::from_ref(self),
        }
    }
}

pub(crate) fn parse(name: String, text: &str) -> Result<Item, BadInput> {
    parse_up_to(limits::VALUES, name, text)
}

/// A saved lab spells out what ranges, generators and defaults stood for.
pub(crate) fn parse_saved(name: String, text: &str) -> Result<Item, BadInput> {
    parse_up_to(4 * limits::VALUES, name, text)
}

fn parse_up_to(values: usize, name: String, text: &str) -> Result<Item, BadInput> {
    let source = Rc::new(Source {
        name,
        text: text.trim_start_matches('\u{feff}').into(),
    });
    let place_of = |at: Location| Place {
        source: source.clone(),
        line: at.line() as usize,
        column: at.column() as usize,
    };
    match serde_saphyr::from_str_with_options(&source.text, options(values)) {
        Ok(root) => Ok(locate(root, &place_of)),
        Err(error) => {
            let place = place_of(error.location().unwrap_or(Location::UNKNOWN));
            // Text pasted from a web page often has these, and they look like any space.
            let line = source
                .text
                .lines()
                .nth(place.line.saturating_sub(1))
                .unwrap_or_default();
            let hint = if line.contains('\u{a0}') {
                "; this line has a no-break space, so retype its spaces"
            } else {
                ""
            };
            Err(place.mistake(&(explain(&error) + hint)))
        }
    }
}

/// A value from the command line, all of which stands at `place`.
pub(crate) fn parse_fragment(place: &Place, text: &str) -> Result<Item, BadInput> {
    let root = serde_saphyr::from_str_with_options(text, options(limits::VALUES));
    Ok(locate(
        root.map_err(|error| place.mistake(&explain(&error)))?,
        &|_| place.clone(),
    ))
}

fn options(values: usize) -> serde_saphyr::Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_depth: limits::NESTING, max_events: 4 * values, max_nodes: values, max_aliases: limits::VALUES, enforce_alias_anchor_ratio: false },
        // Passes repeats through, to be reported along with all other mistakes.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
    }
}

fn explain(error: &serde_saphyr::Error) -> String {
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    format!(
        "cannot read this YAML: {}",
        message.split(" at line ").next().unwrap_or_default()
    )
}

fn locate(raw: Spanned<Raw>, place_of: &impl Fn(Location) -> Place) -> Item {
    let inner = |raw| locate(raw, place_of);
    let value = match raw.value.0 {
        Value::Empty => Value::Empty,
        Value::Text(text) => Value::Text(text),
        Value::List(members) => Value::List(members.into_iter().map(inner).collect()),
        Value::Map(entries) => Value::Map(
            entries
                .into_iter()
                .map(|(k, v)| (inner(k), inner(v)))
                .collect(),
        ),
    };
    Item {
        place: place_of(raw.defined),
        value,
    }
}

struct Raw(Value<Spanned<Raw>>);

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue).map(Self)
    }
}

struct AnyValue;

macro_rules! as_text {
    ($($method:ident: $type:ty),*) => {
        $(fn $method<E>(self, value: $type) -> Result<Self::Value, E> {
            Ok(Value::Text(value.to_string()))
        })*
    };
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value<Spanned<Raw>>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text, a list or a map")
    }

    as_text!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Value::Empty)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Value::Map)
    }
}

/// The value on one line, for labels.
impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |parts: Vec<String>| parts.join(", ");
        match &self.value {
            Value::Empty => f.write_str("none"),
            Value::Text(text) => f.write_str(&text.trim().replace(
                |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'),
                " ",
            )),
            Value::List(members) => {
                write!(
                    f,
                    "[{}]",
                    joined(members.iter().map(Self::to_string).collect())
                )
            }
            Value::Map(entries) => {
                write!(
                    f,
                    "{{{}}}",
                    joined(
                        entries
                            .iter()
                            .map(|(key, value)| format!("{key}: {value}"))
                            .collect()
                    )
                )
            }
        }
    }
}
