//! Runs the fuzz targets on valid frames and messages that have been damaged at random, by seed.

mod exercise;

use etherparse::PacketBuilder;
use testbed_openflow::*;
use testbed_units::{Rng, Seed};

/// Numbers of IP protocols, IPv6 extension headers and ICMPv6 messages, and the extremes. They lead
/// the parser further than most random bytes do.
const MEANINGFUL_BYTES: [u8; 11] = [0, 1, 6, 43, 44, 51, 58, 60, 132, 135, 255];

/// Overwrites up to three bytes, and sometimes cuts the rest short.
fn damaged(rng: &mut Rng, mut bytes: Vec<u8>) -> Vec<u8> {
    for _ in 0..rng.below(4) {
        let at = rng.below(bytes.len());
        bytes[at] = if rng.below(2) == 0 {
            rng.next_u64() as u8
        } else {
            *rng.pick(&MEANINGFUL_BYTES)
        };
    }
    if rng.below(4) == 0 {
        bytes.truncate(rng.below(bytes.len()));
    }
    bytes
}

fn tcp_over_ipv4() -> Vec<u8> {
    let mut frame = Vec::new();
    PacketBuilder::ethernet2([2; 6], [4; 6])
        .ipv4([1; 4], [2; 4], 9)
        .tcp(1, 2, 3, 4)
        .write(&mut frame, &[0; 30])
        .unwrap();
    frame
}

fn neighbour_solicitation() -> Vec<u8> {
    let mut frame = Vec::new();
    PacketBuilder::ethernet2([2; 6], [4; 6])
        .ipv6([1; 16], [2; 16], 9)
        .icmpv6_raw(135, 0, [0; 4])
        .write(&mut frame, &[1; 32])
        .unwrap();
    frame
}

#[test]
fn any_action_on_any_frame_sets_its_field_or_does_nothing() {
    let mut rng = Seed(5).rng();
    let frames = [tcp_over_ipv4(), neighbour_solicitation()];
    let mut fields_read_back = 0;
    for _ in 0..30_000 {
        let frame = rng.pick(&frames).clone();
        let mut input = vec![0; exercise::SETTINGS_BYTES];
        rng.fill(&mut input);
        input.extend(damaged(&mut rng, frame));
        fields_read_back += exercise::frame(&input);
    }
    assert!(fields_read_back > 10_000);
}

/// Adds a group, a meter and a rule that uses both, sends a packet through them, and lists the
/// rules.
fn valid_messages() -> Vec<Message> {
    let group = Group {
        id: GroupId(1),
        kind: GroupKind::Select,
        buckets: vec![Bucket::through(PortNo(2))],
    };
    let meter = Meter {
        flags: 0,
        id: MeterId(1),
        bands: vec![Band {
            kind: BandKind::Remark(1),
            rate: 1,
            burst: 1,
        }],
    };
    let actions = vec![
        Action::PushMpls(0x8847),
        Action::set(Field::EthDst, 1u8),
        Action::Group(group.id),
    ];
    let instructions = vec![
        Instruction::Meter(meter.id),
        Instruction::WriteActions(actions),
    ];
    vec![
        Message::GroupMod(GroupMod {
            command: ModCommand::Add,
            group,
        }),
        Message::MeterMod(MeterMod {
            command: ModCommand::Add,
            meter,
        }),
        Message::FlowMod(FlowMod {
            instructions,
            ..FlowMod::add(1, Match::any().with(Field::EthType, 0x0800u16), Vec::new())
        }),
        Message::PacketOut(PacketOut::through(PortNo::TABLE, tcp_over_ipv4())),
        Message::MultipartRequest(MultipartRequest::Flows(
            FlowFilter::covered_by(Match::any()),
        )),
    ]
}

#[test]
fn a_switch_answers_or_refuses_whatever_a_controller_sends() {
    let mut stream = Vec::new();
    for message in valid_messages() {
        Envelope { xid: 1, message }.emit(&mut stream).unwrap();
    }
    assert_eq!(exercise::messages(&stream), 5);

    let mut rng = Seed(6).rng();
    let mut accepted = 0;
    for _ in 0..20_000 {
        accepted += exercise::messages(&damaged(&mut rng, stream.clone()));
    }
    assert!((30_000..95_000).contains(&accepted), "{accepted}");
}
