//! Frames on their way to the controller (section 7.4.1) and from it (section 7.3.7).

use bytes::BufMut;

use crate::wire::{Parsed, Reader};
use crate::{Action, ErrorCode, Field, Match, PortNo};

/// The buffer id of a message that carries its whole frame.
pub const NO_BUFFER: u32 = 0xffff_ffff;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketInReason {
    NoMatch,
    Action,
    InvalidTtl,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PacketIn {
    pub buffer: u32,
    pub total_len: u16,
    pub reason: PacketInReason,
    pub table: u8,
    pub cookie: u64,
    pub context: Match,
    pub frame: Vec<u8>,
}

impl PacketIn {
    pub fn in_port(&self) -> Option<PortNo> {
        self.context.get(Field::InPort).map(|condition| PortNo(condition.value as u32))
    }

    pub(crate) fn parse(r: &mut Reader) -> Parsed<Self> {
        use PacketInReason::*;
        let (buffer, total_len) = (r.u32()?, r.u16()?);
        let reason = r.one_of(1, &[NoMatch, Action, InvalidTtl], ErrorCode::BAD_TYPE)?;
        let (table, cookie, context) = (r.u8()?, r.u64()?, Match::parse(r)?);
        r.skip(2)?;
        Ok(Self { buffer, total_len, reason, table, cookie, context, frame: r.rest().to_vec() })
    }

    pub(crate) fn emit(&self, out: &mut Vec<u8>) {
        out.put_u32(self.buffer);
        out.put_u16(self.total_len);
        out.put_slice(&[self.reason as u8, self.table]);
        out.put_u64(self.cookie);
        self.context.emit(out);
        out.put_u16(0);
        out.put_slice(&self.frame);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PacketOut {
    pub buffer: u32,
    pub in_port: PortNo,
    pub actions: Vec<Action>,
    pub frame: Vec<u8>,
}

impl PacketOut {
    /// Sends a frame of the controller's own making out of `port`.
    pub fn through(port: PortNo, frame: Vec<u8>) -> Self {
        let actions = vec![Action::output(port)];
        Self { buffer: NO_BUFFER, in_port: PortNo::CONTROLLER, actions, frame }
    }

    pub(crate) fn parse(r: &mut Reader) -> Parsed<Self> {
        let (buffer, in_port, length) = (r.u32()?, PortNo(r.u32()?), r.u16()?);
        r.skip(6)?;
        let actions = Reader::new(r.take(length.into())?, ErrorCode::ACTION_BAD_LENGTH)
            .list(Action::parse)?;
        Ok(Self { buffer, in_port, actions, frame: r.rest().to_vec() })
    }

    pub(crate) fn emit(&self, out: &mut Vec<u8>) {
        let mut actions = Vec::new();
        self.actions.iter().for_each(|action| action.emit(&mut actions));
        out.put_u32(self.buffer);
        out.put_u32(self.in_port.0);
        out.put_u16(actions.len() as u16);
        out.put_bytes(0, 6);
        out.put_slice(&actions);
        out.put_slice(&self.frame);
    }
}
