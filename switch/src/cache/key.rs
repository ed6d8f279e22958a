//! Which packets the kernel can cache, and under what key. Mirrors `forward` in `bpf/cache.c`.

use std::ops::RangeInclusive;

use testbed_openflow::{Field, Match};

use crate::DeviceIndex;
use crate::frame::{Frame, be16};
use crate::headers::{ICMP, TCP, UDP};
use crate::pipeline::Forwarding;

/// The bytes of `struct passage`.
pub(crate) type Key = [u8; 36];
const HAS_PORTS: usize = 34;
const IS_REWRITTEN: usize = 35;

/// A key behind its addresses and ports, so that those of one connection or pair of hosts are neighbours.
pub(super) type SortedKey = (u64, Option<u32>, Key);

pub(super) fn sorted(key: Key) -> SortedKey {
    let number = |bytes: &[u8]| {
        bytes
            .iter()
            .fold(0, |number, &byte| number << 8 | u64::from(byte))
    };
    (
        number(&key[16..24]),
        (key[HAS_PORTS] != 0).then(|| number(&key[24..28]) as u32),
        key,
    )
}

/// The entries that a change of rules can concern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    All,
    /// One sender and one receiver, and perhaps their two ports.
    Between(u64, Option<u32>),
}

impl Scope {
    /// Of a rule in `table`. Past the first, a packet's addresses may no longer be those of its key.
    pub fn of(table: u8, matching: &Match) -> Self {
        let exact = |field: Field| {
            matching
                .get(field)
                .filter(|it| it.is_exact() && table == 0)
                .map(|it| it.value as u64)
        };
        let both =
            |[first, second]: [Field; 2], bits: u32| Some(exact(first)? << bits | exact(second)?);
        let ports =
            both([Field::TcpSrc, Field::TcpDst], 16).or(both([Field::UdpSrc, Field::UdpDst], 16));
        both([Field::Ipv4Src, Field::Ipv4Dst], 32).map_or(Self::All, |hosts| {
            Self::Between(hosts, ports.map(|ports| ports as u32))
        })
    }

    pub(super) fn ranges(self) -> Vec<RangeInclusive<SortedKey>> {
        let span = |(a, a_ports), (b, b_ports)| (a, a_ports, [0; _])..=(b, b_ports, [u8::MAX; _]);
        match self {
            Self::All => vec![span((0, None), (u64::MAX, Some(u32::MAX)))],
            Self::Between(hosts, None) => vec![span((hosts, None), (hosts, Some(u32::MAX)))],
            // An entry without ports covers this connection too.
            Self::Between(hosts, ports) => [None, ports]
                .map(|ports| span((hosts, ports), (hosts, ports)))
                .into(),
        }
    }
}

/// Ethernet with a tag, IPv4 and TCP without options: all that a cached decision can depend on.
const SAMPLE_BYTES: usize = 58;

/// The start of a cacheable packet, kept so that the pipeline can be asked about it again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub device: DeviceIndex,
    pub bytes: [u8; SAMPLE_BYTES],
}

fn ip_start(frame: &[u8]) -> usize {
    if be16(frame, 12) == Some(0x8100) {
        18
    } else {
        14
    }
}

impl Sample {
    pub fn of(device: DeviceIndex, frame: &[u8]) -> Option<Self> {
        let ip = ip_start(frame);
        let needed = match *frame.get(ip + 9)? {
            TCP => ip + 40,
            ICMP | UDP => ip + 28,
            _ => return None,
        };
        let mut bytes = [0; SAMPLE_BYTES];
        bytes[..needed].copy_from_slice(frame.get(..needed)?);
        let is_plain_ipv4 = be16(frame, ip - 2)? == 0x0800 && frame[ip] == 0x45;
        (is_plain_ipv4 && be16(frame, ip + 6)? & 0x3fff == 0).then_some(Self { device, bytes })
    }

    pub fn key(&self, with_ports: bool) -> Key {
        let (frame, mut key) = (&self.bytes, [0; _]);
        let ip = &frame[ip_start(frame)..];
        key[..4].copy_from_slice(&u32::from(self.device.0).to_ne_bytes());
        key[4..16].copy_from_slice(&frame[..12]);
        key[16..24].copy_from_slice(&ip[12..20]);
        if with_ports {
            let width = if ip[9] == ICMP { 2 } else { 4 };
            key[24..24 + width].copy_from_slice(&ip[20..20 + width]);
        }
        if ip_start(frame) > 14 {
            key[28..31].copy_from_slice(&[frame[14], frame[15], 1]);
        }
        key[31..=HAS_PORTS].copy_from_slice(&[ip[1], ip[8], ip[9], with_ports.into()]);
        key
    }

    /// How each copy must look as it leaves by its device, if the kernel can make it so.
    pub(super) fn outputs(
        &self,
        decision: &Forwarding,
        devices: &[DeviceIndex],
    ) -> Option<Vec<Key>> {
        let is_rewritten = decision
            .departures
            .iter()
            .any(|departure| !departure.edits.is_empty());
        let frame = Frame {
            bytes: (&self.bytes).into(),
            offload: Default::default(),
        };
        let outputs = decision
            .departures
            .iter()
            .zip(devices)
            .map(|(departure, &device)| {
                let mut output = Self::of(device, &departure.edited(frame.borrowed()).bytes)?
                    .key(decision.depends_on_ports);
                output[IS_REWRITTEN] = is_rewritten.into();
                Some(output)
            });
        decision.is_plain().then(|| outputs.collect())?
    }
}
