//! Messages of most kinds, for the tests to emit and parse.

use std::time::Duration;

use testbed_openflow::*;

const TRAFFIC: Traffic = Traffic {
    packets: 1,
    bytes: 2,
};
const AGE: Duration = Duration::from_millis(1500);

pub fn messages() -> Vec<Message> {
    vec![
        Message::Hello(Hello::OURS),
        Message::Error(ErrorMessage {
            code: ErrorCode::FLOW_OVERLAP,
            data: vec![1, 2],
        }),
        Message::EchoRequest(vec![9]),
        Message::FeaturesReply(features()),
        Message::SetConfig(SwitchConfig {
            flags: 0,
            miss_send_len: 128,
        }),
        Message::PacketIn(packet_in()),
        Message::FlowRemoved(flow_removed()),
        Message::PortStatus(PortStatus {
            change: PortChange::Modified,
            port: port(),
        }),
        Message::PacketOut(PacketOut::through(PortNo::FLOOD, vec![5; 20])),
        Message::FlowMod(flow_mod()),
        Message::GroupMod(GroupMod {
            command: ModCommand::Modify,
            group: group(),
        }),
        Message::MultipartRequest(MultipartRequest::Flows(flow_filter())),
        Message::MultipartRequest(MultipartRequest::PortStats(PortNo(4))),
        page(MultipartReply::Flows(vec![flow_stats(); 2])),
        page(MultipartReply::Aggregate(Aggregate {
            traffic: TRAFFIC,
            flows: 3,
        })),
        page(MultipartReply::TableFeatures(vec![table_features()])),
        page(MultipartReply::GroupStats(vec![group_stats()])),
        page(MultipartReply::MeterStats(vec![meter_stats()])),
        Message::MeterMod(MeterMod {
            command: ModCommand::Add,
            meter: meter(),
        }),
        Message::RoleRequest(RoleClaim {
            role: Role::Master,
            generation: 4,
        }),
        Message::SetAsync(Subscriptions::default()),
        page(MultipartReply::Tables(vec![table_stats()])),
        page(MultipartReply::PortStats(vec![port_stats()])),
        page(MultipartReply::Groups(vec![group()])),
        page(MultipartReply::Ports(vec![port()])),
        Message::BarrierRequest,
    ]
}

fn page(reply: MultipartReply) -> Message {
    Message::MultipartReply(Page { reply, more: true })
}

fn features() -> Features {
    Features {
        datapath: DatapathId(5),
        buffers: 0,
        tables: 1,
        auxiliary: 0,
        capabilities: 7,
    }
}

fn packet_in() -> PacketIn {
    PacketIn {
        buffer: NO_BUFFER,
        total_len: 3,
        reason: PacketInReason::Action,
        table: 0,
        cookie: 1,
        context: Match::any().with(Field::InPort, 2u32),
        frame: vec![1, 2, 3],
    }
}

/// TCP to port 80 of 10.0.0.4/30.
fn web_traffic() -> Match {
    Match::any()
        .with(Field::TcpDst, 80u16)
        .with(Field::EthType, 0x0800u16)
        .with(Field::IpProto, 6u8)
        .with_masked(Field::Ipv4Dst, 0x0a00_0004, 0xffff_fffc)
}

fn flow_mod() -> FlowMod {
    FlowMod::add(10, web_traffic(), vec![Action::output(PortNo(1))])
}

fn flow_filter() -> FlowFilter {
    FlowFilter::covered_by(web_traffic())
}

fn flow_removed() -> FlowRemoved {
    FlowRemoved {
        cookie: 1,
        priority: 2,
        reason: RemovalReason::HardTimeout,
        table: 0,
        age: AGE,
        idle_timeout: 3,
        hard_timeout: 4,
        traffic: TRAFFIC,
        matching: web_traffic(),
    }
}

pub fn flow_stats() -> FlowStats {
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

fn table_features() -> TableFeatures {
    TableFeatures::unrestricted(1, 3, 100)
}

fn table_stats() -> TableStats {
    TableStats {
        table: 0,
        entries: 1,
        lookups: 2,
        matches: 3,
    }
}

fn port() -> Port {
    Port {
        number: PortNo(3),
        address: MacAddress([2, 0, 0, 0, 0, 9]),
        name: "s1-eth3".into(),
        config: 0,
        state: Port::STATE_LIVE,
        features: [1, 2, 3, 4],
        current_kbps: 100_000,
        max_kbps: 200_000,
    }
}

fn port_stats() -> PortStats {
    PortStats {
        port: PortNo(1),
        received: TRAFFIC,
        sent: Traffic {
            packets: 3,
            bytes: 4,
        },
        drops_and_errors: [PortStats::NOT_COUNTED; 8],
        age: AGE,
    }
}

fn group() -> Group {
    Group {
        id: GroupId(2),
        kind: GroupKind::Select,
        buckets: vec![Bucket::through(PortNo(1)), Bucket::through(PortNo(2))],
    }
}

fn group_stats() -> GroupStats {
    GroupStats {
        id: GroupId(2),
        reference_count: 1,
        traffic: TRAFFIC,
        age: AGE,
        buckets: vec![TRAFFIC],
    }
}

fn meter() -> Meter {
    Meter {
        flags: 1,
        id: MeterId(3),
        bands: vec![Band {
            kind: BandKind::Remark(1),
            rate: 9,
            burst: 8,
        }],
    }
}

fn meter_stats() -> MeterStats {
    MeterStats {
        id: meter().id,
        rules: 1,
        traffic: TRAFFIC,
        age: AGE,
        bands: vec![TRAFFIC],
    }
}
