//! Pushes and pops VLAN tags, MPLS labels and PBB headers. A new one starts with the values of the
//! one that it covers, if there is one.

use std::ops::Range;

use super::ttl::Ttl;
use crate::bytes::read_u16;
use crate::frame::Frame;
use crate::layers::{Layers, Network};
use crate::protocols::{ethernet, mpls, pbb};

pub(super) fn push_vlan(frame: &mut Frame, layers: &Layers, ether_type: u16) {
    let control = if layers.is_tagged() {
        read_u16(&frame.bytes, ethernet::VLAN_CONTROL_AT).unwrap_or(0)
    } else {
        0
    };
    frame.insert_tag(ether_type, control);
}

pub(super) fn pop_vlan(frame: &mut Frame, layers: &Layers) {
    if layers.is_tagged() {
        let tag = ethernet::TYPE_AT..ethernet::TYPE_AT + ethernet::VLAN_TAG_BYTES;
        frame.splice(tag, &[]);
    }
}

pub(super) fn push_mpls(frame: &mut Frame, layers: &Layers, ether_type: u16) {
    let start = layers.network;
    let mut label = [0; mpls::LABEL_BYTES];
    if layers.kind == Network::Mpls {
        label.copy_from_slice(&frame.bytes[start..start + mpls::LABEL_BYTES]);
        label[mpls::BOTTOM_AT] &= !mpls::BOTTOM_OF_STACK;
    } else {
        label[mpls::BOTTOM_AT] = mpls::BOTTOM_OF_STACK;
        if let Some(ttl) = Ttl::in_header(layers.kind, start) {
            label[mpls::TTL_AT] = ttl.get(frame);
        }
    }
    let type_and_label = [&ether_type.to_be_bytes()[..], &label].concat();
    frame.splice(start - ethernet::TYPE_BYTES..start, &type_and_label);
}

pub(super) fn pop_mpls(frame: &mut Frame, layers: &Layers, ether_type: u16) {
    if layers.kind == Network::Mpls {
        let start = layers.network;
        let type_and_label = start - ethernet::TYPE_BYTES..start + mpls::LABEL_BYTES;
        splice_and_pad(frame, type_and_label, &ether_type.to_be_bytes());
    }
}

pub(super) fn push_pbb(frame: &mut Frame, layers: &Layers, ether_type: u16) {
    const PRIORITY_BITS: u8 = 0xe0;
    let bytes = &frame.bytes;
    let mut tag = [0; pbb::TAG_BYTES];
    if layers.is_tagged() {
        tag[0] = bytes[ethernet::VLAN_CONTROL_AT] & PRIORITY_BITS;
    }
    if layers.kind == Network::Pbb {
        let service_id = &bytes[layers.network + 1..layers.network + pbb::TAG_BYTES];
        tag[1..].copy_from_slice(service_id);
    }
    let addresses = &bytes[..ethernet::ADDRESSES_BYTES];
    let header = [addresses, &ether_type.to_be_bytes(), &tag].concat();
    frame.splice(0..0, &header);
}

pub(super) fn pop_pbb(frame: &mut Frame, layers: &Layers) {
    if layers.kind == Network::Pbb {
        splice_and_pad(frame, 0..layers.network + pbb::TAG_BYTES, &[]);
    }
}

/// A frame that had Ethernet's least length is padded to keep it.
fn splice_and_pad(frame: &mut Frame, old: Range<usize>, new: &[u8]) {
    let was_long_enough = frame.bytes.len() >= ethernet::MIN_FRAME_BYTES;
    frame.splice(old, new);
    if was_long_enough && frame.bytes.len() < ethernet::MIN_FRAME_BYTES {
        frame.bytes.to_mut().resize(ethernet::MIN_FRAME_BYTES, 0);
    }
}
