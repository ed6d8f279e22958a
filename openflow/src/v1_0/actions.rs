//! Actions (section 5.2.4). Most are one action of 1.3, and a few are two or three.

use bytes::BufMut;

use super::matching::DSCP_SHIFT;
use super::{nicira, ports};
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

/// The subtypes of Open vSwitch's own actions.
const SET_QUEUE: u16 = 4;
const POP_QUEUE: u16 = 5;
/// This goes on in another table, and is also how it writes a `goto_table`.
const RESUBMIT_TO_TABLE: u16 = 14;
const DECREMENT_TTL: u16 = 18;
const SAME_IN_PORT: u16 = 0xfff8;

/// What one action of 1.0 is in 1.3.
enum Step {
    Actions(Vec<Action>),
    GotoTable(u8),
}

/// Reads the actions of a rule.
pub(super) fn read_instructions(bytes: &[u8]) -> Parsed<Vec<Instruction>> {
    let (actions, next_table) = read_steps(bytes)?;
    let mut instructions = vec![Instruction::ApplyActions(actions)];
    instructions.extend(next_table.map(Instruction::GotoTable));
    Ok(instructions)
}

/// Reads those of a packet-out.
pub(super) fn read_all(bytes: &[u8]) -> Parsed<Vec<Action>> {
    match read_steps(bytes)? {
        (actions, None) => Ok(actions),
        (_, Some(_)) => ErrorCode::ACTION_BAD_EXPERIMENTER.refuse("only a rule can resubmit"),
    }
}

fn read_steps(bytes: &[u8]) -> Parsed<(Vec<Action>, Option<u8>)> {
    let mut reader = Reader::new(bytes, ErrorCode::ACTION_BAD_LENGTH);
    let mut actions = Vec::new();
    let mut next_table = None;
    while reader.remaining() > 0 {
        if next_table.is_some() {
            return ErrorCode::ACTION_BAD_ARGUMENT.refuse("no action can follow a resubmit");
        }
        let kind = reader.read()?;
        let mut body = reader.take_sized(TYPE_BYTES, ErrorCode::ACTION_BAD_LENGTH)?;
        let step = match kind {
            EXPERIMENTER_TYPE => read_extension(&mut body)?,
            _ => Step::Actions(read_one(kind, &mut body)?),
        };
        match step {
            Step::Actions(more) => actions.extend(more),
            Step::GotoTable(table) => next_table = Some(table),
        }
    }
    Ok((actions, next_table))
}

fn read_extension(body: &mut Reader) -> Parsed<Step> {
    nicira::read_vendor(body, ErrorCode::ACTION_BAD_EXPERIMENTER)?;
    let action = match body.read()? {
        DECREMENT_TTL => Action::DecrementIpTtl,
        POP_QUEUE => Action::SetQueue(0),
        SET_QUEUE => {
            body.skip(2)?;
            Action::SetQueue(body.read()?)
        }
        RESUBMIT_TO_TABLE => {
            if body.read::<u16>()? != SAME_IN_PORT {
                return ErrorCode::ACTION_BAD_ARGUMENT.refuse("a resubmit keeps the packet's port");
            }
            return Ok(Step::GotoTable(body.read()?));
        }
        kind => {
            return ErrorCode::ACTION_BAD_EXPERIMENTER.refuse(format!("action {kind} is unknown"));
        }
    };
    Ok(Step::Actions(vec![action]))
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
        put_extension(&mut out, RESUBMIT_TO_TABLE, |out| {
            out.put_u16(SAME_IN_PORT);
            out.put_u8(table);
        });
    }
    Some(out)
}

fn put_actions(out: &mut Vec<u8>, mut actions: &[Action]) -> Option<()> {
    let mut previous = Vec::new();
    while let Some((action, rest)) = actions.split_first() {
        let mut bytes = Vec::new();
        actions = rest;
        if let Action::SetQueue(queue) = *action
            && let [Action::Output(output), Action::SetQueue(0), later @ ..] = rest
        {
            put_output(&mut bytes, *output, Some(queue))?;
            actions = later;
        } else {
            put_one(&mut bytes, *action)?;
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

fn put_one(out: &mut Vec<u8>, action: Action) -> Option<()> {
    match action {
        Action::Output(output) => put_output(out, output, None)?,
        Action::SetQueue(number) => put_extension(out, SET_QUEUE, |out| {
            put_padding(out, 2);
            out.put_u32(number);
        }),
        Action::DecrementIpTtl => put_extension(out, DECREMENT_TTL, |_| {}),
        Action::PopVlan => put_action(out, STRIP_VLAN, |_| {}),
        Action::PushVlanIfUntagged(_) => {}
        Action::SetField(assignment) => put_assignment(out, assignment)?,
        _ => return None,
    }
    Some(())
}

fn put_extension(out: &mut Vec<u8>, subtype: u16, put_body: impl FnOnce(&mut Vec<u8>)) {
    put_action(out, EXPERIMENTER_TYPE, |out| {
        out.put_u32(nicira::VENDOR);
        out.put_u16(subtype);
        put_body(out);
    });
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
