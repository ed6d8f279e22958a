//! Which packets the kernel can cache, and under what key. Mirrors `forward` in `bpf/cache.c`.

use std::ops::RangeInclusive;

use testbed_openflow::{Field, Match};

use crate::DeviceIndex;
use crate::frame::be16;

/// The bytes of `struct key`.
pub(super) type Key = [u8; 32];

/// A key behind its addresses and ports, so that those of one connection or pair of hosts are neighbours.
pub(super) type SortedKey = (u64, Option<u32>, Key);

pub(super) fn sorted(key: Key) -> SortedKey {
    let number = |bytes: &[u8]| bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
    (number(&key[16..24]), (key[26..28] != [0; 2]).then(|| number(&key[28..]) as u32), key)
}

/// The entries that a change of rules can concern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    All,
    /// One sender and one receiver, and perhaps their two ports.
    Between(u64, Option<u32>),
}

impl Scope {
    pub fn of(matching: &Match) -> Self {
        let exact = |field: Field| {
            matching.get(field).filter(|it| it.mask == field.full_mask()).map(|it| it.value as u64)
        };
        let both =
            |[first, second]: [Field; 2], bits: u32| Some(exact(first)? << bits | exact(second)?);
        let ports =
            both([Field::TcpSrc, Field::TcpDst], 16).or(both([Field::UdpSrc, Field::UdpDst], 16));
        both([Field::Ipv4Src, Field::Ipv4Dst], 32)
            .map_or(Self::All, |hosts| Self::Between(hosts, ports.map(|ports| ports as u32)))
    }

    pub(super) fn ranges(self) -> Vec<RangeInclusive<SortedKey>> {
        let span = |(a, a_ports), (b, b_ports)| (a, a_ports, [0; 32])..=(b, b_ports, [u8::MAX; 32]);
        match self {
            Self::All => vec![span((0, None), (u64::MAX, Some(u32::MAX)))],
            Self::Between(hosts, None) => vec![span((hosts, None), (hosts, Some(u32::MAX)))],
            // An entry without ports covers this connection too.
            Self::Between(hosts, ports) => {
                [None, ports].map(|ports| span((hosts, ports), (hosts, ports))).into()
            }
        }
    }
}

/// Ethernet, IPv4 and TCP headers without options: all that a cached decision can depend on.
const SAMPLE_BYTES: usize = 54;

/// The start of a cacheable packet, kept so that the pipeline can be asked about it again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub device: DeviceIndex,
    pub bytes: [u8; SAMPLE_BYTES],
}

impl Sample {
    pub fn of(device: DeviceIndex, frame: &[u8]) -> Option<Self> {
        let needed = match frame.get(23)? {
            6 => SAMPLE_BYTES,
            1 | 17 => 42,
            _ => return None,
        };
        let mut bytes = [0; SAMPLE_BYTES];
        bytes[..needed].copy_from_slice(frame.get(..needed)?);
        let is_plain_ipv4 = be16(frame, 12)? == 0x0800 && frame[14] == 0x45;
        (is_plain_ipv4 && be16(frame, 20)? & 0x3fff == 0).then_some(Self { device, bytes })
    }

    pub(super) fn key(&self, with_ports: bool) -> Key {
        let (frame, mut key) = (&self.bytes, [0; 32]);
        key[..4].copy_from_slice(&u32::from(self.device.0).to_ne_bytes());
        key[4..16].copy_from_slice(&frame[..12]);
        key[16..24].copy_from_slice(&frame[26..34]);
        (key[24], key[25]) = (frame[15], frame[23]);
        if with_ports {
            let width = if frame[23] == 1 { 2 } else { 4 };
            key[26..28].copy_from_slice(&1u16.to_ne_bytes());
            key[28..28 + width].copy_from_slice(&frame[34..34 + width]);
        }
        key
    }
}
