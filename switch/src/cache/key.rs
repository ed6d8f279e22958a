//! The layout of `struct passage` in `bpf/cache.c`: a device and a packet's headers. As a key it
//! says how a packet came in, and as an output how a copy must leave.

use std::ops::Range;

use testbed_units::QueueId;

use crate::bytes::to_number;

pub(crate) type Key = [u8; 36];

pub(super) const DEVICE: Range<usize> = 0..4;
pub(super) const MAC_ADDRESSES: Range<usize> = 4..16;
pub(super) const IP_ADDRESSES: Range<usize> = 16..24;
/// For ICMP, this starts with the type and the code.
pub(super) const PORTS: Range<usize> = 24..28;
pub(super) const VLAN_CONTROL: Range<usize> = 28..30;
pub(super) const IS_TAGGED: usize = 30;
pub(super) const TOS: usize = 31;
pub(super) const TTL: usize = 32;
pub(super) const PROTOCOL: usize = 33;
pub(super) const HAS_PORTS: usize = 34;
pub(super) const IS_REWRITTEN: usize = 35;

/// How a copy must leave, and through which queue of its device.
pub(super) struct Output {
    pub passage: Key,
    pub queue: QueueId,
}

/// A key that sorts by addresses and ports first, so that the keys of one connection or one pair of
/// hosts are neighbours.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SortedKey {
    pub hosts: u64,
    pub ports: Option<u32>,
    pub key: Key,
}

impl SortedKey {
    pub fn new(key: Key) -> Self {
        let has_ports = key[HAS_PORTS] != 0;
        Self {
            hosts: to_number(&key[IP_ADDRESSES]) as u64,
            ports: has_ports.then(|| to_number(&key[PORTS]) as u32),
            key,
        }
    }

    /// The lowest key that these hosts and ports can have.
    pub fn first(hosts: u64, ports: Option<u32>) -> Self {
        let key = [0; _];
        Self { hosts, ports, key }
    }

    /// The highest key that these hosts and ports can have.
    pub fn last(hosts: u64, ports: Option<u32>) -> Self {
        let key = [u8::MAX; _];
        Self { hosts, ports, key }
    }
}
