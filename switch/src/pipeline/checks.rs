//! What the actions and instructions in a controller's message must be like for a switch to take
//! them.

use testbed_openflow::{
    Action, ErrorCode, FlowMod, Instruction, NO_BUFFER, PortNo, Refusal, SetField,
};

use super::limits::{MAX_ACTIONS, MAX_TOTAL_ACTIONS, TABLE_COUNT};
use super::switch::Switch;
use super::table::FlowTable;
use crate::protocols::ether_type;

/// Where a list of actions stands. Only a packet-out may send a packet to the tables.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ActionsOf {
    RuleOrGroup,
    PacketOut,
}

impl Switch {
    pub(super) fn check_instructions(&self, change: &FlowMod) -> Result<(), Refusal> {
        let mut kinds_seen = 0u8;
        for instruction in &change.instructions {
            let kind = 1 << instruction.execution_order();
            if kinds_seen & kind != 0 {
                return ErrorCode::INSTRUCTION_UNSUPPORTED.refuse("an instruction is repeated");
            }
            kinds_seen |= kind;
            self.check_instruction(instruction, change.filter.table)?;
        }
        let actions = change.instructions.iter().flat_map(Instruction::actions);
        self.check_actions(actions, ActionsOf::RuleOrGroup)
    }

    fn check_instruction(&self, instruction: &Instruction, table: u8) -> Result<(), Refusal> {
        match *instruction {
            Instruction::GotoTable(next) if next <= table || next >= TABLE_COUNT => {
                ErrorCode::INSTRUCTION_BAD_TABLE.refuse("only a later table can follow")
            }
            Instruction::Meter(id) if !self.meters.contains(id) => {
                ErrorCode::METER_UNKNOWN.refuse("no such meter")
            }
            _ => Ok(()),
        }
    }

    pub(super) fn check_actions<'a>(
        &self,
        actions: impl Iterator<Item = &'a Action>,
        owner: ActionsOf,
    ) -> Result<(), Refusal> {
        for (position, action) in actions.enumerate() {
            if position >= MAX_ACTIONS {
                return ErrorCode::ACTION_TOO_MANY.refuse("too many actions");
            }
            self.check_action(action, owner)?;
        }
        Ok(())
    }

    fn check_action(&self, action: &Action, owner: ActionsOf) -> Result<(), Refusal> {
        use ether_type::{MPLS, MPLS_MULTICAST, PBB, SERVICE_VLAN, VLAN};
        match *action {
            Action::Output(output) if !can_output_to(output.port, owner) => {
                ErrorCode::ACTION_BAD_PORT.refuse("cannot output to that port")
            }
            Action::Group(id) if !self.groups.contains(id) => {
                ErrorCode::ACTION_BAD_GROUP.refuse("no such group")
            }
            Action::SetQueue(number) => self.check_queue(number),
            Action::PushVlan(kind) => check_ether_type(kind, &[VLAN, SERVICE_VLAN]),
            Action::PushMpls(kind) => check_ether_type(kind, &[MPLS, MPLS_MULTICAST]),
            Action::PushPbb(kind) => check_ether_type(kind, &[PBB]),
            Action::SetField(assignment) => check_assignment(assignment),
            _ => Ok(()),
        }
    }

    pub(super) fn has_room_for_actions(&self, more: usize) -> bool {
        let in_rules: usize = self.tables.values().map(FlowTable::action_count).sum();
        in_rules + self.groups.size() + more <= MAX_TOTAL_ACTIONS
    }
}

pub(super) fn check_unbuffered(buffer: u32) -> Result<(), Refusal> {
    if buffer != NO_BUFFER {
        return ErrorCode::BUFFER_UNKNOWN.refuse("this switch has no buffers");
    }
    Ok(())
}

fn can_output_to(port: PortNo, owner: ActionsOf) -> bool {
    match port {
        PortNo::IN_PORT | PortNo::NORMAL | PortNo::FLOOD | PortNo::ALL | PortNo::CONTROLLER => true,
        // A switch has no network stack, so it drops these, as in Mininet.
        PortNo::LOCAL => true,
        PortNo::TABLE => owner == ActionsOf::PacketOut,
        _ => port.is_physical(),
    }
}

fn check_ether_type(kind: u16, allowed: &[u16]) -> Result<(), Refusal> {
    if !allowed.contains(&kind) {
        return ErrorCode::ACTION_BAD_ARGUMENT.refuse("the Ethernet type does not suit the tag");
    }
    Ok(())
}

fn check_assignment(SetField { field, value }: SetField) -> Result<(), Refusal> {
    if !field.is_settable() {
        return ErrorCode::ACTION_BAD_SET_TYPE.refuse("the field cannot be set");
    }
    if value > field.full_mask() {
        return ErrorCode::ACTION_BAD_SET_ARGUMENT.refuse("the value is too large");
    }
    Ok(())
}
