//! Finds and changes the time to live in an IP header or an MPLS label.

use crate::checksum::SumChange;
use crate::frame::Frame;
use crate::layers::Network;
use crate::protocols::{ipv4, ipv6, mpls};

/// The time to live has run out, and the frame was left as it was.
pub(crate) struct TtlExpired;

/// Where a time to live is in a frame.
#[derive(Clone, Copy)]
pub(super) struct Ttl {
    at: usize,
    /// Only IPv4 has a checksum that covers it.
    checksum_at: Option<usize>,
}

impl Ttl {
    pub fn in_header(kind: Network, start: usize) -> Option<Self> {
        let offset = match kind {
            Network::Mpls => mpls::TTL_AT,
            Network::Ipv4 => ipv4::TTL_AT,
            Network::Ipv6 => ipv6::HOP_LIMIT_AT,
            _ => return None,
        };
        Some(Self {
            at: start + offset,
            checksum_at: (kind == Network::Ipv4).then_some(start + ipv4::CHECKSUM_AT),
        })
    }

    /// The time to live of the header that follows the MPLS label at `label`.
    pub fn under_label(frame: &[u8], label: usize) -> Option<Self> {
        let start = label + mpls::LABEL_BYTES;
        let inner = &frame[start..];
        let is_last_label = frame[label + mpls::BOTTOM_AT] & mpls::BOTTOM_OF_STACK != 0;
        // Nothing but its first four bits says what is under the last label.
        let ip_version = inner.first()? >> 4;
        let kind = match (is_last_label, ip_version, inner.len()) {
            (false, _, mpls::LABEL_BYTES..) => Network::Mpls,
            (true, 4, ipv4::MIN_HEADER_BYTES..) => Network::Ipv4,
            (true, 6, ipv6::HEADER_BYTES..) => Network::Ipv6,
            _ => return None,
        };
        Self::in_header(kind, start)
    }

    pub fn get(self, frame: &Frame) -> u8 {
        frame.bytes[self.at]
    }

    pub fn set(self, frame: &mut Frame, value: u8) {
        let old = self.get(frame);
        let bytes = frame.bytes.to_mut();
        bytes[self.at] = value;
        if let Some(checksum_at) = self.checksum_at {
            // The time to live is the upper byte of its word.
            let change = SumChange {
                from: u16::from(old) << 8,
                to: u16::from(value) << 8,
            };
            change.adjust_checksum_at(bytes, checksum_at);
        }
    }

    pub fn decrement(self, frame: &mut Frame) -> Result<(), TtlExpired> {
        let left = self.get(frame).saturating_sub(1);
        if left == 0 {
            return Err(TtlExpired);
        }
        self.set(frame, left);
        Ok(())
    }
}
