//! A YAML document as a tree of text, in which every value knows its place.
//!
//! The reader walks this tree. Derived deserialisers would stop at the first mistake, and would
//! lose places wherever a value has two forms.

use std::fmt;

use crate::problems::Place;

/// A value, and where it was written.
#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub place: Place,
    pub value: Value<Item>,
}

#[derive(Clone, Debug)]
pub(crate) enum Value<Child> {
    Empty,
    /// Any scalar, numbers and booleans too.
    Text(String),
    List(Vec<Child>),
    /// Keys and their values, in the order of the file. A key may be repeated.
    Map(Vec<(Child, Child)>),
}

impl Item {
    pub fn empty(place: &Place) -> Self {
        Self {
            place: place.clone(),
            value: Value::Empty,
        }
    }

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

    /// Whether this is the text `name`, in upper or lower case.
    pub fn is_key(&self, name: &str) -> bool {
        self.as_text()
            .is_some_and(|text| text.eq_ignore_ascii_case(name))
    }

    /// The value of a map's key, unless it is left empty.
    pub fn get(&self, key: &str) -> Option<&Item> {
        self.mention(key)?.filled()
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Item> {
        let Value::Map(entries) = &mut self.value else {
            return None;
        };
        let (_, value) = entries.iter_mut().find(|(name, _)| name.is_key(key))?;
        Some(value)
    }

    /// This item, unless it is empty.
    pub fn filled(&self) -> Option<&Item> {
        match self.value {
            Value::Empty => None,
            _ => Some(self),
        }
    }

    /// The value of a map's key, even an empty one.
    pub fn mention(&self, key: &str) -> Option<&Item> {
        let Value::Map(entries) = &self.value else {
            return None;
        };
        let (_, value) = entries.iter().find(|(name, _)| name.is_key(key))?;
        Some(value)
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

/// Shows the value on one line, for labels.
impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Value::Empty => f.write_str("none"),
            Value::Text(text) => f.write_str(&text.trim().replace(is_unprintable, " ")),
            Value::List(members) => {
                let members: Vec<String> = members.iter().map(Self::to_string).collect();
                write!(f, "[{}]", members.join(", "))
            }
            Value::Map(entries) => {
                let entries: Vec<String> = entries
                    .iter()
                    .map(|(key, value)| format!("{key}: {value}"))
                    .collect();
                write!(f, "{{{}}}", entries.join(", "))
            }
        }
    }
}

/// Labels end up in XML, which does not allow U+FFFE and U+FFFF.
fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}')
}
