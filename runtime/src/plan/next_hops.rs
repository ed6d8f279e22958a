//! Shortest ways through a lab's routers, in one version of IP. Each router on a way counts as one
//! step, and switches as none.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::net::IpAddr;

use testbed_labfile::RealLab;
use testbed_units::{Address, HostId};

use super::Plan;

/// How a host sends to a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct NextHop {
    pub interface: usize,
    /// The first router, unless the host is on that segment itself.
    pub via: Option<IpAddr>,
}

/// An interface that has an address.
#[derive(Clone, Copy)]
pub(super) struct Attachment {
    pub interface: usize,
    pub segment: usize,
    pub address: Address,
}

pub(super) struct RoutedNetwork {
    /// For each host.
    pub attachments: Vec<Vec<Attachment>>,
    /// The lowest and the highest of the hosts' first addresses. A subnet with both has them all.
    pub extreme_addresses: [Option<IpAddr>; 2],
    /// The routers on each segment, with their addresses there.
    routers: HashMap<usize, Vec<(HostId, IpAddr)>>,
    /// What routes can lead to, each with its segment. That is a whole subnet if all its addresses
    /// are on one segment, and otherwise each address alone.
    pub destinations: BTreeMap<Address, usize>,
}

impl RoutedNetwork {
    /// The network of the version of IP that `like` has.
    pub fn of(lab: &RealLab, plan: &Plan, like: IpAddr) -> Self {
        let mut attachments = vec![Vec::new(); lab.hosts.len()];
        let mut routers: HashMap<_, Vec<_>> = HashMap::new();
        for (id, host) in lab.host_ids().zip(&lab.hosts) {
            for (interface, settings) in host.interfaces.iter().enumerate() {
                if let Some(address) = settings.address_like(like)
                    && let Some(segment) = plan.segment_of(id, interface)
                {
                    attachments[id.0].push(Attachment {
                        interface,
                        segment,
                        address,
                    });
                    if host.is_router {
                        routers.entry(segment).or_default().push((id, address.ip));
                    }
                }
            }
        }
        let mut destinations = BTreeMap::new();
        if !routers.is_empty() {
            destinations = destinations_of(&attachments.concat());
        }
        let firsts = || {
            attachments
                .iter()
                .filter_map(|all| Some(all.first()?.address.ip))
        };
        Self {
            extreme_addresses: [firsts().min(), firsts().max()],
            attachments,
            routers,
            destinations,
        }
    }

    pub fn has_routers(&self) -> bool {
        !self.routers.is_empty()
    }

    pub fn first_router_on(&self, segment: usize) -> Option<IpAddr> {
        self.routers.get(&segment).map(|routers| routers[0].1)
    }

    /// For each segment that the host can reach, by a breadth-first search.
    pub fn next_hops(&self, host: HostId) -> HashMap<usize, NextHop> {
        let mut next_hops = HashMap::new();
        let mut queue = VecDeque::new();
        for &Attachment {
            interface, segment, ..
        } in &self.attachments[host.0]
        {
            queue.push_back((
                segment,
                NextHop {
                    interface,
                    via: None,
                },
            ));
        }
        while let Some((segment, next_hop)) = queue.pop_front() {
            if next_hops.contains_key(&segment) {
                continue;
            }
            next_hops.insert(segment, next_hop);
            for &(router, address) in self.routers.get(&segment).into_iter().flatten() {
                let onward = NextHop {
                    via: next_hop.via.or(Some(address)),
                    ..next_hop
                };
                let further = self.attachments[router.0].iter();
                queue.extend(further.map(|attachment| (attachment.segment, onward)));
            }
        }
        next_hops
    }
}

fn destinations_of(attachments: &[Attachment]) -> BTreeMap<Address, usize> {
    let segments: BTreeMap<IpAddr, usize> = attachments
        .iter()
        .map(|it| (it.address.ip, it.segment))
        .collect();
    let mut is_on_one_segment = HashMap::new();
    let mut destinations = BTreeMap::new();
    for &Attachment {
        address, segment, ..
    } in attachments
    {
        let subnet = address.network();
        let is_whole = *is_on_one_segment.entry(subnet).or_insert_with(|| {
            let mut members = segments.range(subnet.ip..=subnet.last());
            members.all(|(_, &other)| other == segment)
        });
        let destination = if is_whole {
            subnet
        } else {
            Address::alone(address.ip)
        };
        destinations.insert(destination, segment);
    }
    destinations
}
