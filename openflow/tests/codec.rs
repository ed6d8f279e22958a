//! Tests that messages become the bytes that the specification gives, and come back unchanged, and
//! that damaged ones do no harm.

mod samples;

use testbed_openflow::{
    Action, Envelope, ErrorCode, Field, FlowMod, Framer, Match, Message, MultipartReply, PortNo,
};
use testbed_units::{Rng, Seed};

const XID: u32 = 7;
const HEADER_BYTES: usize = 8;

fn emit(message: Message) -> Vec<u8> {
    let packet = Envelope { xid: XID, message };
    let mut bytes = Vec::new();
    packet.emit(&mut bytes).unwrap();
    bytes
}

fn parse(bytes: &[u8]) -> Message {
    Envelope::parse(bytes).unwrap().message
}

fn round_trip(message: Message) -> Message {
    parse(&emit(message))
}

#[test]
fn every_message_survives_a_round_trip() {
    for message in samples::messages() {
        let bytes = emit(message.clone());
        assert_eq!(Envelope::parse(&bytes), Ok(Envelope { xid: XID, message }));
    }
}

#[test]
fn a_flow_mod_has_the_layout_of_the_specification() {
    let matching = Match::any().with(Field::InPort, 1u32);
    let actions = vec![Action::output(PortNo(2))];
    let bytes = emit(Message::FlowMod(FlowMod::add(10, matching, actions)));
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let expected = [
        "040e005800000007",                 // header
        "00000000000000000000000000000000", // cookie and its mask
        "000000000000000a",                 // table, command, timeouts, priority
        "ffffffffffffffffffffffff00000000", // buffer, out port, out group, flags
        "0001000c800000040000000100000000", // match, padded
        "0004001800000000",                 // apply-actions
        "0000001000000002ffff000000000000", // output
    ];
    assert_eq!(hex, expected.concat());
}

#[test]
fn bad_matches_get_the_prescribed_error() {
    let mut port_without_tcp = Match::any().with(Field::TcpDst, 80u16);
    let refusal = port_without_tcp.validate().unwrap_err();
    assert_eq!(refusal.code, ErrorCode::MATCH_BAD_PREREQUISITE);

    let mut masked_in_port = Match::any().with_masked(Field::InPort, 1, 1);
    let refusal = masked_in_port.validate().unwrap_err();
    assert_eq!(refusal.code, ErrorCode::MATCH_BAD_MASK);
}

fn is_compatible_hello(bytes: &[u8]) -> bool {
    matches!(parse(bytes), Message::Hello(hello) if hello.is_compatible())
}

#[test]
fn hello_negotiates_by_bitmap_or_else_by_version() {
    // The first byte is the version: 1 is OpenFlow 1.0, and 6 is OpenFlow 1.5.
    let older = [1, 0, 0, 8, 0, 0, 0, 1];
    assert!(!is_compatible_hello(&older));

    let newer = [6, 0, 0, 8, 0, 0, 0, 1];
    assert!(is_compatible_hello(&newer));

    // The bitmap 0x42 has the versions 1 and 6 alone.
    let newer_with_bitmap = [6, 0, 0, 16, 0, 0, 0, 1, 0, 1, 0, 8, 0, 0, 0, 0x42];
    assert!(!is_compatible_hello(&newer_with_bitmap));
}

#[test]
fn long_replies_are_paged_without_loss() {
    let pages = MultipartReply::Flows(vec![samples::flow_stats(); 3000]).into_pages();
    assert!(pages.len() > 1);
    let mut flow_count = 0;
    for page in pages {
        if let Message::MultipartReply(parsed) = round_trip(Message::MultipartReply(page))
            && let MultipartReply::Flows(flows) = parsed.reply
        {
            flow_count += flows.len();
        }
    }
    assert_eq!(flow_count, 3000);
}

#[test]
fn the_framer_finds_messages_however_the_stream_is_cut() {
    let stream: Vec<u8> = samples::messages().into_iter().flat_map(emit).collect();
    for chunk_size in [1, 3, 64, stream.len()] {
        let mut framer = Framer::default();
        let mut messages = Vec::new();
        for chunk in stream.chunks(chunk_size) {
            framer.push(chunk);
            while let Some(bytes) = framer.pop().unwrap() {
                messages.push(parse(&bytes));
            }
        }
        assert_eq!(messages, samples::messages());
    }
}

/// Changes one byte of a message. One time in four, it first cuts the message short.
fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    if rng.below(4) == 0 {
        let body_length = bytes.len() - HEADER_BYTES;
        bytes.truncate(HEADER_BYTES + rng.below(body_length + 1));
        // The header gets the new length, or the parser would never reach the body.
        let length = bytes.len() as u16;
        bytes[2..4].copy_from_slice(&length.to_be_bytes());
    }
    let index = rng.below(bytes.len());
    bytes[index] = rng.next_u64() as u8;
}

#[test]
fn damaged_messages_are_refused_or_parse_to_something_stable() {
    let originals: Vec<_> = samples::messages().into_iter().map(emit).collect();
    let mut rng = Seed(3).rng();
    let mut accepted = 0;
    for _ in 0..50_000 {
        let mut bytes = rng.pick(&originals).clone();
        damage(&mut bytes, &mut rng);
        let Ok(first) = Envelope::parse(&bytes) else {
            continue;
        };
        // Bytes that are not UTF-8 change a name's length, so only the second round is stable.
        let second = round_trip(first.message);
        assert_eq!(round_trip(second.clone()), second);
        accepted += 1;
    }
    assert!((5_000..45_000).contains(&accepted), "{accepted} accepted");
}
