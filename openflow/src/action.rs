//! Actions (section 7.2.5) and the instructions that carry them (section 7.2.4).

use std::fmt;

use bytes::BufMut;

use crate::wire::{Parsed, Reader, put_sized};
use crate::{ErrorCode, GroupId, PortNo};

const OUTPUT: u16 = 0;
const GROUP: u16 = 22;
const APPLY_ACTIONS: u16 = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// `max_len` bounds the bytes that go to a controller if the switch buffers the packet.
    Output {
        port: PortNo,
        max_len: u16,
    },
    Group(GroupId),
}

impl Action {
    /// Sends the whole packet to `port`.
    pub fn output(port: PortNo) -> Self {
        Self::Output { port, max_len: 0xffff }
    }

    pub(crate) fn parse(r: &mut Reader) -> Parsed<Self> {
        let kind = r.u16()?;
        let mut body = r.sized(2, ErrorCode::ACTION_BAD_LENGTH)?;
        let action = match kind {
            OUTPUT => {
                let action = Self::Output { port: PortNo(body.u32()?), max_len: body.u16()? };
                body.skip(6)?;
                action
            }
            GROUP => Self::Group(GroupId(body.u32()?)),
            _ => {
                return ErrorCode::ACTION_BAD_TYPE
                    .refuse(format!("action {kind} is not supported"));
            }
        };
        body.finish()?;
        Ok(action)
    }

    pub(crate) fn emit(&self, out: &mut Vec<u8>) {
        match self {
            Self::Output { port, max_len } => {
                out.put_u16(OUTPUT);
                put_sized(out, 2, |out| {
                    out.put_u32(port.0);
                    out.put_u16(*max_len);
                    out.put_bytes(0, 6);
                });
            }
            Self::Group(group) => {
                out.put_u16(GROUP);
                put_sized(out, 2, |out| out.put_u32(group.0));
            }
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Output { port, .. } => write!(f, "output:{port}"),
            Self::Group(group) => write!(f, "group:{}", group.0),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Instruction {
    ApplyActions(Vec<Action>),
}

impl Instruction {
    pub fn actions(&self) -> &[Action] {
        let Self::ApplyActions(actions) = self;
        actions
    }

    pub(crate) fn parse(r: &mut Reader) -> Parsed<Self> {
        let kind = r.u16()?;
        let mut body = r.sized(2, ErrorCode::INSTRUCTION_BAD_LENGTH)?;
        match kind {
            APPLY_ACTIONS => {
                body.skip(4)?;
                Ok(Self::ApplyActions(body.list(Action::parse)?))
            }
            1..=6 => ErrorCode::INSTRUCTION_UNSUPPORTED
                .refuse(format!("instruction {kind} is not supported")),
            _ => ErrorCode::INSTRUCTION_UNKNOWN.refuse(format!("instruction {kind} is undefined")),
        }
    }

    pub(crate) fn emit(&self, out: &mut Vec<u8>) {
        out.put_u16(APPLY_ACTIONS);
        put_sized(out, 2, |out| {
            out.put_u32(0);
            self.actions().iter().for_each(|action| action.emit(out));
        });
    }
}
