//! The lab as its controller sees it: links between ports, and the port of each host's addresses.

use std::collections::{BTreeMap, HashSet};

use testbed_controller::{AttachedHost, Hop, NetworkMap, Station};
use testbed_labfile::{Control, RealLab};

use super::Plan;
use super::cables::{Device, Home};

impl Plan {
    /// The ports of a switch that has another controller are left out.
    pub fn network_map(&self, lab: &RealLab) -> NetworkMap {
        let port_of = |device: &Device| {
            let is_ours = |hop: &Hop| lab.switches[hop.switch.0].control == Control::Routing;
            device.home.port().filter(is_ours)
        };
        let given_routes = lab
            .hosts
            .iter()
            .flat_map(|host| host.routes.iter().flatten());
        let next_hops: HashSet<_> = given_routes.map(|route| route.via).collect();

        let mut links = Vec::new();
        let mut hosts = BTreeMap::new();
        let mut stations = BTreeMap::new();
        for cable in &self.cables {
            let [first, second] = &cable.ends;
            if let (Some(first_port), Some(second_port)) = (port_of(first), port_of(second)) {
                links.push([first_port, second_port]);
            }
            for (near, far) in [(first, second), (second, first)] {
                let (Home::Host(host, index), Some(at)) = (near.home, port_of(far)) else {
                    continue;
                };
                let host = &lab.hosts[host.0];
                let interface = &host.interfaces[index];
                let is_next_hop = interface.addresses().any(|it| next_hops.contains(&it.ip));
                let is_gateway = host.is_router || is_next_hop;
                stations.insert(near.mac, Station { at, is_gateway });
                for ip in interface.addresses().filter_map(|address| address.ipv4()) {
                    hosts.insert(ip, AttachedHost { mac: near.mac, at });
                }
            }
        }
        NetworkMap::new(lab.switches.len(), &links, hosts).with_stations(stations)
    }
}
