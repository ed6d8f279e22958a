//! How a switch obeys its controllers. A message that is refused changes nothing.

use testbed_openflow::{
    Action, Assignment, Edit, ErrorCode, Features, FlowCommand, FlowFilter, FlowMod, FlowRemoved,
    FlowStats, GroupId, GroupMod, Instruction, Message, MeterMod, NO_BUFFER, PacketOut, Port,
    PortMod, PortNo, QueueConfig, Refusal, RemovalReason, SwitchConfig, TableMod,
};
use testbed_units::Moment;

use super::{Effect, FlowTable, Switch, TABLES, groups};
use crate::frame::{ETHERNET_HEADER, Frame};

/// In all tables of a switch. With the next, it bounds the memory that a controller can take.
pub(super) const MAX_RULES: usize = 250_000;
const MAX_ACTIONS_IN_ALL: usize = 1_000_000;
/// For one rule or group. Keeps each entry small enough to be listed in one message.
const MAX_ACTIONS: usize = 1024;

type Outcome = Result<Vec<Effect<'static>>, Refusal>;

fn notices(removed: Vec<FlowRemoved>) -> Outcome {
    Ok(removed
        .into_iter()
        .map(|notice| Effect::Notify(Message::FlowRemoved(notice)))
        .collect())
}

/// Refuses with `code` and `why`, unless all `is_well`.
pub(super) fn require(is_well: bool, code: ErrorCode, why: &str) -> Result<(), Refusal> {
    if is_well { Ok(()) } else { code.refuse(why) }
}

fn check_unbuffered(buffer: u32) -> Result<(), Refusal> {
    require(
        buffer == NO_BUFFER,
        ErrorCode::BUFFER_UNKNOWN,
        "this switch has no buffers",
    )
}

impl Switch {
    pub fn handle(&mut self, message: Message, now: Moment) -> Outcome {
        let reply = match message {
            Message::EchoRequest(data) => Message::EchoReply(data),
            Message::BarrierRequest => Message::BarrierReply,
            Message::GetConfigRequest => Message::GetConfigReply(self.config),
            Message::FeaturesRequest => Message::FeaturesReply(Features {
                datapath: self.datapath,
                buffers: 0,
                tables: TABLES,
                auxiliary: 0,
                capabilities: Features::STATISTICS,
            }),
            Message::QueueConfigRequest(port) => {
                require(self.knows(port), ErrorCode::QUEUE_BAD_PORT, "no such port")?;
                Message::QueueConfigReply(QueueConfig {
                    port,
                    queues: Vec::new(),
                })
            }
            Message::SetConfig(config) => {
                let is_known = config.flags <= SwitchConfig::DROP_FRAGMENTS;
                require(
                    is_known,
                    ErrorCode::CONFIG_BAD_FLAGS,
                    "fragments are not reassembled",
                )?;
                self.config = config;
                return Ok(Vec::new());
            }
            Message::TableMod(TableMod { table, config }) => {
                require(
                    table < TABLES || table == FlowFilter::ALL_TABLES,
                    ErrorCode::TABLE_UNKNOWN,
                    "no such table",
                )?;
                // The two lowest bits are left over from OpenFlow 1.2, and mean nothing.
                return require(
                    config <= 3,
                    ErrorCode::TABLE_BAD_CONFIG,
                    "undefined flags are set",
                )
                .map(|()| Vec::new());
            }
            Message::FlowMod(change) => return self.change_rules(change, now),
            Message::GroupMod(change) => return self.change_group(change, now),
            Message::MeterMod(change) => return self.change_meter(change, now),
            Message::PortMod(change) => return self.configure_port(change),
            Message::PacketOut(packet) => return self.packet_out(packet, now),
            Message::MultipartRequest(request) => {
                let pages = self.describe(request, now)?.into_pages();
                return Ok(pages
                    .into_iter()
                    .map(Message::MultipartReply)
                    .map(Effect::Reply)
                    .collect());
            }
            Message::Hello(_) | Message::EchoReply(_) | Message::Error(_) => return Ok(Vec::new()),
            _ => return ErrorCode::BAD_TYPE.refuse("only switches send this message"),
        };
        Ok(vec![Effect::Reply(reply)])
    }

    /// Whether `port` is one of the switch's, or stands for all of them.
    pub(super) fn knows(&self, port: PortNo) -> bool {
        port == PortNo::ANY || self.ports.contains_key(&port)
    }

    fn check_actions<'a>(
        &self,
        actions: impl Iterator<Item = &'a Action>,
        in_packet_out: bool,
    ) -> Result<(), Refusal> {
        let ethertype = |is_right| {
            require(
                is_right,
                ErrorCode::ACTION_BAD_ARGUMENT,
                "the Ethernet type does not suit the tag",
            )
        };
        for (position, action) in actions.enumerate() {
            require(
                position < MAX_ACTIONS,
                ErrorCode::ACTION_TOO_MANY,
                "too many actions",
            )?;
            match *action {
                Action::Output(output) => {
                    let reserved = [
                        PortNo::IN_PORT,
                        PortNo::FLOOD,
                        PortNo::ALL,
                        PortNo::CONTROLLER,
                    ];
                    let to_table = output.port == PortNo::TABLE && in_packet_out;
                    let is_usable =
                        output.port.is_physical() || reserved.contains(&output.port) || to_table;
                    require(
                        is_usable,
                        ErrorCode::ACTION_BAD_PORT,
                        "cannot output to that port",
                    )
                }
                Action::Group(id) => require(
                    self.groups.get(id).is_some(),
                    ErrorCode::ACTION_BAD_GROUP,
                    "no such group",
                ),
                Action::SetQueue(queue) => require(
                    queue == 0,
                    ErrorCode::ACTION_BAD_QUEUE,
                    "a port has one queue",
                ),
                Action::PushVlan(kind) => ethertype(matches!(kind, 0x8100 | 0x88a8)),
                Action::PushMpls(kind) => ethertype(matches!(kind, 0x8847 | 0x8848)),
                Action::PushPbb(kind) => ethertype(kind == 0x88e7),
                Action::SetField(Assignment { field, value }) => {
                    require(
                        field.is_settable(),
                        ErrorCode::ACTION_BAD_SET_TYPE,
                        "the field cannot be set",
                    )?;
                    require(
                        value <= field.full_mask(),
                        ErrorCode::ACTION_BAD_SET_ARGUMENT,
                        "the value is too large",
                    )
                }
                _ => Ok(()),
            }?;
        }
        Ok(())
    }

    fn check_instructions(&self, change: &FlowMod) -> Result<(), Refusal> {
        let mut seen = 0u8;
        for instruction in &change.instructions {
            require(
                seen & 1 << instruction.turn() == 0,
                ErrorCode::INSTRUCTION_UNSUPPORTED,
                "an instruction is repeated",
            )?;
            seen |= 1 << instruction.turn();
            match *instruction {
                Instruction::GotoTable(next) => {
                    let leads_on = change.filter.table < next && next < TABLES;
                    require(
                        leads_on,
                        ErrorCode::INSTRUCTION_BAD_TABLE,
                        "only a later table can follow",
                    )
                }
                Instruction::Meter(id) => require(
                    self.meters.contains(id),
                    ErrorCode::METER_UNKNOWN,
                    "no such meter",
                ),
                _ => Ok(()),
            }?;
        }
        self.check_actions(
            change.instructions.iter().flat_map(Instruction::actions),
            false,
        )
    }

    fn has_room_for(&self, actions: usize) -> bool {
        self.tables
            .values()
            .map(FlowTable::action_count)
            .sum::<usize>()
            + self.groups.size()
            + actions
            <= MAX_ACTIONS_IN_ALL
    }

    fn change_rules(&mut self, mut change: FlowMod, now: Moment) -> Outcome {
        let (table, deletes) = (
            change.filter.table,
            matches!(
                change.command,
                FlowCommand::Delete | FlowCommand::DeleteStrict
            ),
        );
        change.filter.matching.validate()?;
        if deletes && table == FlowFilter::ALL_TABLES {
            let removed: Result<Vec<_>, _> = self
                .tables
                .values_mut()
                .map(|table| table.apply(change.clone(), now))
                .collect();
            return notices(removed?.concat());
        }
        require(table < TABLES, ErrorCode::FLOW_BAD_TABLE, "no such table")?;
        if !deletes {
            require(
                change.flags & !FlowMod::DEFINED_FLAGS == 0,
                ErrorCode::FLOW_BAD_FLAGS,
                "undefined flags are set",
            )?;
            check_unbuffered(change.buffer)?;
            self.check_instructions(&change)?;
            // Only deletions are filtered by where a rule sends.
            (change.filter.out_port, change.filter.out_group) = (PortNo::ANY, GroupId::ANY);
            let (rules, actions) = self.tables.entry(table).or_default().growth(&change);
            let fits = self.rule_count() + rules <= MAX_RULES && self.has_room_for(actions);
            require(fits, ErrorCode::FLOW_TABLE_FULL, "the switch is full")?;
        }
        notices(self.tables.entry(table).or_default().apply(change, now)?)
    }

    fn change_group(&mut self, change: GroupMod, now: Moment) -> Outcome {
        if change.command != Edit::Delete {
            self.check_actions(change.group.actions(), false)?;
            require(
                self.has_room_for(groups::size_of(&change.group)),
                ErrorCode::GROUP_TABLE_FULL,
                "the switch is full",
            )?;
            return self.groups.apply(change, now).map(|()| Vec::new());
        }
        self.groups.apply(change, now)?;
        let is_orphan = |rule: &FlowStats| {
            rule.actions()
                .filter_map(Action::group)
                .any(|id| self.groups.get(id).is_none())
        };
        notices(
            self.tables
                .values_mut()
                .flat_map(|table| table.remove_where(is_orphan, RemovalReason::GroupDelete, now))
                .collect(),
        )
    }

    fn change_meter(&mut self, change: MeterMod, now: Moment) -> Outcome {
        let deletes = change.command == Edit::Delete;
        self.meters.apply(change, now)?;
        let is_orphan = |rule: &FlowStats| rule.meter().is_some_and(|id| !self.meters.contains(id));
        let tables = self.tables.values_mut().filter(|_| deletes);
        notices(
            tables
                .flat_map(|table| table.remove_where(is_orphan, RemovalReason::Delete, now))
                .collect(),
        )
    }

    fn configure_port(&mut self, change: PortMod) -> Outcome {
        const KNOWN: u32 = Port::CONFIG_DOWN
            | Port::CONFIG_NO_RECEIVE
            | Port::CONFIG_NO_FORWARD
            | Port::CONFIG_NO_PACKET_IN;
        let PortMod {
            port,
            address,
            config,
            mask,
            advertise,
        } = change;
        let own = self.ports.get(&port).map(|port| port.description.address);
        require(own.is_some(), ErrorCode::PORT_UNKNOWN, "no such port")?;
        require(
            own == Some(address),
            ErrorCode::PORT_BAD_ADDRESS,
            "the port has another address",
        )?;
        require(
            config & mask & !KNOWN == 0,
            ErrorCode::PORT_BAD_CONFIG,
            "undefined flags are set",
        )?;
        require(
            advertise == 0,
            ErrorCode::PORT_BAD_ADVERTISE,
            "a link's rate is not negotiated",
        )?;
        let notice = self.change_port(port, |port| {
            port.config = port.config & !mask | config & mask
        });
        Ok(notice.map(Effect::Notify).into_iter().collect())
    }

    fn packet_out(&mut self, packet: PacketOut, now: Moment) -> Outcome {
        let PacketOut {
            buffer,
            in_port,
            actions,
            frame,
        } = packet;
        check_unbuffered(buffer)?;
        let is_possible =
            in_port.is_physical() || [PortNo::CONTROLLER, PortNo::ANY].contains(&in_port);
        require(
            is_possible,
            ErrorCode::BAD_PORT,
            "a packet cannot come from that port",
        )?;
        require(
            frame.len() >= ETHERNET_HEADER,
            ErrorCode::BAD_PACKET,
            "the frame has no Ethernet header",
        )?;
        self.check_actions(actions.iter(), true)?;
        let detach = |effect: Effect| match effect {
            Effect::Send(port, frame) => Effect::Send(port, frame.into_owned()),
            Effect::Notify(notice) => Effect::Notify(notice),
            Effect::Reply(reply) => Effect::Reply(reply),
        };
        Ok(self
            .treat(in_port, &Frame::finished(frame), &actions, now)
            .1
            .into_iter()
            .map(detach)
            .collect())
    }
}
