//! Says which switches and links a path crosses. Only the links tell parallel paths apart.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use testbed_controller::Hop;
use testbed_labfile::{Lab, LinkId, Node};
use testbed_units::{HostId, PortNo};

pub struct PathNames<'a> {
    lab: &'a Lab,
    hosts: HashMap<Ipv4Addr, HostId>,
    links_by_port: HashMap<Hop, LinkId>,
    /// The first link from each host to each of its neighbours.
    links_from_hosts: HashMap<(HostId, Node), LinkId>,
}

impl<'a> PathNames<'a> {
    pub fn of(lab: &'a Lab) -> Self {
        let mut names = Self {
            lab,
            hosts: HashMap::new(),
            links_by_port: HashMap::new(),
            links_from_hosts: HashMap::new(),
        };
        for id in lab.host_ids() {
            names.hosts.extend(lab.hosts[id.0].ips().map(|ip| (ip, id)));
        }
        for (id, link) in lab.link_ids().zip(&lab.links) {
            for end in [0, 1] {
                match link.ends[end] {
                    Node::Switch(switch) => {
                        let port = PortNo(link.ports[end].into());
                        names.links_by_port.insert(Hop { switch, port }, id);
                    }
                    Node::Host(host) => {
                        let key = (host, link.ends[1 - end]);
                        names.links_from_hosts.entry(key).or_insert(id);
                    }
                }
            }
        }
        names
    }

    pub fn host_with(&self, ip: Ipv4Addr) -> Option<HostId> {
        self.hosts.get(&ip).copied()
    }

    /// The name of the host with this address, or the address itself if no host has it.
    pub fn host_name(&self, ip: Ipv4Addr) -> String {
        match self.host_with(ip) {
            Some(host) => self.lab.hosts[host.0].name.clone(),
            None => ip.to_string(),
        }
    }

    /// The hidden switch between two linked hosts is not the lab's, and is left out.
    pub fn switches(&self, path: &[Hop]) -> Vec<String> {
        let switches = path
            .iter()
            .filter_map(|hop| self.lab.switches.get(hop.switch.0));
        switches.map(|switch| switch.name.clone()).collect()
    }

    /// The link that joins two hosts without a switch, if there is one.
    pub fn direct_link(&self, from: HostId, to: HostId) -> Option<LinkId> {
        self.links_from_hosts.get(&(from, Node::Host(to))).copied()
    }

    pub fn links(&self, source: Option<HostId>, path: &[Hop]) -> Vec<LinkId> {
        let mut links = Vec::new();
        if let (Some(source), Some(first)) = (source, path.first()) {
            links.extend(
                self.links_from_hosts
                    .get(&(source, Node::Switch(first.switch))),
            );
        }
        links.extend(path.iter().filter_map(|hop| self.links_by_port.get(hop)));
        links
    }
}
