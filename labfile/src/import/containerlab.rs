//! The graph of a containerlab topology file.

use std::collections::HashMap;

use super::{Edge, Graph, Vertex, some_of};
use crate::BadInput;
use crate::document::{self, Item, Value};

/// A node takes its kind from itself, its group or the defaults, in that order.
fn kind_of<'a>(node: &'a Item, topology: &'a Item) -> Option<&'a str> {
    let group = node
        .get("group")
        .and_then(Item::as_text)
        .and_then(|group| topology.get("groups")?.get(group));
    [Some(node), group, topology.get("defaults")]
        .into_iter()
        .flatten()
        .find_map(|settings| settings.get("kind")?.as_text())
}

/// `leaf1:e1-1`, or `{node: leaf1, interface: e1-1}`.
fn node_of(endpoint: &Item) -> Option<&str> {
    Some(
        endpoint
            .get("node")
            .unwrap_or(endpoint)
            .as_text()?
            .split(':')
            .next()?
            .trim(),
    )
}

pub(super) fn read(origin: &str, text: &str) -> Result<Graph, BadInput> {
    const OUTSIDE: [&str; 3] = ["host", "mgmt-net", "macvlan"];
    let root = document::parse(origin.into(), text)?;
    let found = root
        .get("topology")
        .and_then(|topology| Some((topology, &topology.get("nodes")?.value)));
    let Some((topology, Value::Map(nodes))) = found else {
        return Err(root
            .place
            .mistake("expected GraphML, or a containerlab file with topology.nodes"));
    };
    let mut graph = Graph {
        name: root.get("name").and_then(Item::as_text).map(Into::into),
        ..Graph::default()
    };
    let mut numbers = HashMap::new();
    for (name, _) in nodes {
        let label = name
            .as_text()
            .filter(|&label| numbers.insert(label, graph.vertices.len()).is_none());
        let label = label.ok_or_else(|| name.place.mistake("each node needs a name of its own"))?;
        graph.vertices.push(Vertex {
            label: label.into(),
            is_host: false,
        });
    }
    let (mut link_counts, mut outward) = (vec![0; nodes.len()], 0);
    for link in topology.get("links").map_or(&[][..], Item::members) {
        let end = |endpoint: &Item| match node_of(endpoint).map(|name| (name, numbers.get(name))) {
            Some((_, Some(&number))) => Ok(Some(number)),
            Some((name, None)) if OUTSIDE.contains(&name) => Ok(None),
            _ => Err(endpoint
                .place
                .mistake("this endpoint names none of the file's nodes")),
        };
        match link.get("endpoints").map(Item::members) {
            Some([a, b]) => match end(a)?.zip(end(b)?) {
                Some((a, b)) => {
                    [a, b].into_iter().for_each(|end| link_counts[end] += 1);
                    graph.edges.push(Edge {
                        ends: [a, b],
                        rate: None,
                        delay: None,
                    });
                }
                None => outward += 1,
            },
            None if link.get("endpoint").is_some() => outward += 1,
            _ => return Err(link.place.mistake("a link needs two endpoints")),
        }
    }
    for ((vertex, (_, settings)), links) in graph.vertices.iter_mut().zip(nodes).zip(link_counts) {
        vertex.is_host = links == 1
            && kind_of(settings, topology).is_none_or(|kind| kind.eq_ignore_ascii_case("linux"));
    }
    let switches = some_of(
        graph
            .vertices
            .iter()
            .filter(|vertex| !vertex.is_host)
            .map(|vertex| &*vertex.label),
    );
    graph.notes.extend((!switches.is_empty()).then(|| {
        format!("Linux nodes with one link are hosts, and these are OpenFlow switches: {switches}")
    }));
    graph.notes.push(
        "images, configurations, commands and addresses are left out, and links have no limit"
            .into(),
    );
    graph.notes.extend(
        (outward > 0).then(|| format!("links that lead out of the lab are left out: {outward}")),
    );
    Ok(graph)
}
