//! What flows meet in a lab's network: their receivers' links, and the wires of their paths.

use std::collections::{HashMap, VecDeque};

use testbed_units::{Bytes, HostId, Rate, TCP_IP_HEADERS};
use testbed_workloads::flows::alone::Wire;
use testbed_workloads::flows::{Flows, Receivers};

use crate::{Lab, LinkId, Node};

impl<Time> Lab<Time> {
    /// The link on which a host has its first address, and the far end of it.
    pub fn wire_into(&self, host: HostId) -> Option<(LinkId, usize)> {
        let (link, end) = self.links_of(Node::Host(host)).next()?;
        Some((link, 1 - end))
    }

    pub fn rate_into(&self, host: HostId) -> Option<Rate> {
        let (link, end) = self.wire_into(host)?;
        self.links[link.0].shapes[end].rate
    }

    /// The reader has made sure that each receiver's link has a rate.
    pub fn receivers_of(&self, flows: &Flows) -> Receivers {
        let wires = flows.to.iter().filter_map(|&host| self.wire_into(host));
        let shapes = Vec::from_iter(wires.map(|(link, end)| self.links[link.0].shapes[end]));
        let mtu = shapes.iter().map(|shape| shape.mtu).min().unwrap_or(1500);
        Receivers {
            rates: shapes.iter().filter_map(|shape| shape.rate).collect(),
            payload: Bytes(mtu.into()).saturating_sub(TCP_IP_HEADERS),
        }
    }

    /// Each of the links that lead away from `source`, there and back.
    pub fn wires_along(&self, source: HostId, links: &[LinkId]) -> Vec<[Wire; 2]> {
        let mut at = Node::Host(source);
        let mut wires = Vec::new();
        for link in links.iter().map(|id| &self.links[id.0]) {
            let near = link.end_of(at).unwrap_or_default();
            at = link.ends[1 - near];
            wires.push([near, 1 - near].map(|end| Wire {
                rate: link.shapes[end].rate,
                delay: link.shapes[end].delay,
            }));
        }
        wires
    }
}

/// Of the shortest paths from one host to each node, the one whose slowest link is quickest.
pub struct BestPaths {
    arrivals: HashMap<Node, Arrival>,
}

#[derive(Clone, Copy)]
struct Arrival {
    hops: usize,
    bits_per_second: u64,
    /// The last link, and the node before it.
    over: Option<(LinkId, Node)>,
}

impl BestPaths {
    pub fn from_host(lab: &Lab, source: HostId) -> Self {
        let mut links_of: HashMap<Node, Vec<(LinkId, usize)>> = HashMap::new();
        for (id, link) in lab.link_ids().zip(&lab.links) {
            for (end, &node) in link.ends.iter().enumerate() {
                links_of.entry(node).or_default().push((id, end));
            }
        }
        let start = Arrival {
            hops: 0,
            bits_per_second: u64::MAX,
            over: None,
        };
        let mut arrivals = HashMap::from([(Node::Host(source), start)]);
        let mut waiting = VecDeque::from([Node::Host(source)]);
        while let Some(node) = waiting.pop_front() {
            let so_far = arrivals[&node];
            for &(id, end) in links_of.get(&node).into_iter().flatten() {
                let link = &lab.links[id.0];
                let rate = link.shapes[end]
                    .rate
                    .map_or(u64::MAX, Rate::bits_per_second);
                let arrival = Arrival {
                    hops: so_far.hops + 1,
                    bits_per_second: so_far.bits_per_second.min(rate),
                    over: Some((id, node)),
                };
                let next = link.ends[1 - end];
                let forwards = !matches!(next, Node::Host(host) if !lab.hosts[host.0].is_router);
                if forwards && !arrivals.contains_key(&next) {
                    waiting.push_back(next);
                }
                let known = arrivals.entry(next).or_insert(arrival);
                if known.hops == arrival.hops && known.bits_per_second < arrival.bits_per_second {
                    *known = arrival;
                }
            }
        }
        Self { arrivals }
    }

    pub fn to(&self, destination: HostId) -> Vec<LinkId> {
        let mut links = Vec::new();
        let mut at = Node::Host(destination);
        while let Some((link, before)) = self.arrivals.get(&at).and_then(|it| it.over) {
            links.push(link);
            at = before;
        }
        links.reverse();
        links
    }
}
