//! Which hosts a lab has lost to failures since it was built.

use std::collections::{BTreeSet, HashMap, HashSet};

use testbed_labfile::{Link, Node, RealLab};
use testbed_units::HostId;
use testbed_workloads::Reach;

pub fn carries_packets(link: &Link) -> bool {
    link.is_up() && link.shapes.iter().all(|shape| shape.loss.0 < 1.0)
}

/// The hosts that are outside the part of the network that has the most, if only the `links` that
/// are `usable` count.
fn isolated_hosts(lab: &RealLab, links: &[Link], usable: fn(&Link) -> bool) -> BTreeSet<HostId> {
    let mut neighbours: HashMap<Node, Vec<Node>> = HashMap::new();
    for link in links.iter().filter(|link| usable(link)) {
        let [a, b] = link.ends;
        neighbours.entry(a).or_default().push(b);
        neighbours.entry(b).or_default().push(a);
    }
    let mut others = BTreeSet::from_iter(lab.host_ids());
    // A host without any link must not win a tie against one that has only lost its peers.
    others.retain(|&host| neighbours.contains_key(&Node::Host(host)));
    let mut largest = BTreeSet::new();
    while let Some(first) = others.first().copied() {
        let mut reached = HashSet::from([Node::Host(first)]);
        let mut waiting = vec![Node::Host(first)];
        while let Some(node) = waiting.pop() {
            let next = neighbours.get(&node).into_iter().flatten();
            waiting.extend(next.filter(|&&next| reached.insert(next)));
        }
        let is_reached = |host: &HostId| reached.contains(&Node::Host(*host));
        let part = BTreeSet::from_iter(others.extract_if(.., is_reached));
        if part.len() > largest.len() {
            largest = part;
        }
    }
    lab.host_ids()
        .filter(|host| !largest.contains(host))
        .collect()
}

/// The hosts that the `built` lab had in its largest part, and that `links` now cut off.
pub fn cut_off_hosts(built: &RealLab, links: &[Link]) -> BTreeSet<HostId> {
    let from_the_start = isolated_hosts(built, &built.links, carries_packets);
    &isolated_hosts(built, links, carries_packets) - &from_the_start
}

/// How each host stands to a job tracker. In a partition, the tracker is with the group that has
/// the most hosts up, or the first of those.
pub fn reach_of_hosts(
    built: &RealLab,
    links: &[Link],
    crashed: &[HostId],
    partition: &[Vec<HostId>],
) -> Vec<Reach> {
    let mut reach = vec![Reach::Reachable; built.hosts.len()];
    for host in cut_off_hosts(built, links) {
        reach[host.0] = Reach::WithoutLink;
    }
    let has_both_ends: fn(&Link) -> bool = |link| link.stopped == [false; 2];
    let from_the_start = isolated_hosts(built, &built.links, has_both_ends);
    for host in &isolated_hosts(built, links, has_both_ends) - &from_the_start {
        reach[host.0] = Reach::Separated;
    }
    let hosts_up = |group: &&Vec<HostId>| group.iter().filter(|it| !crashed.contains(it)).count();
    let largest = partition.iter().rev().max_by_key(hosts_up);
    for group in partition.iter().filter(|&group| Some(group) != largest) {
        for host in group {
            reach[host.0] = Reach::Separated;
        }
    }
    for host in crashed {
        reach[host.0] = Reach::Crashed;
    }
    reach
}
