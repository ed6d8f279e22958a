//! Sees the HTTP requests that come to one port of this host, as `tcpdump` would. The server does
//! not notice, and the kernel keeps all other packets from the agent.

use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, BorrowedFd};

use etherparse::{LaxNetSlice, LaxSlicedPacket, TransportSlice};
use nix::libc::{
    BPF_ABS, BPF_ADD, BPF_ALU, BPF_AND, BPF_B, BPF_H, BPF_IND, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD,
    BPF_LDX, BPF_MISC, BPF_MSH, BPF_RET, BPF_RSH, BPF_TAX, BPF_W, BPF_X, ETH_P_IP, IPPROTO_TCP,
};
use socket2::{Domain, SockFilter, Socket, Type};
use testbed_units::Flow;

/// The headers and the request's first line fit into this many bytes.
const CAPTURED_BYTES: usize = 512;
const PROTOCOL_OFFSET_IN_IP: u32 = 9;
const DESTINATION_PORT_OFFSET_IN_TCP: u32 = 2;
const HEADER_LENGTH_OFFSET_IN_TCP: u32 = 12;

/// A GET that has arrived.
#[derive(Debug, PartialEq)]
pub(crate) struct Request {
    /// The flow that will carry the answer.
    pub answer: Flow,
    /// The path with its query.
    pub target: String,
}

pub(crate) struct RequestTap {
    socket: Socket,
    port: u16,
}

impl RequestTap {
    pub fn open(port: u16) -> io::Result<Self> {
        // A packet socket for one protocol gets only what arrives, from the IP header on.
        let ipv4 = i32::from((ETH_P_IP as u16).to_be());
        let socket = Socket::new(Domain::PACKET, Type::DGRAM, Some(ipv4.into()))?;
        socket.attach_filter(&filter_for_gets(port))?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, port })
    }

    /// The requests that have arrived since the last call.
    pub fn take_requests(&mut self) -> io::Result<Vec<Request>> {
        let mut requests = Vec::new();
        let mut packet = [0; CAPTURED_BYTES];
        loop {
            match self.socket.read(&mut packet) {
                Ok(length) => requests.extend(parse_request(&packet[..length], self.port)),
                Err(why) if why.kind() == ErrorKind::WouldBlock => return Ok(requests),
                Err(why) => return Err(why),
            }
        }
    }
}

impl AsFd for RequestTap {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// A classic BPF program that passes TCP packets to `port` whose payload starts with `GET `. The
/// kernel drops a packet that is too short for one of its loads.
fn filter_for_gets(port: u16) -> Vec<SockFilter> {
    let step = |code: u32, value: u32| SockFilter::new(code as u16, 0, 0, value);
    let drop_unless = |value: u32| {
        let skip_if_equal = SockFilter::new((BPF_JMP | BPF_JEQ | BPF_K) as u16, 1, 0, value);
        [skip_if_equal, step(BPF_RET | BPF_K, 0)]
    };
    let mut program = vec![step(BPF_LD | BPF_B | BPF_ABS, PROTOCOL_OFFSET_IN_IP)];
    program.extend(drop_unless(IPPROTO_TCP as u32));

    // The index register gets the length of the IP header.
    program.push(step(BPF_LDX | BPF_B | BPF_MSH, 0));
    program.push(step(
        BPF_LD | BPF_H | BPF_IND,
        DESTINATION_PORT_OFFSET_IN_TCP,
    ));
    program.extend(drop_unless(port.into()));

    // The length of the TCP header is added. It is the byte's upper half, in words of four bytes.
    program.push(step(BPF_LD | BPF_B | BPF_IND, HEADER_LENGTH_OFFSET_IN_TCP));
    program.push(step(BPF_ALU | BPF_AND | BPF_K, 0xf0));
    program.push(step(BPF_ALU | BPF_RSH | BPF_K, 2));
    program.push(step(BPF_ALU | BPF_ADD | BPF_X, 0));
    program.push(step(BPF_MISC | BPF_TAX, 0));

    program.push(step(BPF_LD | BPF_W | BPF_IND, 0));
    program.extend(drop_unless(u32::from_be_bytes(*b"GET ")));
    program.push(step(BPF_RET | BPF_K, CAPTURED_BYTES as u32));
    program
}

/// Reads the start of an IPv4 packet. It checks again what the filter does, since a few packets may
/// have come before the filter was in place.
fn parse_request(packet: &[u8], port: u16) -> Option<Request> {
    let packet = LaxSlicedPacket::from_ip(packet).ok()?;
    let LaxNetSlice::Ipv4(ip) = packet.net? else {
        return None;
    };
    let TransportSlice::Tcp(tcp) = packet.transport? else {
        return None;
    };
    if tcp.destination_port() != port {
        return None;
    }
    let text = String::from_utf8_lossy(tcp.payload());
    let (target, _) = text.strip_prefix("GET ")?.split_once(' ')?;
    let server = (ip.header().destination_addr(), port);
    let client = (ip.header().source_addr(), tcp.source_port());
    Some(Request {
        answer: Flow::tcp(server, client),
        target: target.into(),
    })
}

#[cfg(test)]
mod tests {
    use etherparse::PacketBuilder;
    use testbed_units::Seed;

    use super::*;

    fn packet_to(port: u16, payload: &[u8]) -> Vec<u8> {
        let builder = PacketBuilder::ipv4([10, 0, 0, 2], [10, 0, 0, 1], 64).tcp(4000, port, 1, 9);
        let mut packet = Vec::new();
        builder.write(&mut packet, payload).unwrap();
        packet
    }

    #[test]
    fn a_get_is_read_even_if_its_end_was_not_captured() {
        let packet = packet_to(80, b"GET /a?b=c HTTP/1.1\r\nHost: h1\r\n\r\n");
        let request = Request {
            answer: Flow::tcp(([10, 0, 0, 1].into(), 80), ([10, 0, 0, 2].into(), 4000)),
            target: "/a?b=c".into(),
        };
        assert_eq!(parse_request(&packet[..60], 80), Some(request));
        assert_eq!(parse_request(&packet, 81), None);
        assert_eq!(parse_request(&packet_to(80, b"HEAD /a HTTP/1.1"), 80), None);
    }

    #[test]
    fn a_damaged_packet_gives_no_target_from_outside_it() {
        let mut rng = Seed(1).rng();
        for _ in 0..5000 {
            let mut packet = packet_to(80, b"GET /a?b=c HTTP/1.1\r\n");
            let place = rng.below(packet.len());
            packet[place] = rng.below(256) as u8;
            packet.truncate(1 + rng.below(packet.len()));
            if let Some(request) = parse_request(&packet, 80) {
                assert!(String::from_utf8_lossy(&packet).contains(&request.target));
            }
        }
    }
}
