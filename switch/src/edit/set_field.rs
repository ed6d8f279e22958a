//! Sets one field of a frame, and adjusts every checksum that covers it.

use testbed_openflow::{Field, SetField};

use crate::bytes::{read_u16, write_u16};
use crate::checksum::{SumChange, avoid_zero, ones_complement_sum};
use crate::frame::Frame;
use crate::layers::{Layers, Network, Place, Transport, is_transport};
use crate::protocols::ip_protocol::{ICMP, ICMPV6, TCP, UDP};
use crate::protocols::{icmp, ipv4, ipv6, sctp, tcp, udp};

pub(super) fn set_field(frame: &mut Frame, layers: &Layers, assignment: SetField) {
    let SetField { field, value } = assignment;
    let Some(place) = layers.locate(field, &frame.bytes) else {
        return;
    };
    let bytes = frame.bytes.to_mut();
    if matches!(field, Field::SctpSrc | Field::SctpDst)
        && let Some(transport) = layers.transport
    {
        let crc_before = sctp_crc(bytes, layers, transport);
        place.write(bytes, value);
        adjust_sctp_crc(bytes, layers, transport, crc_before);
        return;
    }

    let old_word = place.word(bytes);
    let mut change = write_and_sum(bytes, &place, value);
    if layers.kind == Network::Ipv4 && (Field::IpDscp..=Field::Ipv4Dst).contains(&field) {
        change.adjust_checksum_at(bytes, layers.network + ipv4::CHECKSUM_AT);
    }
    if field == Field::IpProto {
        // In a pseudo-header the protocol is the lower byte of a word, wherever the frame has it.
        change = SumChange {
            from: old_word as u16,
            to: place.word(bytes) as u16,
        };
    }
    if let Some(transport) = layers.transport {
        adjust_transport_checksum(frame, transport, field, change);
    }
}

/// Writes the field, and returns what that did to the sum of the words that it lies in.
fn write_and_sum(frame: &mut [u8], place: &Place, value: u128) -> SumChange {
    // Every header starts at an even offset, and so does every word.
    let words = (place.bytes.start & !1)..place.bytes.end;
    let from = ones_complement_sum(&frame[words.clone()]);
    place.write(frame, value);
    let to = ones_complement_sum(&frame[words]);
    SumChange { from, to }
}

fn adjust_transport_checksum(
    frame: &mut Frame,
    transport: Transport,
    field: Field,
    change: SumChange,
) {
    use Field::*;
    let offset = match transport.protocol {
        TCP => tcp::CHECKSUM_AT,
        UDP => udp::CHECKSUM_AT,
        ICMP | ICMPV6 => icmp::CHECKSUM_AT,
        _ => return,
    };
    let has_pseudo_header = transport.protocol != ICMP;
    let is_in_pseudo_header =
        has_pseudo_header && matches!(field, IpProto | Ipv4Src | Ipv4Dst | Ipv6Src | Ipv6Dst);
    let at = transport.start + offset;
    let bytes = frame.bytes.to_mut();
    let old = read_u16(bytes, at).unwrap_or(0);

    if frame.offload.needs_checksum {
        // The checksum field holds the pseudo-header's sum alone, for a network card to finish.
        if is_in_pseudo_header {
            write_u16(bytes, at, change.adjust_sum(old));
        }
        return;
    }
    if !is_in_pseudo_header && !is_transport(field) {
        return;
    }
    let new = change.adjust_checksum(old);
    if transport.protocol != UDP {
        write_u16(bytes, at, new);
    } else if old != 0 {
        // To UDP, zero means "no checksum", and a datagram that came without one stays so.
        write_u16(bytes, at, avoid_zero(new));
    }
}

/// The CRC is linear, so whatever its own field holds cancels out between the CRC from before an
/// edit and that from after it.
fn adjust_sctp_crc(frame: &mut [u8], layers: &Layers, transport: Transport, crc_before: u32) {
    let difference = crc_before ^ sctp_crc(frame, layers, transport);
    let field = &mut frame[transport.start + sctp::CHECKSUM_AT..];
    for (byte, flipped_bits) in field.iter_mut().zip(difference.to_le_bytes()) {
        *byte ^= flipped_bits;
    }
}

/// The IP header says where the packet ends, since padding may follow it.
fn sctp_crc(frame: &[u8], layers: &Layers, transport: Transport) -> u32 {
    let length_at = |offset| usize::from(read_u16(frame, layers.network + offset).unwrap_or(0));
    let ip_bytes = if layers.kind == Network::Ipv4 {
        length_at(ipv4::LENGTH_AT)
    } else {
        ipv6::HEADER_BYTES + length_at(ipv6::PAYLOAD_LENGTH_AT)
    };
    let end = (layers.network + ip_bytes).clamp(transport.start, frame.len());
    crc32c::crc32c(&frame[transport.start..end])
}
