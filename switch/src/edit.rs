//! The actions that change a frame (section 5.12). One that finds no header to act on does nothing.
//! Checksums are adjusted rather than made anew, so a wrong one stays wrong.

use std::ops::Range;

use testbed_openflow::{Action, Assignment, Field};

use crate::frame::{Frame, be16, ones_complement_sum, put16};
use crate::headers::{ICMP, ICMPV6, Layers, Network, TCP, UDP, is_transport};

/// Whether the kernel can do this, and can still cut up and checksum a burst afterwards.
pub(crate) fn is_plain(action: &Action) -> bool {
    use Field::*;
    match action {
        Action::SetField(Assignment { field, .. }) => {
            matches!(field, EthDst | EthSrc | VlanVid | VlanPcp | IpDscp | IpEcn)
                || (Ipv4Src..=UdpDst).contains(field)
        }
        _ => matches!(
            action,
            Action::PushVlan(_) | Action::PopVlan | Action::SetIpTtl(_) | Action::DecrementIpTtl
        ),
    }
}

/// False if the frame's time to live has run out.
pub(crate) fn apply(frame: &mut Frame, action: &Action) -> bool {
    let layers = Layers::of(&frame.bytes);
    let (net, bytes) = (layers.network, &*frame.bytes);
    let outer = Ttl::at(layers.kind, net);
    let (is_mpls, is_ip) = (
        layers.kind == Network::Mpls,
        matches!(layers.kind, Network::Ipv4 | Network::Ipv6),
    );
    match (*action, outer) {
        (Action::SetField(assignment), _) => set_field(frame, &layers, assignment),
        _ if net > bytes.len() => {}
        (Action::PushVlan(kind), _) => frame.insert_tag(
            kind,
            be16(bytes, 14).filter(|_| layers.is_tagged()).unwrap_or(0),
        ),
        (Action::PopVlan, _) if layers.is_tagged() => frame.splice(12..16, &[]),
        (Action::PushMpls(kind), _) => {
            let label = match outer {
                _ if is_mpls => [
                    bytes[net],
                    bytes[net + 1],
                    bytes[net + 2] & !1,
                    bytes[net + 3],
                ],
                ttl => [0, 0, 1, ttl.map_or(0, |ttl| bytes[ttl.at])],
            };
            frame.splice(net - 2..net, &[&kind.to_be_bytes()[..], &label].concat());
        }
        (Action::PopMpls(kind), _) if is_mpls => {
            take_out(frame, net - 2..net + 4, &kind.to_be_bytes())
        }
        (Action::PushPbb(kind), _) => {
            let priority = if layers.is_tagged() {
                bytes[14] & 0xe0
            } else {
                0
            };
            let service = if layers.kind == Network::Pbb {
                &bytes[net + 1..net + 4]
            } else {
                &[0; 3]
            };
            frame.splice(
                0..0,
                &[&bytes[..12], &kind.to_be_bytes(), &[priority], service].concat(),
            );
        }
        (Action::PopPbb, _) if layers.kind == Network::Pbb => take_out(frame, 0..net + 4, &[]),
        (Action::SetMplsTtl(value), Some(ttl)) if is_mpls => ttl.set(frame, value),
        (Action::SetIpTtl(value), Some(ttl)) if is_ip => ttl.set(frame, value),
        (Action::DecrementMplsTtl, Some(ttl)) if is_mpls => return ttl.decrement(frame),
        (Action::DecrementIpTtl, Some(ttl)) if is_ip => return ttl.decrement(frame),
        (Action::CopyTtlOut | Action::CopyTtlIn, Some(outer)) if is_mpls => {
            if let Some(inner) = Ttl::under_label(bytes, net) {
                let (from, to) = if *action == Action::CopyTtlOut {
                    (inner, outer)
                } else {
                    (outer, inner)
                };
                let value = bytes[from.at];
                to.set(frame, value);
            }
        }
        _ => {}
    }
    true
}

/// A frame that had Ethernet's least length is padded to keep it.
fn take_out(frame: &mut Frame, old: Range<usize>, new: &[u8]) {
    const LEAST_LENGTH: usize = 60;
    let was_whole = frame.bytes.len() >= LEAST_LENGTH;
    frame.splice(old, new);
    if was_whole && frame.bytes.len() < LEAST_LENGTH {
        frame.bytes.to_mut().resize(LEAST_LENGTH, 0);
    }
}

#[derive(Clone, Copy)]
struct Ttl {
    at: usize,
    has_checksum: bool,
}

impl Ttl {
    fn at(kind: Network, header: usize) -> Option<Self> {
        let offset = match kind {
            Network::Mpls => 3,
            Network::Ipv4 => 8,
            Network::Ipv6 => 7,
            _ => return None,
        };
        Some(Self {
            at: header + offset,
            has_checksum: kind == Network::Ipv4,
        })
    }

    /// Nothing but its first four bits says what is under the last label.
    fn under_label(frame: &[u8], label: usize) -> Option<Self> {
        let inner = &frame[label + 4..];
        let kind = match (frame[label + 2] & 1, inner.first()? >> 4, inner.len()) {
            (0, _, 4..) => Network::Mpls,
            (1, 4, 20..) => Network::Ipv4,
            (1, 6, 40..) => Network::Ipv6,
            _ => return None,
        };
        Self::at(kind, label + 4)
    }

    fn set(self, frame: &mut Frame, value: u8) {
        let bytes = frame.bytes.to_mut();
        let old = std::mem::replace(&mut bytes[self.at], value);
        if self.has_checksum {
            Change {
                from: u16::from(old) << 8,
                to: u16::from(value) << 8,
            }
            .mend(bytes, self.at + 2);
        }
    }

    fn decrement(self, frame: &mut Frame) -> bool {
        let left = frame.bytes[self.at].saturating_sub(1);
        if left > 0 {
            self.set(frame, left);
        }
        left > 0
    }
}

/// What an edit did to the one's complement sum of the words that it touched.
#[derive(Clone, Copy)]
struct Change {
    from: u16,
    to: u16,
}

impl Change {
    fn added_to(self, sum: u16) -> u16 {
        ones_complement_sum(
            [sum, !self.from, self.to]
                .map(u16::to_be_bytes)
                .as_flattened(),
        )
    }

    /// RFC 1624, equation 3.
    fn mend(self, frame: &mut [u8], checksum: usize) {
        put16(
            frame,
            checksum,
            !self.added_to(!be16(frame, checksum).unwrap_or(0)),
        );
    }
}

fn set_field(frame: &mut Frame, layers: &Layers, Assignment { field, value }: Assignment) {
    use Field::*;
    let Some(place) = layers.locate(field, &frame.bytes) else {
        return;
    };
    let (is_partial, bytes) = (frame.offload.needs_checksum, frame.bytes.to_mut());
    let sctp = layers
        .transport
        .filter(|_| matches!(field, SctpSrc | SctpDst))
        .map(|(_, start)| start);
    let crc_before = sctp.map(|start| sctp_crc(bytes, layers, start));
    // Every header starts at an even offset.
    let words = place.bytes.start & !1..place.bytes.end;
    let (old, from) = (
        place.word(bytes),
        ones_complement_sum(&bytes[words.clone()]),
    );
    let new = old & !(place.mask << place.shift) | (value & place.mask) << place.shift;
    bytes[place.bytes.clone()].copy_from_slice(&new.to_be_bytes()[16 - place.bytes.len()..]);
    let change = Change {
        from,
        to: ones_complement_sum(&bytes[words]),
    };

    if layers.kind == Network::Ipv4 && (IpDscp..=Ipv4Dst).contains(&field) {
        change.mend(bytes, layers.network + 10);
    }
    if let Some((start, before)) = sctp.zip(crc_before) {
        let difference = (before ^ sctp_crc(bytes, layers, start)).to_le_bytes();
        bytes[start + 8..]
            .iter_mut()
            .zip(difference)
            .for_each(|(byte, flipped)| *byte ^= flipped);
    }
    let (checksum, has_pseudo_header, is_udp) = match layers.transport {
        Some((TCP, start)) => (start + 16, true, false),
        Some((UDP, start)) => (start + 6, true, true),
        Some((protocol @ (ICMP | ICMPV6), start)) => (start + 2, protocol == ICMPV6, false),
        _ => return,
    };
    let in_pseudo_header =
        has_pseudo_header && matches!(field, IpProto | Ipv4Src | Ipv4Dst | Ipv6Src | Ipv6Dst);
    let change = if field == IpProto {
        Change {
            from: old as u16,
            to: new as u16,
        }
    } else {
        change
    };
    let present = be16(bytes, checksum).unwrap_or(0);
    if is_partial && in_pseudo_header {
        // The field holds the pseudo-header's sum alone, for a network card to finish.
        put16(bytes, checksum, change.added_to(present));
    } else if !is_partial && (in_pseudo_header || is_transport(field)) && !(is_udp && present == 0)
    {
        // To UDP, zero means "no checksum".
        let mended = !change.added_to(!present);
        put16(
            bytes,
            checksum,
            if is_udp && mended == 0 {
                0xffff
            } else {
                mended
            },
        );
    }
}

/// The CRC is linear, so whatever its own field holds cancels out between two of these.
fn sctp_crc(frame: &[u8], layers: &Layers, start: usize) -> u32 {
    let (length_at, header) = if layers.kind == Network::Ipv4 {
        (2, 0)
    } else {
        (4, 40)
    };
    let end =
        layers.network + header + usize::from(be16(frame, layers.network + length_at).unwrap_or(0));
    crc32c::crc32c(&frame[start..end.clamp(start, frame.len())])
}
