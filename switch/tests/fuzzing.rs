//! The fuzz targets on seeded damage.

mod exercise;

use etherparse::PacketBuilder;
use testbed_openflow::*;
use testbed_units::{Rng, Seed};

fn damaged(rng: &mut Rng, mut bytes: Vec<u8>) -> Vec<u8> {
    for _ in 0..rng.below(4) {
        let at = rng.below(bytes.len());
        bytes[at] = if rng.below(2) == 0 {
            rng.word() as u8
        } else {
            *rng.pick(&[0, 1, 6, 43, 44, 51, 58, 60, 132, 135, 255])
        };
    }
    bytes.truncate(if rng.below(4) == 0 {
        rng.below(bytes.len())
    } else {
        usize::MAX
    });
    bytes
}

fn frames() -> [Vec<u8>; 2] {
    let (mut v4, mut v6, ethernet) = (Vec::new(), Vec::new(), || {
        PacketBuilder::ethernet2([2; 6], [4; 6])
    });
    ethernet()
        .ipv4([1; 4], [2; 4], 9)
        .tcp(1, 2, 3, 4)
        .write(&mut v4, &[0; 30])
        .unwrap();
    ethernet()
        .ipv6([1; 16], [2; 16], 9)
        .icmpv6_raw(135, 0, [0; 4])
        .write(&mut v6, &[1; 32])
        .unwrap();
    [v4, v6]
}

#[test]
fn any_action_on_any_frame_sets_its_field_or_does_nothing() {
    let (mut rng, frames) = (Seed(5).rng(), frames());
    let mut once = |_| {
        let (mut head, frame) = (vec![0; 16], rng.pick(&frames).clone());
        rng.fill(&mut head);
        exercise::frame(&[head, damaged(&mut rng, frame)].concat())
    };
    assert!((0..30_000).map(&mut once).sum::<usize>() > 10_000);
}

#[test]
fn a_switch_answers_or_refuses_whatever_a_controller_sends() {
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
    let [frame, _] = frames();
    let mut stream = Vec::new();
    for message in [
        Message::GroupMod(GroupMod {
            command: Edit::Add,
            group,
        }),
        Message::MeterMod(MeterMod {
            command: Edit::Add,
            meter,
        }),
        Message::FlowMod(FlowMod {
            instructions,
            ..FlowMod::add(1, Match::any().with(Field::EthType, 0x0800u16), Vec::new())
        }),
        Message::PacketOut(PacketOut::through(PortNo::TABLE, frame)),
        Message::MultipartRequest(MultipartRequest::Flows(
            FlowFilter::covered_by(Match::any()),
        )),
    ] {
        Packet { xid: 1, message }.emit(&mut stream).unwrap();
    }
    assert_eq!(exercise::messages(&stream), 5);
    let mut rng = Seed(6).rng();
    let obeyed: usize = (0..20_000)
        .map(|_| exercise::messages(&damaged(&mut rng, stream.clone())))
        .sum();
    assert!((30_000..95_000).contains(&obeyed), "{obeyed}");
}
