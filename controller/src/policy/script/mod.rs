//! A policy that is another program. The script is told of the network and of predicted transfers
//! in lines of JSON, and answers each transfer with a path. All other traffic is hashed, as under
//! `ecmp`.

mod protocol;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::os::unix::net::UnixStream;

use anyhow::{Result, bail};
use testbed_units::{AnnounceMode, Announcement, Bytes, Flow, Moment, Speed, SwitchId};

use super::{Decision, Policy, PolicyEvent, Routing, ecmp};
use crate::{Hop, NetworkMap, Path};
use protocol::{Connection, Host, Link, Network, Notice};

/// What a script gets to see. Its policy comes from [`Script::new`], and not from `build`.
pub const ROUTING: Routing = Routing {
    name: "script",
    agents: Some(AnnounceMode::AtOnce),
    ..ecmp::ROUTING
};

const MAX_OFFERED_PATHS: usize = 64;
const MAX_REASON_CHARS: usize = 200;

/// What the lab file calls the switches and hosts.
pub struct Names {
    pub switches: Vec<String>,
    pub hosts: BTreeMap<Ipv4Addr, String>,
}

impl Names {
    fn of_switch(&self, switch: SwitchId) -> String {
        self.switches[switch.0].clone()
    }

    fn of_path(&self, path: &Path) -> Vec<String> {
        path.iter().map(|hop| self.of_switch(hop.switch)).collect()
    }
}

pub struct Script {
    connection: Connection,
    names: Names,
    speed: Speed,
    /// The network as the script last heard of it.
    last_network: Option<Network>,
    /// The id of each transfer that is under way.
    transfers: BTreeMap<Flow, u64>,
    last_transfer_id: u64,
    has_failed: bool,
}

impl Policy for Script {
    fn decide(&mut self, event: PolicyEvent, map: &NetworkMap, _now: Moment) -> Vec<Decision> {
        if self.has_failed {
            return Vec::new();
        }
        match self.try_decide(event, map) {
            Ok(decision) => Vec::from_iter(decision),
            Err(why) => {
                self.has_failed = true;
                vec![Decision::GiveUp(format!("{why:#}"))]
            }
        }
    }
}

impl Script {
    /// `program` is the script's input and output.
    pub fn new(program: UnixStream, names: Names, speed: Speed) -> std::io::Result<Self> {
        Ok(Self {
            connection: Connection::new(program)?,
            names,
            speed,
            last_network: None,
            transfers: BTreeMap::new(),
            last_transfer_id: 0,
            has_failed: false,
        })
    }

    fn try_decide(&mut self, event: PolicyEvent, map: &NetworkMap) -> Result<Option<Decision>> {
        match event {
            PolicyEvent::Announcement(Announcement::Expected {
                flow, outstanding, ..
            }) => {
                if outstanding == Bytes(0) {
                    self.end_transfer(flow)
                } else if self.transfers.contains_key(&flow) {
                    Ok(None)
                } else {
                    self.begin_transfer(flow, outstanding, map)
                }
            }
            PolicyEvent::Unplaced(flow) => self.end_transfer(flow),
            _ => Ok(None),
        }
    }

    /// Offers the script the paths for a new transfer, and places it on the one that is chosen.
    fn begin_transfer(
        &mut self,
        flow: Flow,
        bytes: Bytes,
        map: &NetworkMap,
    ) -> Result<Option<Decision>> {
        let paths = map.shortest_paths(flow.source, flow.destination, MAX_OFFERED_PATHS);
        if paths.is_empty() {
            return Ok(None);
        }
        self.send_network_if_changed(map)?;

        self.last_transfer_id += 1;
        let id = self.last_transfer_id;
        self.transfers.insert(flow, id);
        let from = &self.names.hosts[&flow.source];
        let to = &self.names.hosts[&flow.destination];
        let offered: Vec<_> = paths.iter().map(|path| self.names.of_path(path)).collect();
        self.connection.send(&Notice::Transfer {
            id,
            from,
            to,
            bytes: bytes.0,
            paths: &offered,
        })?;

        let answer = self.connection.receive(id)?;
        let Some(chosen) = answer.path else {
            return Ok(None);
        };
        let Some(index) = offered.iter().position(|path| *path == chosen) else {
            bail!(
                "it chose {chosen:?} for transfer {id}, from {from} to {to}; choose one of its \
                 \"paths\", such as {:?}",
                offered[0]
            );
        };
        let reason = match answer.reason {
            Some(reason) => Cow::Owned(reason.chars().take(MAX_REASON_CHARS).collect()),
            None => Cow::Borrowed("chosen by the script"),
        };
        let path = paths[index].clone();
        Ok(Some(Decision::Place { flow, path, reason }))
    }

    fn end_transfer(&mut self, flow: Flow) -> Result<Option<Decision>> {
        let Some(id) = self.transfers.remove(&flow) else {
            return Ok(None);
        };
        self.connection.send(&Notice::Done { id })?;
        Ok(Some(Decision::Release(flow)))
    }

    fn send_network_if_changed(&mut self, map: &NetworkMap) -> Result<()> {
        let network = self.describe_network(map);
        if self.last_network.as_ref() != Some(&network) {
            self.connection.send(&Notice::Network(&network))?;
            self.last_network = Some(network);
        }
        Ok(())
    }

    fn describe_network(&self, map: &NetworkMap) -> Network {
        let mut hosts = Vec::new();
        for (address, host) in map.hosts() {
            hosts.push(Host {
                name: self.names.hosts[address].clone(),
                switch: self.names.of_switch(host.at.switch),
                bits_per_second: self.emulated_rate(host.at, map),
            });
        }
        let mut links = Vec::new();
        for switch in map.switches() {
            for &(port, neighbour) in map.neighbours(switch) {
                links.push(Link {
                    from: self.names.of_switch(switch),
                    to: self.names.of_switch(neighbour),
                    bits_per_second: self.emulated_rate(Hop { switch, port }, map),
                });
            }
        }
        Network { hosts, links }
    }

    fn emulated_rate(&self, hop: Hop, map: &NetworkMap) -> u64 {
        let real_rate = map.rate(hop).bits_per_second() as f64;
        (real_rate / self.speed.factor()).round() as u64
    }
}
