//! Connects the switches to a controller: the built-in one, one that the lab starts, or one outside
//! it.

mod built_in;
mod outside;
mod relay;
mod rewiring;
mod routing_program;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use testbed_controller::{History, Placement};
use testbed_labfile::{Control, ProgramKind, RealLab, Switch, SwitchKind};
use testbed_units::{AnnounceMode, Seed};

use super::network::{Network, controller_socket};
use super::shell::Shell;
use crate::protocol::Options;
use crate::registry::LabFolder;
use built_in::BuiltIn;
pub use outside::Outside;
use relay::{Endpoint, Relay};

const OPENFLOW_PORT: u16 = 6653;
/// Controllers from before that port was assigned, such as POX, listen here.
const FORMER_OPENFLOW_PORT: u16 = 6633;
/// How long to wait for an outside controller, which was started before the lab.
const OUTSIDE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long to wait for a controller that the lab has only just started itself.
const START_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a controller gets to install its first rules. Some never do.
const FIRST_RULES_TIMEOUT: Duration = Duration::from_secs(2);
const RULE_POLL_PERIOD: Duration = Duration::from_millis(100);
const AGENT_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_PERIOD: Duration = Duration::from_millis(2);

pub struct ControlPlane {
    /// `None` under another controller, or without any.
    built_in: Option<BuiltIn>,
    relay: Relay,
    /// Where to look for the controller of the lab's routing, if that listens on TCP.
    routing_endpoints: Vec<Endpoint>,
    folder: LabFolder,
    seed: Seed,
}

/// `address`, and then the same with the former port if it has the usual one.
fn with_former_port(address: SocketAddr, is_wanted: bool) -> Vec<SocketAddr> {
    let mut addresses = vec![address];
    if is_wanted && address.port() == OPENFLOW_PORT {
        addresses.push((address.ip(), FORMER_OPENFLOW_PORT).into());
    }
    addresses
}

/// Starting.
impl ControlPlane {
    /// Starts what the lab's routing needs, and returns once every switch has its rules. The
    /// calling thread is in the switches' namespace.
    pub fn start(
        lab: &RealLab,
        options: &Options,
        network: &Network,
        shell: &Shell,
        folder: &LabFolder,
        outside: Outside,
    ) -> Result<Self> {
        let mut plane = Self {
            built_in: None,
            relay: Relay::new(outside, lab.switch == SwitchKind::Builtin),
            routing_endpoints: Vec::new(),
            folder: folder.clone(),
            seed: options.seed,
        };
        if let Some(address) = options.controller {
            let addresses = with_former_port(address, options.tries_former_port);
            plane.routing_endpoints = addresses.into_iter().map(Endpoint::Outside).collect();
            plane.connect_all(lab, network, OUTSIDE_TIMEOUT, "start it first")?;
        } else if let Some(own) = lab.own_routing() {
            match own.kind {
                ProgramKind::Script => {
                    let settings = built_in::policy_settings(lab, options.seed);
                    let policy = routing_program::start_script(own, lab, settings, shell, folder)?;
                    plane.built_in = Some(BuiltIn::start(policy, lab, network, folder)?);
                }
                ProgramKind::Controller(port) => {
                    routing_program::start_controller(own, shell, folder)?;
                    let addresses = with_former_port((Ipv4Addr::LOCALHOST, port).into(), true);
                    plane.routing_endpoints = addresses.into_iter().map(Endpoint::InLab).collect();
                    let advice = format!(
                        "have the routing {} listen there, or give its port",
                        own.name
                    );
                    plane.connect_all(lab, network, START_TIMEOUT, &advice)?;
                }
            }
        } else if let Some(policy) = built_in::new_policy(lab, options.seed) {
            plane.built_in = Some(BuiltIn::start(policy, lab, network, folder)?);
        }
        Ok(plane)
    }

    /// Has the relay look for the switch's controllers, if it has any that listen on TCP.
    fn attach(&self, lab: &RealLab, switch: &Switch) -> Result<()> {
        let controllers = match &switch.control {
            Control::Routing if !self.routing_endpoints.is_empty() => {
                vec![self.routing_endpoints.clone()]
            }
            Control::Remote(all) => all
                .iter()
                .map(|addresses| endpoints(lab, addresses))
                .collect(),
            Control::Routing | Control::Nobody => return Ok(()),
        };
        let socket = controller_socket(lab.switch, switch, &self.folder);
        self.relay.attach(&switch.name, socket, controllers)
    }

    /// Returns once every switch has reached the routing's controller, and has had time to get its
    /// rules.
    fn connect_all(
        &self,
        lab: &RealLab,
        network: &Network,
        timeout: Duration,
        advice: &str,
    ) -> Result<()> {
        for switch in &lab.switches {
            self.attach(lab, switch)?;
        }
        for switch in &lab.switches {
            let start = Instant::now();
            while !self.relay.has_connected(&switch.name) {
                if start.elapsed() > timeout {
                    let places: Vec<_> = self
                        .routing_endpoints
                        .iter()
                        .map(|it| it.address().to_string())
                        .collect();
                    bail!(
                        "no controller answered at {} within {timeout:?}; {advice}",
                        places.join(" or ")
                    );
                }
                std::thread::sleep(POLL_PERIOD);
            }
        }
        await_first_rules(network, lab.switches.len())
    }
}

/// A script's controller may have been started in the lab or outside it. An address of the lab
/// means nothing outside.
fn endpoints(lab: &RealLab, addresses: &[SocketAddr]) -> Vec<Endpoint> {
    let mut endpoints = Vec::new();
    for &address in addresses {
        endpoints.push(Endpoint::InLab(address));
        let mut lab_addresses = lab.hosts.iter().flat_map(|host| host.addresses());
        if lab_addresses.all(|own| own.ip != address.ip()) {
            endpoints.push(Endpoint::Outside(address));
        }
    }
    endpoints
}

/// Waits until there is a rule for each switch, and no more are coming.
fn await_first_rules(network: &Network, switch_count: usize) -> Result<()> {
    let start = Instant::now();
    let mut rules_before = 0;
    while start.elapsed() < FIRST_RULES_TIMEOUT {
        std::thread::sleep(RULE_POLL_PERIOD);
        let rules = network.switches.health()?.rules;
        if rules == rules_before && rules >= switch_count {
            break;
        }
        rules_before = rules;
    }
    Ok(())
}

impl ControlPlane {
    /// The names of the switches that have a controller just now.
    pub fn connected_switches(&self, lab: &RealLab) -> Vec<String> {
        let is_connected = |switch: &&Switch| {
            (switch.control == Control::Routing && self.is_built_in())
                || self.relay.peer_of(&switch.name).is_some()
        };
        lab.switches
            .iter()
            .filter(is_connected)
            .map(|switch| switch.name.clone())
            .collect()
    }

    /// Where the first switch has found its controller, if that listens on TCP.
    pub fn controller_address(&self, lab: &RealLab) -> Option<SocketAddr> {
        self.relay.peer_of(&lab.switches.first()?.name)
    }

    pub fn is_built_in(&self) -> bool {
        self.built_in.is_some()
    }

    /// Returns once the switches and their controller have dealt with the packets that they have
    /// been handed. Returns false at once if either is a program that cannot be asked.
    pub fn catch_up(&self, lab: &RealLab, network: &Network) -> Result<bool> {
        let is_ours = |switch: &Switch| match switch.control {
            Control::Routing => self.routing_endpoints.is_empty(),
            Control::Nobody => true,
            Control::Remote(_) => false,
        };
        let Some(datapath) = network.switches.built_in() else {
            return Ok(false);
        };
        if !lab.switches.iter().all(is_ours) {
            return Ok(false);
        }
        datapath.catch_up()?;
        if let Some(built_in) = &self.built_in {
            // It answers any question in its turn.
            built_in.controller.agent_count()?;
        }
        Ok(true)
    }

    /// Call this after links have changed.
    pub fn learn_rates(&self, network: &Network) -> Result<()> {
        match &self.built_in {
            Some(built_in) => built_in.learn_rates(network),
            None => Ok(()),
        }
    }

    /// What the routing wants agents to announce. `None` if it hears none.
    pub fn announce_mode(&self) -> Option<AnnounceMode> {
        self.built_in.as_ref()?.needs.announcements
    }

    /// Where agents reach the built-in controller.
    pub fn agent_socket(&self) -> Option<PathBuf> {
        Some(self.built_in.as_ref()?.agent_socket.clone())
    }

    /// Returns once so many agents are watching, so that they miss none of the first transfers. If
    /// one never comes, the job goes on without it, and the journal has its end.
    pub fn wait_for_agents(&self, count: usize) -> Result<()> {
        let Some(built_in) = &self.built_in else {
            return Ok(());
        };
        let start = Instant::now();
        while built_in.controller.agent_count()? < count && start.elapsed() < AGENT_TIMEOUT {
            std::thread::sleep(POLL_PERIOD);
        }
        Ok(())
    }

    /// What the controller has heard and done since this was first called. `None` for a routing
    /// that places no flows.
    pub fn history(&self) -> Result<Option<History>> {
        match &self.built_in {
            Some(built_in) if built_in.needs.places_flows() => {
                Ok(Some(built_in.controller.history()?))
            }
            _ => Ok(None),
        }
    }

    /// The flows that were placed since this was last called.
    pub fn take_recent_placements(&self) -> Result<Vec<Placement>> {
        match &self.built_in {
            Some(built_in) => built_in.controller.take_recent_placements(),
            None => Ok(Vec::new()),
        }
    }
}
