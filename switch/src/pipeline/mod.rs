//! One switch's OpenFlow state, and what it does with a packet.

mod control;
mod headers;
mod table;

use std::collections::BTreeMap;

use testbed_openflow::{
    Action, Bucket, DatapathId, Field, FlowStats, Group, GroupId, GroupKind, Match, Message,
    NO_BUFFER, PacketIn, PacketInReason, Port, PortChange, PortNo, SwitchConfig, Traffic,
};
use testbed_units::{Moment, Rate, Seed};

pub use control::Effect;
pub use headers::Headers;
pub use table::{FlowTable, Lookup, RuleId};

/// What the pipeline does with a packet, and with all others like it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decision {
    pub rule: Option<RuleId>,
    /// Ports that are up, and perhaps [`PortNo::CONTROLLER`]. None means a drop.
    pub outputs: Vec<PortNo>,
    /// Whether it holds only for this connection, rather than for any between the two hosts.
    pub depends_on_ports: bool,
}

#[derive(Debug)]
struct PortState {
    description: Port,
    received: Traffic,
    sent: Traffic,
}

#[derive(Debug)]
pub struct Switch {
    datapath: DatapathId,
    name: String,
    /// Differs between switches, or all of them would split the same flows the same way.
    hash_seed: Seed,
    started: Moment,
    config: SwitchConfig,
    ports: BTreeMap<PortNo, PortState>,
    groups: BTreeMap<GroupId, Group>,
    table: FlowTable,
    lookups: u64,
    matches: u64,
}

impl Switch {
    pub fn new(datapath: DatapathId, name: String, seed: Seed, now: Moment) -> Self {
        Self {
            datapath,
            name,
            hash_seed: seed.for_purpose("select groups").mix(datapath.0),
            started: now,
            config: SwitchConfig { flags: 0, miss_send_len: 128 },
            ports: BTreeMap::new(),
            groups: BTreeMap::new(),
            table: FlowTable::default(),
            lookups: 0,
            matches: 0,
        }
    }

    /// Adds a port that is up. Without a rate it reports a speed of zero: unknown.
    pub fn add_port(&mut self, number: PortNo, name: String, address: [u8; 6], rate: Option<Rate>) {
        let description = Port {
            number,
            address: testbed_openflow::MacAddress(address),
            name,
            config: 0,
            state: 0,
            features: [Port::FEATURE_OTHER_RATE, 0, 0, 0],
            current_kbps: 0,
            max_kbps: 0,
        };
        let (received, sent) = Default::default();
        self.ports.insert(number, PortState { description, received, sent });
        self.update_port(number, true, rate);
    }

    /// Returns the notice for controllers, if anything changed.
    pub fn update_port(&mut self, number: PortNo, up: bool, rate: Option<Rate>) -> Option<Message> {
        let port = &mut self.ports.get_mut(&number)?.description;
        let before = port.clone();
        port.state = if up { Port::STATE_LIVE } else { Port::STATE_LINK_DOWN };
        let kbps = rate.map_or(0, |rate| rate.bits_per_second() / 1000);
        port.current_kbps = kbps.try_into().unwrap_or(u32::MAX);
        port.max_kbps = port.current_kbps;
        (*port != before)
            .then(|| Message::PortStatus { change: PortChange::Modified, port: port.clone() })
    }

    pub fn rule(&self, id: RuleId) -> Option<&FlowStats> {
        self.table.get(id)
    }

    pub fn rule_count(&self) -> usize {
        self.table.rule_count()
    }

    /// A packet that no rule matches is dropped (section 5.4).
    pub fn decide(&self, headers: &Headers) -> Decision {
        let Lookup { rule, depends_on_ports } = self.table.lookup(headers);
        let mut decision =
            Decision { rule: rule.map(|(id, _)| id), depends_on_ports, outputs: Vec::new() };
        for action in rule.iter().flat_map(|(_, entry)| entry.actions()) {
            self.execute(action, headers, &mut decision);
        }
        decision
    }

    fn execute(&self, action: &Action, headers: &Headers, decision: &mut Decision) {
        let in_port = headers.in_port();
        match *action {
            Action::Output { port: PortNo::FLOOD | PortNo::ALL, .. } => {
                let others = self.ports.keys().filter(|&&port| port != in_port && self.is_up(port));
                decision.outputs.extend(others);
            }
            // Only the reserved port IN_PORT sends a packet back where it came from.
            Action::Output { port, .. } if port == in_port && port.is_physical() => {}
            Action::Output { port, .. } => {
                let port = if port == PortNo::IN_PORT { in_port } else { port };
                if port == PortNo::CONTROLLER || self.is_up(port) {
                    decision.outputs.push(port);
                }
            }
            Action::Group(id) => {
                let Some(group) = self.groups.get(&id) else { return };
                decision.depends_on_ports |=
                    group.kind == GroupKind::Select && headers.hashes_ports();
                for action in self.buckets_for(group, headers).iter().flat_map(|b| &b.actions) {
                    self.execute(action, headers, decision);
                }
            }
        }
    }

    fn buckets_for<'a>(&self, group: &'a Group, headers: &Headers) -> &'a [Bucket] {
        let is_live = |b: &&Bucket| b.watch_port == PortNo::ANY || self.is_up(b.watch_port);
        let mut live = group.buckets.iter().filter(is_live);
        let chosen = match group.kind {
            GroupKind::All | GroupKind::Indirect => return &group.buckets,
            GroupKind::FastFailover => live.next(),
            GroupKind::Select => {
                let total = live.clone().map(|bucket| usize::from(bucket.weight)).sum();
                let ticket = headers.flow_hash(self.hash_seed).rng().below(total);
                let mut passed = 0;
                live.find(|bucket| {
                    passed += usize::from(bucket.weight);
                    ticket < passed
                })
            }
        };
        chosen.map_or(&[], std::slice::from_ref)
    }

    fn is_up(&self, port: PortNo) -> bool {
        self.ports.get(&port).is_some_and(|port| port.description.is_up())
    }

    /// Counts packets that came in at `in_port` and were treated as `decision` says.
    pub fn count(&mut self, in_port: PortNo, decision: &Decision, traffic: Traffic, now: Moment) {
        self.ports.entry(in_port).and_modify(|port| port.received += traffic);
        self.count_lookup(decision, traffic, now);
        self.count_sent(decision, traffic);
    }

    fn count_lookup(&mut self, decision: &Decision, traffic: Traffic, now: Moment) {
        self.lookups += traffic.packets;
        if let Some(rule) = decision.rule {
            self.matches += traffic.packets;
            self.table.count(rule, traffic, now);
        }
    }

    fn count_sent(&mut self, decision: &Decision, traffic: Traffic) {
        for &output in &decision.outputs {
            self.ports.entry(output).and_modify(|port| port.sent += traffic);
        }
    }

    /// The switch has no buffers, so the controller always gets the whole frame (section 6.1.2).
    pub fn packet_in(&self, in_port: PortNo, decision: &Decision, frame: Vec<u8>) -> Message {
        let rule = decision.rule.and_then(|id| self.rule(id));
        let is_table_miss = rule.is_some_and(|r| r.priority == 0 && r.matching == Match::any());
        Message::PacketIn(PacketIn {
            buffer: NO_BUFFER,
            total_len: frame.len() as u16,
            reason: if is_table_miss { PacketInReason::NoMatch } else { PacketInReason::Action },
            table: 0,
            cookie: rule.map_or(u64::MAX, |rule| rule.cookie),
            context: Match::any().with(Field::InPort, in_port.0),
            frame,
        })
    }

    /// Removes the rules whose time is up, and returns the notices. `None` if no rule went.
    pub fn expire(&mut self, now: Moment) -> Option<Vec<Message>> {
        Some(self.table.expire(now)?.into_iter().map(Message::FlowRemoved).collect())
    }
}
