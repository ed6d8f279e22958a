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

/// Wireshark decodes TCP on this port as OpenFlow.
const OPENFLOW_PORT: u16 = 6653;
const LARGEST_SEGMENT: usize = 32 << 10;

fn block(kind: u32, words: &[u32], data: &[u8]) -> Vec<u8> {
    let length = 12 + 4 * words.len() + data.len().next_multiple_of(4);
    let mut bytes: Vec<u8> = [kind, length as u32]
        .iter()
        .chain(words)
        .flat_map(|word| word.to_le_bytes())
        .collect();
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
    [
        section,
        block(
            INTERFACE_DESCRIPTION,
            &[LINKTYPE_ETHERNET, 0, name_option],
            &name,
        ),
    ]
    .concat()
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

/// Dresses OpenFlow sessions as TCP connections from 127.1.0.DPID to 127.0.0.1.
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
        let ends = [
            ([127, 1, high, low], 10_000 + (session % 50_000) as u16),
            ([127, 0, 0, 1], OPENFLOW_PORT),
        ];
        let (from, to) = (usize::from(to_switch), usize::from(!to_switch));
        let sequences = self.sequences.entry(session).or_insert([1, 1]);
        let frame = |segment: &[u8]| {
            let mut frame = Vec::new();
            let ip = PacketBuilder::ethernet2([0; 6], [0; 6]).ipv4(ends[from].0, ends[to].0, 64);
            let tcp = ip
                .tcp(ends[from].1, ends[to].1, sequences[from], u16::MAX)
                .ack(sequences[to])
                .psh();
            sequences[from] = sequences[from].wrapping_add(segment.len() as u32);
            tcp.write(&mut frame, segment).ok().map(|()| frame)
        };
        message.chunks(LARGEST_SEGMENT).filter_map(frame).collect()
    }
}
