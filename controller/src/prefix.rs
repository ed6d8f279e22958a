//! IPv4 prefixes, which let one rule serve a block of neighbouring addresses.

use testbed_openflow::{Field, Match};

use crate::flow_match::match_ipv4;

/// A block of all addresses would have 32, but its size would not fit a `u32`.
const MAX_HOST_BITS: u32 = 31;

/// An aligned block of `2^host_bits` addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Prefix {
    first: u32,
    host_bits: u32,
}

impl Prefix {
    /// The fewest prefixes that cover `first..=last` exactly.
    pub fn covering(first: u32, last: u32) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(Self::largest_at(first, last)), move |block| {
            let next = block.first.checked_add(1 << block.host_bits)?;
            (next <= last).then(|| Self::largest_at(next, last))
        })
    }

    /// The largest block that starts at `first` and does not go past `last`.
    fn largest_at(first: u32, last: u32) -> Self {
        let aligned_bits = first.trailing_zeros();
        let fitting_bits = (u64::from(last - first) + 1).ilog2();
        Self {
            first,
            host_bits: aligned_bits.min(fitting_bits).min(MAX_HOST_BITS),
        }
    }

    /// Matches the packets that are addressed to this block.
    pub fn matching(self) -> Match {
        let mask = u128::MAX << self.host_bits;
        match_ipv4().with_masked(Field::Ipv4Dst, self.first.into(), mask)
    }
}
