//! A lab as text for other programs to draw: Graphviz and Mermaid.

use testbed_labfile::{Lab, Node, tiers};

use super::labels::{Labels, describe};

pub fn dot<Time>(lab: &Lab<Time>) -> String {
    let labels = Labels::of(lab);
    let mut text = format!("graph \"{}\" {{\n", lab.name);
    text += &format!("  label=\"{}\"\n", labels.caption);
    text += "  rankdir=BT\n";

    let tiers = tiers::arrange(lab);
    for tier in &tiers {
        text += "  { rank=same;";
        for &node in tier {
            let shape = match node {
                Node::Host(_) => "ellipse",
                Node::Switch(_) => "box",
            };
            text += &format!(" \"{}\" [shape={shape}];", lab.name_of(node));
        }
        text += " }\n";
    }

    let heights = tiers::heights(&tiers);
    for link in &lab.links {
        // Graphviz ranks nodes by the order of an edge's ends, so the lower end goes first. The
        // shapes turn with the ends, because a label describes the link from its first end.
        let mut upward = *link;
        if heights[&link.ends[0]] > heights[&link.ends[1]] {
            upward.ends.reverse();
            upward.shapes.reverse();
        }
        let [lower, upper] = upward.ends;
        text += &format!("  \"{}\" -- \"{}\"", lab.name_of(lower), lab.name_of(upper));
        if labels.for_link(link).is_some() {
            let style = if link.is_up() { "" } else { ", style=dashed" };
            text += &format!(" [label=\"{}\"{style}]", describe(&upward));
        }
        text += "\n";
    }
    text + "}\n"
}

pub fn mermaid<Time>(lab: &Lab<Time>) -> String {
    let labels = Labels::of(lab);
    let mut text = format!("---\ntitle: \"{}\"\n---\nflowchart BT\n", labels.caption);
    for node in lab.nodes() {
        let id = mermaid_id(node);
        let name = lab.name_of(node);
        text += &match node {
            Node::Host(_) => format!("  {id}([\"{name}\"])\n"),
            Node::Switch(_) => format!("  {id}[\"{name}\"]\n"),
        };
    }
    for link in &lab.links {
        let [from, to] = link.ends.map(mermaid_id);
        let line = if link.is_up() { "---" } else { "-.-" };
        text += &match labels.for_link(link) {
            Some(label) => format!("  {from} {line}|\"{label}\"| {to}\n"),
            None => format!("  {from} {line} {to}\n"),
        };
    }
    text
}

/// Mermaid has keywords, such as `end`, so a node's name is only ever its label.
fn mermaid_id(node: Node) -> String {
    match node {
        Node::Host(host) => format!("h{}", host.0 + 1),
        Node::Switch(switch) => format!("s{}", switch.0 + 1),
    }
}
