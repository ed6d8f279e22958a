//! From a flow to the OpenFlow match that selects it, and from a frame to its flow.

use etherparse::{Ethernet2HeaderSlice, NetSlice, SlicedPacket, TransportSlice};
use testbed_openflow::{Field, MacAddress, Match};
use testbed_units::{Flow, Protocol};

const ETHERTYPE_IPV4: u16 = 0x0800;
const IP_PROTOCOL_TCP: u8 = 6;
const IP_PROTOCOL_UDP: u8 = 17;

pub(crate) fn match_ipv4() -> Match {
    Match::any().with(Field::EthType, ETHERTYPE_IPV4)
}

pub(crate) fn match_protocol(protocol: Protocol) -> Match {
    let number = match protocol {
        Protocol::Tcp => IP_PROTOCOL_TCP,
        Protocol::Udp => IP_PROTOCOL_UDP,
    };
    match_ipv4().with(Field::IpProto, number)
}

pub(crate) fn match_flow(flow: Flow) -> Match {
    let (source_field, destination_field) = match flow.protocol {
        Protocol::Tcp => (Field::TcpSrc, Field::TcpDst),
        Protocol::Udp => (Field::UdpSrc, Field::UdpDst),
    };
    let mut matching = match_protocol(flow.protocol)
        .with(Field::Ipv4Src, flow.source.to_bits())
        .with(Field::Ipv4Dst, flow.destination.to_bits());
    if let Some(port) = flow.source_port {
        matching = matching.with(source_field, port);
    }
    if let Some(port) = flow.destination_port {
        matching = matching.with(destination_field, port);
    }
    matching
}

/// What a frame's headers say about its flow.
pub(crate) struct FrameFlow {
    pub flow: Flow,
    /// Whether the frame is a client's request for a TCP connection.
    pub opens: bool,
}

/// Reads an IPv4 frame. The flow of a fragment, or of a protocol other than TCP and UDP, counts as
/// UDP without ports.
pub(crate) fn flow_of_frame(frame: &[u8]) -> Option<FrameFlow> {
    let packet = SlicedPacket::from_ethernet(frame).ok()?;
    let NetSlice::Ipv4(ip) = packet.net? else {
        return None;
    };
    let mut flow = Flow {
        source: ip.header().source_addr(),
        destination: ip.header().destination_addr(),
        protocol: Protocol::Udp,
        source_port: None,
        destination_port: None,
    };
    let mut opens = false;
    match packet.transport {
        Some(TransportSlice::Tcp(tcp)) => {
            flow.protocol = Protocol::Tcp;
            flow.source_port = Some(tcp.source_port());
            flow.destination_port = Some(tcp.destination_port());
            opens = tcp.syn() && !tcp.ack();
        }
        Some(TransportSlice::Udp(udp)) => {
            flow.source_port = Some(udp.source_port());
            flow.destination_port = Some(udp.destination_port());
        }
        _ => {}
    }
    Some(FrameFlow { flow, opens })
}

pub(crate) struct EthernetHeader {
    pub source: MacAddress,
    pub destination: MacAddress,
}

impl EthernetHeader {
    pub fn of(frame: &[u8]) -> Option<Self> {
        let header = Ethernet2HeaderSlice::from_slice(frame).ok()?;
        Some(Self {
            source: MacAddress(header.source()),
            destination: MacAddress(header.destination()),
        })
    }
}
