//! What a switch does with a frame: it finds the [`Forwarding`], counts it, and makes the copies.

use testbed_openflow::{Action, Field, Match, Message, NO_BUFFER, PacketIn, Port, PortNo, Traffic};
use testbed_units::{Moment, QueueId};

use super::forwarding::{Cause, Forwarding, Target};
use super::switch::Switch;
use super::walk::{walk, walk_unmetered};
use crate::frame::Frame;

const SPANNING_TREE_ADDRESS: [u8; 6] = [0x01, 0x80, 0xc2, 0, 0, 0];

/// Something that the switch's caller must send.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect<'a> {
    /// A message for the controller that asked.
    Reply(Message),
    /// A message for all controllers that want it.
    Notify(Message),
    /// A frame for a queue of a port. The port has already counted it.
    Send(PortNo, QueueId, Frame<'a>),
}

impl Effect<'_> {
    pub(super) fn into_owned(self) -> Effect<'static> {
        match self {
            Self::Reply(reply) => Effect::Reply(reply),
            Self::Notify(notice) => Effect::Notify(notice),
            Self::Send(port, queue, frame) => Effect::Send(port, queue, frame.into_owned()),
        }
    }
}

impl Switch {
    /// Processes and counts a frame that has arrived.
    pub fn forward<'a>(
        &mut self,
        in_port: PortNo,
        frame: &'a Frame,
        now: Moment,
    ) -> (Forwarding, Vec<Effect<'a>>) {
        self.count_received(in_port, frame.traffic());
        let action = self.ingress_action(in_port, &frame.bytes);
        self.process(in_port, frame, action.as_slice(), now)
    }

    /// What would become of a frame that every meter lets pass.
    pub fn trace(&self, in_port: PortNo, frame: &[u8]) -> Forwarding {
        let action = self.ingress_action(in_port, frame);
        walk_unmetered(self, in_port, frame, action.as_slice())
    }

    /// Counts packets that came in at `in_port`, and to which the flow cache applied `forwarding`.
    pub fn count(
        &mut self,
        in_port: PortNo,
        forwarding: &Forwarding,
        traffic: Traffic,
        now: Moment,
    ) {
        self.count_received(in_port, traffic);
        self.count_forwarded(forwarding, traffic, now);
    }

    /// A frame that arrives is sent to the tables, unless its port is set not to receive. As in
    /// Open vSwitch, a port that a spanning tree has blocked still hears that tree's own frames.
    fn ingress_action(&self, in_port: PortNo, frame: &[u8]) -> Option<Action> {
        let no_receive = if frame.starts_with(&SPANNING_TREE_ADDRESS) {
            Port::CONFIG_NO_RECEIVE_STP
        } else {
            Port::CONFIG_NO_RECEIVE
        };
        if self.has_flag(in_port, Port::CONFIG_DOWN | no_receive) {
            return None;
        }
        Some(Action::output(PortNo::TABLE))
    }

    /// Carries out `actions` on a frame, and counts what becomes of it.
    pub(super) fn process<'a>(
        &mut self,
        in_port: PortNo,
        frame: &'a Frame,
        actions: &[Action],
        now: Moment,
    ) -> (Forwarding, Vec<Effect<'a>>) {
        let forwarding = walk_unmetered(self, in_port, &frame.bytes, actions);
        let mut effects = Vec::new();
        if forwarding.is_cacheable() {
            self.carry_out(&forwarding, frame.borrowed(), now, &mut effects);
        } else {
            self.process_each_packet(in_port, frame, actions, now, &mut effects);
        }
        (forwarding, effects)
    }

    /// Cuts a burst into packets first, which meters and the edits that the kernel lacks need.
    fn process_each_packet(
        &mut self,
        in_port: PortNo,
        frame: &Frame,
        actions: &[Action],
        now: Moment,
        effects: &mut Vec<Effect<'_>>,
    ) {
        // The meters are moved out, because they change while a walk borrows the switch.
        let mut meters = std::mem::take(&mut self.meters);
        for bytes in frame.to_packets() {
            let packet = Frame::from_bytes(bytes);
            let mut police = |id| meters.police(id, packet.traffic(), now);
            let forwarding = walk(self, in_port, &packet.bytes, actions, &mut police);
            self.carry_out(&forwarding, packet, now, effects);
        }
        self.meters = meters;
    }

    fn carry_out<'a>(
        &mut self,
        forwarding: &Forwarding,
        frame: Frame<'a>,
        now: Moment,
        effects: &mut Vec<Effect<'a>>,
    ) {
        self.count_forwarded(forwarding, frame.traffic(), now);
        for departure in &forwarding.departures {
            let copy = departure.edited(frame.clone());
            match departure.target {
                Target::Port(port) => effects.push(Effect::Send(port, departure.queue, copy)),
                Target::Controller(cause) => {
                    let packets = copy.to_packets().into_iter();
                    effects.extend(packets.map(|packet| Effect::Notify(packet_in(cause, packet))));
                }
            }
        }
    }

    fn count_received(&mut self, in_port: PortNo, traffic: Traffic) {
        if let Some(port) = self.ports.get_mut(&in_port) {
            port.received += traffic;
        }
    }

    fn count_forwarded(&mut self, forwarding: &Forwarding, traffic: Traffic, now: Moment) {
        for &(table, rule) in &forwarding.lookups {
            let table = self.tables.entry(table).or_default();
            table.count(rule, traffic, now);
        }
        if let Some(sighting) = forwarding.sighting {
            self.stations.learn(sighting, now);
        }
        for visit in &forwarding.groups {
            self.groups.count(visit, traffic);
        }
        for departure in &forwarding.departures {
            if let Some(port) = self.ports.get_mut(&departure.port()) {
                // The growth may be negative, which wrapping arithmetic turns into a subtraction.
                let growth = (departure.growth as u64).wrapping_mul(traffic.packets);
                let bytes = traffic.bytes.wrapping_add(growth);
                port.sent += Traffic { bytes, ..traffic };
            }
        }
    }
}

/// The switch has no buffers, so the controller always gets the whole frame (section 6.1.2).
fn packet_in(cause: Cause, frame: Vec<u8>) -> Message {
    let mut context = Match::any().with(Field::InPort, cause.context.in_port.0);
    if cause.context.metadata != 0 {
        context = context.with(Field::Metadata, cause.context.metadata);
    }
    if cause.context.tunnel != 0 {
        context = context.with(Field::TunnelId, cause.context.tunnel);
    }
    Message::PacketIn(PacketIn {
        buffer: NO_BUFFER,
        total_len: frame.len() as u16,
        reason: cause.reason,
        table: cause.table,
        cookie: cause.cookie,
        context,
        frame,
    })
}
