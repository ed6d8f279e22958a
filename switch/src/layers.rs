//! Finds where a frame's layers start, and where in them each field is that rules can match or set.
//! A layer that is cut short has no fields.

use std::ops::Range;

use testbed_openflow::Field;

use crate::bytes::{read_u16, to_number};
use crate::protocols::ip_protocol::{self, ICMP, ICMPV6, SCTP, TCP, UDP};
use crate::protocols::{
    arp, discovery, ether_type, ethernet, ipv4, ipv6, mpls, pbb, sctp, tcp, udp,
};

/// The offset of the network header, past any VLAN tags.
pub(crate) fn network_start(frame: &[u8]) -> usize {
    let mut type_at = ethernet::TYPE_AT;
    while let Some(ether_type::VLAN | ether_type::SERVICE_VLAN) = read_u16(frame, type_at) {
        type_at += ethernet::VLAN_TAG_BYTES;
    }
    type_at + ethernet::TYPE_BYTES
}

/// Whether the field tells one connection of a host pair from another.
pub(crate) fn is_transport(field: Field) -> bool {
    use Field::*;
    (TcpSrc..=IcmpCode).contains(&field) || (Icmpv6Type..=NdTll).contains(&field)
}

/// The protocol of the network layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Network {
    Other,
    Arp,
    Ipv4,
    Ipv6,
    Mpls,
    Pbb,
}

impl Network {
    /// The protocol of the header at `start`, or `Other` if that header is not whole.
    fn of(frame: &[u8], start: usize) -> Self {
        let packet = frame.get(start..).unwrap_or_default();
        let holds = |bytes| packet.len() >= bytes;
        let Some(kind) = read_u16(frame, start - ethernet::TYPE_BYTES) else {
            return Self::Other;
        };
        // The upper half of an IP header's first byte is the version.
        match (kind, packet.first()) {
            (ether_type::IPV4, Some(&first @ 0x45..=0x4f)) if holds(ipv4::header_bytes(first)) => {
                Self::Ipv4
            }
            (ether_type::IPV6, Some(0x60..=0x6f)) if holds(ipv6::HEADER_BYTES) => Self::Ipv6,
            (ether_type::ARP, _)
                if holds(arp::PACKET_BYTES) && packet.starts_with(&arp::IPV4_OVER_ETHERNET) =>
            {
                Self::Arp
            }
            (ether_type::MPLS | ether_type::MPLS_MULTICAST, _) if holds(mpls::LABEL_BYTES) => {
                Self::Mpls
            }
            (ether_type::PBB, _) if holds(pbb::TAG_BYTES + ethernet::HEADER_BYTES) => Self::Pbb,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Transport {
    pub protocol: u8,
    pub start: usize,
}

impl Transport {
    /// `None` if the fixed part of the header is not whole.
    fn at(frame: &[u8], protocol: u8, start: usize) -> Option<Self> {
        let header_bytes = match protocol {
            TCP => tcp::MIN_HEADER_BYTES,
            SCTP => sctp::HEADER_BYTES,
            _ => udp::HEADER_BYTES,
        };
        (start + header_bytes <= frame.len()).then_some(Self { protocol, start })
    }

    /// The type of the neighbour discovery message that starts here, if one does.
    fn discovery_type(self, frame: &[u8]) -> Option<u8> {
        if self.protocol != ICMPV6 {
            return None;
        }
        let [kind, code] = read_u16(frame, self.start)?.to_be_bytes();
        let is_discovery = matches!(kind, discovery::SOLICITATION | discovery::ADVERTISEMENT);
        (is_discovery && code == 0).then_some(kind)
    }

    /// Where the Ethernet address is in the `option` of a neighbour discovery `message`.
    fn discovery_address(self, frame: &[u8], message: u8, option: u8) -> Option<usize> {
        if self.discovery_type(frame) != Some(message) {
            return None;
        }
        // Each option starts with its type, and its length in words of eight bytes.
        let mut at = self.start + discovery::OPTIONS_AT;
        loop {
            let [kind, words] = read_u16(frame, at)?.to_be_bytes();
            if kind == option && words == 1 {
                return Some(at + 2);
            }
            if words == 0 {
                return None;
            }
            at += 8 * usize::from(words);
        }
    }
}

/// The IPv6 extension headers that a packet has.
#[derive(Default)]
struct Extensions {
    /// The bits are those of section 7.2.3.7.
    flags: u16,
    /// The place of the latest header in the order that RFC 2460 recommends.
    last_rank: u8,
}

impl Extensions {
    const REPEATED: u16 = 1 << 7;
    const OUT_OF_ORDER: u16 = 1 << 8;
    // Destination options have two places in the recommended order.
    const EARLY_OPTIONS_RANK: u8 = 2;
    const LATE_OPTIONS_RANK: u8 = 7;

    /// Notes the next header. Returns false if it is not an extension header.
    fn note(&mut self, protocol: u8) -> bool {
        let options_rank = if self.last_rank < Self::EARLY_OPTIONS_RANK {
            Self::EARLY_OPTIONS_RANK
        } else {
            Self::LATE_OPTIONS_RANK
        };
        let (flag, rank) = match protocol {
            ip_protocol::HOP_BY_HOP => (1 << 6, 1),
            ip_protocol::DESTINATION_OPTIONS => (1 << 3, options_rank),
            ip_protocol::ROUTING => (1 << 5, 3),
            ip_protocol::FRAGMENT => (1 << 4, 4),
            ip_protocol::AUTHENTICATION => (1 << 2, 5),
            ip_protocol::ENCRYPTED => (1 << 1, 6),
            ip_protocol::NO_NEXT_HEADER => (1, 8),
            _ => return false,
        };
        let is_repeated = if protocol == ip_protocol::DESTINATION_OPTIONS {
            self.last_rank == Self::LATE_OPTIONS_RANK
        } else {
            self.flags & flag != 0
        };
        self.flags |= flag;
        if is_repeated {
            self.flags |= Self::REPEATED;
        } else if rank < self.last_rank {
            self.flags |= Self::OUT_OF_ORDER;
        }
        self.last_rank = rank;
        true
    }
}

/// Where a field is. It lies in `bytes`, and ends `shift` bits before they do.
pub(crate) struct Place {
    pub bytes: Range<usize>,
    pub shift: u32,
    pub mask: u128,
}

impl Place {
    /// All of the bytes as one number, with the bits of neighbouring fields.
    pub fn word(&self, frame: &[u8]) -> u128 {
        to_number(&frame[self.bytes.clone()])
    }

    pub fn read(&self, frame: &[u8]) -> u128 {
        (self.word(frame) >> self.shift) & self.mask
    }

    pub fn write(&self, frame: &mut [u8], value: u128) {
        let neighbours = self.word(frame) & !(self.mask << self.shift);
        let word = neighbours | (value & self.mask) << self.shift;
        let unused = size_of::<u128>() - self.bytes.len();
        frame[self.bytes.clone()].copy_from_slice(&word.to_be_bytes()[unused..]);
    }
}

/// Where a frame's layers start.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layers {
    pub kind: Network,
    pub network: usize,
    /// The byte that names the transport protocol.
    protocol_at: usize,
    pub transport: Option<Transport>,
    pub is_fragment: bool,
    /// The value of [`Field::Ipv6Extensions`].
    pub extension_flags: u16,
}

impl Layers {
    pub fn of(frame: &[u8]) -> Self {
        let network = network_start(frame);
        let mut layers = Self {
            kind: Network::of(frame, network),
            network,
            protocol_at: network + ipv4::PROTOCOL_AT,
            transport: None,
            is_fragment: false,
            extension_flags: 0,
        };
        let payload = match layers.kind {
            Network::Ipv4 => layers.read_ipv4(frame),
            Network::Ipv6 => layers.read_ipv6(frame),
            _ => None,
        };
        if let Some(start) = payload {
            layers.transport = Transport::at(frame, frame[layers.protocol_at], start);
        }
        layers
    }

    /// Returns where the transport header starts. Of fragments, only the first has one.
    fn read_ipv4(&mut self, frame: &[u8]) -> Option<usize> {
        let fragment = read_u16(frame, self.network + ipv4::FRAGMENT_AT).unwrap_or(0);
        self.is_fragment = ipv4::is_fragment(fragment);
        if fragment & ipv4::FRAGMENT_OFFSET != 0 {
            return None;
        }
        Some(self.network + ipv4::header_bytes(frame[self.network]))
    }

    /// Notes the extension headers, and returns where they end if a transport header can follow.
    fn read_ipv6(&mut self, frame: &[u8]) -> Option<usize> {
        let mut extensions = Extensions::default();
        let mut start = self.network + ipv6::HEADER_BYTES;
        self.protocol_at = self.network + ipv6::NEXT_HEADER_AT;
        loop {
            let protocol = frame[self.protocol_at];
            if !extensions.note(protocol) {
                return Some(start);
            }
            self.extension_flags = extensions.flags;
            if matches!(
                protocol,
                ip_protocol::ENCRYPTED | ip_protocol::NO_NEXT_HEADER
            ) {
                return None;
            }
            // An extension header starts with the next header's protocol, and its own length.
            let header: &[u8; 8] = frame.get(start..)?.first_chunk()?;
            self.protocol_at = start;
            let words = usize::from(header[1]);
            match protocol {
                ip_protocol::FRAGMENT => {
                    self.is_fragment = true;
                    let fragment_offset = read_u16(header, 2)? >> 3;
                    if fragment_offset != 0 {
                        return None;
                    }
                    start += header.len();
                }
                ip_protocol::AUTHENTICATION => start += (words + 2) * 4,
                _ => start += (words + 1) * 8,
            }
        }
    }

    pub fn is_tagged(&self) -> bool {
        self.network > ethernet::HEADER_BYTES
    }

    /// `None` if the frame has no such field.
    pub fn locate(&self, field: Field, frame: &[u8]) -> Option<Place> {
        use {Field::*, Network::*, discovery::*};
        let network = self.network;
        let transport = self.transport.unwrap_or_default();
        let (start, shift) = match (field, self.kind, transport.protocol) {
            (EthDst, ..) => (0, 0),
            (EthSrc, ..) => (6, 0),
            (EthType, ..) => (network - ethernet::TYPE_BYTES, 0),
            (VlanVid, ..) if self.is_tagged() => (ethernet::VLAN_CONTROL_AT, 0),
            (VlanPcp, ..) if self.is_tagged() => (ethernet::VLAN_CONTROL_AT, 5),

            (IpDscp, Ipv4, _) => (network + ipv4::TOS_AT, 2),
            (IpEcn, Ipv4, _) => (network + ipv4::TOS_AT, 0),
            (Ipv4Src, Ipv4, _) => (network + ipv4::SOURCE_AT, 0),
            (Ipv4Dst, Ipv4, _) => (network + ipv4::DESTINATION_AT, 0),
            (IpProto, Ipv4 | Ipv6, _) => (self.protocol_at, 0),

            (IpDscp, Ipv6, _) => (network, 6),
            (IpEcn, Ipv6, _) => (network + 1, 4),
            (Ipv6Label, Ipv6, _) => (network + 1, 0),
            (Ipv6Src, Ipv6, _) => (network + ipv6::SOURCE_AT, 0),
            (Ipv6Dst, Ipv6, _) => (network + ipv6::DESTINATION_AT, 0),

            (ArpOp, Arp, _) => (network + 6, 0),
            (ArpSha, Arp, _) => (network + 8, 0),
            (ArpSpa, Arp, _) => (network + 14, 0),
            (ArpTha, Arp, _) => (network + 18, 0),
            (ArpTpa, Arp, _) => (network + 24, 0),

            (MplsLabel, Mpls, _) => (network, 4),
            (MplsTc, Mpls, _) => (network + 2, 1),
            (MplsBos, Mpls, _) => (network + mpls::BOTTOM_AT, 0),
            (PbbIsid, Pbb, _) => (network + 1, 0),

            (TcpSrc, _, TCP) | (UdpSrc, _, UDP) | (SctpSrc, _, SCTP) => (transport.start, 0),
            (TcpDst, _, TCP) | (UdpDst, _, UDP) | (SctpDst, _, SCTP) => (transport.start + 2, 0),
            (IcmpType, Ipv4, ICMP) | (Icmpv6Type, Ipv6, ICMPV6) => (transport.start, 0),
            (IcmpCode, Ipv4, ICMP) | (Icmpv6Code, Ipv6, ICMPV6) => (transport.start + 1, 0),

            (NdTarget, Ipv6, _) if transport.discovery_type(frame).is_some() => {
                (transport.start + TARGET_AT, 0)
            }
            (NdSll, Ipv6, _) => {
                let start = transport.discovery_address(frame, SOLICITATION, SOURCE_ADDRESS)?;
                (start, 0)
            }
            (NdTll, Ipv6, _) => {
                let start = transport.discovery_address(frame, ADVERTISEMENT, TARGET_ADDRESS)?;
                (start, 0)
            }
            _ => return None,
        };
        let bytes = start..start + (field.bits() + shift).div_ceil(8) as usize;
        // The bit which says that there is a tag is OpenFlow's own, and is not in the frame.
        let mask = if field == VlanVid {
            Field::TAGGED - 1
        } else {
            field.full_mask()
        };
        (bytes.end <= frame.len()).then_some(Place { bytes, shift, mask })
    }
}
