//! Sorts nodes into rows: hosts at the bottom, each switch as high as it is far from a host.

use std::collections::HashMap;

use testbed_workloads::Cluster;

use crate::{Lab, Node};

pub fn neighbours<Time>(lab: &Lab<Time>) -> HashMap<Node, Vec<Node>> {
    let mut neighbours: HashMap<_, Vec<_>> = lab.nodes().map(|node| (node, Vec::new())).collect();
    for [a, b] in lab.links.iter().map(|link| link.ends) {
        neighbours.entry(a).or_default().push(b);
        neighbours.entry(b).or_default().push(a);
    }
    neighbours
}

/// From the bottom up, and in each row from left to right.
pub fn arrange<Time>(lab: &Lab<Time>) -> Vec<Vec<Node>> {
    let neighbours = neighbours(lab);
    let mut hosts: Vec<_> = lab.host_ids().map(Node::Host).collect();
    // Hosts of one switch stand together.
    hosts.sort_by_key(|host| neighbours[host].first().copied());
    let mut unplaced: HashMap<_, _> = lab
        .nodes()
        .map(|node| (node, matches!(node, Node::Switch(_))))
        .collect();
    let mut tiers = vec![hosts];
    while let Some(below) = tiers.last().filter(|below| !below.is_empty()) {
        let reached = below.iter().flat_map(|node| &neighbours[node]).copied();
        let next = reached
            .filter(|node| unplaced.insert(*node, false) == Some(true))
            .collect();
        tiers.push(next);
    }
    // Switches that no host can reach go on top.
    tiers.push(lab.nodes().filter(|node| unplaced[node]).collect());
    tiers.retain(|tier| !tier.is_empty());
    tiers
}

pub fn heights(tiers: &[Vec<Node>]) -> HashMap<Node, usize> {
    tiers
        .iter()
        .enumerate()
        .flat_map(|(height, tier)| tier.iter().map(move |&node| (node, height)))
        .collect()
}

/// For each tier from the hosts upwards, the parts that the lab falls into without the tiers above it:
/// single hosts, then racks, then pods. Each node of a part has that part's number.
pub fn parts<Time>(lab: &Lab<Time>) -> impl Iterator<Item = HashMap<Node, usize>> {
    let (neighbours, tiers) = (neighbours(lab), arrange(lab));
    let heights = heights(&tiers);
    (0..tiers.len()).map(move |top| {
        let mut parts = HashMap::new();
        for host in lab.host_ids() {
            let mut reached = vec![Node::Host(host)];
            while let Some(node) = reached.pop() {
                if heights[&node] <= top && !parts.contains_key(&node) {
                    parts.insert(node, host.0);
                    reached.extend(neighbours[&node].iter().filter(|_| top > 0));
                }
            }
        }
        parts
    })
}

pub fn cluster<Time>(lab: &Lab<Time>) -> Cluster {
    let of_hosts = |parts: HashMap<_, _>| {
        lab.host_ids()
            .map(|host| parts[&Node::Host(host)])
            .collect()
    };
    let mut levels = parts(lab).skip(1).map(of_hosts);
    let [racks, pods] = [(); 2].map(|()| levels.next().unwrap_or(vec![0; lab.hosts.len()]));
    Cluster { racks, pods }
}
