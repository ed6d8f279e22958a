//! The lab as its controller sees it: links between ports, and the port of each host's address.

use std::collections::BTreeMap;

use testbed_controller::{AttachedHost, NetworkMap};
use testbed_labfile::RealLab;

use super::Plan;
use super::cables::Home;

impl Plan {
    pub fn network_map(&self, lab: &RealLab) -> NetworkMap {
        let mut links = Vec::new();
        let mut hosts = BTreeMap::new();
        for cable in &self.cables {
            let [first, second] = &cable.ends;
            if let Some(first_port) = first.home.port()
                && let Some(second_port) = second.home.port()
            {
                links.push([first_port, second_port]);
            }
            for (near, far) in [(first, second), (second, first)] {
                if let Home::Host(host, interface) = near.home
                    && let Some(at) = far.home.port()
                {
                    let ip = lab.hosts[host.0].addresses[interface].ip;
                    hosts.insert(ip, AttachedHost { mac: near.mac, at });
                }
            }
        }
        NetworkMap::new(lab.switches.len(), &links, hosts)
    }
}
