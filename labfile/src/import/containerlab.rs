//! Reads the graph of a containerlab topology file.

use std::collections::HashMap;

use super::graph::{Graph, VertexKind, quote_some};
use crate::document::{Item, Value};
use crate::{BadInput, yaml};

/// Containerlab has these names for endpoints that are outside the lab.
const OUTSIDE: [&str; 3] = ["host", "mgmt-net", "macvlan"];

/// The position of each node's vertex, by the node's name.
type Positions<'a> = HashMap<&'a str, usize>;

pub(super) fn read(origin: &str, text: &str) -> Result<Graph, BadInput> {
    let root = yaml::parse(origin.into(), text)?;
    let wrong_format = || {
        let message = "expected GraphML, or a containerlab file with topology.nodes";
        root.place.mistake(message)
    };
    let topology = root.get("topology").ok_or_else(wrong_format)?;
    let nodes = topology.get("nodes").ok_or_else(wrong_format)?;
    let Value::Map(nodes) = &nodes.value else {
        return Err(wrong_format());
    };

    let mut graph = Graph {
        name: root.get("name").and_then(Item::as_text).map(String::from),
        ..Graph::default()
    };
    let positions = add_nodes(&mut graph, nodes)?;
    let mut outward_links = 0;
    if let Some(links) = topology.get("links") {
        for link in links.members() {
            match ends_of(link, &positions)? {
                Some(ends) => graph.add_unshaped_edge(ends),
                None => outward_links += 1,
            }
        }
    }
    mark_hosts(&mut graph, nodes, topology);
    add_notes(&mut graph, outward_links);
    Ok(graph)
}

/// Adds each node as a switch. Which of them are hosts depends on their links.
fn add_nodes<'a>(graph: &mut Graph, nodes: &'a [(Item, Item)]) -> Result<Positions<'a>, BadInput> {
    let mut positions = Positions::new();
    for (key, _) in nodes {
        let Some(name) = key.as_text().filter(|name| !positions.contains_key(name)) else {
            return Err(key.place.mistake("each node needs a name of its own"));
        };
        let position = graph.add_vertex(name.into(), VertexKind::Switch);
        positions.insert(name, position);
    }
    Ok(positions)
}

/// The two vertices that a link joins, or `None` if it leads out of the lab.
fn ends_of(link: &Item, positions: &Positions) -> Result<Option<[usize; 2]>, BadInput> {
    let endpoints = link.get("endpoints");
    if endpoints.is_none() && link.get("endpoint").is_some() {
        return Ok(None);
    }
    let Some([a, b]) = endpoints.map(Item::members) else {
        return Err(link.place.mistake("a link needs two endpoints"));
    };
    match (vertex_of(a, positions)?, vertex_of(b, positions)?) {
        (Some(a), Some(b)) => Ok(Some([a, b])),
        _ => Ok(None),
    }
}

/// The vertex that an endpoint belongs to, or `None` if it is outside the lab.
fn vertex_of(endpoint: &Item, positions: &Positions) -> Result<Option<usize>, BadInput> {
    if let Some(name) = node_name_of(endpoint) {
        if let Some(&position) = positions.get(name) {
            return Ok(Some(position));
        }
        if OUTSIDE.contains(&name) {
            return Ok(None);
        }
    }
    let message = "this endpoint names none of the file's nodes";
    Err(endpoint.place.mistake(message))
}

/// An endpoint is written `leaf1:e1-1`, or `{node: leaf1, interface: e1-1}`.
fn node_name_of(endpoint: &Item) -> Option<&str> {
    let text = endpoint.get("node").unwrap_or(endpoint).as_text()?;
    let name = text.split(':').next()?;
    Some(name.trim())
}

/// Makes a host of each Linux node that has exactly one link.
fn mark_hosts(graph: &mut Graph, nodes: &[(Item, Item)], topology: &Item) {
    let mut link_counts = vec![0; nodes.len()];
    for end in graph.edges.iter().flat_map(|edge| edge.ends) {
        link_counts[end] += 1;
    }
    for (position, (_, settings)) in nodes.iter().enumerate() {
        if link_counts[position] == 1 && is_linux(settings, topology) {
            graph.vertices[position].kind = VertexKind::Host;
        }
    }
}

/// A node takes its kind from itself, its group or the defaults, in that order. One without any
/// kind counts as Linux.
fn is_linux(node: &Item, topology: &Item) -> bool {
    let layers = [
        Some(node),
        group_of(node, topology),
        topology.get("defaults"),
    ];
    let kind = layers
        .into_iter()
        .flatten()
        .find_map(|settings| settings.get("kind")?.as_text());
    kind.is_none_or(|kind| kind.eq_ignore_ascii_case("linux"))
}

/// A node that names no group is in that of the defaults.
fn group_of<'a>(node: &Item, topology: &'a Item) -> Option<&'a Item> {
    let default_group = || topology.get("defaults")?.get("group");
    let name = node.get("group").or_else(default_group)?.as_text()?;
    topology.get("groups")?.get(name)
}

fn add_notes(graph: &mut Graph, outward_links: usize) {
    let switches = graph.names_of(&[VertexKind::Switch]);
    if !switches.is_empty() {
        let switches = quote_some(&switches);
        graph.note(format!(
            "Linux nodes with one link are hosts, and these are OpenFlow switches: {switches}"
        ));
    }
    graph.note(
        "images, configurations, commands and addresses are left out, and links have no limit",
    );
    if outward_links > 0 {
        graph.note(format!(
            "links that lead out of the lab are left out: {outward_links}"
        ));
    }
}
