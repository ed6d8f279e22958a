//! Pictures of a lab. Names need no escaping in any of the formats: `names::check` keeps them plain.

mod svg;

use std::collections::BTreeMap;

use testbed_labfile::{Lab, Link, Node, tiers};

pub use svg::{LOAD_COLOURS, load_level, spread, svg};

/// The settings that most links have go in the caption. Only the others are labelled.
struct Labels {
    usual: String,
    caption: String,
}

impl Labels {
    fn of<Time>(lab: &Lab<Time>) -> Self {
        let mut counts = BTreeMap::new();
        lab.links
            .iter()
            .for_each(|link| *counts.entry(link.summary()).or_insert(0) += 1);
        let which = if counts.len() > 1 {
            "unlabelled"
        } else {
            "all"
        };
        let usual = counts
            .into_iter()
            .max_by_key(|&(_, count)| count)
            .map(|(summary, _)| summary);
        let links = usual
            .as_ref()
            .map(|usual| format!(" ({which} links: {usual})"));
        Self {
            caption: lab.name.clone() + &links.unwrap_or_default(),
            usual: usual.unwrap_or_default(),
        }
    }

    fn for_link(&self, link: &Link) -> Option<String> {
        if link.is_up() {
            Some(link.summary()).filter(|summary| *summary != self.usual)
        } else {
            Some("down".into())
        }
    }
}

pub fn dot<Time>(lab: &Lab<Time>) -> String {
    let labels = Labels::of(lab);
    let mut text = format!(
        "graph \"{}\" {{\n  label=\"{}\"\n  rankdir=BT\n",
        lab.name, labels.caption
    );
    let tiers = tiers::arrange(lab);
    for tier in &tiers {
        let shape = |node| {
            if matches!(node, Node::Host(_)) {
                "ellipse"
            } else {
                "box"
            }
        };
        let nodes: String = tier
            .iter()
            .map(|&node| format!(" \"{}\" [shape={}];", lab.name_of(node), shape(node)))
            .collect();
        text += &format!("  {{ rank=same;{nodes} }}\n");
    }
    let heights = tiers::heights(&tiers);
    for link in &lab.links {
        let style = if link.is_up() { "" } else { ", style=dashed" };
        // Graphviz ranks by the order of an edge's ends, and a label speaks from the link's first.
        let (mut ends, mut turned) = (link.ends, *link);
        if heights[&ends[0]] > heights[&ends[1]] {
            ends.reverse();
            turned.shapes.reverse();
        }
        let label = labels
            .for_link(link)
            .and(labels.for_link(&turned).or(Some(turned.summary())));
        let attributes = label
            .map(|label| format!(" [label=\"{label}\"{style}]"))
            .unwrap_or_default();
        text += &format!(
            "  \"{}\" -- \"{}\"{attributes}\n",
            lab.name_of(ends[0]),
            lab.name_of(ends[1])
        );
    }
    text + "}\n"
}

pub fn mermaid<Time>(lab: &Lab<Time>) -> String {
    // Mermaid has keywords, such as `end`, so names are only ever labels.
    let id = |node| match node {
        Node::Host(host) => format!("h{}", host.0 + 1),
        Node::Switch(switch) => format!("s{}", switch.0 + 1),
    };
    let labels = Labels::of(lab);
    let mut text = format!("---\ntitle: \"{}\"\n---\nflowchart BT\n", labels.caption);
    for node in lab.nodes() {
        let (open, close) = if matches!(node, Node::Host(_)) {
            ("([", "])")
        } else {
            ("[", "]")
        };
        text += &format!("  {}{open}\"{}\"{close}\n", id(node), lab.name_of(node));
    }
    for link in &lab.links {
        let line = if link.is_up() { "---" } else { "-.-" };
        let label = labels
            .for_link(link)
            .map(|label| format!("|\"{label}\"|"))
            .unwrap_or_default();
        text += &format!(
            "  {} {line}{label} {}\n",
            id(link.ends[0]),
            id(link.ends[1])
        );
    }
    text
}
