//! Finds the fields that rules can match or set in a frame. A layer that is cut short has no fields.

use std::ops::Range;

use testbed_openflow::{Field, Match, PortNo};
use testbed_units::Seed;

use crate::frame::{ETHERNET_HEADER, be16, network_start};

const FRAGMENT_OFFSET: u16 = 0x1fff;
const MORE_FRAGMENTS: u16 = 0x2000;
pub(crate) const ICMP: u8 = 1;
pub(crate) const TCP: u8 = 6;
pub(crate) const UDP: u8 = 17;
pub(crate) const ICMPV6: u8 = 58;
pub(crate) const SCTP: u8 = 132;

/// Whether the field tells one connection of a host pair from another.
pub(crate) fn is_transport(field: Field) -> bool {
    use Field::*;
    (TcpSrc..=IcmpCode).contains(&field) || (Icmpv6Type..=NdTll).contains(&field)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Network {
    Other,
    Arp,
    Ipv4,
    Ipv6,
    Mpls,
    Pbb,
}

/// Where a field is: in `bytes`, ending `shift` bits before they do.
pub(crate) struct Place {
    pub bytes: Range<usize>,
    pub shift: u32,
    pub mask: u128,
}

impl Place {
    /// All of the bytes, with the neighbours' bits.
    pub fn word(&self, frame: &[u8]) -> u128 {
        frame[self.bytes.clone()]
            .iter()
            .fold(0, |word, &byte| word << 8 | u128::from(byte))
    }
}

/// Where a frame's layers start.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layers {
    pub kind: Network,
    pub network: usize,
    /// The byte that names the transport protocol.
    protocol_at: usize,
    /// Its protocol and its start, if its fixed header is whole.
    pub transport: Option<(u8, usize)>,
    pub is_fragment: bool,
    extensions: u16,
}

impl Layers {
    pub fn of(frame: &[u8]) -> Self {
        let network = network_start(frame);
        let packet = frame.get(network..).unwrap_or_default();
        let kind = match (be16(frame, network - 2), packet) {
            (Some(0x0800), [first @ 0x45..=0x4f, ..])
                if packet.len() >= usize::from(first & 0xf) * 4 =>
            {
                Network::Ipv4
            }
            (Some(0x86dd), [0x60..=0x6f, ..]) if packet.len() >= 40 => Network::Ipv6,
            (Some(0x0806), [0, 1, 8, 0, 6, 4, ..]) if packet.len() >= 28 => Network::Arp,
            (Some(0x8847 | 0x8848), [_, _, _, _, ..]) => Network::Mpls,
            (Some(0x88e7), _) if packet.len() >= 4 + ETHERNET_HEADER => Network::Pbb,
            _ => Network::Other,
        };
        let mut layers = Self {
            kind,
            network,
            protocol_at: network + 9,
            transport: None,
            is_fragment: false,
            extensions: 0,
        };
        let payload = match kind {
            Network::Ipv4 => {
                let fragment = be16(packet, 6).unwrap_or(0);
                layers.is_fragment = fragment & (MORE_FRAGMENTS | FRAGMENT_OFFSET) != 0;
                (fragment & FRAGMENT_OFFSET == 0)
                    .then_some(network + usize::from(packet[0] & 0xf) * 4)
            }
            Network::Ipv6 => layers.pass_extensions(frame),
            _ => None,
        };
        layers.transport = payload
            .map(|start| (frame[layers.protocol_at], start))
            .filter(|&(protocol, start)| {
                start
                    + match protocol {
                        TCP => 20,
                        SCTP => 12,
                        _ => 8,
                    }
                    <= frame.len()
            });
        layers
    }

    /// Notes IPv6's extension headers as section 7.2.3.7 numbers them, and returns where they end.
    fn pass_extensions(&mut self, frame: &[u8]) -> Option<usize> {
        const REPEATED: u16 = 1 << 7;
        const OUT_OF_ORDER: u16 = 1 << 8;
        let (mut start, mut last_rank) = (self.network + 40, 0);
        self.protocol_at = self.network + 6;
        loop {
            // The ranks are the order that RFC 2460 recommends, in which destination options have two places.
            let protocol = frame[self.protocol_at];
            let (flag, rank) = match protocol {
                0 => (1 << 6, 1),
                60 => (1 << 3, if last_rank < 2 { 2 } else { 7 }),
                43 => (1 << 5, 3),
                44 => (1 << 4, 4),
                51 => (1 << 2, 5),
                50 => (1 << 1, 6),
                59 => (1, 8),
                _ => return Some(start),
            };
            let is_repeated = if protocol == 60 {
                last_rank == 7
            } else {
                self.extensions & flag != 0
            };
            self.extensions |= flag
                | if is_repeated {
                    REPEATED
                } else if rank < last_rank {
                    OUT_OF_ORDER
                } else {
                    0
                };
            let header: &[u8; 8] = frame
                .get(start..)?
                .first_chunk()
                .filter(|_| !matches!(protocol, 50 | 59))?;
            (self.protocol_at, last_rank) = (start, rank);
            self.is_fragment |= protocol == 44;
            start += match (protocol, usize::from(header[1])) {
                (44, _) if be16(header, 2)? >> 3 != 0 => return None,
                (44, _) => 8,
                (51, words) => (words + 2) * 4,
                (_, words) => (words + 1) * 8,
            };
        }
    }

    pub fn is_tagged(&self) -> bool {
        self.network > ETHERNET_HEADER
    }

    pub fn locate(&self, field: Field, frame: &[u8]) -> Option<Place> {
        use {Field::*, Network::*};
        let (net, (protocol, transport)) = (self.network, self.transport.unwrap_or_default());
        let is_discovery =
            || protocol == ICMPV6 && matches!(be16(frame, transport), Some(0x8700 | 0x8800));
        let option = |message: u8, wanted: u8| {
            let next = |&at: &usize| {
                Some(at + 8 * usize::from(*frame.get(at + 1).filter(|&&words| words > 0)?))
            };
            let first = (is_discovery() && frame[transport] == message).then_some(transport + 24);
            std::iter::successors(first, next)
                .find(|&at| be16(frame, at) == Some(u16::from_be_bytes([wanted, 1])))
        };
        let (start, shift) = match (field, self.kind, protocol) {
            (EthDst, ..) => (0, 0),
            (EthSrc, ..) => (6, 0),
            (EthType, ..) => (net - 2, 0),
            (VlanVid, ..) if self.is_tagged() => (14, 0),
            (VlanPcp, ..) if self.is_tagged() => (14, 5),
            (IpDscp, Ipv4, _) => (net + 1, 2),
            (IpDscp, Ipv6, _) => (net, 6),
            (IpEcn, Ipv4, _) | (Ipv6Label, Ipv6, _) | (PbbIsid, Pbb, _) => (net + 1, 0),
            (IpEcn, Ipv6, _) => (net + 1, 4),
            (IpProto, Ipv4 | Ipv6, _) => (self.protocol_at, 0),
            (Ipv4Src, Ipv4, _) => (net + 12, 0),
            (Ipv4Dst, Ipv4, _) => (net + 16, 0),
            (Ipv6Src, Ipv6, _) | (ArpSha, Arp, _) => (net + 8, 0),
            (Ipv6Dst, Ipv6, _) | (ArpTpa, Arp, _) => (net + 24, 0),
            (ArpOp, Arp, _) => (net + 6, 0),
            (ArpSpa, Arp, _) => (net + 14, 0),
            (ArpTha, Arp, _) => (net + 18, 0),
            (MplsLabel, Mpls, _) => (net, 4),
            (MplsTc, Mpls, _) => (net + 2, 1),
            (MplsBos, Mpls, _) => (net + 2, 0),
            (TcpSrc, _, TCP) | (UdpSrc, _, UDP) | (SctpSrc, _, SCTP) => (transport, 0),
            (TcpDst, _, TCP) | (UdpDst, _, UDP) | (SctpDst, _, SCTP) => (transport + 2, 0),
            (IcmpType, Ipv4, ICMP) | (Icmpv6Type, Ipv6, ICMPV6) => (transport, 0),
            (IcmpCode, Ipv4, ICMP) | (Icmpv6Code, Ipv6, ICMPV6) => (transport + 1, 0),
            (NdTarget, Ipv6, _) if is_discovery() => (transport + 8, 0),
            (NdSll, Ipv6, _) => (option(135, 1)? + 2, 0),
            (NdTll, Ipv6, _) => (option(136, 2)? + 2, 0),
            _ => return None,
        };
        let bytes = start..start + (field.bits() + shift).div_ceil(8) as usize;
        let mask = if field == VlanVid {
            Field::TAGGED - 1
        } else {
            field.full_mask()
        };
        (bytes.end <= frame.len()).then_some(Place { bytes, shift, mask })
    }
}

/// What travels through the pipeline beside a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Context {
    pub in_port: PortNo,
    pub metadata: u64,
    pub tunnel: u64,
}

impl Context {
    pub fn arriving_at(in_port: PortNo) -> Self {
        Self {
            in_port,
            metadata: 0,
            tunnel: 0,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Headers<'a> {
    frame: &'a [u8],
    layers: Layers,
    context: Context,
}

impl<'a> Headers<'a> {
    pub fn parse(context: Context, frame: &'a [u8]) -> Self {
        Self {
            frame,
            layers: Layers::of(frame),
            context,
        }
    }

    pub fn get(&self, field: Field) -> Option<u128> {
        let in_frame = || {
            let place = self.layers.locate(field, self.frame)?;
            Some(place.word(self.frame) >> place.shift & place.mask)
        };
        match field {
            Field::InPort | Field::InPhyPort => Some(self.context.in_port.0.into()),
            Field::Metadata => Some(self.context.metadata.into()),
            Field::TunnelId => Some(self.context.tunnel.into()),
            Field::VlanVid => Some(in_frame().map_or(0, |vlan| vlan | Field::TAGGED)),
            Field::Ipv6Extensions => {
                (self.layers.kind == Network::Ipv6).then_some(self.layers.extensions.into())
            }
            _ => in_frame(),
        }
    }

    pub fn meet(&self, matching: &Match) -> bool {
        matching
            .conditions()
            .iter()
            .all(|c| self.get(c.field).is_some_and(|v| v & c.mask == c.value))
    }

    pub(crate) fn is_fragment(&self) -> bool {
        self.layers.is_fragment
    }

    /// What [`Self::flow_hash`] takes in of the transport header. The fragments of a datagram must stay
    /// together, and only the first has ports.
    pub(crate) fn hashed_ports(&self) -> Option<[u8; 4]> {
        let (protocol, start) = self.layers.transport.filter(|_| !self.is_fragment())?;
        self.frame[start..]
            .first_chunk()
            .copied()
            .filter(|_| matches!(protocol, TCP | UDP | SCTP))
    }

    /// A hash of the Ethernet addresses, and the 5-tuple or the addresses in ARP.
    pub(crate) fn flow_hash(&self, seed: Seed) -> Seed {
        use Field::*;
        let addresses = [
            EthSrc, EthDst, Ipv4Src, Ipv4Dst, Ipv6Src, Ipv6Dst, IpProto, ArpSpa, ArpTpa,
        ]
        .map(|field| self.get(field));
        let ports = self
            .hashed_ports()
            .map(|ports| u32::from_be_bytes(ports).into());
        addresses
            .into_iter()
            .chain([ports])
            .flatten()
            .fold(seed, absorb)
    }
}

pub(crate) fn absorb(seed: Seed, value: u128) -> Seed {
    let (high, low) = ((value >> 64) as u64, value as u64);
    if high == 0 {
        seed.mix(low)
    } else {
        seed.mix(high).mix(low)
    }
}
