//! The rules of the routing `learning`, which makes ordinary Ethernet switches.
//!
//! Table 0 looks at who sent a frame. If that address is not known at this port, the controller
//! gets a copy and learns it. Table 1 looks at who the frame is for, and floods if that is not
//! known. So no frame waits for the controller. Ports off the spanning tree drop all that comes in.

use std::collections::{BTreeMap, BTreeSet};

use testbed_openflow::{
    Action, Field, FlowCommand, FlowMod, FlowRemoved, Instruction, MacAddress, Match, Message,
    PacketIn, PortNo,
};
use testbed_units::SwitchId;

use crate::flow_match::EthernetHeader;
use crate::outbox::Outbox;
use crate::{Hop, NetworkMap, rules};

const RECEIVER_TABLE: u8 = 1;
const BLOCKED_PRIORITY: u16 = 2;
const LEARNT_PRIORITY: u16 = 1;
const UNKNOWN_PRIORITY: u16 = 0;
/// IEEE 802.1D recommends this time for forgetting an address.
const AGEING_SECONDS: u16 = 300;
/// Frames for further addresses are flooded.
const MAX_ADDRESSES_PER_SWITCH: usize = 16_384;
/// The rest of a cookie counts the times that a switch has started afresh.
const COOKIE_MARK: u64 = 1 << 50;

#[derive(Default)]
pub(crate) struct Learning {
    tree: BTreeSet<Hop>,
    switches: BTreeMap<SwitchId, LearningSwitch>,
    fresh_starts: u64,
}

struct LearningSwitch {
    /// A message with another cookie is about rules that have been replaced since.
    cookie: u64,
    ports: BTreeMap<MacAddress, PortNo>,
}

impl Learning {
    pub fn new(map: &NetworkMap) -> Self {
        Self {
            tree: map.spanning_tree(),
            ..Self::default()
        }
    }

    /// Follows a change of the links. Returns whether all switches have to start afresh.
    pub fn update_tree(&mut self, map: &NetworkMap) -> bool {
        let old_tree = std::mem::replace(&mut self.tree, map.spanning_tree());
        old_tree != self.tree
    }

    pub fn forget(&mut self, switch: SwitchId) {
        self.switches.remove(&switch);
    }

    /// Has a switch forget all addresses, and block the ports that are off the tree.
    pub fn start_afresh(&mut self, switch: SwitchId, map: &NetworkMap, outbox: &mut Outbox) {
        self.fresh_starts += 1;
        let cookie = COOKIE_MARK | self.fresh_starts;
        let ports = BTreeMap::new();
        self.switches
            .insert(switch, LearningSwitch { cookie, ports });
        outbox.send(switch, Message::FlowMod(rules::delete_marked(COOKIE_MARK)));
        outbox.send(switch, Message::BarrierRequest);

        // A dead link is blocked too, or it would close a loop when it comes back.
        for port in map.trunk_ports(switch) {
            if !self.tree.contains(&Hop { switch, port }) {
                let matching = Match::any().with(Field::InPort, port.0);
                let block = FlowMod::new(FlowCommand::Add, BLOCKED_PRIORITY, matching);
                send_watched(switch, block, cookie, outbox);
            }
        }
        let mut flood = FlowMod::add(
            UNKNOWN_PRIORITY,
            Match::any(),
            vec![Action::output(PortNo::FLOOD)],
        );
        flood.filter.table = RECEIVER_TABLE;
        send_watched(switch, flood, cookie, outbox);
        let mut report = rules::to_controller(UNKNOWN_PRIORITY, Match::any());
        report
            .instructions
            .push(Instruction::GotoTable(RECEIVER_TABLE));
        send_watched(switch, report, cookie, outbox);
    }

    pub fn on_packet_in(&mut self, switch: SwitchId, packet: &PacketIn, outbox: &mut Outbox) {
        let Some(state) = self.switches.get_mut(&switch) else {
            return;
        };
        let (Some(header), Some(port)) = (EthernetHeader::of(&packet.frame), packet.in_port())
        else {
            return;
        };
        let address = header.source;
        let is_full = state.ports.len() >= MAX_ADDRESSES_PER_SWITCH;
        if packet.cookie != state.cookie || address.is_group() || is_full {
            return;
        }
        match state.ports.insert(address, port) {
            Some(old_port) if old_port == port => return,
            Some(old_port) => delete(switch, sender_rule(address, old_port), outbox),
            None => {}
        }
        let mut receiver_rule = receiver_rule(address, port);
        receiver_rule.filter.cookie = state.cookie;
        outbox.send(switch, Message::FlowMod(receiver_rule));
        send_watched(switch, sender_rule(address, port), state.cookie, outbox);
    }

    /// An address has been silent for long, or a user has deleted rules.
    pub fn on_removed(
        &mut self,
        switch: SwitchId,
        rule: &FlowRemoved,
        map: &NetworkMap,
        outbox: &mut Outbox,
    ) {
        let Some(state) = self
            .switches
            .get_mut(&switch)
            .filter(|it| it.cookie == rule.cookie)
        else {
            return;
        };
        let value_of = |field| rule.matching.get(field).map(|condition| condition.value);
        let (Some(address), Some(port)) = (value_of(Field::EthSrc), value_of(Field::InPort)) else {
            return self.start_afresh(switch, map, outbox);
        };
        let address = MacAddress::from_bits(address as u64);
        let port = PortNo(port as u32);
        if state.ports.get(&address) == Some(&port) {
            state.ports.remove(&address);
            delete(switch, receiver_rule(address, port), outbox);
            // The address may have left and come back, and then has a new rule.
            delete(switch, sender_rule(address, port), outbox);
        }
    }
}

fn sender_rule(address: MacAddress, port: PortNo) -> FlowMod {
    let matching = Match::any()
        .with(Field::InPort, port.0)
        .with(Field::EthSrc, address.to_bits());
    FlowMod {
        instructions: vec![Instruction::GotoTable(RECEIVER_TABLE)],
        idle_timeout: AGEING_SECONDS,
        ..FlowMod::new(FlowCommand::Add, LEARNT_PRIORITY, matching)
    }
}

fn receiver_rule(address: MacAddress, port: PortNo) -> FlowMod {
    let matching = Match::any().with(Field::EthDst, address.to_bits());
    let mut rule = FlowMod::add(LEARNT_PRIORITY, matching, vec![Action::output(port)]);
    rule.filter.table = RECEIVER_TABLE;
    rule
}

/// Adds a rule of whose removal the controller hears.
fn send_watched(switch: SwitchId, mut rule: FlowMod, cookie: u64, outbox: &mut Outbox) {
    rule.filter.cookie = cookie;
    rule.flags = FlowMod::SEND_FLOW_REMOVED;
    outbox.send(switch, Message::FlowMod(rule));
}

fn delete(switch: SwitchId, mut rule: FlowMod, outbox: &mut Outbox) {
    rule.command = FlowCommand::DeleteStrict;
    rule.instructions.clear();
    outbox.send(switch, Message::FlowMod(rule));
}
