//! Frames on their way to the controller (section 7.4.1) and from it (section 7.3.7).

use bytes::BufMut;

use crate::codec::{Codec, Parsed, Reader, put_padding};
use crate::layout::layout;
use crate::{Action, ErrorCode, Field, Match, PortNo};

/// The buffer id of a message that carries its whole frame.
pub const NO_BUFFER: u32 = 0xffff_ffff;

/// Why a switch sends a frame to the controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketInReason {
    NoMatch = 0,
    Action = 1,
    InvalidTtl = 2,
}

impl Codec for PacketInReason {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        match reader.read::<u8>()? {
            0 => Ok(Self::NoMatch),
            1 => Ok(Self::Action),
            2 => Ok(Self::InvalidTtl),
            number => ErrorCode::BAD_TYPE.refuse(format!("{number} is undefined")),
        }
    }

    fn emit(&self, out: &mut Vec<u8>) {
        out.put_u8(*self as u8);
    }
}

/// A frame that a switch hands to the controller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PacketIn {
    pub buffer: u32,
    /// The length of the whole frame, of which `frame` may be only the start.
    pub total_len: u16,
    pub reason: PacketInReason,
    pub table: u8,
    pub cookie: u64,
    /// What the frame itself does not tell, such as the port that it came in by.
    pub context: Match,
    pub frame: Vec<u8>,
}
layout!(PacketIn { buffer, total_len, reason, table, cookie, context + pad(2), frame });

impl PacketIn {
    /// Stands in for the table of a packet that no rule has matched. Only a controller of OpenFlow
    /// 1.0 gets such packets.
    pub const UNMATCHED: u8 = 0xff;

    pub fn in_port(&self) -> Option<PortNo> {
        let condition = self.context.get(Field::InPort)?;
        Some(PortNo(condition.value as u32))
    }
}

/// A frame that the controller hands to a switch, with what to do to it.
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
        Self {
            buffer: NO_BUFFER,
            in_port: PortNo::CONTROLLER,
            actions: vec![Action::output(port)],
            frame,
        }
    }
}

impl Codec for PacketOut {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let buffer = reader.read()?;
        let in_port = reader.read()?;
        let actions_length: u16 = reader.read()?;
        reader.skip(6)?;
        let action_bytes = reader.take(actions_length.into())?;
        let actions = Reader::new(action_bytes, ErrorCode::ACTION_BAD_LENGTH).read()?;
        let frame = reader.take_rest().to_vec();
        Ok(Self {
            buffer,
            in_port,
            actions,
            frame,
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        let mut action_bytes = Vec::new();
        self.actions.emit(&mut action_bytes);

        self.buffer.emit(out);
        self.in_port.emit(out);
        out.put_u16(action_bytes.len() as u16);
        put_padding(out, 6);
        out.put_slice(&action_bytes);
        out.put_slice(&self.frame);
    }
}
