//! One switch's OpenFlow state, and what it does with a packet.

mod control;
mod groups;
mod meters;
mod roles;
mod statistics;
mod table;
mod walk;

use std::collections::BTreeMap;

use testbed_openflow::{
    Action, DatapathId, Field, FlowStats, Match, Message, NO_BUFFER, PacketIn, Port, PortChange,
    PortNo, PortStatus, SwitchConfig, Traffic,
};
use testbed_units::{Moment, Rate, Seed};

use crate::edit;
use crate::frame::Frame;
use groups::Groups;
use meters::Meters;
pub use roles::Roles;
pub use table::{FlowTable, Lookup, RuleId};
pub use walk::{Cause, Departure, Forwarding, Target};

const TABLES: u8 = 254;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect<'a> {
    /// For the controller that asked.
    Reply(Message),
    /// For all controllers that want it.
    Notify(Message),
    /// It has been counted.
    Send(PortNo, Frame<'a>),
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
    groups: Groups,
    meters: Meters,
    /// Those that have been used.
    tables: BTreeMap<u8, FlowTable>,
}

impl Switch {
    pub fn new(datapath: DatapathId, name: String, seed: Seed, now: Moment) -> Self {
        Self {
            datapath,
            name,
            hash_seed: seed.for_purpose("select groups").mix(datapath.0),
            started: now,
            config: SwitchConfig {
                flags: 0,
                miss_send_len: 128,
            },
            ports: BTreeMap::new(),
            groups: Groups::default(),
            meters: Meters::default(),
            tables: BTreeMap::new(),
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
        self.ports.insert(
            number,
            PortState {
                description,
                received,
                sent,
            },
        );
        self.update_port(number, true, rate);
    }

    /// Returns the notice for controllers, if anything changed.
    pub fn update_port(&mut self, number: PortNo, up: bool, rate: Option<Rate>) -> Option<Message> {
        self.change_port(number, |port| {
            port.state = if up { 0 } else { Port::STATE_LINK_DOWN };
            let kbps = rate.map_or(0, |rate| rate.bits_per_second() / 1000);
            port.current_kbps = kbps.try_into().unwrap_or(u32::MAX);
            port.max_kbps = port.current_kbps;
        })
    }

    fn change_port(&mut self, number: PortNo, change: impl FnOnce(&mut Port)) -> Option<Message> {
        let port = &mut self.ports.get_mut(&number)?.description;
        let before = port.clone();
        change(port);
        port.state =
            port.state & !Port::STATE_LIVE | if port.is_up() { Port::STATE_LIVE } else { 0 };
        (*port != before).then(|| {
            Message::PortStatus(PortStatus {
                change: PortChange::Modified,
                port: port.clone(),
            })
        })
    }

    fn is_up(&self, port: PortNo) -> bool {
        self.ports
            .get(&port)
            .is_some_and(|port| port.description.is_up())
    }

    fn has_flag(&self, port: PortNo, flag: u32) -> bool {
        self.ports
            .get(&port)
            .is_some_and(|port| port.description.config & flag != 0)
    }

    pub fn rule(&self, table: u8, id: RuleId) -> Option<&FlowStats> {
        self.tables.get(&table)?.get(id)
    }

    pub fn rule_count(&self) -> usize {
        self.tables.values().map(FlowTable::rule_count).sum()
    }

    /// What a frame that arrives at `in_port` sets off.
    fn greeting(&self, in_port: PortNo) -> Option<Action> {
        (!self.has_flag(in_port, Port::CONFIG_DOWN | Port::CONFIG_NO_RECEIVE))
            .then_some(Action::output(PortNo::TABLE))
    }

    /// What would become of a frame that every meter lets pass.
    pub fn decide(&self, in_port: PortNo, frame: &[u8]) -> Forwarding {
        walk::walk(
            self,
            (in_port, frame),
            self.greeting(in_port).as_slice(),
            &mut |_| None,
        )
    }

    /// Treats and counts a frame that has arrived.
    pub fn forward<'a>(
        &mut self,
        in_port: PortNo,
        frame: &'a Frame,
        now: Moment,
    ) -> (Forwarding, Vec<Effect<'a>>) {
        self.ports
            .entry(in_port)
            .and_modify(|port| port.received += frame.traffic());
        self.treat(in_port, frame, self.greeting(in_port).as_slice(), now)
    }

    fn treat<'a>(
        &mut self,
        in_port: PortNo,
        frame: &'a Frame,
        actions: &[Action],
        now: Moment,
    ) -> (Forwarding, Vec<Effect<'a>>) {
        let (decision, mut effects) = (
            walk::walk(self, (in_port, &frame.bytes), actions, &mut |_| None),
            Vec::new(),
        );
        if decision.is_plain() {
            self.carry_out(&decision, frame.borrowed(), now, &mut effects);
            return (decision, effects);
        }
        let mut meters = std::mem::take(&mut self.meters);
        for packet in frame.wire_packets().into_iter().map(Frame::finished) {
            let own = walk::walk(self, (in_port, &packet.bytes), actions, &mut |id| {
                meters.police(id, packet.traffic(), now)
            });
            self.carry_out(&own, packet, now, &mut effects);
        }
        self.meters = meters;
        (decision, effects)
    }

    fn carry_out<'a>(
        &mut self,
        decision: &Forwarding,
        frame: Frame<'a>,
        now: Moment,
        effects: &mut Vec<Effect<'a>>,
    ) {
        self.count_passage(decision, frame.traffic(), now);
        for departure in &decision.departures {
            let frame = departure.edited(frame.clone());
            match departure.target {
                Target::Port(port) => effects.push(Effect::Send(port, frame)),
                Target::Controller(cause) => effects.extend(
                    frame
                        .wire_packets()
                        .into_iter()
                        .map(|packet| Effect::Notify(packet_in(cause, packet))),
                ),
            }
        }
    }

    /// Counts packets that came in at `in_port`, and that the flow cache has treated as `decision` says.
    pub fn count(&mut self, in_port: PortNo, decision: &Forwarding, traffic: Traffic, now: Moment) {
        self.ports
            .entry(in_port)
            .and_modify(|port| port.received += traffic);
        self.count_passage(decision, traffic, now);
    }

    fn count_passage(&mut self, decision: &Forwarding, traffic: Traffic, now: Moment) {
        for &(table, rule) in &decision.lookups {
            self.tables
                .entry(table)
                .or_default()
                .count(rule, traffic, now);
        }
        decision
            .groups
            .iter()
            .for_each(|(id, buckets)| self.groups.count(*id, buckets.clone(), traffic));
        for departure in &decision.departures {
            let bytes = traffic
                .bytes
                .wrapping_add((departure.growth as u64).wrapping_mul(traffic.packets));
            self.ports
                .entry(departure.port())
                .and_modify(|port| port.sent += Traffic { bytes, ..traffic });
        }
    }

    /// Removes the rules whose time is up, and returns the notices. `None` if no rule went.
    pub fn expire(&mut self, now: Moment) -> Option<Vec<Message>> {
        let removed = self
            .tables
            .values_mut()
            .filter_map(|table| table.expire(now))
            .reduce(|a, b| [a, b].concat())?;
        Some(removed.into_iter().map(Message::FlowRemoved).collect())
    }
}

impl Forwarding {
    /// Whether it can be applied to a whole burst at once, and by the kernel.
    pub(crate) fn is_plain(&self) -> bool {
        !self.is_metered
            && self
                .departures
                .iter()
                .flat_map(|departure| &departure.edits)
                .all(edit::is_plain)
    }
}

/// The switch has no buffers, so the controller always gets the whole frame (section 6.1.2).
fn packet_in(
    Cause {
        reason,
        table,
        cookie,
        context,
    }: Cause,
    frame: Vec<u8>,
) -> Message {
    let extras = [
        (Field::Metadata, context.metadata),
        (Field::TunnelId, context.tunnel),
    ];
    let context = extras.into_iter().filter(|&(_, value)| value != 0).fold(
        Match::any().with(Field::InPort, context.in_port.0),
        |context, (field, value)| context.with(field, value),
    );
    Message::PacketIn(PacketIn {
        buffer: NO_BUFFER,
        total_len: frame.len() as u16,
        reason,
        table,
        cookie,
        context,
        frame,
    })
}
