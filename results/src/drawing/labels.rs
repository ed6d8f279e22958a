//! The words in a picture of a lab: its caption, and the labels of its links.

use std::collections::BTreeMap;

use testbed_labfile::{Lab, Link};

/// The settings that most links have go in the caption. Only the other links are labelled.
pub(super) struct Labels {
    usual_settings: String,
    pub caption: String,
}

impl Labels {
    pub fn of<Time>(lab: &Lab<Time>) -> Self {
        let mut counts = BTreeMap::new();
        for link in &lab.links {
            *counts.entry(link.summary()).or_insert(0) += 1;
        }
        let which = if counts.len() > 1 {
            "unlabelled"
        } else {
            "all"
        };
        match counts.into_iter().max_by_key(|&(_, count)| count) {
            Some((usual_settings, _)) => Self {
                caption: format!("{} ({which} links: {usual_settings})", lab.name),
                usual_settings,
            },
            None => Self {
                caption: lab.name.clone(),
                usual_settings: String::new(),
            },
        }
    }

    /// The label of `link`, unless the caption says all there is to say about it.
    pub fn for_link(&self, link: &Link) -> Option<String> {
        let label = describe(link);
        if link.is_up() && label == self.usual_settings {
            return None;
        }
        Some(label)
    }
}

/// A link's settings as seen from its first end, or that it is down.
pub(super) fn describe(link: &Link) -> String {
    if link.is_up() {
        link.summary()
    } else {
        "down".into()
    }
}
