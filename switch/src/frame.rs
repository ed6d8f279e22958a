//! Ethernet frames as the kernel hands them over. A frame may be a burst of many segments under one
//! set of headers, and its checksum may be left for a network card to fill in.

use std::borrow::Cow;
use std::ops::Range;

use testbed_openflow::Traffic;

use crate::bytes::{read_u16, write_u16};
use crate::checksum::{SumChange, avoid_zero, ones_complement_sum};
use crate::layers::{Layers, Network, network_start};
use crate::protocols::{ethernet, ipv4, ipv6, sctp, tcp, udp};

/// The work still to be done on a frame: the content of a `virtio_net_hdr`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offload {
    pub needs_checksum: bool,
    /// A `VIRTIO_NET_HDR_GSO_*` value, which is 0 for a single packet.
    pub burst_kind: u8,
    pub segment_size: u16,
    /// Where the transport header starts.
    pub checksum_start: u16,
    /// Where the checksum is within the transport header.
    pub checksum_offset: u16,
}

impl Offload {
    pub(crate) const BYTES: usize = 10;

    // These are kinds of burst.
    const SINGLE_PACKET: u8 = 0;
    pub const TCP_V4: u8 = 1;
    const UDP: u8 = 5;

    pub(crate) fn parse(header: &[u8; Self::BYTES]) -> Self {
        let word = |at: usize| u16::from_ne_bytes([header[at], header[at + 1]]);
        Self {
            needs_checksum: header[0] & 1 == 1,
            burst_kind: header[1],
            segment_size: word(4),
            checksum_start: word(6),
            checksum_offset: word(8),
        }
    }

    pub(crate) fn emit(self) -> [u8; Self::BYTES] {
        let mut header = [0; Self::BYTES];
        header[0] = self.needs_checksum.into();
        header[1] = self.burst_kind;
        header[4..6].copy_from_slice(&self.segment_size.to_ne_bytes());
        header[6..8].copy_from_slice(&self.checksum_start.to_ne_bytes());
        header[8..].copy_from_slice(&self.checksum_offset.to_ne_bytes());
        header
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub bytes: Cow<'a, [u8]>,
    pub offload: Offload,
}

/// Where the headers and the payload of a burst start.
#[derive(Clone, Copy)]
struct Burst {
    network: usize,
    transport: usize,
    payload: usize,
    is_udp: bool,
}

impl Frame<'_> {
    /// A frame that is complete as it stands.
    pub fn from_bytes(bytes: Vec<u8>) -> Frame<'static> {
        Frame {
            bytes: bytes.into(),
            offload: Offload::default(),
        }
    }

    /// Like [`Self::finished`], for bytes that are copied only if they are changed.
    pub(crate) fn from_slice(bytes: &[u8]) -> Frame<'_> {
        Frame {
            bytes: bytes.into(),
            offload: Offload::default(),
        }
    }

    /// The same frame, with its bytes copied only if they are changed.
    pub fn borrowed(&self) -> Frame<'_> {
        Frame {
            bytes: Cow::Borrowed(&self.bytes),
            offload: self.offload,
        }
    }

    pub fn into_owned(self) -> Frame<'static> {
        Frame {
            bytes: self.bytes.into_owned().into(),
            offload: self.offload,
        }
    }

    /// Adds an outermost VLAN tag.
    pub(crate) fn insert_tag(&mut self, ether_type: u16, control: u16) {
        let at = self.bytes.len().min(ethernet::TYPE_AT);
        let tag = u32::from(ether_type) << 16 | u32::from(control);
        self.splice(at..at, &tag.to_be_bytes());
    }

    /// Replaces bytes that lie ahead of the transport header.
    pub(crate) fn splice(&mut self, old: Range<usize>, new: &[u8]) {
        if self.offload.needs_checksum {
            let start = &mut self.offload.checksum_start;
            *start = start
                .wrapping_add(new.len() as u16)
                .wrapping_sub(old.len() as u16);
        }
        self.bytes.to_mut().splice(old, new.iter().copied());
    }

    /// `None` for a single packet, and for a burst whose offsets make no sense.
    fn burst(&self) -> Option<Burst> {
        if self.offload.burst_kind == Offload::SINGLE_PACKET || self.offload.segment_size == 0 {
            return None;
        }
        let network = network_start(&self.bytes);
        let transport = usize::from(self.offload.checksum_start);
        let is_udp = self.offload.burst_kind == Offload::UDP;
        let header_bytes = if is_udp {
            udp::HEADER_BYTES
        } else {
            let words = self.bytes.get(transport + tcp::HEADER_WORDS_AT)? >> 4;
            (usize::from(words) * 4).max(tcp::MIN_HEADER_BYTES)
        };
        let payload = transport + header_bytes;
        if transport < network + ipv4::MIN_HEADER_BYTES || payload >= self.bytes.len() {
            return None;
        }
        Some(Burst {
            network,
            transport,
            payload,
            is_udp,
        })
    }

    /// Whether this is a burst inside a tunnel. Its [`Offload`] describes only the inner packets,
    /// so no kernel could cut it up again. Hosts send none, unless a program asks for them.
    pub fn is_tunnelled_burst(&self) -> bool {
        let Some(burst) = self.burst() else {
            return false;
        };
        let layers = Layers::of(&self.bytes);
        let is_ip = matches!(layers.kind, Network::Ipv4 | Network::Ipv6);
        is_ip
            && layers
                .transport
                .is_some_and(|outer| outer.start != burst.transport)
    }

    /// What the frame amounts to on the wire. The flow cache counts the same way.
    pub fn traffic(&self) -> Traffic {
        let length = self.bytes.len();
        let Some(burst) = self.burst() else {
            return Traffic {
                packets: 1,
                bytes: length as u64,
            };
        };
        let packets = (length - burst.payload).div_ceil(self.offload.segment_size.into());
        let repeated_headers = (packets - 1) * burst.payload;
        Traffic {
            packets: packets as u64,
            bytes: (length + repeated_headers) as u64,
        }
    }

    /// The size of the frame's largest packet on the wire, as an MTU counts it.
    pub(crate) fn largest_packet(&self) -> usize {
        let mut length = self.bytes.len();
        if let Some(burst) = self.burst() {
            length = length.min(burst.payload + usize::from(self.offload.segment_size));
        }
        length.saturating_sub(network_start(&self.bytes))
    }

    /// The packets that a network card would put on the wire, checksums included.
    pub fn to_packets(&self) -> Vec<Vec<u8>> {
        let Some(burst) = self.burst() else {
            let mut packet = self.bytes.to_vec();
            self.complete_checksum(&mut packet);
            return vec![packet];
        };
        let (headers, payload) = self.bytes.split_at(burst.payload);
        let segments = payload.chunks(self.offload.segment_size.into());
        let count = segments.len();
        let mut packets = Vec::with_capacity(count);
        for (index, segment) in segments.enumerate() {
            let mut packet = [headers, segment].concat();
            adjust_ip_header(&mut packet, burst, index);
            if burst.is_udp {
                let length = (packet.len() - burst.transport) as u16;
                write_u16(&mut packet, burst.transport + udp::LENGTH_AT, length);
            } else {
                self.adjust_tcp_header(&mut packet[burst.transport..], index, count);
            }
            self.adjust_pseudo_header_sum(&mut packet, burst);
            self.complete_checksum(&mut packet);
            packets.push(packet);
        }
        packets
    }

    /// Turns a copy of the burst's TCP header into that of segment `index` of `count`.
    fn adjust_tcp_header(&self, header: &mut [u8], index: usize, count: usize) {
        let Some(sequence) = header[tcp::SEQUENCE_AT..].first_chunk_mut() else {
            return;
        };
        let bytes_before = index as u32 * u32::from(self.offload.segment_size);
        *sequence = u32::from_be_bytes(*sequence)
            .wrapping_add(bytes_before)
            .to_be_bytes();
        if index > 0 {
            header[tcp::FLAGS_AT] &= !tcp::CWR;
        }
        if index < count - 1 {
            header[tcp::FLAGS_AT] &= !(tcp::FIN | tcp::PSH);
        }
    }

    /// The checksum field holds the pseudo-header's sum, which covers the length of the whole
    /// burst. This puts the segment's length in its place (RFC 1624).
    fn adjust_pseudo_header_sum(&self, packet: &mut [u8], burst: Burst) {
        // The length of a burst of BIG TCP takes two words.
        let burst_length = (self.bytes.len() - burst.transport) as u32;
        let change = SumChange {
            from: ones_complement_sum(&burst_length.to_be_bytes()),
            to: (packet.len() - burst.transport) as u16,
        };
        let at = burst.transport + usize::from(self.offload.checksum_offset);
        let sum = read_u16(packet, at).unwrap_or(0);
        write_u16(packet, at, change.adjust_sum(sum));
    }

    fn complete_checksum(&self, packet: &mut [u8]) {
        if !self.offload.needs_checksum {
            return;
        }
        let Some(covered) = packet.get_mut(self.offload.checksum_start.into()..) else {
            return;
        };
        let at = usize::from(self.offload.checksum_offset);
        // Only the checksum's position tells that the packet is SCTP, which takes a CRC.
        if at == sctp::CHECKSUM_AT && covered.len() >= sctp::HEADER_BYTES {
            let field = sctp::CHECKSUM_AT..sctp::HEADER_BYTES;
            covered[field.clone()].fill(0);
            let crc = crc32c::crc32c(covered);
            covered[field].copy_from_slice(&crc.to_le_bytes());
        } else {
            let mut checksum = !ones_complement_sum(covered);
            // In TCP, Wireshark takes all ones for a wrong checksum.
            if at == udp::CHECKSUM_AT {
                checksum = avoid_zero(checksum);
            }
            write_u16(covered, at, checksum);
        }
    }
}

/// Turns a copy of the burst's IP header into that of segment `index`.
fn adjust_ip_header(packet: &mut [u8], burst: Burst, index: usize) {
    let length = packet.len() - burst.network;
    let header = &mut packet[burst.network..burst.transport];
    let version = header[0] >> 4;
    if version == 4 {
        let first_id = read_u16(header, ipv4::ID_AT).unwrap_or(0);
        write_u16(header, ipv4::LENGTH_AT, length as u16);
        write_u16(header, ipv4::ID_AT, first_id.wrapping_add(index as u16));
        write_u16(header, ipv4::CHECKSUM_AT, 0);
        let checksum = !ones_complement_sum(header);
        write_u16(header, ipv4::CHECKSUM_AT, checksum);
    } else {
        let payload_length = length.saturating_sub(ipv6::HEADER_BYTES);
        write_u16(header, ipv6::PAYLOAD_LENGTH_AT, payload_length as u16);
    }
}
