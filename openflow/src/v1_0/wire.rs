//! The header of a message (section 5.1), and the type numbers that it can have.

use bytes::BufMut;

use crate::codec::put_sized;

/// The number that stands for OpenFlow 1.0 on the wire.
pub const VERSION: u8 = 1;

pub(super) const HELLO: u8 = 0;
pub(super) const ERROR: u8 = 1;
pub(super) const ECHO_REQUEST: u8 = 2;
pub(super) const ECHO_REPLY: u8 = 3;
pub(super) const VENDOR: u8 = 4;
pub(super) const FEATURES_REQUEST: u8 = 5;
pub(super) const FEATURES_REPLY: u8 = 6;
pub(super) const GET_CONFIG_REQUEST: u8 = 7;
pub(super) const GET_CONFIG_REPLY: u8 = 8;
pub(super) const SET_CONFIG: u8 = 9;
pub(super) const PACKET_IN: u8 = 10;
pub(super) const FLOW_REMOVED: u8 = 11;
pub(super) const PORT_STATUS: u8 = 12;
pub(super) const PACKET_OUT: u8 = 13;
pub(super) const FLOW_MOD: u8 = 14;
pub(super) const PORT_MOD: u8 = 15;
pub(super) const STATS_REQUEST: u8 = 16;
pub(super) const STATS_REPLY: u8 = 17;
pub(super) const BARRIER_REQUEST: u8 = 18;
pub(super) const BARRIER_REPLY: u8 = 19;
pub(super) const QUEUE_CONFIG_REQUEST: u8 = 20;
pub(super) const QUEUE_CONFIG_REPLY: u8 = 21;

pub(super) const LENGTH_OFFSET: usize = 2;
/// The most that a message holds after its header.
pub(super) const LONGEST_BODY: usize = u16::MAX as usize - 8;

/// A message without its transaction id.
pub(super) struct Outgoing {
    pub kind: u8,
    pub body: Vec<u8>,
}

impl Outgoing {
    pub fn new(kind: u8, put_body: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut body = Vec::new();
        put_body(&mut body);
        Self { kind, body }
    }

    /// `None` if the body is too long for a message.
    pub fn into_bytes(self, xid: u32) -> Option<Vec<u8>> {
        if self.body.len() > LONGEST_BODY {
            return None;
        }
        let mut out = vec![VERSION, self.kind];
        put_sized(&mut out, LENGTH_OFFSET, |out| {
            out.put_u32(xid);
            out.put_slice(&self.body);
        });
        Some(out)
    }
}
