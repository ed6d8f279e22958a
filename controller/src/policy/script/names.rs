//! Describes the controller's map to a script, in the terms of the lab file.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use testbed_units::{Speed, SwitchId};

use super::protocol::{Host, Link, Network};
use crate::{Hop, NetworkMap, Path};

/// What the lab file calls the switches and hosts.
pub struct Names {
    pub switches: Vec<String>,
    pub hosts: BTreeMap<Ipv4Addr, String>,
}

impl Names {
    fn of_switch(&self, switch: SwitchId) -> String {
        self.switches[switch.0].clone()
    }

    pub(super) fn of_path(&self, path: &Path) -> Vec<String> {
        path.iter().map(|hop| self.of_switch(hop.switch)).collect()
    }

    pub(super) fn describe(&self, map: &NetworkMap, speed: Speed) -> Network {
        let mut hosts = Vec::new();
        for (address, host) in map.hosts() {
            hosts.push(Host {
                name: self.hosts[address].clone(),
                switch: self.of_switch(host.at.switch),
                bits_per_second: emulated_rate(host.at, map, speed),
            });
        }
        let mut links = Vec::new();
        for switch in map.switches() {
            for &(port, neighbour) in map.neighbours(switch) {
                links.push(Link {
                    from: self.of_switch(switch),
                    to: self.of_switch(neighbour),
                    bits_per_second: emulated_rate(Hop { switch, port }, map, speed),
                });
            }
        }
        Network { hosts, links }
    }
}

fn emulated_rate(hop: Hop, map: &NetworkMap, speed: Speed) -> u64 {
    let real_rate = map.rate(hop).bits_per_second() as f64;
    (real_rate / speed.factor()).round() as u64
}
