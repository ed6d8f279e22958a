//! A packet as rules see it: the values of its fields, and a hash that identifies its flow.

use testbed_openflow::{Field, Match, PortNo};
use testbed_units::Seed;

use crate::layers::{Layers, Network};
use crate::protocols::ip_protocol::{SCTP, TCP, UDP};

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

    /// `None` if the packet has no such field.
    pub fn get(&self, field: Field) -> Option<u128> {
        match field {
            Field::InPort | Field::InPhyPort => Some(self.context.in_port.0.into()),
            Field::Metadata => Some(self.context.metadata.into()),
            Field::TunnelId => Some(self.context.tunnel.into()),
            Field::VlanVid => match self.read_from_frame(field) {
                Some(vlan) => Some(vlan | Field::TAGGED),
                None => Some(0),
            },
            Field::Ipv6Extensions => {
                let is_ipv6 = self.layers.kind == Network::Ipv6;
                is_ipv6.then_some(self.layers.extension_flags.into())
            }
            _ => self.read_from_frame(field),
        }
    }

    fn read_from_frame(&self, field: Field) -> Option<u128> {
        let place = self.layers.locate(field, self.frame)?;
        Some(place.read(self.frame))
    }

    pub fn matches(&self, matching: &Match) -> bool {
        matching.conditions().iter().all(|condition| {
            self.get(condition.field)
                .is_some_and(|value| value & condition.mask == condition.value)
        })
    }

    pub(crate) fn is_fragment(&self) -> bool {
        self.layers.is_fragment
    }

    /// The two ports, if [`Self::flow_hash`] takes them in.
    pub(crate) fn hashed_ports(&self) -> Option<u32> {
        // The fragments of a datagram must stay together, and only the first has ports.
        if self.is_fragment() {
            return None;
        }
        let transport = self.layers.transport?;
        if !matches!(transport.protocol, TCP | UDP | SCTP) {
            return None;
        }
        let ports = self.frame[transport.start..].first_chunk()?;
        Some(u32::from_be_bytes(*ports))
    }

    /// A hash of the Ethernet addresses, and of the 5-tuple or the addresses in ARP.
    pub(crate) fn flow_hash(&self, seed: Seed) -> Seed {
        use Field::*;
        const HASHED_FIELDS: [Field; 9] = [
            EthSrc, EthDst, Ipv4Src, Ipv4Dst, Ipv6Src, Ipv6Dst, IpProto, ArpSpa, ArpTpa,
        ];
        let mut hash = seed;
        for field in HASHED_FIELDS {
            if let Some(value) = self.get(field) {
                hash = mix_value(hash, value);
            }
        }
        if let Some(ports) = self.hashed_ports() {
            hash = mix_value(hash, ports.into());
        }
        hash
    }
}

/// Mixes the value of a field into a hash.
pub(crate) fn mix_value(hash: Seed, value: u128) -> Seed {
    let high = (value >> 64) as u64;
    let low = value as u64;
    if high == 0 {
        hash.mix(low)
    } else {
        hash.mix(high).mix(low)
    }
}
