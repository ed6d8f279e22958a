//! The blocks of a pcapng file with one Ethernet interface, and TCP framing for messages that never
//! were on a wire.

use std::collections::HashMap;
use std::time::SystemTime;

use etherparse::PacketBuilder;

const SECTION_HEADER: u32 = 0x0a0d_0d0a;
const INTERFACE_DESCRIPTION: u32 = 1;
const ENHANCED_PACKET: u32 = 6;
const BYTE_ORDER_MAGIC: u32 = 0x1a2b_3c4d;
const LINKTYPE_ETHERNET: u32 = 1;
const OPTION_NAME: u32 = 2;
/// A block starts with its kind and its length, and ends with its length again.
const BLOCK_OVERHEAD: usize = 12;

/// Wireshark decodes TCP on this port as OpenFlow.
const OPENFLOW_PORT: u16 = 6653;
const LARGEST_SEGMENT: usize = 32 << 10;
/// Each session gets one of `SWITCH_PORTS` TCP ports at the switch's end.
const FIRST_SWITCH_PORT: u16 = 10_000;
const SWITCH_PORTS: u64 = 50_000;
const TIME_TO_LIVE: u8 = 64;

fn block(kind: u32, words: &[u32], data: &[u8]) -> Vec<u8> {
    let length = BLOCK_OVERHEAD + 4 * words.len() + data.len().next_multiple_of(4);
    let mut bytes = Vec::new();
    bytes.extend(kind.to_le_bytes());
    bytes.extend((length as u32).to_le_bytes());
    for word in words {
        bytes.extend(word.to_le_bytes());
    }
    bytes.extend(data);
    bytes.resize(length - 4, 0);
    bytes.extend((length as u32).to_le_bytes());
    bytes
}

pub fn header(interface: &str) -> Vec<u8> {
    // Version 1.0, and a section of unknown length. Packets are never cut short.
    let section = block(
        SECTION_HEADER,
        &[BYTE_ORDER_MAGIC, 1, u32::MAX, u32::MAX],
        &[],
    );
    let name_option = (interface.len() as u32) << 16 | OPTION_NAME;
    let mut name = interface.as_bytes().to_vec();
    // Padding, then the end of the options.
    name.resize(interface.len().next_multiple_of(4) + 4, 0);
    let words = [LINKTYPE_ETHERNET, 0, name_option];
    let description = block(INTERFACE_DESCRIPTION, &words, &name);
    [section, description].concat()
}

pub fn packet(at: SystemTime, frame: &[u8]) -> Vec<u8> {
    let micros = at
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_micros() as u64;
    let length = frame.len() as u32;
    block(
        ENHANCED_PACKET,
        &[0, (micros >> 32) as u32, micros as u32, length, length],
        frame,
    )
}

/// Presents OpenFlow sessions as TCP connections from 127.1.0.DPID to 127.0.0.1.
#[derive(Default)]
pub struct Conversations {
    /// By session: the bytes so far from the switch, and to it.
    sequences: HashMap<u64, [u32; 2]>,
}

impl Conversations {
    pub fn frames(
        &mut self,
        datapath: u16,
        session: u64,
        to_switch: bool,
        message: &[u8],
    ) -> Vec<Vec<u8>> {
        let [high, low] = datapath.to_be_bytes();
        let addresses = [[127, 1, high, low], [127, 0, 0, 1]];
        let switch_port = FIRST_SWITCH_PORT + (session % SWITCH_PORTS) as u16;
        let ports = [switch_port, OPENFLOW_PORT];
        let sequences = self.sequences.entry(session).or_insert([1, 1]);
        // In all three arrays, the switch comes first and the controller second.
        let from = if to_switch { 1 } else { 0 };
        let to = 1 - from;
        let mut frames = Vec::new();
        for segment in message.chunks(LARGEST_SEGMENT) {
            let headers = PacketBuilder::ethernet2([0; 6], [0; 6])
                .ipv4(addresses[from], addresses[to], TIME_TO_LIVE)
                .tcp(ports[from], ports[to], sequences[from], u16::MAX)
                .ack(sequences[to])
                .psh();
            sequences[from] = sequences[from].wrapping_add(segment.len() as u32);
            let mut frame = Vec::new();
            if headers.write(&mut frame, segment).is_ok() {
                frames.push(frame);
            }
        }
        frames
    }
}
