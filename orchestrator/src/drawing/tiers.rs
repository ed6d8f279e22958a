//! Sorts nodes into rows: hosts at the bottom, each switch as high as it is far from a host.

use std::collections::HashMap;

use crate::topology::{Lab, Node};

pub(super) fn neighbours(lab: &Lab) -> HashMap<Node, Vec<Node>> {
    let mut neighbours: HashMap<_, Vec<_>> = lab.nodes().map(|node| (node, Vec::new())).collect();
    for [a, b] in lab.links.iter().map(|link| link.ends) {
        neighbours.entry(a).or_default().push(b);
        neighbours.entry(b).or_default().push(a);
    }
    neighbours
}

/// From the bottom up, and in each row from left to right.
pub(super) fn arrange(lab: &Lab) -> Vec<Vec<Node>> {
    let neighbours = neighbours(lab);
    let mut hosts: Vec<_> = lab.host_ids().map(Node::Host).collect();
    // Hosts of one switch stand together.
    hosts.sort_by_key(|host| neighbours[host].first().copied());
    let mut unplaced: HashMap<_, _> =
        lab.nodes().map(|node| (node, matches!(node, Node::Switch(_)))).collect();
    let mut tiers = vec![hosts];
    while let Some(below) = tiers.last().filter(|below| !below.is_empty()) {
        let reached = below.iter().flat_map(|node| &neighbours[node]).copied();
        let next = reached.filter(|node| unplaced.insert(*node, false) == Some(true)).collect();
        tiers.push(next);
    }
    // Switches that no host can reach go on top.
    tiers.push(lab.nodes().filter(|node| unplaced[node]).collect());
    tiers.retain(|tier| !tier.is_empty());
    tiers
}

pub(super) fn heights(tiers: &[Vec<Node>]) -> HashMap<Node, usize> {
    tiers
        .iter()
        .enumerate()
        .flat_map(|(height, tier)| tier.iter().map(move |&node| (node, height)))
        .collect()
}
