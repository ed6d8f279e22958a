//! Standing rules: where each switch sends traffic for each host, installed before any packet.
//! Neighbouring addresses that go the same way share a prefix rule, which keeps tables small.

use std::collections::{BTreeMap, BTreeSet};

use testbed_openflow::{
    Action, Bucket, Edit, Field, FlowCommand, FlowMod, Group, GroupId, GroupKind, GroupMod, Match,
    Message, PortNo,
};
use testbed_units::{Protocol, SwitchId};

use crate::flow_match::match_protocol;
use crate::{NetworkMap, Policy};

const PRIORITY: u16 = 100;
/// Between those and the rules of placed flows.
const CATCH_PRIORITY: u16 = 150;

/// An aligned block of `2^host_bits` addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Prefix {
    first: u32,
    host_bits: u32,
}

impl Prefix {
    /// The fewest prefixes that cover `first..=last` exactly.
    fn covering(first: u32, last: u32) -> impl Iterator<Item = Self> {
        let block_at = move |first: u32| {
            let fitting = (u64::from(last - first) + 1).ilog2();
            Self {
                first,
                host_bits: first.trailing_zeros().min(fitting).min(31),
            }
        };
        std::iter::successors(Some(block_at(first)), move |block| {
            block
                .first
                .checked_add(1 << block.host_bits)
                .filter(|&next| next <= last)
                .map(block_at)
        })
    }

    fn matching(self) -> Match {
        let ip = Match::any().with(Field::EthType, 0x0800u16);
        ip.with_masked(
            Field::Ipv4Dst,
            self.first.into(),
            u128::MAX << self.host_bits,
        )
    }
}

fn wanted(
    switch: SwitchId,
    map: &NetworkMap,
    policy: &dyn Policy,
) -> BTreeMap<Prefix, Vec<PortNo>> {
    let mut runs: Vec<(u32, u32, Vec<PortNo>)> = Vec::new();
    for (address, host) in map.hosts() {
        let ports = match map.shortest_steps(switch, host.at.switch) {
            _ if host.at.switch == switch => vec![host.at.port],
            steps if steps.is_empty() => continue,
            steps => policy.standing_ports(&steps),
        };
        let address = address.to_bits();
        match runs.last_mut() {
            Some((_, last, same)) if *last + 1 == address && *same == ports => *last = address,
            _ => runs.push((address, address, ports)),
        }
    }
    let blocks = |(first, last, ports): (u32, u32, Vec<PortNo>)| {
        Prefix::covering(first, last).map(move |prefix| (prefix, ports.clone()))
    };
    runs.into_iter().flat_map(blocks).collect()
}

/// The standing rules that one switch has been sent.
#[derive(Default)]
pub(crate) struct Routes {
    rules: BTreeMap<Prefix, Vec<PortNo>>,
    groups: BTreeMap<Vec<PortNo>, GroupId>,
    caught: BTreeSet<PortNo>,
}

impl Routes {
    /// The messages that bring the switch in line with the map. Additions precede deletions, so no
    /// reachable host is ever without a rule.
    pub fn update(
        &mut self,
        switch: SwitchId,
        map: &NetworkMap,
        policy: &dyn Policy,
    ) -> Vec<Message> {
        let wanted = wanted(switch, map, policy);
        let mut messages = Vec::new();
        for (prefix, ports) in &wanted {
            if self.rules.remove(prefix).as_ref() != Some(ports) {
                let action = self.action_for(ports, &mut messages);
                messages.push(Message::FlowMod(FlowMod::add(
                    PRIORITY,
                    prefix.matching(),
                    vec![action],
                )));
            }
        }
        for prefix in std::mem::replace(&mut self.rules, wanted).into_keys() {
            let delete = FlowMod::new(FlowCommand::DeleteStrict, PRIORITY, prefix.matching());
            messages.push(Message::FlowMod(delete));
        }
        messages
    }

    /// Likewise for catchers, which send the packets of the switch's own hosts to the controller until their
    /// flow is placed.
    pub fn update_catchers(&mut self, switch: SwitchId, map: &NetworkMap) -> Vec<Message> {
        let own = map.hosts().values().filter(|host| host.at.switch == switch);
        let before = std::mem::replace(&mut self.caught, own.map(|host| host.at.port).collect());
        let change = |port: &PortNo, protocol: Protocol| {
            let matching = match_protocol(protocol).with(Field::InPort, port.0);
            let rule = FlowMod::add(
                CATCH_PRIORITY,
                matching,
                vec![Action::output(PortNo::CONTROLLER)],
            );
            let command = if before.contains(port) {
                FlowCommand::DeleteStrict
            } else {
                FlowCommand::Add
            };
            Message::FlowMod(FlowMod { command, ..rule })
        };
        let changed = self.caught.symmetric_difference(&before);
        changed
            .flat_map(|port| [change(port, Protocol::Tcp), change(port, Protocol::Udp)])
            .collect()
    }

    fn action_for(&mut self, ports: &[PortNo], messages: &mut Vec<Message>) -> Action {
        if let [only] = ports {
            return Action::output(*only);
        }
        let id = GroupId(self.groups.len() as u32 + 1);
        Action::Group(*self.groups.entry(ports.to_vec()).or_insert_with(|| {
            let buckets = ports.iter().copied().map(Bucket::through).collect();
            let group = Group {
                id,
                kind: GroupKind::Select,
                buckets,
            };
            messages.push(Message::GroupMod(GroupMod {
                command: Edit::Add,
                group,
            }));
            // Without one, a switch may take the rule before the group that it names (section 6.2).
            messages.push(Message::BarrierRequest);
            id
        }))
    }
}
