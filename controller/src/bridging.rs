//! Carries what the standing rules do not know: broadcast, multicast, IPv6, and IPv4 for addresses
//! that are not in the lab file, such as those from DHCP.
//!
//! The first such frame comes to the controller, which gives the switch a rule for more like it.
//! A frame for a known interface takes a shortest path. All others are flooded over a spanning
//! tree, so that loops do no harm.

use std::collections::{BTreeMap, BTreeSet};

use testbed_openflow::{Action, Field, FlowMod, MacAddress, Match, Message, PacketOut, PortNo};
use testbed_units::SwitchId;

use crate::flow_match::{EthernetHeader, flow_of_frame, match_ipv4};
use crate::outbox::Outbox;
use crate::rules::{self, BRIDGING_PRIORITY, TABLE_MISS_PRIORITY};
use crate::{Hop, NetworkMap, arp};

const COOKIE_MARK: u64 = 1 << 49;
const IDLE_SECONDS: u16 = 10;
/// A switch takes no more actions in one message.
const MAX_OUTPUTS: usize = 1024;
const ETHERTYPE_OFFSET: usize = 12;
const ETHERTYPES_OF_TAGS: [u16; 2] = [0x8100, 0x88a8];

#[derive(Default)]
pub(crate) struct Bridging {
    /// This is worked out when it is first needed, which in most labs is never.
    tree: Option<BTreeSet<Hop>>,
    switches_with_rules: BTreeSet<SwitchId>,
}

impl Bridging {
    pub fn set_up(switch: SwitchId, outbox: &mut Outbox) {
        let catch_misses = rules::to_controller(TABLE_MISS_PRIORITY, Match::any());
        outbox.send(switch, Message::FlowMod(catch_misses));
    }

    /// Withdraws all rules, since the links have changed.
    pub fn reset(&mut self, outbox: &mut Outbox) {
        self.tree = None;
        while let Some(switch) = self.switches_with_rules.pop_first() {
            outbox.send(switch, Message::FlowMod(rules::delete_marked(COOKIE_MARK)));
        }
    }

    pub fn pass_on(&mut self, from: Hop, frame: Vec<u8>, map: &NetworkMap, outbox: &mut Outbox) {
        let Some(EthernetHeader { destination, .. }) = EthernetHeader::of(&frame) else {
            return;
        };
        if arp::parse(&frame).is_some() {
            return deliver_arp(from, destination, &frame, map, outbox);
        }
        let ports = match map.stations().get(&destination) {
            Some(station) => Vec::from_iter(map.port_towards(from.switch, station.at)),
            None => self.flood_ports(from.switch, map),
        };
        let actions: Vec<Action> = ports.into_iter().map(Action::output).collect();

        let mut rule = FlowMod::add(
            BRIDGING_PRIORITY,
            match_like(&frame, destination),
            actions.clone(),
        );
        rule.filter.cookie = COOKIE_MARK;
        rule.idle_timeout = IDLE_SECONDS;
        outbox.send(from.switch, Message::FlowMod(rule));
        self.switches_with_rules.insert(from.switch);
        let onward = PacketOut {
            in_port: from.port,
            actions,
            ..PacketOut::through(from.port, frame)
        };
        outbox.send(from.switch, Message::PacketOut(onward));
    }

    /// A switch leaves out the port that a frame came in by.
    fn flood_ports(&mut self, switch: SwitchId, map: &NetworkMap) -> Vec<PortNo> {
        let tree = self.tree.get_or_insert_with(|| map.spanning_tree());
        let mut ports: BTreeSet<PortNo> = tree
            .range(Hop::all_of(switch))
            .map(|hop| hop.port)
            .collect();
        if ports.len() == map.trunk_ports(switch).count() {
            return vec![PortNo::FLOOD];
        }
        let stations = map.stations().values().map(|station| station.at);
        ports.extend(stations.filter(|at| at.switch == switch).map(|at| at.port));
        ports.into_iter().collect()
    }
}

/// Selects the frames that are like this one, and none that a standing rule is for.
fn match_like(frame: &[u8], destination: MacAddress) -> Match {
    let mut matching = Match::any();
    if let Some(parsed) = flow_of_frame(frame) {
        matching = match_ipv4().with(Field::Ipv4Dst, parsed.flow.destination.to_bits());
    } else if let Some(&bytes) = frame[ETHERTYPE_OFFSET..].first_chunk() {
        let ethertype = u16::from_be_bytes(bytes);
        matching = if ETHERTYPES_OF_TAGS.contains(&ethertype) {
            matching.with_masked(Field::VlanVid, Field::TAGGED, Field::TAGGED)
        } else {
            matching.with(Field::EthType, ethertype)
        };
    }
    matching.with(Field::EthDst, destination.to_bits())
}

/// Every switch would hand ARP to the controller again, so it goes straight to the hosts' ports.
fn deliver_arp(
    from: Hop,
    destination: MacAddress,
    frame: &[u8],
    map: &NetworkMap,
    outbox: &mut Outbox,
) {
    let receivers = match map.stations().get(&destination) {
        Some(station) => vec![station],
        None => map.stations().values().collect(),
    };
    let mut outputs: BTreeMap<SwitchId, Vec<Action>> = BTreeMap::new();
    for at in receivers.into_iter().map(|station| station.at) {
        if at != from && map.connects(from.switch, at) {
            outputs
                .entry(at.switch)
                .or_default()
                .push(Action::output(at.port));
        }
    }
    for (switch, actions) in outputs {
        for actions in actions.chunks(MAX_OUTPUTS) {
            let copy = PacketOut {
                actions: actions.to_vec(),
                ..PacketOut::through(PortNo::ANY, frame.to_vec())
            };
            outbox.send(switch, Message::PacketOut(copy));
        }
    }
}
