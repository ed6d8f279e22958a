//! All that a host's network namespace is given, apart from its devices and qdiscs. When a running
//! lab is edited, the difference between two of these is what has to be done.

use std::collections::HashSet;
use std::net::IpAddr;

use testbed_labfile::Sysctl;
use testbed_switch::DeviceIndex;
use testbed_units::{Address, HostId, MacAddress};

use super::routes::{self, Route, RoutePlanner};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostSetup {
    pub macs: Vec<(DeviceIndex, MacAddress)>,
    pub addresses: Vec<Assignment>,
    pub routes: Vec<Route>,
    pub rules: Vec<SourceRule>,
    /// What its role in the lab calls for, and not those of the lab file.
    pub sysctls: Vec<Sysctl>,
    pub congestion: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Assignment {
    /// A host without a link has its address on the loopback.
    pub device: Option<DeviceIndex>,
    pub address: Address,
    /// That of the route to its subnet.
    pub metric: u32,
}

/// Has packets from an address look in another table first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceRule {
    pub source: IpAddr,
    pub table: u32,
}

impl RoutePlanner<'_> {
    pub fn host_setup(&self, id: HostId) -> HostSetup {
        let host = &self.lab.hosts[id.0];
        let mut setup = HostSetup {
            routes: self.routes(id),
            sysctls: self.sysctls(id),
            congestion: host.congestion.clone(),
            ..HostSetup::default()
        };
        for (index, interface) in host.interfaces.iter().enumerate() {
            let at = self.plan.interfaces[id.0].get(index);
            let device = at.map(|&at| self.plan.device(at).index);
            setup
                .macs
                .extend(device.map(|device| (device, interface.mac)));
            for address in interface.addresses() {
                let metric = routes::subnet_metric(host, index, address);
                // On the loopback, a host would answer for every address of the subnet.
                let address = match device {
                    Some(_) => address,
                    None => Address::alone(address.ip),
                };
                setup.addresses.push(Assignment {
                    device,
                    address,
                    metric,
                });

                let source = address.ip;
                let table = routes::source_table(index);
                let is_for_it = |route: &Route| {
                    route.table == Some(table) && route.to.ip.is_ipv4() == source.is_ipv4()
                };
                if setup.routes.iter().any(is_for_it) {
                    setup.rules.push(SourceRule { source, table });
                }
            }
        }
        setup
    }

    fn sysctls(&self, id: HostId) -> Vec<Sysctl> {
        let host = &self.lab.hosts[id.0];
        let mut settings = Vec::new();
        if host.is_router {
            settings.push(("net/ipv4/ip_forward", "1"));
            // `traceroute` sends more probes at once than Linux would answer.
            settings.push(("net/ipv4/icmp_ratelimit", "0"));
            // A routing daemon's way round a dead link must win over the route across it.
            settings.push(("net/ipv4/conf/all/ignore_routes_with_linkdown", "1"));
            if host
                .interfaces
                .iter()
                .any(|interface| interface.ipv6.is_some())
            {
                settings.push(("net/ipv6/conf/all/forwarding", "1"));
            }
        }
        let segments = (0..host.interfaces.len()).map(|index| self.plan.segment_of(id, index));
        let shares_a_segment = segments.collect::<HashSet<_>>().len() < host.interfaces.len();
        // Linux would answer for any of its addresses on any device that hears the question.
        if (shares_a_segment && !host.is_of_script()) || host.is_beside_switches {
            settings.push(("net/ipv4/conf/all/arp_ignore", "1"));
            settings.push(("net/ipv4/conf/all/arp_announce", "2"));
        }
        let sysctl = |(path, value): (&str, &str)| Sysctl {
            path: path.into(),
            value: value.into(),
        };
        settings.into_iter().map(sysctl).collect()
    }
}
