//! What a policy can place: one direction of one connection, or of all connections to or from a service.

use std::fmt;
use std::net::Ipv4Addr;

use etherparse::{NetSlice, SlicedPacket, TransportSlice};
use serde::{Deserialize, Serialize};
use testbed_openflow::{Field, Match};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Tcp,
    Udp,
}

impl Protocol {
    pub(crate) fn matching(self) -> Match {
        Match::any()
            .with(Field::EthType, 0x0800u16)
            .with(Field::IpProto, if self == Self::Tcp { 6u8 } else { 17 })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Flow {
    pub source: Ipv4Addr,
    pub destination: Ipv4Addr,
    pub protocol: Protocol,
    /// `None` is any. A client's port cannot be known before it connects.
    pub source_port: Option<u16>,
    pub destination_port: Option<u16>,
}

impl Flow {
    pub fn tcp(
        (source, source_port): (Ipv4Addr, u16),
        (destination, destination_port): (Ipv4Addr, u16),
    ) -> Self {
        let [source_port, destination_port] = [source_port, destination_port].map(Some);
        Self {
            source,
            destination,
            protocol: Protocol::Tcp,
            source_port,
            destination_port,
        }
    }

    pub fn reversed(self) -> Self {
        let Self {
            source,
            destination,
            protocol,
            source_port,
            destination_port,
        } = self;
        Self {
            source: destination,
            destination: source,
            protocol,
            source_port: destination_port,
            destination_port: source_port,
        }
    }

    /// All that the same service sends to the same host.
    pub fn from_service(self) -> Self {
        Self {
            destination_port: None,
            ..self
        }
    }

    pub fn is_one_connection(self) -> bool {
        self.source_port.is_some() && self.destination_port.is_some()
    }

    pub(crate) fn matching(self) -> Match {
        let hosts = self
            .protocol
            .matching()
            .with(Field::Ipv4Src, self.source.to_bits())
            .with(Field::Ipv4Dst, self.destination.to_bits());
        let fields = if self.protocol == Protocol::Tcp {
            [Field::TcpSrc, Field::TcpDst]
        } else {
            [Field::UdpSrc, Field::UdpDst]
        };
        let ports = fields
            .into_iter()
            .zip([self.source_port, self.destination_port]);
        ports
            .filter_map(|(field, port)| Some((field, port?)))
            .fold(hosts, |matching, (field, port)| matching.with(field, port))
    }

    /// The flow of an IPv4 frame, and whether the frame opens a connection. A fragment has no ports.
    pub(crate) fn of(frame: &[u8]) -> Option<(Self, bool)> {
        let packet = SlicedPacket::from_ethernet(frame).ok()?;
        let NetSlice::Ipv4(ip) = packet.net? else {
            return None;
        };
        let (source, destination) = (ip.header().source_addr(), ip.header().destination_addr());
        let (protocol, ports, opens) = match packet.transport {
            Some(TransportSlice::Tcp(tcp)) => (
                Protocol::Tcp,
                Some((tcp.source_port(), tcp.destination_port())),
                tcp.syn() && !tcp.ack(),
            ),
            Some(TransportSlice::Udp(udp)) => (
                Protocol::Udp,
                Some((udp.source_port(), udp.destination_port())),
                false,
            ),
            _ => (Protocol::Udp, None, false),
        };
        let (source_port, destination_port) = ports.unzip();
        Some((
            Self {
                source,
                destination,
                protocol,
                source_port,
                destination_port,
            },
            opens,
        ))
    }
}

impl fmt::Display for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to] = [self.source_port, self.destination_port]
            .map(|port| port.map_or("*".into(), |port| port.to_string()));
        write!(f, "{}:{from} > {}:{to}", self.source, self.destination)
    }
}
