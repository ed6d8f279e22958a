//! Actions (section 5.2.4). Most are one action of 1.3, and a few are two or three.

use bytes::BufMut;

use super::matching::DSCP_SHIFT;
use super::ports;
use crate::codec::{
    EXPERIMENTER_TYPE, Parsed, Reader, TYPE_AND_LENGTH_BYTES, TYPE_BYTES, padding_after,
    put_padding, put_sized,
};
use crate::{Action, ErrorCode, Field, Instruction, Output, SetField};

const OUTPUT: u16 = 0;
const SET_VLAN_ID: u16 = 1;
const SET_VLAN_PRIORITY: u16 = 2;
const STRIP_VLAN: u16 = 3;
const SET_TYPE_OF_SERVICE: u16 = 8;
const ENQUEUE: u16 = 11;
/// A bit for each of the types above, and for those between them.
pub(super) const TYPE_BITMAP: u32 = (1 << 12) - 1;

/// The actions that write one value: the type, the value's bytes, and the fields that it goes to.
/// A packet has either a TCP or a UDP port, and the action for the other one does nothing.
const ASSIGNMENTS: [(u16, usize, &[Field]); 9] = [
    (SET_VLAN_ID, 2, &[Field::VlanVid]),
    (SET_VLAN_PRIORITY, 1, &[Field::VlanPcp]),
    (4, 6, &[Field::EthSrc]),
    (5, 6, &[Field::EthDst]),
    (6, 4, &[Field::Ipv4Src]),
    (7, 4, &[Field::Ipv4Dst]),
    (SET_TYPE_OF_SERVICE, 1, &[Field::IpDscp]),
    (9, 2, &[Field::TcpSrc, Field::UdpSrc]),
    (10, 2, &[Field::TcpDst, Field::UdpDst]),
];

/// Open vSwitch's own action for going on in another table, as which it shows a `goto_table`.
const NICIRA: u32 = 0x2320;
const RESUBMIT_TO_TABLE: u16 = 14;
const SAME_IN_PORT: u16 = 0xfff8;

pub(super) fn read_all(bytes: &[u8]) -> Parsed<Vec<Action>> {
    let mut reader = Reader::new(bytes, ErrorCode::ACTION_BAD_LENGTH);
    let mut actions = Vec::new();
    while reader.remaining() > 0 {
        let kind = reader.read()?;
        let mut body = reader.take_sized(TYPE_BYTES, ErrorCode::ACTION_BAD_LENGTH)?;
        actions.extend(read_one(kind, &mut body)?);
    }
    Ok(actions)
}

fn read_one(kind: u16, body: &mut Reader) -> Parsed<Vec<Action>> {
    match kind {
        OUTPUT => Ok(vec![Action::Output(Output {
            port: ports::read_number(body)?,
            max_len: body.read()?,
        })]),
        STRIP_VLAN => Ok(vec![Action::PopVlan]),
        ENQUEUE => {
            let output = Action::output(ports::read_number(body)?);
            body.skip(6)?;
            let queue = body.read()?;
            Ok(vec![Action::SetQueue(queue), output, Action::SetQueue(0)])
        }
        EXPERIMENTER_TYPE => ErrorCode::ACTION_BAD_EXPERIMENTER.refuse("no extension is supported"),
        _ => read_assignment(kind, body),
    }
}

fn read_assignment(kind: u16, body: &mut Reader) -> Parsed<Vec<Action>> {
    let Some(&(_, width, fields)) = ASSIGNMENTS.iter().find(|it| it.0 == kind) else {
        return ErrorCode::ACTION_BAD_TYPE.refuse(format!("action {kind} is undefined"));
    };
    let value = match (kind, body.read_uint(width)?) {
        (SET_VLAN_ID, id) => id | Field::TAGGED,
        (SET_TYPE_OF_SERVICE, byte) => byte >> DSCP_SHIFT,
        (_, value) => value,
    };
    let mut actions = Vec::new();
    if matches!(kind, SET_VLAN_ID | SET_VLAN_PRIORITY) {
        actions.push(Action::PushVlanIfUntagged(Action::VLAN_TYPE));
    }
    actions.extend(fields.iter().map(|&field| Action::set(field, value)));
    Ok(actions)
}

/// `None` if 1.0 cannot say what the instructions say.
pub(super) fn to_bytes(instructions: &[Instruction]) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    let mut next_table = None;
    for instruction in instructions {
        match instruction {
            Instruction::ApplyActions(actions) => put_actions(&mut out, actions)?,
            Instruction::GotoTable(table) => next_table = Some(*table),
            _ => return None,
        }
    }
    if let Some(table) = next_table {
        put_action(&mut out, EXPERIMENTER_TYPE, |out| {
            out.put_u32(NICIRA);
            out.put_u16(RESUBMIT_TO_TABLE);
            out.put_u16(SAME_IN_PORT);
            out.put_u8(table);
        });
    }
    Some(out)
}

fn put_actions(out: &mut Vec<u8>, actions: &[Action]) -> Option<()> {
    let mut queue = None;
    let mut previous = Vec::new();
    for action in actions {
        let mut bytes = Vec::new();
        match *action {
            Action::Output(output) => put_output(&mut bytes, output, queue)?,
            Action::SetQueue(0) if queue.is_some() => queue = None,
            Action::SetQueue(number) => queue = Some(number),
            Action::PopVlan => put_action(&mut bytes, STRIP_VLAN, |_| {}),
            Action::PushVlanIfUntagged(_) => {}
            Action::SetField(assignment) => put_assignment(&mut bytes, assignment)?,
            _ => return None,
        }
        // The assignments to TCP's and UDP's port are one action here.
        let is_second_half = matches!(action, Action::SetField(_)) && bytes == previous;
        if !is_second_half {
            out.extend(&bytes);
        }
        previous = bytes;
    }
    Some(())
}

fn put_output(out: &mut Vec<u8>, output: Output, queue: Option<u32>) -> Option<()> {
    let port = ports::narrow(output.port)?;
    match queue {
        None => put_action(out, OUTPUT, |out| {
            out.put_u16(port);
            out.put_u16(output.max_len);
        }),
        Some(queue) => put_action(out, ENQUEUE, |out| {
            out.put_u16(port);
            put_padding(out, 6);
            out.put_u32(queue);
        }),
    }
    Some(())
}

fn put_assignment(out: &mut Vec<u8>, SetField { field, value }: SetField) -> Option<()> {
    let &(kind, width, _) = ASSIGNMENTS.iter().find(|it| it.2.contains(&field))?;
    let value = match kind {
        SET_VLAN_ID => value & !Field::TAGGED,
        SET_TYPE_OF_SERVICE => value << DSCP_SHIFT,
        _ => value,
    };
    put_action(out, kind, |out| out.put_uint(value as u64, width));
    Some(())
}

fn put_action(out: &mut Vec<u8>, kind: u16, put_body: impl FnOnce(&mut Vec<u8>)) {
    let mut body = Vec::new();
    put_body(&mut body);
    out.put_u16(kind);
    put_sized(out, TYPE_BYTES, |out| {
        out.put_slice(&body);
        put_padding(out, padding_after(TYPE_AND_LENGTH_BYTES + body.len()));
    });
}
