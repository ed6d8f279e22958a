//! How a switch handles its controllers' messages. A message that is refused changes nothing.

use testbed_openflow::{
    Action, ErrorCode, Features, FlowCommand, FlowFilter, FlowMod, FlowRemoved, FlowStats, GroupId,
    GroupMod, Message, MeterMod, ModCommand, MultipartRequest, PacketOut, Port, PortMod, PortNo,
    Refusal, RemovalReason, SwitchConfig, TableMod,
};
use testbed_units::Moment;

use super::checks::{ActionsOf, check_unbuffered};
use super::groups;
use super::limits::{MAX_RULES, TABLE_COUNT};
use super::process::Effect;
use super::switch::Switch;
use crate::frame::Frame;
use crate::protocols::ethernet;

type Outcome = Result<Vec<Effect<'static>>, Refusal>;

fn reply(message: Message) -> Outcome {
    Ok(vec![Effect::Reply(message)])
}

fn notify_of(removed: Vec<FlowRemoved>) -> Outcome {
    let notices = removed.into_iter().map(Message::FlowRemoved);
    Ok(notices.map(Effect::Notify).collect())
}

impl Switch {
    pub fn handle(&mut self, message: Message, now: Moment) -> Outcome {
        if message.changes_forwarding() {
            self.last_change = now;
        }
        match message {
            Message::EchoRequest(data) => reply(Message::EchoReply(data)),
            Message::BarrierRequest => reply(Message::BarrierReply),
            Message::GetConfigRequest => reply(Message::GetConfigReply(self.config)),
            Message::FeaturesRequest => reply(Message::FeaturesReply(self.features())),
            Message::QueueConfigRequest(port) => {
                reply(Message::QueueConfigReply(self.queue_config(port)?))
            }
            Message::MultipartRequest(request) => self.reply_in_pages(request, now),
            Message::SetConfig(config) => self.set_config(config),
            Message::TableMod(change) => configure_table(change),
            Message::FlowMod(change) => self.change_rules(change, now),
            Message::GroupMod(change) => self.change_group(change, now),
            Message::MeterMod(change) => self.change_meter(change, now),
            Message::PortMod(change) => self.configure_port(change),
            Message::PacketOut(packet) => self.packet_out(packet, now),
            Message::Hello(_) | Message::EchoReply(_) | Message::Error(_) => Ok(Vec::new()),
            _ => ErrorCode::BAD_TYPE.refuse("only switches send this message"),
        }
    }

    fn features(&self) -> Features {
        let mut capabilities = Features::STATISTICS;
        if self.min_shares.is_some() {
            capabilities |= Features::QUEUE_STATISTICS;
        }
        Features {
            datapath: self.datapath,
            buffers: 0,
            tables: TABLE_COUNT,
            auxiliary: 0,
            capabilities,
        }
    }

    fn reply_in_pages(&self, request: MultipartRequest, now: Moment) -> Outcome {
        let pages = self.describe(request, now)?.into_pages();
        let replies = pages.into_iter().map(Message::MultipartReply);
        Ok(replies.map(Effect::Reply).collect())
    }

    fn set_config(&mut self, config: SwitchConfig) -> Outcome {
        if config.flags > SwitchConfig::DROP_FRAGMENTS {
            return ErrorCode::CONFIG_BAD_FLAGS.refuse("fragments are not reassembled");
        }
        self.config = config;
        Ok(Vec::new())
    }

    fn change_rules(&mut self, mut change: FlowMod, now: Moment) -> Outcome {
        change.filter.matching.validate()?;
        let number = change.filter.table;
        let deletes = matches!(
            change.command,
            FlowCommand::Delete | FlowCommand::DeleteStrict
        );
        if deletes && number == FlowFilter::ALL_TABLES {
            return self.delete_from_all_tables(&change, now);
        }
        if number >= TABLE_COUNT {
            return ErrorCode::FLOW_BAD_TABLE.refuse("no such table");
        }
        if !deletes {
            // Only deletions are filtered by where a rule sends.
            change.filter.out_port = PortNo::ANY;
            change.filter.out_group = GroupId::ANY;
            self.check_new_rule(&change)?;
        }
        let table = self.tables.entry(number).or_default();
        notify_of(table.apply(change, now)?)
    }

    fn delete_from_all_tables(&mut self, change: &FlowMod, now: Moment) -> Outcome {
        let mut removed = Vec::new();
        for table in self.tables.values_mut() {
            removed.extend(table.apply(change.clone(), now)?);
        }
        notify_of(removed)
    }

    /// Checks a change that adds or modifies rules.
    fn check_new_rule(&mut self, change: &FlowMod) -> Result<(), Refusal> {
        if change.flags & !FlowMod::DEFINED_FLAGS != 0 {
            return ErrorCode::FLOW_BAD_FLAGS.refuse("undefined flags are set");
        }
        check_unbuffered(change.buffer)?;
        self.check_instructions(change)?;
        let table = self.tables.entry(change.filter.table).or_default();
        let growth = table.growth(change);
        let has_room_for_rules = self.rule_count() + growth.rules <= MAX_RULES;
        if !has_room_for_rules || !self.has_room_for_actions(growth.actions) {
            return ErrorCode::FLOW_TABLE_FULL.refuse("the switch is full");
        }
        Ok(())
    }

    fn change_group(&mut self, change: GroupMod, now: Moment) -> Outcome {
        if change.command == ModCommand::Delete {
            self.groups.apply(change, now)?;
            return self.remove_rules_of_deleted_groups(now);
        }
        self.check_actions(change.group.actions(), ActionsOf::RuleOrGroup)?;
        if !self.has_room_for_actions(groups::size_of(&change.group)) {
            return ErrorCode::GROUP_TABLE_FULL.refuse("the switch is full");
        }
        self.groups.apply(change, now)?;
        Ok(Vec::new())
    }

    fn remove_rules_of_deleted_groups(&mut self, now: Moment) -> Outcome {
        let is_orphan = |rule: &FlowStats| {
            let mut groups = rule.actions().filter_map(Action::group);
            groups.any(|id| !self.groups.contains(id))
        };
        let mut removed = Vec::new();
        for table in self.tables.values_mut() {
            removed.extend(table.remove_where(is_orphan, RemovalReason::GroupDelete, now));
        }
        notify_of(removed)
    }

    fn change_meter(&mut self, change: MeterMod, now: Moment) -> Outcome {
        let deletes = change.command == ModCommand::Delete;
        self.meters.apply(change, now)?;
        if deletes {
            return self.remove_rules_of_deleted_meters(now);
        }
        Ok(Vec::new())
    }

    fn remove_rules_of_deleted_meters(&mut self, now: Moment) -> Outcome {
        let is_orphan = |rule: &FlowStats| rule.meter().is_some_and(|id| !self.meters.contains(id));
        let mut removed = Vec::new();
        for table in self.tables.values_mut() {
            removed.extend(table.remove_where(is_orphan, RemovalReason::Delete, now));
        }
        notify_of(removed)
    }

    fn configure_port(&mut self, change: PortMod) -> Outcome {
        const DEFINED_FLAGS: u32 = Port::CONFIG_DOWN
            | Port::CONFIG_NO_RECEIVE
            | Port::CONFIG_NO_RECEIVE_STP
            | Port::CONFIG_NO_FLOOD
            | Port::CONFIG_NO_FORWARD
            | Port::CONFIG_NO_PACKET_IN;
        let Some(port) = self.ports.get(&change.port) else {
            return ErrorCode::PORT_UNKNOWN.refuse("no such port");
        };
        if port.description.address != change.address {
            return ErrorCode::PORT_BAD_ADDRESS.refuse("the port has another address");
        }
        let flags_to_set = change.config & change.mask;
        if flags_to_set & !DEFINED_FLAGS != 0 {
            return ErrorCode::PORT_BAD_CONFIG.refuse("undefined flags are set");
        }
        if change.advertise != 0 {
            return ErrorCode::PORT_BAD_ADVERTISE.refuse("a link's rate is not negotiated");
        }
        let notice = self.change_port(change.port, |port| {
            port.config = (port.config & !change.mask) | flags_to_set;
        });
        Ok(notice.into_iter().map(Effect::Notify).collect())
    }

    fn packet_out(&mut self, packet: PacketOut, now: Moment) -> Outcome {
        check_unbuffered(packet.buffer)?;
        let in_port = packet.in_port;
        let is_reserved_source =
            matches!(in_port, PortNo::CONTROLLER | PortNo::LOCAL | PortNo::ANY);
        if !in_port.is_physical() && !is_reserved_source {
            return ErrorCode::BAD_PORT.refuse("a packet cannot come from that port");
        }
        // Older controllers send this to release a buffer, though no switch of today has any.
        if packet.frame.is_empty() {
            return Ok(Vec::new());
        }
        if packet.frame.len() < ethernet::HEADER_BYTES {
            return ErrorCode::BAD_PACKET.refuse("the frame has no Ethernet header");
        }
        self.check_actions(packet.actions.iter(), ActionsOf::PacketOut)?;
        let frame = Frame::from_bytes(packet.frame);
        let (_, effects) = self.process(in_port, &frame, &packet.actions, now);
        Ok(effects.into_iter().map(Effect::into_owned).collect())
    }
}

/// A table has nothing to configure, so the message is only checked.
fn configure_table(TableMod { table, config }: TableMod) -> Outcome {
    /// These bits are left over from OpenFlow 1.2, and mean nothing.
    const OBSOLETE_FLAGS: u32 = 0b11;
    if table >= TABLE_COUNT && table != FlowFilter::ALL_TABLES {
        return ErrorCode::TABLE_UNKNOWN.refuse("no such table");
    }
    if config & !OBSOLETE_FLAGS != 0 {
        return ErrorCode::TABLE_BAD_CONFIG.refuse("undefined flags are set");
    }
    Ok(Vec::new())
}
