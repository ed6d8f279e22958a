//! Ethernet frames as the kernel hands them over: perhaps a burst of many segments under one set of
//! headers, and perhaps with the checksum left for a network card to fill in.

use std::borrow::Cow;
use std::ops::Range;

use testbed_openflow::Traffic;

pub(crate) const ETHERNET_HEADER: usize = 14;
const UDP_HEADER: usize = 8;
const TCP_FIN_PSH: u8 = 0x09;
const TCP_CWR: u8 = 0x80;

/// The work still to be done on a frame: the content of a `virtio_net_hdr`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offload {
    pub needs_checksum: bool,
    /// A `VIRTIO_NET_HDR_GSO_*` value; 0 for a single packet.
    pub burst_kind: u8,
    pub segment_size: u16,
    /// Where the transport header starts, and where in it the checksum is.
    pub checksum_start: u16,
    pub checksum_offset: u16,
}

impl Offload {
    pub(crate) const BYTES: usize = 10;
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
        let mut header = [
            self.needs_checksum.into(),
            self.burst_kind,
            0,
            0,
            0,
            0,
            0,
            0,
            0,
            0,
        ];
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

/// Where the headers of a burst are.
#[derive(Clone, Copy)]
struct Burst {
    network: usize,
    transport: usize,
    payload: usize,
    is_udp: bool,
}

impl Frame<'_> {
    /// A frame that is complete as it stands.
    pub fn finished(bytes: Vec<u8>) -> Frame<'static> {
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
    pub(crate) fn insert_tag(&mut self, protocol: u16, tag: u16) {
        let at = self.bytes.len().min(12);
        self.splice(
            at..at,
            &(u32::from(protocol) << 16 | u32::from(tag)).to_be_bytes(),
        );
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

    fn burst(&self) -> Option<Burst> {
        if self.offload.burst_kind == 0 || self.offload.segment_size == 0 {
            return None;
        }
        let (network, transport) = (
            network_start(&self.bytes),
            self.offload.checksum_start.into(),
        );
        let is_udp = self.offload.burst_kind == Offload::UDP;
        let header = match is_udp {
            true => UDP_HEADER,
            false => usize::from(self.bytes.get(transport + 12)? >> 4).max(5) * 4,
        };
        let payload = transport + header;
        (network + 20 <= transport && payload < self.bytes.len()).then_some(Burst {
            network,
            transport,
            payload,
            is_udp,
        })
    }

    /// What the frame amounts to on a wire. The flow cache counts the same way.
    pub fn traffic(&self) -> Traffic {
        let length = self.bytes.len();
        let (packets, headers) = self.burst().map_or((1, 0), |Burst { payload, .. }| {
            (
                (length - payload).div_ceil(self.offload.segment_size.into()),
                payload,
            )
        });
        Traffic {
            packets: packets as u64,
            bytes: (length + (packets - 1) * headers) as u64,
        }
    }

    /// The size of the largest wire packet, as an MTU counts it.
    pub(crate) fn largest_packet(&self) -> usize {
        let segment = self
            .burst()
            .map(|burst| burst.payload + usize::from(self.offload.segment_size));
        segment
            .unwrap_or(usize::MAX)
            .min(self.bytes.len())
            .saturating_sub(network_start(&self.bytes))
    }

    /// The packets that a network card would put on the wire, checksums included.
    pub fn wire_packets(&self) -> Vec<Vec<u8>> {
        let Some(burst) = self.burst() else {
            let mut packet = self.bytes.to_vec();
            self.complete_checksum(&mut packet);
            return vec![packet];
        };
        let (headers, payload) = self.bytes.split_at(burst.payload);
        let segments = payload.chunks(self.offload.segment_size.into());
        let last = segments.len() - 1;
        let packets = segments.enumerate().map(|(index, segment)| {
            let mut packet = [headers, segment].concat();
            self.renumber(&mut packet, burst, index, index == last);
            self.complete_checksum(&mut packet);
            packet
        });
        packets.collect()
    }

    /// Turns a copy of the burst's headers into those of its `index`-th segment.
    fn renumber(&self, packet: &mut [u8], burst: Burst, index: usize, is_last: bool) {
        let Burst {
            network, transport, ..
        } = burst;
        let (length, transport_length) = (packet.len(), (packet.len() - transport) as u16);
        if packet[network] >> 4 == 4 {
            let id = be16(packet, network + 4)
                .unwrap_or(0)
                .wrapping_add(index as u16);
            put16(packet, network + 2, (length - network) as u16);
            put16(packet, network + 4, id);
            put16(packet, network + 10, 0);
            let checksum = !ones_complement_sum(&packet[network..transport]);
            put16(packet, network + 10, checksum);
        } else {
            put16(
                packet,
                network + 4,
                length.saturating_sub(network + 40) as u16,
            );
        }
        if burst.is_udp {
            put16(packet, transport + 4, transport_length);
        } else if let Some(sequence) = packet[transport + 4..].first_chunk_mut() {
            let ahead = index as u32 * u32::from(self.offload.segment_size);
            *sequence = u32::from_be_bytes(*sequence)
                .wrapping_add(ahead)
                .to_be_bytes();
            packet[transport + 13] &= if is_last { 0xff } else { !TCP_FIN_PSH };
            packet[transport + 13] &= if index == 0 { 0xff } else { !TCP_CWR };
        }
        // The checksum field holds the pseudo-header's sum, which covers the length (RFC 1624).
        let field = transport + usize::from(self.offload.checksum_offset);
        let whole_length = (self.bytes.len() - transport) as u16;
        let words = [
            be16(packet, field).unwrap_or(0),
            !whole_length,
            transport_length,
        ];
        put16(
            packet,
            field,
            ones_complement_sum(words.map(u16::to_be_bytes).as_flattened()),
        );
    }

    fn complete_checksum(&self, packet: &mut [u8]) {
        const SCTP_CHECKSUM_OFFSET: u16 = 8;
        let Offload {
            needs_checksum,
            checksum_start,
            checksum_offset,
            ..
        } = self.offload;
        let Some(covered) = packet
            .get_mut(checksum_start.into()..)
            .filter(|_| needs_checksum)
        else {
            return;
        };
        if checksum_offset == SCTP_CHECKSUM_OFFSET && covered.len() >= 12 {
            covered[8..12].fill(0);
            let crc = crc32c::crc32c(covered);
            covered[8..12].copy_from_slice(&crc.to_le_bytes());
        } else {
            // To UDP, zero means "no checksum".
            let checksum = Some(!ones_complement_sum(covered)).filter(|&sum| sum != 0);
            put16(covered, checksum_offset.into(), checksum.unwrap_or(0xffff));
        }
    }
}

/// The offset of the network header, past any VLAN tags.
pub(crate) fn network_start(frame: &[u8]) -> usize {
    let mut start = ETHERNET_HEADER;
    while matches!(be16(frame, start - 2), Some(0x8100 | 0x88a8)) {
        start += 4;
    }
    start
}

pub(crate) fn be16(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

pub(crate) fn put16(bytes: &mut [u8], at: usize, value: u16) {
    if let Some(field) = bytes.get_mut(at..at + 2) {
        field.copy_from_slice(&value.to_be_bytes());
    }
}

pub(crate) fn ones_complement_sum(bytes: &[u8]) -> u16 {
    let (words, odd) = bytes.as_chunks();
    let mut sum: u64 = words
        .iter()
        .map(|&word| u64::from(u16::from_be_bytes(word)))
        .sum();
    sum += odd.first().map_or(0, |&byte| u64::from(byte) << 8);
    while sum > 0xffff {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    sum as u16
}
