//! Takes one packet through the tables and groups (sections 5.1 and 5.9 to 5.11). Nothing is counted or
//! sent: the outcome is a [`Forwarding`], which the flow cache can repeat.

use std::collections::BTreeMap;
use std::ops::Range;

use testbed_openflow::{
    Action, Assignment, BandKind, Bucket, Field, Group, GroupId, GroupKind, Instruction,
    MaskedBits, MeterId, PacketInReason, Port, PortNo, SwitchConfig,
};

use super::{Lookup, RuleId, Switch, meters};
use crate::edit;
use crate::frame::Frame;
use crate::headers::{Context, Headers, is_transport};

/// Groups that send to groups can multiply a packet without end. Past these limits no more copies are made.
const MAX_STEPS: usize = 16_384;
const MAX_DEPTH: usize = 16;
const MAX_EDITS: usize = 64;

/// Why a copy goes to the controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cause {
    pub reason: PacketInReason,
    pub table: u8,
    pub cookie: u64,
    pub context: Context,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Port(PortNo),
    Controller(Cause),
}

/// One copy of a packet that leaves the switch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Departure {
    pub target: Target,
    /// What has been done to it since it arrived.
    pub edits: Vec<Action>,
    /// In bytes, by those edits.
    pub growth: isize,
}

impl Departure {
    pub fn port(&self) -> PortNo {
        if let Target::Port(port) = self.target {
            port
        } else {
            PortNo::CONTROLLER
        }
    }

    pub fn edited<'a>(&self, mut frame: Frame<'a>) -> Frame<'a> {
        for action in &self.edits {
            edit::apply(&mut frame, action);
        }
        frame
    }
}

/// What the pipeline does with a packet, and with all others like it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Forwarding {
    /// Each table that was consulted, and the rule that matched there.
    pub lookups: Vec<(u8, Option<RuleId>)>,
    /// Each group that was passed, and the buckets taken.
    pub groups: Vec<(GroupId, Range<usize>)>,
    /// None means a drop.
    pub departures: Vec<Departure>,
    /// Whether it holds only for this connection, rather than for any between the two hosts.
    pub depends_on_ports: bool,
    /// Then it holds for this packet alone.
    pub is_metered: bool,
}

#[derive(Clone)]
struct Transit<'a> {
    frame: Frame<'a>,
    edits: Vec<Action>,
    cause: Cause,
    depth: usize,
}

impl Transit<'_> {
    fn headers(&self) -> Headers<'_> {
        Headers::parse(self.cause.context, &self.frame.bytes)
    }
}

/// At most one action of each kind, in the order of section 5.10.
#[derive(Default)]
struct ActionSet(BTreeMap<(u8, Option<Field>), Action>);

impl ActionSet {
    fn write(&mut self, actions: &[Action]) {
        use Action::*;
        for &action in actions {
            let turn = match action {
                CopyTtlIn => 0,
                PopVlan => 1,
                PopMpls(_) => 2,
                PopPbb => 3,
                PushMpls(_) => 4,
                PushPbb(_) => 5,
                PushVlan(_) => 6,
                CopyTtlOut => 7,
                DecrementMplsTtl => 8,
                DecrementIpTtl => 9,
                SetMplsTtl(_) => 10,
                SetIpTtl(_) => 11,
                SetField(_) => 12,
                SetQueue(_) => 13,
                Group(_) => 14,
                Output(_) => 15,
            };
            let field = if let SetField(assignment) = action {
                Some(assignment.field)
            } else {
                None
            };
            self.0.insert((turn, field), action);
        }
    }

    /// A group takes the place of an output.
    fn into_list(self) -> Vec<Action> {
        let has_group = self.0.values().any(|action| action.group().is_some());
        self.0
            .into_values()
            .filter(|action| !(has_group && action.port().is_some()))
            .collect()
    }
}

/// Methods that return `None` have dropped the packet that they were given.
struct Walk<'a> {
    switch: &'a Switch,
    police: &'a mut dyn FnMut(MeterId) -> Option<BandKind>,
    decision: Forwarding,
    length: usize,
    steps: usize,
}

/// Carries out `actions` on `frame`. Among them, an output to [`PortNo::TABLE`] starts the pipeline.
pub(super) fn walk(
    switch: &Switch,
    (in_port, frame): (PortNo, &[u8]),
    actions: &[Action],
    police: &mut dyn FnMut(MeterId) -> Option<BandKind>,
) -> Forwarding {
    let cause = Cause {
        reason: PacketInReason::Action,
        table: 0,
        cookie: u64::MAX,
        context: Context::arriving_at(in_port),
    };
    let mut walk = Walk {
        switch,
        police,
        decision: Forwarding::default(),
        length: frame.len(),
        steps: 0,
    };
    let frame = Frame {
        bytes: frame.into(),
        offload: Default::default(),
    };
    walk.run(
        actions,
        &mut Transit {
            frame,
            edits: Vec::new(),
            cause,
            depth: 0,
        },
    );
    walk.decision
}

impl Walk<'_> {
    fn step(&mut self) -> Option<()> {
        self.steps += 1;
        (self.steps <= MAX_STEPS).then_some(())
    }

    fn through_tables(&mut self, mut packet: Transit) -> Option<()> {
        if self.switch.config.flags & SwitchConfig::DROP_FRAGMENTS != 0
            && packet.headers().is_fragment()
        {
            return None;
        }
        let (mut next, mut pending) = (Some(0), ActionSet::default());
        while let Some(table) = next.take() {
            let lookup = self
                .switch
                .tables
                .get(&table)
                .map(|rules| rules.lookup(&packet.headers()));
            let Lookup {
                rule,
                depends_on_ports,
            } = lookup.unwrap_or_default();
            self.decision.lookups.push((table, rule.map(|(id, _)| id)));
            self.decision.depends_on_ports |= depends_on_ports;
            // A packet that no rule matches is dropped (section 5.4).
            let (_, rule) = rule?;
            let is_table_miss = rule.priority == 0 && rule.matching.conditions().is_empty();
            let reason = if is_table_miss {
                PacketInReason::NoMatch
            } else {
                PacketInReason::Action
            };
            packet.cause = Cause {
                reason,
                table,
                cookie: rule.cookie,
                ..packet.cause
            };
            let in_turn = |turn| {
                rule.instructions
                    .iter()
                    .find(|instruction| instruction.turn() == turn)
            };
            for instruction in (0..6).filter_map(in_turn) {
                match instruction {
                    Instruction::Meter(id) => self.meter(*id, &mut packet)?,
                    Instruction::ApplyActions(actions) => self.run(actions, &mut packet)?,
                    Instruction::ClearActions => pending = ActionSet::default(),
                    Instruction::WriteActions(actions) => pending.write(actions),
                    Instruction::WriteMetadata(MaskedBits { value, mask }) => {
                        packet.cause.context.metadata =
                            packet.cause.context.metadata & !mask | value & mask
                    }
                    Instruction::GotoTable(table) => next = Some(*table),
                }
            }
        }
        packet.cause.cookie = u64::MAX;
        self.run(&pending.into_list(), &mut packet)
    }

    fn meter(&mut self, id: MeterId, packet: &mut Transit) -> Option<()> {
        self.decision.is_metered = true;
        let dscp = match (self.police)(id) {
            Some(BandKind::Drop) => return None,
            Some(BandKind::Remark(levels)) => packet
                .headers()
                .get(Field::IpDscp)
                .and_then(|dscp| meters::remarked(dscp as u8, levels)),
            None => None,
        };
        self.run(
            dscp.map(|dscp| Action::set(Field::IpDscp, dscp)).as_slice(),
            packet,
        )
    }

    fn run(&mut self, actions: &[Action], packet: &mut Transit) -> Option<()> {
        for action in actions {
            self.step()?;
            match *action {
                Action::Output(output) => self.output(output.port, packet),
                Action::Group(id) => drop(self.through_group(id, packet)),
                Action::SetQueue(_) => {}
                Action::SetField(Assignment {
                    field: Field::TunnelId,
                    value,
                }) => packet.cause.context.tunnel = value as u64,
                _ if packet.edits.len() == MAX_EDITS => return None,
                _ if edit::apply(&mut packet.frame, action) => {
                    self.decision.depends_on_ports |=
                        matches!(action, Action::SetField(set) if is_transport(set.field));
                    packet.edits.push(*action);
                }
                _ => {
                    packet.cause.reason = PacketInReason::InvalidTtl;
                    self.output(PortNo::CONTROLLER, packet);
                    return None;
                }
            }
        }
        Some(())
    }

    fn output(&mut self, port: PortNo, packet: &Transit) {
        let in_port = packet.cause.context.in_port;
        match port {
            PortNo::TABLE => drop(self.through_tables(packet.clone())),
            PortNo::FLOOD | PortNo::ALL => {
                let others = self.switch.ports.keys().filter(|&&port| port != in_port);
                others.for_each(|&port| self.depart(port, packet));
            }
            PortNo::IN_PORT => self.depart(in_port, packet),
            // Only the reserved port IN_PORT sends a packet back where it came from.
            _ if port == in_port && port.is_physical() => {}
            _ => self.depart(port, packet),
        }
    }

    fn depart(&mut self, port: PortNo, packet: &Transit) {
        let switch = self.switch;
        let target = match port {
            PortNo::CONTROLLER
                if switch.has_flag(packet.cause.context.in_port, Port::CONFIG_NO_PACKET_IN) =>
            {
                return;
            }
            PortNo::CONTROLLER => Target::Controller(packet.cause),
            _ if switch.is_up(port) && !switch.has_flag(port, Port::CONFIG_NO_FORWARD) => {
                Target::Port(port)
            }
            _ => return,
        };
        // A copy that needs bytes of its own costs a step for each kilobyte, which bounds memory too.
        let is_shared = packet.edits.is_empty() && port != PortNo::CONTROLLER;
        self.steps += if is_shared {
            0
        } else {
            packet.frame.bytes.len() >> 10
        };
        let growth = packet.frame.bytes.len() as isize - self.length as isize;
        let departure = self.step().map(|()| Departure {
            target,
            edits: packet.edits.clone(),
            growth,
        });
        self.decision.departures.extend(departure);
    }

    fn through_group(&mut self, id: GroupId, packet: &Transit) -> Option<()> {
        let group = self
            .switch
            .groups
            .get(id)
            .filter(|_| packet.depth < MAX_DEPTH)?;
        let taken = match group.kind {
            GroupKind::All | GroupKind::Indirect => Some(0..group.buckets.len()),
            GroupKind::Select => self.select(group, &packet.headers()).map(|at| at..at + 1),
            GroupKind::FastFailover => group
                .buckets
                .iter()
                .position(|bucket| self.is_live(bucket, 0))
                .map(|at| at..at + 1),
        };
        self.decision
            .groups
            .push((id, taken.clone().unwrap_or_default()));
        for bucket in &group.buckets[taken?] {
            self.step()?;
            let mut copy = Transit {
                depth: packet.depth + 1,
                ..packet.clone()
            };
            copy.cause.cookie = u64::MAX;
            let mut actions = ActionSet::default();
            actions.write(&bucket.actions);
            self.run(&actions.into_list(), &mut copy);
        }
        Some(())
    }

    /// Controllers often leave weights and watches at zero, and mean neither.
    fn select(&mut self, group: &Group, headers: &Headers) -> Option<usize> {
        self.decision.depends_on_ports |= headers.hashed_ports().is_some();
        let is_weighted = group.buckets.iter().any(|bucket| bucket.weight > 0);
        let weight = |bucket: &Bucket| match self.switch.ports.get(&bucket.watch_port) {
            Some(port) if !port.description.is_up() => 0,
            _ => usize::from(if is_weighted { bucket.weight } else { 1 }),
        };
        let ticket = headers
            .flow_hash(self.switch.hash_seed)
            .rng()
            .below(group.buckets.iter().map(weight).sum());
        let mut passed = 0;
        group.buckets.iter().position(|bucket| {
            passed += weight(bucket);
            ticket < passed
        })
    }

    fn is_live(&mut self, bucket: &Bucket, depth: usize) -> bool {
        let watched = self
            .switch
            .groups
            .get(bucket.watch_group)
            .filter(|_| depth < MAX_DEPTH);
        (bucket.watch_port, bucket.watch_group) == (PortNo::ANY, GroupId::ANY)
            || self.switch.is_up(bucket.watch_port)
            || watched.is_some_and(|group| {
                group
                    .buckets
                    .iter()
                    .any(|bucket| self.step().is_some() && self.is_live(bucket, depth + 1))
            })
    }
}
