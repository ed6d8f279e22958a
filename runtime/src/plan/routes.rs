//! The IP routes of each host.
//!
//! Every host has a route to each of its subnets. One that the lab file gives routes has those too.
//! For any other host they are worked out, so that it reaches all hosts.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use testbed_labfile::{Host, Node, RealLab};
use testbed_switch::DeviceIndex;
use testbed_units::{Address, HostId};

use super::Plan;
use super::next_hops::{Attachment, NextHop, RoutedNetwork};

/// Of two routes to one place, the lower metric wins. So whatever a user adds wins over this.
const WORKED_OUT_METRIC: u32 = 2000;
/// What the kernel gives the route to a subnet of IPv6. In IPv4 it is 0.
const IPV6_SUBNET_METRIC: u32 = 256;
/// Interface n has the table with this number plus n, for packets from its own address.
const FIRST_SOURCE_TABLE: u32 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Route {
    pub to: Address,
    pub via: Option<IpAddr>,
    /// Whether `via` is a neighbour though it is outside the device's subnet.
    pub is_via_other_subnet: bool,
    pub device: DeviceIndex,
    pub metric: u32,
    /// The host's address, if this is the route that the kernel makes for that address's subnet.
    pub of_address: Option<IpAddr>,
    /// `None` is the main one.
    pub table: Option<u32>,
    /// Where it is below the device's.
    pub mtu: Option<u32>,
}

/// Works out the routes of one lab's hosts.
pub struct RoutePlanner<'a> {
    pub(super) lab: &'a RealLab,
    pub(super) plan: &'a Plan,
    /// One for each version of IP.
    networks: [RoutedNetwork; 2],
}

impl<'a> RoutePlanner<'a> {
    pub fn new(lab: &'a RealLab, plan: &'a Plan) -> Self {
        let versions = [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()];
        let networks = versions.map(|like| RoutedNetwork::of(lab, plan, like));
        Self {
            lab,
            plan,
            networks,
        }
    }

    /// Routes to subnets come first, since the others depend on them.
    pub fn routes(&self, id: HostId) -> Vec<Route> {
        let mut routes = Vec::new();
        for network in &self.networks {
            let host = HostRoutes {
                lab: self.lab,
                plan: self.plan,
                network,
                id,
                host: &self.lab.hosts[id.0],
                own: &network.attachments[id.0],
            };
            routes.extend(host.all());
        }
        routes
    }
}

/// A host's routes in one version of IP.
struct HostRoutes<'a> {
    lab: &'a RealLab,
    plan: &'a Plan,
    network: &'a RoutedNetwork,
    id: HostId,
    host: &'a Host,
    own: &'a [Attachment],
}

impl HostRoutes<'_> {
    fn all(&self) -> Vec<Route> {
        let Some(&first) = self.own.first() else {
            return Vec::new();
        };
        let mut routes: Vec<Route> = self
            .own
            .iter()
            .filter_map(|&own| self.subnet_route(own))
            .collect();
        match &self.host.routes {
            Some(given) => {
                for route in given
                    .iter()
                    .filter(|it| it.via.is_ipv4() == first.address.ip.is_ipv4())
                {
                    let via = Some(route.via);
                    let interface = self.host.interface_towards(route.via);
                    routes.extend(interface.map(|interface| Route {
                        metric: 0,
                        ..self.route(route.to, NextHop { interface, via })
                    }));
                }
            }
            None => routes.extend(self.worked_out(first)),
        }
        if !self.host.is_router && !self.host.is_of_script() {
            for &further in &self.own[1..] {
                routes.extend(self.source_routes(further));
            }
        }
        routes
    }

    fn route(&self, to: Address, NextHop { interface, via }: NextHop) -> Route {
        let (link, end) = self.plan.interfaces[self.id.0][interface];
        let [own_mtu, other_mtu] = [end, 1 - end].map(|end| self.lab.links[link.0].shapes[end].mtu);
        let subnet = self.host.interfaces[interface].address_like(to.ip);
        Route {
            to,
            via,
            is_via_other_subnet: via.zip(subnet).is_some_and(|(via, own)| !own.contains(via)),
            device: self.plan.device((link, end)).index,
            metric: WORKED_OUT_METRIC,
            of_address: None,
            table: None,
            mtu: (own_mtu < other_mtu).then_some(own_mtu),
        }
    }

    fn on_link(&self, to: Address, own: Attachment) -> Route {
        self.route(
            to,
            NextHop {
                interface: own.interface,
                via: None,
            },
        )
    }

    fn subnet_route(&self, own: Attachment) -> Option<Route> {
        let subnet = own.address.network();
        (subnet != Address::alone(own.address.ip)).then(|| Route {
            metric: subnet_metric(self.host, own.interface, own.address),
            of_address: Some(own.address.ip),
            ..self.on_link(subnet, own)
        })
    }

    fn worked_out(&self, first: Attachment) -> Vec<Route> {
        let mut routes: Vec<Route> = self
            .own
            .iter()
            .flat_map(|&own| self.neighbour_routes(own))
            .collect();
        // Of parallel links, each leads to the address at its own far end.
        routes.sort_by_key(|route| (route.to, route.via.is_some()));
        routes.dedup_by_key(|route| route.to);
        if self.network.has_routers() {
            let mut routed = self.through_routers();
            routed.retain(|route| routes.iter().all(|other| other.to != route.to));
            routes.extend(routed);
        } else if self.neighbour_on(first).is_none() && self.has_hosts_outside(first.address) {
            // Without routers, all hosts are neighbours, whatever their subnets.
            routes.push(self.on_link(Address::anywhere(first.address.ip), first));
        }
        routes
    }

    fn has_hosts_outside(&self, own: Address) -> bool {
        let mut extremes = self.network.extreme_addresses.iter().flatten();
        extremes.any(|&other| !own.contains(other))
    }

    /// The host at the far end of the interface's link, unless that is a switch or a router.
    fn neighbour_on(&self, own: Attachment) -> Option<HostId> {
        let (link, end) = self.plan.interfaces[self.id.0][own.interface];
        match self.lab.links[link.0].ends[1 - end] {
            Node::Host(host) if !self.lab.hosts[host.0].is_router => Some(host),
            Node::Host(_) | Node::Switch(_) => None,
        }
    }

    /// A route to each address of the host that is linked to this interface directly.
    fn neighbour_routes(&self, own: Attachment) -> Vec<Route> {
        let Some(neighbour) = self.neighbour_on(own) else {
            return Vec::new();
        };
        let theirs = &self.network.attachments[neighbour.0];
        let Some(adjacent) = theirs.iter().find(|it| it.segment == own.segment) else {
            return Vec::new();
        };
        let route_to = |other: &Attachment| {
            let via = (other.segment != own.segment).then_some(adjacent.address.ip);
            self.route(
                Address::alone(other.address.ip),
                NextHop {
                    interface: own.interface,
                    via,
                },
            )
        };
        theirs.iter().map(route_to).collect()
    }

    /// A host that is no router gets a default route, and others only where that would be wrong.
    fn through_routers(&self) -> Vec<Route> {
        let next_hops = self.network.next_hops(self.id);
        let mut routes = Vec::new();
        let mut default = None;
        if !self.host.is_router {
            default = self.own.iter().find_map(|&own| self.first_router_at(own));
            routes.extend(
                default.map(|hop| self.route(Address::anywhere(self.own[0].address.ip), hop)),
            );
        }
        for (&to, segment) in &self.network.destinations {
            let Some(&wanted) = next_hops.get(segment) else {
                continue;
            };
            let covering = self.own.iter().filter(|own| own.address.covers(to));
            let is_right_already =
                match covering.min_by_key(|own| std::cmp::Reverse(own.address.prefix)) {
                    Some(own) => own.segment == *segment,
                    None => default == Some(wanted),
                };
            let is_own_address = self
                .own
                .iter()
                .any(|own| to == Address::alone(own.address.ip));
            if !is_right_already && !is_own_address {
                routes.push(self.route(to, wanted));
            }
        }
        routes
    }

    fn first_router_at(&self, own: Attachment) -> Option<NextHop> {
        let via = Some(self.network.first_router_on(own.segment)?);
        Some(NextHop {
            interface: own.interface,
            via,
        })
    }

    /// The routes that keep packets from a further interface's address on that interface, as MPTCP
    /// needs. What they do not cover is left to the main table.
    fn source_routes(&self, own: Attachment) -> Vec<Route> {
        let mut routes = self.neighbour_routes(own);
        if self.neighbour_on(own).is_none() {
            routes.push(self.on_link(own.address.network(), own));
            let anywhere = Address::anywhere(own.address.ip);
            let has_neighbours = self.own.iter().any(|&it| self.neighbour_on(it).is_some());
            match self.first_router_at(own) {
                _ if self.host.routes.is_some() || has_neighbours => {}
                Some(router) => routes.push(self.route(anywhere, router)),
                None if !self.network.has_routers() => routes.push(self.on_link(anywhere, own)),
                None => {}
            }
        }
        for route in &mut routes {
            route.table = Some(source_table(own.interface));
        }
        routes
    }
}

pub(super) fn source_table(interface: usize) -> u32 {
    FIRST_SOURCE_TABLE + interface as u32
}

/// The metric of the route to an address's subnet. Of interfaces in one subnet, the first wins.
pub(super) fn subnet_metric(host: &Host, interface: usize, address: Address) -> u32 {
    let earlier = host.interfaces[..interface]
        .iter()
        .flat_map(|it| it.addresses());
    let rank = earlier
        .filter(|other| other.network() == address.network())
        .count() as u32;
    if address.ip.is_ipv4() {
        rank
    } else {
        IPV6_SUBNET_METRIC + rank
    }
}
