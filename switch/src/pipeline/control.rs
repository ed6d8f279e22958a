//! How a switch answers its controllers.

use testbed_openflow::{
    Action, Description, ErrorCode, Features, FlowCommand, FlowFilter, FlowMod, FlowRemoved,
    FlowStats, Group, GroupCommand, GroupId, GroupKind, GroupMod, Instruction, Message,
    MultipartReply, MultipartRequest, NO_BUFFER, PacketOut, PortNo, PortStats, Refusal, TableStats,
    Traffic,
};
use testbed_units::Moment;

use super::{Decision, Headers, Switch};
use crate::frame::ETHERNET_HEADER;

const MAX_GROUPS: usize = 65_536;
/// For one rule or group. Keeps each entry small enough to be listed in one message.
const MAX_ACTIONS: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// For the controller that asked.
    Reply(Message),
    /// For all controllers.
    Notify(Message),
    /// A frame to send. It has been counted.
    Send { in_port: PortNo, decision: Decision, frame: Vec<u8> },
}

/// Where actions stand decides which ones are allowed.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Rule,
    Bucket,
    PacketOut,
}

fn notices(removed: Vec<FlowRemoved>) -> Vec<Effect> {
    removed.into_iter().map(|notice| Effect::Notify(Message::FlowRemoved(notice))).collect()
}

fn check_unbuffered(buffer: u32) -> Result<(), Refusal> {
    match buffer {
        NO_BUFFER => Ok(()),
        _ => ErrorCode::BUFFER_UNKNOWN.refuse("this switch has no buffers"),
    }
}

impl Switch {
    pub fn handle(&mut self, message: Message, now: Moment) -> Result<Vec<Effect>, Refusal> {
        let reply = match message {
            Message::EchoRequest(data) => Message::EchoReply(data),
            Message::BarrierRequest => Message::BarrierReply,
            Message::GetConfigRequest => Message::GetConfigReply(self.config),
            Message::FeaturesRequest => Message::FeaturesReply(Features {
                datapath: self.datapath,
                buffers: 0,
                tables: 1,
                auxiliary: 0,
                capabilities: Features::FLOW_STATS | Features::TABLE_STATS | Features::PORT_STATS,
            }),
            Message::SetConfig(config) if config.flags != 0 => {
                return ErrorCode::CONFIG_BAD_FLAGS.refuse("fragments get no special handling");
            }
            Message::SetConfig(config) => {
                self.config = config;
                return Ok(Vec::new());
            }
            Message::FlowMod(change) => return self.change_rules(change, now).map(notices),
            Message::GroupMod(change) => return self.change_group(change, now).map(notices),
            Message::PacketOut(packet) => return self.packet_out(packet, now),
            Message::MultipartRequest(request) => {
                let pages = self.describe(request, now)?.into_pages();
                let last = pages.len() - 1;
                let page =
                    |(at, reply)| Effect::Reply(Message::MultipartReply { reply, more: at < last });
                return Ok(pages.into_iter().enumerate().map(page).collect());
            }
            Message::Hello { .. } | Message::EchoReply(_) | Message::Error { .. } => {
                return Ok(Vec::new());
            }
            _ => return ErrorCode::BAD_TYPE.refuse("only switches send this message"),
        };
        Ok(vec![Effect::Reply(reply)])
    }

    fn check_actions<'a>(
        &self,
        actions: impl Iterator<Item = &'a Action>,
        place: Place,
    ) -> Result<(), Refusal> {
        for (position, action) in actions.enumerate() {
            match *action {
                _ if position >= MAX_ACTIONS => {
                    return ErrorCode::ACTION_TOO_MANY
                        .refuse(format!("over {MAX_ACTIONS} actions"));
                }
                Action::Output { port, .. } => {
                    let reserved =
                        [PortNo::IN_PORT, PortNo::FLOOD, PortNo::ALL, PortNo::CONTROLLER];
                    let to_table = port == PortNo::TABLE && place == Place::PacketOut;
                    if !(port.is_physical() || reserved.contains(&port) || to_table) {
                        return ErrorCode::ACTION_BAD_PORT
                            .refuse(format!("cannot output to {port}"));
                    }
                }
                Action::Group(_) if place == Place::Bucket => {
                    return ErrorCode::GROUP_CHAINING_UNSUPPORTED
                        .refuse("groups cannot be chained");
                }
                Action::Group(group) if !self.groups.contains_key(&group) => {
                    return ErrorCode::ACTION_BAD_GROUP.refuse(format!("no group {}", group.0));
                }
                Action::Group(_) => {}
            }
        }
        Ok(())
    }

    fn change_rules(&mut self, change: FlowMod, now: Moment) -> Result<Vec<FlowRemoved>, Refusal> {
        let deletes = matches!(change.command, FlowCommand::Delete | FlowCommand::DeleteStrict);
        if change.filter.table != 0 && !(deletes && change.filter.table == FlowFilter::ALL_TABLES) {
            return ErrorCode::FLOW_BAD_TABLE.refuse("this switch has one table");
        }
        if !deletes {
            if change.flags & !FlowMod::DEFINED_FLAGS != 0 {
                return ErrorCode::FLOW_BAD_FLAGS.refuse("undefined flags are set");
            }
            if change.instructions.len() > 1 {
                return ErrorCode::INSTRUCTION_UNSUPPORTED.refuse("an instruction is repeated");
            }
            check_unbuffered(change.buffer)?;
            self.check_actions(
                change.instructions.iter().flat_map(Instruction::actions),
                Place::Rule,
            )?;
        }
        self.table.apply(change, now)
    }

    fn change_group(&mut self, change: GroupMod, now: Moment) -> Result<Vec<FlowRemoved>, Refusal> {
        let GroupMod { command, group } = change;
        match (command, self.groups.contains_key(&group.id)) {
            (GroupCommand::Delete, _) => {
                let doomed = |id: &GroupId, _: &mut Group| [GroupId::ALL, *id].contains(&group.id);
                let removed = self.groups.extract_if(.., doomed);
                return Ok(removed
                    .flat_map(|(id, _)| self.table.remove_users_of(id, now))
                    .collect());
            }
            (GroupCommand::Add, true) => return ErrorCode::GROUP_EXISTS.refuse("the group exists"),
            (GroupCommand::Add, _) if self.groups.len() >= MAX_GROUPS => {
                return ErrorCode::GROUP_TABLE_FULL.refuse(format!("over {MAX_GROUPS} groups"));
            }
            (GroupCommand::Modify, false) => {
                return ErrorCode::GROUP_UNKNOWN.refuse("no such group");
            }
            _ => self.check_group(&group)?,
        }
        self.groups.insert(group.id, group);
        Ok(Vec::new())
    }

    fn check_group(&self, group: &Group) -> Result<(), Refusal> {
        if group.id > GroupId::MAX || group.kind == GroupKind::Indirect && group.buckets.len() != 1
        {
            return ErrorCode::GROUP_INVALID
                .refuse("a reserved id, or indirect without one bucket");
        }
        if group.buckets.len() > MAX_ACTIONS {
            return ErrorCode::GROUP_OUT_OF_BUCKETS.refuse(format!("over {MAX_ACTIONS} buckets"));
        }
        let watches_group = group.buckets.iter().any(|bucket| bucket.watch_group != GroupId::ANY);
        if group.kind == GroupKind::FastFailover && watches_group {
            return ErrorCode::GROUP_WATCH_UNSUPPORTED.refuse("only ports can be watched");
        }
        self.check_actions(group.buckets.iter().flat_map(|bucket| &bucket.actions), Place::Bucket)
    }

    fn packet_out(&mut self, packet: PacketOut, now: Moment) -> Result<Vec<Effect>, Refusal> {
        let PacketOut { buffer, in_port, actions, frame } = packet;
        check_unbuffered(buffer)?;
        if !(in_port.is_physical() || [PortNo::CONTROLLER, PortNo::ANY].contains(&in_port)) {
            return ErrorCode::BAD_PORT.refuse(format!("a packet cannot come from {in_port}"));
        }
        if frame.len() < ETHERNET_HEADER {
            return ErrorCode::BAD_PACKET.refuse("the frame has no Ethernet header");
        }
        self.check_actions(actions.iter(), Place::PacketOut)?;
        let headers = Headers::parse(in_port, &frame);
        let traffic = Traffic { packets: 1, bytes: frame.len() as u64 };
        let mut decision = Decision::default();
        for action in &actions {
            if let Action::Output { port: PortNo::TABLE, .. } = action {
                let by_table = self.decide(&headers);
                self.count_lookup(&by_table, traffic, now);
                decision.rule = by_table.rule;
                decision.outputs.extend(by_table.outputs);
            } else {
                self.execute(action, &headers, &mut decision);
            }
        }
        self.count_sent(&decision, traffic);
        Ok(vec![Effect::Send { in_port, decision, frame }])
    }

    fn flow_stats(&self, filter: &FlowFilter, now: Moment) -> Result<Vec<FlowStats>, Refusal> {
        match filter.table {
            0 | FlowFilter::ALL_TABLES => Ok(self.table.stats(filter, now)),
            _ => ErrorCode::BAD_TABLE.refuse("this switch has one table"),
        }
    }

    fn describe(&self, request: MultipartRequest, now: Moment) -> Result<MultipartReply, Refusal> {
        Ok(match request {
            MultipartRequest::Description => MultipartReply::Description(Description {
                manufacturer: "testbed".into(),
                hardware: "software switch".into(),
                software: env!("CARGO_PKG_VERSION").into(),
                serial_number: self.datapath.0.to_string(),
                datapath: self.name.clone(),
            }),
            MultipartRequest::Flows(filter) => {
                MultipartReply::Flows(self.flow_stats(&filter, now)?)
            }
            MultipartRequest::Aggregate(filter) => {
                let (flows, mut traffic) = (self.flow_stats(&filter, now)?, Traffic::default());
                flows.iter().for_each(|flow| traffic += flow.traffic);
                MultipartReply::Aggregate { traffic, flows: flows.len() as u32 }
            }
            MultipartRequest::Tables => MultipartReply::Tables(vec![TableStats {
                table: 0,
                entries: self.rule_count() as u32,
                lookups: self.lookups,
                matches: self.matches,
            }]),
            MultipartRequest::PortStats(wanted) => {
                if wanted != PortNo::ANY && !self.ports.contains_key(&wanted) {
                    return ErrorCode::BAD_PORT.refuse(format!("no port {wanted}"));
                }
                let ports = self.ports.iter().filter(|(n, _)| [PortNo::ANY, **n].contains(&wanted));
                let stats = ports.map(|(&port, state)| PortStats {
                    port,
                    received: state.received,
                    sent: state.sent,
                    // Queues and their drops are the link's, beyond the pipeline's sight.
                    faults: [PortStats::NOT_COUNTED; 8],
                    age: now.since(self.started),
                });
                MultipartReply::PortStats(stats.collect())
            }
            MultipartRequest::Groups => {
                MultipartReply::Groups(self.groups.values().cloned().collect())
            }
            MultipartRequest::Ports => {
                MultipartReply::Ports(self.ports.values().map(|p| p.description.clone()).collect())
            }
        })
    }
}
