//! Takes one packet through the tables and groups (sections 5.1 and 5.9 to 5.11). Nothing is
//! counted or sent: the outcome is a [`Forwarding`], which the flow cache can repeat.

use std::ops::Range;

use testbed_openflow::{
    Action, BandKind, Bucket, Field, FlowStats, Group, GroupId, GroupKind, Instruction, MaskedBits,
    MeterId, PacketIn, PacketInReason, Port, PortNo, SetField, SwitchConfig,
};
use testbed_units::QueueId;

use super::action_set::ActionSet;
use super::forwarding::{Cause, Departure, Forwarding, GroupVisit, Target};
use super::switch::Switch;
use super::{meters, stations, vlans};
use crate::edit;
use crate::frame::Frame;
use crate::headers::{Context, Headers};
use crate::layers::is_transport;

// Groups that send to groups can multiply a packet without end. Past these limits, no more copies
// are made.
const MAX_STEPS: usize = 16_384;
const MAX_GROUP_DEPTH: usize = 16;
const MAX_EDITS: usize = 64;

/// A copy that needs bytes of its own costs a step for each this many, which bounds memory too.
const BYTES_PER_STEP: usize = 1024;
/// The cookie of a packet-in that no single rule has caused.
const NO_COOKIE: u64 = u64::MAX;
/// [`Instruction::execution_order`] gives each kind of instruction one of these numbers.
const EXECUTION_ORDERS: Range<u8> = 0..6;

/// Shows the packet to a meter, and returns the band that it exceeds.
type Police<'a> = &'a mut dyn FnMut(MeterId) -> Option<BandKind>;

/// Carries out `actions` on `frame`. Among them, an output to [`PortNo::TABLE`] starts the
/// pipeline.
pub(super) fn walk(
    switch: &Switch,
    in_port: PortNo,
    frame: &[u8],
    actions: &[Action],
    police: Police,
) -> Forwarding {
    let mut packet = Packet {
        frame: Frame::from_slice(frame),
        edits: Vec::new(),
        queue: QueueId::FIRST,
        cause: Cause {
            reason: PacketInReason::Action,
            table: 0,
            cookie: NO_COOKIE,
            context: Context::arriving_at(in_port),
        },
        group_depth: 0,
    };
    let mut walk = Walk {
        switch,
        police,
        forwarding: Forwarding::default(),
        original_length: frame.len(),
        steps: 0,
    };
    // The copies that left before a drop still count.
    let _ = walk.run_actions(actions, &mut packet);
    walk.forwarding
}

/// Like [`walk`], as if every meter let the packet pass.
pub(super) fn walk_unmetered(
    switch: &Switch,
    in_port: PortNo,
    frame: &[u8],
    actions: &[Action],
) -> Forwarding {
    walk(switch, in_port, frame, actions, &mut |_| None)
}

/// One copy of the packet, on its way through the pipeline.
#[derive(Clone)]
struct Packet<'a> {
    frame: Frame<'a>,
    edits: Vec<Action>,
    queue: QueueId,
    /// What the controller would be told if the copy were sent there now.
    cause: Cause,
    group_depth: usize,
}

impl Packet<'_> {
    fn headers(&self) -> Headers<'_> {
        Headers::parse(self.cause.context, &self.frame.bytes)
    }

    fn note_matched(&mut self, table: u8, rule: &FlowStats) {
        let is_table_miss = rule.priority == 0 && rule.matching.conditions().is_empty();
        self.cause.reason = if is_table_miss {
            PacketInReason::NoMatch
        } else {
            PacketInReason::Action
        };
        self.cause.table = table;
        self.cause.cookie = rule.cookie;
    }
}

/// The copy that a method was given goes no further. Other copies are not affected.
struct Dropped;

struct Walk<'a> {
    switch: &'a Switch,
    police: Police<'a>,
    forwarding: Forwarding,
    original_length: usize,
    steps: usize,
}

impl<'a> Walk<'a> {
    fn take_step(&mut self) -> Result<(), Dropped> {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return Err(Dropped);
        }
        Ok(())
    }

    fn run_tables(&mut self, mut packet: Packet) -> Result<(), Dropped> {
        let drops_fragments = self.switch.config.flags & SwitchConfig::DROP_FRAGMENTS != 0;
        if drops_fragments && packet.headers().is_fragment() {
            return Err(Dropped);
        }
        let mut action_set = ActionSet::default();
        let mut next_table = Some(0);
        while let Some(table) = next_table {
            let Some(rule) = self.look_up(table, &packet) else {
                return self.drop_unmatched(packet);
            };
            packet.note_matched(table, rule);
            next_table = self.run_instructions(rule, &mut packet, &mut action_set)?;
        }
        packet.cause.cookie = NO_COOKIE;
        self.run_actions(&action_set.into_list(), &mut packet)
    }

    /// A packet that no rule matches is dropped (section 5.4), but OpenFlow 1.0 hands it over
    /// first. As in Open vSwitch, a port's `NO_PACKET_IN` stops only that.
    fn drop_unmatched(&mut self, mut packet: Packet) -> Result<(), Dropped> {
        let in_port = packet.cause.context.in_port;
        let is_muted = self.switch.has_flag(in_port, Port::CONFIG_NO_PACKET_IN);
        if self.switch.reports_unmatched && !is_muted {
            packet.cause.reason = PacketInReason::NoMatch;
            packet.cause.table = PacketIn::UNMATCHED;
            self.output(PortNo::CONTROLLER, &packet);
        }
        Err(Dropped)
    }

    fn look_up(&mut self, table: u8, packet: &Packet) -> Option<&'a FlowStats> {
        let Some(rules) = self.switch.tables.get(&table) else {
            self.forwarding.lookups.push((table, None));
            return None;
        };
        let lookup = rules.lookup(&packet.headers());
        let id = lookup.rule.map(|(id, _)| id);
        self.forwarding.lookups.push((table, id));
        self.forwarding.depends_on_ports |= lookup.depends_on_ports;
        lookup.rule.map(|(_, rule)| rule)
    }

    /// Returns the table that the rule sends the packet on to.
    fn run_instructions(
        &mut self,
        rule: &FlowStats,
        packet: &mut Packet,
        action_set: &mut ActionSet,
    ) -> Result<Option<u8>, Dropped> {
        let mut next_table = None;
        for turn in EXECUTION_ORDERS {
            let Some(instruction) = rule
                .instructions
                .iter()
                .find(|it| it.execution_order() == turn)
            else {
                continue;
            };
            match instruction {
                Instruction::Meter(id) => self.run_meter(*id, packet)?,
                Instruction::ApplyActions(actions) => self.run_actions(actions, packet)?,
                Instruction::ClearActions => *action_set = ActionSet::default(),
                Instruction::WriteActions(actions) => action_set.write(actions),
                Instruction::WriteMetadata(MaskedBits { value, mask }) => {
                    let metadata = &mut packet.cause.context.metadata;
                    *metadata = (*metadata & !mask) | (value & mask);
                }
                Instruction::GotoTable(table) => next_table = Some(*table),
            }
        }
        Ok(next_table)
    }

    fn run_meter(&mut self, id: MeterId, packet: &mut Packet) -> Result<(), Dropped> {
        self.forwarding.is_metered = true;
        let levels = match (self.police)(id) {
            None => return Ok(()),
            Some(BandKind::Drop) => return Err(Dropped),
            Some(BandKind::Remark(levels)) => levels,
        };
        if let Some(dscp) = packet.headers().get(Field::IpDscp)
            && let Some(remarked) = meters::raise_drop_precedence(dscp as u8, levels)
        {
            self.run_actions(&[Action::set(Field::IpDscp, remarked)], packet)?;
        }
        Ok(())
    }

    fn run_actions(&mut self, actions: &[Action], packet: &mut Packet) -> Result<(), Dropped> {
        for action in actions {
            self.take_step()?;
            match *action {
                Action::Output(output) => self.output(output.port, packet),
                Action::Group(id) => self.run_group(id, packet),
                Action::SetQueue(number) => {
                    // Any other number was refused with the message that had it.
                    packet.queue = number.try_into().map_or(QueueId::FIRST, QueueId);
                }
                Action::SetField(SetField {
                    field: Field::TunnelId,
                    value,
                }) => packet.cause.context.tunnel = value as u64,
                _ => self.edit(action, packet)?,
            }
        }
        Ok(())
    }

    fn edit(&mut self, action: &Action, packet: &mut Packet) -> Result<(), Dropped> {
        if packet.edits.len() == MAX_EDITS {
            return Err(Dropped);
        }
        if let Err(edit::TtlExpired) = edit::apply(&mut packet.frame, action) {
            packet.cause.reason = PacketInReason::InvalidTtl;
            self.output(PortNo::CONTROLLER, packet);
            return Err(Dropped);
        }
        if let Action::SetField(assignment) = action {
            self.forwarding.depends_on_ports |= is_transport(assignment.field);
        }
        packet.edits.push(*action);
        Ok(())
    }

    fn output(&mut self, port: PortNo, packet: &Packet) {
        let in_port = packet.cause.context.in_port;
        match port {
            PortNo::TABLE => {
                // The tables get a copy, so the packet goes on even if they drop that.
                let _ = self.run_tables(packet.clone());
            }
            PortNo::NORMAL => self.switch_normally(packet),
            PortNo::FLOOD => self.depart_by_all(self.switch.flooded_ports(), packet),
            PortNo::ALL => self.depart_by_all(self.switch.ports.keys().copied(), packet),
            PortNo::IN_PORT => self.depart(in_port, packet),
            _ => {
                // Only the reserved port IN_PORT sends a packet back where it came from.
                let would_go_back = port == in_port && port.is_physical();
                if !would_go_back {
                    self.depart(port, packet);
                }
            }
        }
    }

    fn switch_normally(&mut self, packet: &Packet) {
        let headers = packet.headers();
        if stations::is_for_neighbours_only(&headers) {
            return;
        }
        let switch = self.switch;
        let in_port = packet.cause.context.in_port;
        let tag = (headers.get(Field::VlanVid).unwrap_or(0) & !Field::TAGGED) as u16;
        let Some(vlan) = switch.vlans_of(in_port).vlan_of_arrival(tag) else {
            return;
        };
        self.forwarding.sighting = switch.stations.sighting_of_sender(&headers, vlan, in_port);
        let ports = match switch.stations.port_of_receiver(&headers, vlan) {
            Some(port) => vec![port],
            None => switch.flooded_ports().collect(),
        };
        for port in ports.into_iter().filter(|&port| port != in_port) {
            let Some(new_tag) = switch.vlans_of(port).tag_of_departure(vlan) else {
                continue;
            };
            let mut copy = packet.clone();
            if self
                .run_actions(&vlans::retag(tag, new_tag), &mut copy)
                .is_ok()
            {
                self.depart(port, &copy);
            }
        }
    }

    /// No copy goes back where the packet came from.
    fn depart_by_all(&mut self, ports: impl Iterator<Item = PortNo>, packet: &Packet) {
        for port in ports.filter(|&port| port != packet.cause.context.in_port) {
            self.depart(port, packet);
        }
    }

    fn depart(&mut self, port: PortNo, packet: &Packet) {
        let Some(target) = self.target_of(port, packet) else {
            return;
        };
        let length = packet.frame.bytes.len();
        let needs_own_bytes = !packet.edits.is_empty() || port == PortNo::CONTROLLER;
        if needs_own_bytes {
            self.steps += length / BYTES_PER_STEP;
        }
        if self.take_step().is_err() {
            return;
        }
        self.forwarding.departures.push(Departure {
            target,
            queue: packet.queue,
            edits: packet.edits.clone(),
            growth: length as isize - self.original_length as isize,
        });
    }

    /// `None` if the state or the configuration of a port holds the packet back.
    fn target_of(&self, port: PortNo, packet: &Packet) -> Option<Target> {
        let switch = self.switch;
        if port == PortNo::CONTROLLER {
            return Some(Target::Controller(packet.cause));
        }
        let is_allowed = switch.is_up(port) && !switch.has_flag(port, Port::CONFIG_NO_FORWARD);
        is_allowed.then_some(Target::Port(port))
    }

    fn run_group(&mut self, id: GroupId, packet: &Packet) {
        if packet.group_depth >= MAX_GROUP_DEPTH {
            return;
        }
        let Some(group) = self.switch.groups.get(id) else {
            return;
        };
        let buckets = self.choose_buckets(group, packet);
        self.forwarding.groups.push(GroupVisit {
            group: id,
            buckets: buckets.clone(),
        });
        for bucket in &group.buckets[buckets] {
            if self.take_step().is_err() {
                return;
            }
            let mut copy = packet.clone();
            copy.group_depth += 1;
            copy.cause.cookie = NO_COOKIE;
            let mut action_set = ActionSet::default();
            action_set.write(&bucket.actions);
            // A bucket that drops its copy does not stop the other buckets.
            let _ = self.run_actions(&action_set.into_list(), &mut copy);
        }
    }

    fn choose_buckets(&mut self, group: &Group, packet: &Packet) -> Range<usize> {
        let chosen = match group.kind {
            GroupKind::All | GroupKind::Indirect => return 0..group.buckets.len(),
            GroupKind::Select => self.select_bucket(group, &packet.headers()),
            GroupKind::FastFailover => group.buckets.iter().position(|it| self.is_live(it, 0)),
        };
        match chosen {
            Some(index) => index..index + 1,
            None => 0..0,
        }
    }

    /// Draws a bucket by weight, with the flow's hash for a seed. Controllers often leave weights
    /// and watched ports at zero without meaning it, so zeros all round count as equal weights, and
    /// a watched port that does not exist is ignored.
    fn select_bucket(&mut self, group: &Group, headers: &Headers) -> Option<usize> {
        self.forwarding.depends_on_ports |= headers.hashed_ports().is_some();
        let is_weighted = group.buckets.iter().any(|bucket| bucket.weight > 0);
        let weight_of = |bucket: &Bucket| {
            let watched = self.switch.ports.get(&bucket.watch_port);
            if watched.is_some_and(|port| !port.description.is_up()) {
                0
            } else if is_weighted {
                usize::from(bucket.weight)
            } else {
                1
            }
        };
        let total_weight = group.buckets.iter().map(weight_of).sum();
        let mut rng = headers.flow_hash(self.switch.hash_seed).rng();
        let drawn = rng.below(total_weight);
        let mut weight_so_far = 0;
        for (index, bucket) in group.buckets.iter().enumerate() {
            weight_so_far += weight_of(bucket);
            if drawn < weight_so_far {
                return Some(index);
            }
        }
        None
    }

    fn is_live(&mut self, bucket: &Bucket, depth: usize) -> bool {
        if self.switch.is_up(bucket.watch_port) {
            return true;
        }
        if depth >= MAX_GROUP_DEPTH {
            return false;
        }
        let Some(watched) = self.switch.groups.get(bucket.watch_group) else {
            return false;
        };
        for bucket in &watched.buckets {
            if self.take_step().is_ok() && self.is_live(bucket, depth + 1) {
                return true;
            }
        }
        false
    }
}
