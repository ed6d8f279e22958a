//! Frames on their way to the controller (section 7.4.1) and from it (section 7.3.7).

use bytes::BufMut;

use crate::wire::{Parsed, Reader, Wire, layout, numbered};
use crate::{Action, ErrorCode, Field, Match, PortNo};

/// The buffer id of a message that carries its whole frame.
pub const NO_BUFFER: u32 = 0xffff_ffff;

numbered!(PacketInReason: u8, BAD_TYPE { NoMatch, Action, InvalidTtl });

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
        self.context
            .get(Field::InPort)
            .map(|condition| PortNo(condition.value as u32))
    }
}

layout!(PacketIn { buffer, total_len, reason, table, cookie, context + 2, frame });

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
        Self {
            buffer: NO_BUFFER,
            in_port: PortNo::CONTROLLER,
            actions,
            frame,
        }
    }
}

impl Wire for PacketOut {
    fn parse(r: &mut Reader) -> Parsed<Self> {
        let (buffer, in_port, length): (_, _, u16) = (r.get()?, r.get()?, r.get()?);
        r.skip(6)?;
        let actions = Reader::new(r.take(length.into())?, ErrorCode::ACTION_BAD_LENGTH).get()?;
        Ok(Self {
            buffer,
            in_port,
            actions,
            frame: r.rest().to_vec(),
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        let mut actions = Vec::new();
        self.actions.emit(&mut actions);
        out.put_u32(self.buffer);
        out.put_u32(self.in_port.0);
        out.put_u16(actions.len() as u16);
        out.put_bytes(0, 6);
        out.put_slice(&actions);
        out.put_slice(&self.frame);
    }
}
