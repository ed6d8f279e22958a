use std::time::Duration;

use testbed_openflow::*;
use testbed_units::Seed;

fn emit(message: Message) -> Vec<u8> {
    let mut bytes = Vec::new();
    Packet { xid: 7, message }.emit(&mut bytes).unwrap();
    bytes
}

fn web_traffic() -> Match {
    Match::any()
        .with(Field::TcpDst, 80u16)
        .with(Field::EthType, 0x0800u16)
        .with(Field::IpProto, 6u8)
        .with_masked(Field::Ipv4Dst, 0x0a00_0004, 0xffff_fffc)
}

fn flow_stats() -> FlowStats {
    FlowStats {
        table: 0,
        age: Duration::new(3, 5),
        priority: 9,
        idle_timeout: 1,
        hard_timeout: 2,
        flags: 1,
        cookie: 77,
        traffic: Traffic {
            packets: 4,
            bytes: 400,
        },
        matching: web_traffic(),
        instructions: vec![
            Instruction::ApplyActions(vec![
                Action::PushVlan(0x8100),
                Action::set(Field::Ipv6Dst, 1u8),
                Action::Group(GroupId(2)),
            ]),
            Instruction::WriteMetadata(MaskedBits { value: 1, mask: 3 }),
            Instruction::GotoTable(4),
        ],
    }
}

fn samples() -> Vec<Message> {
    let traffic = Traffic {
        packets: 1,
        bytes: 2,
    };
    let age = Duration::from_millis(1500);
    let port = Port {
        number: PortNo(3),
        address: MacAddress([2, 0, 0, 0, 0, 9]),
        name: "s1-eth3".into(),
        config: 0,
        state: Port::STATE_LIVE,
        features: [1, 2, 3, 4],
        current_kbps: 100_000,
        max_kbps: 200_000,
    };
    let buckets = vec![Bucket::through(PortNo(1)), Bucket::through(PortNo(2))];
    let group = Group {
        id: GroupId(2),
        kind: GroupKind::Select,
        buckets,
    };
    let reply = |reply| Message::MultipartReply(Page { reply, more: true });
    let meter = Meter {
        flags: 1,
        id: MeterId(3),
        bands: vec![Band {
            kind: BandKind::Remark(1),
            rate: 9,
            burst: 8,
        }],
    };
    vec![
        Message::Hello(Hello::OURS),
        Message::Error(Failure {
            code: ErrorCode::FLOW_OVERLAP,
            data: vec![1, 2],
        }),
        Message::EchoRequest(vec![9]),
        Message::FeaturesReply(Features {
            datapath: DatapathId(5),
            buffers: 0,
            tables: 1,
            auxiliary: 0,
            capabilities: 7,
        }),
        Message::SetConfig(SwitchConfig {
            flags: 0,
            miss_send_len: 128,
        }),
        Message::PacketIn(PacketIn {
            buffer: NO_BUFFER,
            total_len: 3,
            reason: PacketInReason::Action,
            table: 0,
            cookie: 1,
            context: Match::any().with(Field::InPort, 2u32),
            frame: vec![1, 2, 3],
        }),
        Message::FlowRemoved(FlowRemoved {
            cookie: 1,
            priority: 2,
            reason: RemovalReason::HardTimeout,
            table: 0,
            age,
            idle_timeout: 3,
            hard_timeout: 4,
            traffic,
            matching: web_traffic(),
        }),
        Message::PortStatus(PortStatus {
            change: PortChange::Modified,
            port: port.clone(),
        }),
        Message::PacketOut(PacketOut::through(PortNo::FLOOD, vec![5; 20])),
        Message::FlowMod(FlowMod::add(
            10,
            web_traffic(),
            vec![Action::output(PortNo(1))],
        )),
        Message::GroupMod(GroupMod {
            command: Edit::Modify,
            group: group.clone(),
        }),
        Message::MultipartRequest(MultipartRequest::Flows(FlowFilter::covered_by(
            web_traffic(),
        ))),
        Message::MultipartRequest(MultipartRequest::PortStats(PortNo(4))),
        reply(MultipartReply::Flows(vec![flow_stats(); 2])),
        reply(MultipartReply::Aggregate(Aggregate { traffic, flows: 3 })),
        reply(MultipartReply::TableFeatures(vec![
            TableFeatures::unrestricted(1, 3, 100),
        ])),
        reply(MultipartReply::GroupStats(vec![GroupStats {
            id: GroupId(2),
            users: 1,
            traffic,
            age,
            buckets: vec![traffic],
        }])),
        reply(MultipartReply::MeterStats(vec![MeterStats {
            id: meter.id,
            rules: 1,
            traffic,
            age,
            bands: vec![traffic],
        }])),
        Message::MeterMod(MeterMod {
            command: Edit::Add,
            meter,
        }),
        Message::RoleRequest(RoleClaim {
            role: Role::Master,
            generation: 4,
        }),
        Message::SetAsync(Subscriptions::default()),
        reply(MultipartReply::Tables(vec![TableStats {
            table: 0,
            entries: 1,
            lookups: 2,
            matches: 3,
        }])),
        reply(MultipartReply::PortStats(vec![PortStats {
            port: PortNo(1),
            received: traffic,
            sent: Traffic {
                packets: 3,
                bytes: 4,
            },
            faults: [PortStats::NOT_COUNTED; 8],
            age,
        }])),
        reply(MultipartReply::Groups(vec![group])),
        reply(MultipartReply::Ports(vec![port])),
        Message::BarrierRequest,
    ]
}

#[test]
fn every_message_survives_the_wire() {
    for message in samples() {
        assert_eq!(
            Packet::parse(&emit(message.clone())),
            Ok(Packet { xid: 7, message })
        );
    }
}

#[test]
fn a_flow_mod_has_the_layout_of_the_specification() {
    let matching = Match::any().with(Field::InPort, 1u32);
    let bytes = emit(Message::FlowMod(FlowMod::add(
        10,
        matching,
        vec![Action::output(PortNo(2))],
    )));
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
    let refusal = |mut matching: Match| matching.validate().unwrap_err().code;
    assert_eq!(
        refusal(Match::any().with(Field::TcpDst, 80u16)),
        ErrorCode::MATCH_BAD_PREREQUISITE
    );
    assert_eq!(
        refusal(Match::any().with_masked(Field::InPort, 1, 1)),
        ErrorCode::MATCH_BAD_MASK
    );
}

#[test]
fn hello_negotiates_by_bitmap_or_else_by_version() {
    let compatible = |bytes: &[u8]| matches!(Packet::parse(bytes).unwrap().message, Message::Hello(hello) if hello.is_compatible());
    assert!(!compatible(&[1, 0, 0, 8, 0, 0, 0, 1]));
    assert!(compatible(&[6, 0, 0, 8, 0, 0, 0, 1]));
    assert!(!compatible(&[
        6, 0, 0, 16, 0, 0, 0, 1, 0, 1, 0, 8, 0, 0, 0, 0x42
    ]));
}

#[test]
fn long_replies_are_paged_without_loss() {
    let pages = MultipartReply::Flows(vec![flow_stats(); 3000]).into_pages();
    assert!(pages.len() > 1);
    let mut flows = 0;
    for page in pages {
        let parsed = Packet::parse(&emit(Message::MultipartReply(page))).unwrap();
        if let Message::MultipartReply(Page {
            reply: MultipartReply::Flows(page),
            ..
        }) = parsed.message
        {
            flows += page.len();
        }
    }
    assert_eq!(flows, 3000);
}

#[test]
fn the_framer_finds_messages_however_the_stream_is_cut() {
    let stream: Vec<u8> = samples().into_iter().flat_map(emit).collect();
    for piece in [1, 3, 64, stream.len()] {
        let (mut framer, mut messages) = (Framer::default(), Vec::new());
        for bytes in stream.chunks(piece) {
            framer.push(bytes);
            while let Some(whole) = framer.pop().unwrap() {
                messages.push(Packet::parse(&whole).unwrap().message);
            }
        }
        assert_eq!(messages, samples());
    }
}

#[test]
fn damaged_messages_are_refused_or_parse_to_something_stable() {
    let originals: Vec<_> = samples().into_iter().map(emit).collect();
    let mut rng = Seed(3).rng();
    let mut accepted = 0;
    for _ in 0..50_000 {
        let mut bytes = rng.pick(&originals).clone();
        if rng.below(4) == 0 {
            bytes.truncate(8 + rng.below(bytes.len() - 7));
            let length = bytes.len() as u16;
            bytes[2..4].copy_from_slice(&length.to_be_bytes());
        }
        let at = rng.below(bytes.len());
        bytes[at] = rng.word() as u8;
        // Bytes that are not UTF-8 change a name's length, so only the second round is stable.
        if let Ok(first) = Packet::parse(&bytes) {
            let second = Packet::parse(&emit(first.message)).unwrap().message;
            assert_eq!(
                Packet::parse(&emit(second.clone())).unwrap().message,
                second
            );
            accepted += 1;
        }
    }
    assert!((5_000..45_000).contains(&accepted), "{accepted} accepted");
}
