//! The Internet checksum, and how to adjust it after an edit without summing the packet again.

use crate::bytes::{read_u16, write_u16};

pub(crate) fn ones_complement_sum(bytes: &[u8]) -> u16 {
    let (words, rest) = bytes.as_chunks();
    let mut sum: u64 = 0;
    for &word in words {
        sum += u64::from(u16::from_be_bytes(word));
    }
    if let Some(&odd_byte) = rest.first() {
        sum += u64::from(odd_byte) << 8;
    }
    while sum > 0xffff {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    sum as u16
}

/// To UDP, a checksum of zero means "no checksum". All ones is the other way to write zero.
pub(crate) fn avoid_zero(checksum: u16) -> u16 {
    if checksum == 0 { 0xffff } else { checksum }
}

/// What an edit did to the one's complement sum of the words that it touched.
#[derive(Clone, Copy)]
pub(crate) struct SumChange {
    pub from: u16,
    pub to: u16,
}

impl SumChange {
    pub fn adjust_sum(self, sum: u16) -> u16 {
        let words = [sum, !self.from, self.to].map(u16::to_be_bytes);
        ones_complement_sum(words.as_flattened())
    }

    /// A checksum is the complement of a sum. This is equation 3 of RFC 1624.
    pub fn adjust_checksum(self, checksum: u16) -> u16 {
        !self.adjust_sum(!checksum)
    }

    pub fn adjust_checksum_at(self, frame: &mut [u8], at: usize) {
        let checksum = read_u16(frame, at).unwrap_or(0);
        write_u16(frame, at, self.adjust_checksum(checksum));
    }
}
