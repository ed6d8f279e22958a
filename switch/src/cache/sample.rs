//! Which packets the kernel can cache, and under what key. This mirrors `forward` in `bpf/cache.c`.

use super::key::{self, Key, Output};
use crate::bytes::read_u16;
use crate::device::DeviceIndex;
use crate::frame::Frame;
use crate::pipeline::Forwarding;
use crate::protocols::ip_protocol::{ICMP, TCP, UDP};
use crate::protocols::{ether_type, ethernet, icmp, ipv4, tcp, udp};

/// Ethernet with a tag, and IPv4 and TCP without options, are all that an entry can depend on.
const SAMPLE_BYTES: usize = ethernet::HEADER_BYTES
    + ethernet::VLAN_TAG_BYTES
    + ipv4::MIN_HEADER_BYTES
    + tcp::MIN_HEADER_BYTES;

/// The start of a cacheable packet, kept so that the pipeline can be asked about it again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub device: DeviceIndex,
    pub bytes: [u8; SAMPLE_BYTES],
}

fn is_tagged(frame: &[u8]) -> bool {
    read_u16(frame, ethernet::TYPE_AT) == Some(ether_type::VLAN)
}

fn ip_start(frame: &[u8]) -> usize {
    if is_tagged(frame) {
        ethernet::HEADER_BYTES + ethernet::VLAN_TAG_BYTES
    } else {
        ethernet::HEADER_BYTES
    }
}

impl Sample {
    /// `None` if the kernel cannot cache the frame.
    pub fn of(device: DeviceIndex, frame: &[u8]) -> Option<Self> {
        let ip = ip_start(frame);
        let transport_bytes = match *frame.get(ip + ipv4::PROTOCOL_AT)? {
            TCP => tcp::MIN_HEADER_BYTES,
            UDP => udp::HEADER_BYTES,
            ICMP => icmp::HEADER_BYTES,
            _ => return None,
        };
        let headers = frame.get(..ip + ipv4::MIN_HEADER_BYTES + transport_bytes)?;
        let is_ipv4 = read_u16(headers, ip - ethernet::TYPE_BYTES)? == ether_type::IPV4;
        let is_fragment = ipv4::is_fragment(read_u16(headers, ip + ipv4::FRAGMENT_AT)?);
        if !is_ipv4 || headers[ip] != ipv4::WITHOUT_OPTIONS || is_fragment {
            return None;
        }
        let mut bytes = [0; SAMPLE_BYTES];
        bytes[..headers.len()].copy_from_slice(headers);
        Some(Self { device, bytes })
    }

    /// The key that covers all connections between the packet's two hosts.
    fn host_pair_key(&self) -> Key {
        let frame = &self.bytes;
        let ip = &frame[ip_start(frame)..];
        let mut key: Key = [0; _];
        key[key::DEVICE].copy_from_slice(&u32::from(self.device.0).to_ne_bytes());
        key[key::MAC_ADDRESSES].copy_from_slice(&frame[..ethernet::ADDRESSES_BYTES]);
        key[key::IP_ADDRESSES].copy_from_slice(&ip[ipv4::SOURCE_AT..ipv4::MIN_HEADER_BYTES]);
        if is_tagged(frame) {
            key[key::VLAN_CONTROL].copy_from_slice(&frame[ethernet::VLAN_CONTROL_AT..][..2]);
            key[key::IS_TAGGED] = 1;
        }
        key[key::TOS] = ip[ipv4::TOS_AT];
        key[key::TTL] = ip[ipv4::TTL_AT];
        key[key::PROTOCOL] = ip[ipv4::PROTOCOL_AT];
        key
    }

    /// The key that covers the packet's own connection alone.
    pub fn connection_key(&self) -> Key {
        let transport = &self.bytes[ip_start(&self.bytes) + ipv4::MIN_HEADER_BYTES..];
        let mut key = self.host_pair_key();
        // ICMP has a byte of type and a byte of code in place of two ports.
        let width = if key[key::PROTOCOL] == ICMP { 2 } else { 4 };
        key[key::PORTS][..width].copy_from_slice(&transport[..width]);
        key[key::HAS_PORTS] = 1;
        key
    }

    /// The key that covers all packets for which `forwarding` holds.
    pub(super) fn key_for(&self, forwarding: &Forwarding) -> Key {
        if forwarding.depends_on_ports {
            self.connection_key()
        } else {
            self.host_pair_key()
        }
    }

    /// How each copy must look as it leaves by its device, if the kernel can make it so.
    pub(super) fn outputs(
        &self,
        forwarding: &Forwarding,
        devices: &[DeviceIndex],
    ) -> Option<Vec<Output>> {
        if !forwarding.is_cacheable() {
            return None;
        }
        let departures = &forwarding.departures;
        let is_rewritten = departures.iter().any(|it| !it.edits.is_empty());
        let mut outputs = Vec::new();
        for (departure, &device) in departures.iter().zip(devices) {
            let edited = departure.edited(Frame::from_slice(&self.bytes));
            let mut passage = Self::of(device, &edited.bytes)?.key_for(forwarding);
            passage[key::IS_REWRITTEN] = is_rewritten.into();
            outputs.push(Output {
                passage,
                queue: departure.queue,
            });
        }
        Some(outputs)
    }
}
