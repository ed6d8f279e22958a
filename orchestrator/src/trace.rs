//! Follows a packet by asking each switch on the way what it would do with it. Nothing is sent or
//! counted.

use std::collections::{BTreeSet, VecDeque};
use std::fmt;
use std::net::Ipv4Addr;

use anyhow::{Result, bail};
use etherparse::PacketBuilder;
use serde::Serialize;
use testbed_labfile::{BadInput, LinkId, Node, RealLab};
use testbed_runtime::client::Client;
use testbed_runtime::plan::{Home, Plan};
use testbed_runtime::protocol::{Lookup, Treatment};
use testbed_units::{HostId, PortNo, QueueId, SwitchId};

/// A packet that is rewritten on each round never looks the same twice.
const MOST_CROSSINGS: usize = 20_000;
const TIME_TO_LIVE: u8 = 64;

/// The kind of packet, with its source and destination ports.
#[derive(Clone, Copy)]
pub enum Transport {
    Ping,
    Tcp(u16, u16),
    Udp(u16, u16),
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ping => write!(f, "a ping"),
            Self::Tcp(from, to) => write!(f, "TCP from port {from} to {to}"),
            Self::Udp(from, to) => write!(f, "UDP from port {from} to {to}"),
        }
    }
}

/// The packet to follow.
pub struct Probe {
    pub source: Ipv4Addr,
    pub destination: Ipv4Addr,
    receiver: HostId,
    first_crossing: Crossing,
}

/// A frame that is about to cross a link.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Crossing {
    link: LinkId,
    /// The end that it starts at.
    end: usize,
    frame: Vec<u8>,
}

impl Probe {
    /// The frame that `from` would send, on the interface that its routes choose.
    pub fn new(lab: &RealLab, from: HostId, to: HostId, transport: Transport) -> Result<Self> {
        let plan = Plan::for_lab(lab, false);
        let destination = lab.hosts[to.0].ip();
        let routes = plan.routes(lab, from).into_iter();
        let matching = routes.filter(|route| route.to.contains(destination));
        let device = matching
            .max_by_key(|route| route.to.prefix)
            .map(|route| route.device);
        let interfaces = &plan.interfaces[from.0];
        let is_chosen = |&interface| Some(plan.device(interface).index) == device;
        let Some(interface) = interfaces.iter().position(is_chosen).filter(|_| from != to) else {
            bail!(BadInput(format!(
                "a packet from {0} to {0} never leaves it; name two different hosts",
                lab.hosts[from.0].name
            )));
        };

        let (link, end) = interfaces[interface];
        let source = lab.hosts[from.0].addresses[interface].ip;
        let source_mac = plan.device((link, end)).mac;
        let destination_mac = plan.device(plan.interfaces[to.0][0]).mac;
        let ethernet = PacketBuilder::ethernet2(source_mac.0, destination_mac.0);
        let ip = ethernet.ipv4(source.octets(), destination.octets(), TIME_TO_LIVE);
        let mut frame = Vec::new();
        match transport {
            Transport::Ping => ip.icmpv4_echo_request(0, 0).write(&mut frame, &[])?,
            Transport::Tcp(from, to) => ip.tcp(from, to, 0, 0).write(&mut frame, &[])?,
            Transport::Udp(from, to) => ip.udp(from, to).write(&mut frame, &[])?,
        }
        Ok(Self {
            source,
            destination,
            receiver: to,
            first_crossing: Crossing { link, end, frame },
        })
    }
}

/// `trace --json` prints this.
#[derive(Default, Serialize)]
pub struct Journey {
    pub delivered: bool,
    pub hops: Vec<Hop>,
    /// Why each copy that did not arrive ended where it did.
    pub drops: Vec<String>,
}

/// One table of one switch.
#[derive(Serialize)]
pub struct Hop {
    pub switch: String,
    pub in_port: PortNo,
    pub table: u8,
    pub priority: Option<u16>,
    #[serde(rename = "match")]
    pub matching: Option<String>,
    pub actions: Vec<String>,
    /// The ports that it leaves by, and the nodes behind them.
    pub out: Vec<(PortNo, String)>,
    /// The queue that it is given for each port of `out`.
    pub queues: Vec<QueueId>,
}

/// Follows every copy of the packet to its end.
pub fn follow(client: &Client, lab: &RealLab, probe: &Probe) -> Result<Journey> {
    let plan = Plan::for_lab(lab, false);
    let mut tracer = Tracer {
        client,
        lab,
        journey: Journey::default(),
        to_follow: VecDeque::from([probe.first_crossing.clone()]),
    };
    let mut crossed = BTreeSet::new();
    while let Some(crossing) = tracer.to_follow.pop_front() {
        let link_name = lab.link_name(crossing.link);
        if !lab.links[crossing.link.0].is_up() {
            tracer.lose(format!("the link {link_name} is down"));
            continue;
        }
        if crossed.len() > MOST_CROSSINGS || !crossed.insert(crossing.clone()) {
            tracer.lose(format!("it loops, crossing {link_name} again"));
            continue;
        }
        match plan.device((crossing.link, 1 - crossing.end)).home {
            Home::Host(host, _) if host == probe.receiver => tracer.journey.delivered = true,
            Home::Host(host, _) => {
                let name = &lab.hosts[host.0].name;
                tracer.lose(format!("{name} gets it and discards it"));
            }
            Home::Port(at) => tracer.pass_switch(at.switch, at.port, crossing.frame)?,
        }
    }
    Ok(tracer.journey)
}

struct Tracer<'a> {
    client: &'a Client,
    lab: &'a RealLab,
    journey: Journey,
    to_follow: VecDeque<Crossing>,
}

impl Tracer<'_> {
    fn lose(&mut self, why: String) {
        self.journey.drops.push(why);
    }

    fn pass_switch(&mut self, switch: SwitchId, in_port: PortNo, frame: Vec<u8>) -> Result<()> {
        let lab = self.lab;
        let name = &lab.switches[switch.0];
        let treatment = self.client.explain(switch, in_port, frame)?;

        // Ports are numbered from 1, in the order of the switch's links.
        let links: Vec<_> = lab.links_of(Node::Switch(switch)).collect();
        let mut out = Vec::new();
        let mut queues = Vec::new();
        for departure in &treatment.departures {
            let index = (departure.port.0 as usize).checked_sub(1);
            if let Some(&(link, end)) = index.and_then(|index| links.get(index)) {
                let neighbour = lab.name_of(lab.links[link.0].ends[1 - end]);
                out.push((departure.port, neighbour.to_owned()));
                queues.push(departure.queue);
                let frame = departure.frame.clone();
                self.to_follow.push_back(Crossing { link, end, frame });
            }
        }
        if out.is_empty() {
            self.lose(why_it_ends(name, &treatment));
        }

        for Lookup { table, rule } in treatment.lookups {
            self.journey.hops.push(Hop {
                switch: name.clone(),
                in_port,
                table,
                priority: rule.as_ref().map(|rule| rule.priority),
                matching: rule.as_ref().map(|rule| rule.matching.clone()),
                actions: rule.map(|rule| rule.actions).unwrap_or_default(),
                out: Vec::new(),
                queues: Vec::new(),
            });
        }
        if let Some(last) = self.journey.hops.last_mut() {
            last.out.extend(out);
            last.queues.extend(queues);
        }
        Ok(())
    }
}

/// For a switch that sends the frame out on no link.
fn why_it_ends(switch: &str, treatment: &Treatment) -> String {
    let mut departures = treatment.departures.iter();
    if departures.any(|departure| departure.port == PortNo::CONTROLLER) {
        return format!("{switch} sends it to the controller, which decides");
    }
    let last_lookup = treatment.lookups.last();
    match last_lookup.and_then(|lookup| lookup.rule.as_ref()) {
        None => format!("no rule of {switch} matches"),
        Some(rule) if rule.actions.is_empty() => format!("a rule of {switch} drops it"),
        Some(_) => format!(
            "the rule of {switch} names only ports that are down, missing, or where it came in"
        ),
    }
}
