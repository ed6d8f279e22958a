//! The `<data>` of GraphML's elements.
//!
//! A file declares `<key id="d1" for="node" attr.name="Latitude"/>`, and then writes
//! `<data key="d1">` in each node. A key may have a `<default>`, for the nodes that do not.

use std::collections::HashMap;

use roxmltree::Node as Element;

use super::graph::quote;
use crate::BadInput;

pub(super) fn children<'a>(
    parent: Element<'a, 'a>,
    tag: &'static str,
) -> impl Iterator<Item = Element<'a, 'a>> {
    parent
        .children()
        .filter(move |child| child.tag_name().name() == tag)
}

fn filled_text<'a>(element: Element<'a, 'a>) -> Option<&'a str> {
    element.text().map(str::trim).filter(|it| !it.is_empty())
}

/// The keys of one file.
pub(super) struct Keys<'a> {
    origin: &'a str,
    /// The lower-case name of each key, by its id.
    names: HashMap<&'a str, String>,
    /// By the kind of element that they are for, and then by the key's name.
    defaults: HashMap<&'a str, HashMap<String, &'a str>>,
}

impl<'a> Keys<'a> {
    pub fn of(origin: &'a str, root: Element<'a, 'a>) -> Self {
        let mut names = HashMap::new();
        let mut defaults: HashMap<_, HashMap<_, _>> = HashMap::new();
        for key in children(root, "key") {
            let Some(id) = key.attribute("id") else {
                continue;
            };
            let name = key.attribute("attr.name").unwrap_or(id).to_lowercase();
            if let Some(default) = children(key, "default").find_map(filled_text) {
                let kind = key.attribute("for").unwrap_or("all");
                defaults
                    .entry(kind)
                    .or_default()
                    .insert(name.clone(), default);
            }
            names.insert(id, name);
        }
        Self {
            origin,
            names,
            defaults,
        }
    }

    pub fn mistake(&self, element: Element, message: &str) -> BadInput {
        let position = element.document().text_pos_at(element.range().start);
        BadInput(format!("{}:{position}: {message}", self.origin))
    }

    /// The element's data called `name`. If there are several, the last that is not blank counts.
    pub fn text(&self, element: Element<'a, 'a>, name: &str) -> Option<&'a str> {
        let own = children(element, "data")
            .filter(|data| self.name_of(*data) == Some(name))
            .filter_map(filled_text)
            .last();
        let default_for = |kind| self.defaults.get(kind)?.get(name).copied();
        own.or_else(|| default_for(element.tag_name().name()))
            .or_else(|| default_for("all"))
    }

    fn name_of(&self, data: Element) -> Option<&str> {
        let id = data.attribute("key")?;
        self.names.get(id).map(String::as_str)
    }

    /// The element's data called `name`, which must be a number from `-max` to `max`.
    pub fn number(
        &self,
        element: Element<'a, 'a>,
        name: &str,
        max: f64,
    ) -> Result<Option<f64>, BadInput> {
        let Some(text) = self.text(element, name) else {
            return Ok(None);
        };
        if let Ok(number) = text.parse::<f64>()
            && number.abs() <= max
        {
            return Ok(Some(number));
        }
        let text = quote(text);
        let message = format!("{name} is a number up to {max}, with a decimal point, not {text}");
        Err(self.mistake(element, &message))
    }
}
