//! Reads the fields that rules can match out of a frame.

use testbed_openflow::{Field, Match, PortNo};
use testbed_units::Seed;

use crate::frame::{be16, network_start};

const FIELD_NUMBERS: usize = Field::ArpTha as usize + 1;
const FRAGMENT_OFFSET: u16 = 0x1fff;
const MORE_FRAGMENTS: u16 = 0x2000;

/// The fields that tell one connection of a host pair from another.
pub(super) const TRANSPORT_FIELDS: [Field; 6] =
    [Field::TcpSrc, Field::TcpDst, Field::UdpSrc, Field::UdpDst, Field::IcmpType, Field::IcmpCode];

#[derive(Clone, Debug)]
pub struct Headers {
    values: [Option<u64>; FIELD_NUMBERS],
    in_port: PortNo,
    is_fragment: bool,
}

impl Headers {
    /// A layer that is cut short contributes no field.
    pub fn parse(in_port: PortNo, frame: &[u8]) -> Self {
        use Field::*;
        let mut headers = Self { values: [None; FIELD_NUMBERS], in_port, is_fragment: false };
        headers.values[InPort as usize] = Some(in_port.0.into());
        let start = network_start(frame);
        let Some(network) = frame.get(start..) else { return headers };
        headers.read(frame, &[(EthDst, 0, 6), (EthSrc, 6, 6), (EthType, start - 2, 2)]);
        match headers.get(EthType) {
            Some(0x0800) => headers.read_ipv4(network),
            Some(0x0806) if network.len() >= 28 && network[..6] == [0, 1, 8, 0, 6, 4] => {
                let fields = [
                    (ArpOp, 6, 2),
                    (ArpSha, 8, 6),
                    (ArpSpa, 14, 4),
                    (ArpTha, 18, 6),
                    (ArpTpa, 24, 4),
                ];
                headers.read(network, &fields);
            }
            _ => {}
        }
        headers
    }

    fn read_ipv4(&mut self, packet: &[u8]) {
        use Field::*;
        let Some(&first @ 0x45..=0x4f) = packet.first() else { return };
        let Some(transport) = packet.get(usize::from(first & 0xf) * 4..) else { return };
        self.read(packet, &[(IpProto, 9, 1), (Ipv4Src, 12, 4), (Ipv4Dst, 16, 4)]);
        self.values[IpDscp as usize] = Some((packet[1] >> 2).into());
        self.values[IpEcn as usize] = Some((packet[1] & 3).into());
        let fragment = be16(packet, 6).unwrap_or(0);
        self.is_fragment = fragment & (MORE_FRAGMENTS | FRAGMENT_OFFSET) != 0;
        match (packet[9], transport.len()) {
            _ if fragment & FRAGMENT_OFFSET != 0 => {}
            (1, 8..) => self.read(transport, &[(IcmpType, 0, 1), (IcmpCode, 1, 1)]),
            (6, 20..) => self.read(transport, &[(TcpSrc, 0, 2), (TcpDst, 2, 2)]),
            (17, 8..) => self.read(transport, &[(UdpSrc, 0, 2), (UdpDst, 2, 2)]),
            _ => {}
        }
    }

    /// Each field is given with its offset and width, which the caller has found to be in `layer`.
    fn read(&mut self, layer: &[u8], fields: &[(Field, usize, usize)]) {
        for &(field, offset, width) in fields {
            let bytes = layer[offset..offset + width].iter();
            self.values[field as usize] = Some(bytes.fold(0, |sum, &b| sum << 8 | u64::from(b)));
        }
    }

    pub fn in_port(&self) -> PortNo {
        self.in_port
    }

    pub fn get(&self, field: Field) -> Option<u128> {
        self.values[field as usize].map(u128::from)
    }

    pub fn meet(&self, matching: &Match) -> bool {
        matching
            .conditions()
            .iter()
            .all(|c| self.get(c.field).is_some_and(|v| v & c.mask == c.value))
    }

    /// Whether [`Self::flow_hash`] takes in port numbers. The fragments of a datagram must stay
    /// together, and only the first has ports.
    pub(super) fn hashes_ports(&self) -> bool {
        !self.is_fragment && self.get(Field::TcpSrc).or(self.get(Field::UdpSrc)).is_some()
    }

    /// A hash of the 5-tuple, or of the Ethernet addresses if the frame is not IP.
    pub(super) fn flow_hash(&self, seed: Seed) -> Seed {
        use Field::*;
        let fields: &[Field] = match self.get(Ipv4Src) {
            Some(_) if self.hashes_ports() => {
                &[Ipv4Src, Ipv4Dst, IpProto, TcpSrc, TcpDst, UdpSrc, UdpDst]
            }
            Some(_) => &[Ipv4Src, Ipv4Dst, IpProto],
            None => &[EthSrc, EthDst],
        };
        fields.iter().filter_map(|&field| self.values[field as usize]).fold(seed, Seed::mix)
    }
}
