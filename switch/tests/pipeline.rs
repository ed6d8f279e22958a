use std::time::Duration;

use etherparse::PacketBuilder;
use testbed_openflow::*;
use testbed_switch::frame::Frame;
use testbed_switch::headers::{Context, Headers};
use testbed_switch::pipeline::{Effect, FlowTable, Roles, Switch};
use testbed_units::{Moment, Rate, Rng, Seed};

fn at(seconds: u64) -> Moment {
    Moment::ORIGIN + Duration::from_secs(seconds)
}

fn tcp(source: u8, target: u8, source_port: u16) -> Vec<u8> {
    let mut frame = Vec::new();
    PacketBuilder::ethernet2([2, 0, 0, 0, 0, source], [2, 0, 0, 0, 0, target])
        .ipv4([10, 0, 0, source], [10, 0, 0, target], 64)
        .tcp(source_port, 80, 0, 0)
        .write(&mut frame, &[])
        .unwrap();
    frame
}

fn switch_with_seed(seed: u64) -> Switch {
    let mut switch = Switch::new(DatapathId(1), "s1".into(), Seed(seed), at(0));
    for port in 1..=5 {
        let rate = Some(Rate::from_bits_per_second(100_000_000));
        switch.add_port(
            PortNo(port),
            format!("s1-eth{port}"),
            [2, 0, 0, 0, 1, port as u8],
            rate,
        );
    }
    switch
}

fn ip() -> Match {
    Match::any().with(Field::EthType, 0x0800u16)
}

fn to(port: u32) -> Vec<Action> {
    vec![Action::output(PortNo(port))]
}

fn send(switch: &mut Switch, change: FlowMod) -> Vec<Effect<'static>> {
    switch.handle(Message::FlowMod(change), at(0)).unwrap()
}

fn outputs(switch: &Switch, frame: &[u8]) -> Vec<u32> {
    switch
        .decide(PortNo(1), frame)
        .departures
        .iter()
        .map(|departure| departure.port().0)
        .collect()
}

fn spread_over(switch: &mut Switch, ports: &[u32]) {
    let buckets = ports
        .iter()
        .map(|&port| Bucket::through(PortNo(port)))
        .collect();
    let group = Group {
        id: GroupId(1),
        kind: GroupKind::Select,
        buckets,
    };
    switch
        .handle(
            Message::GroupMod(GroupMod {
                command: Edit::Add,
                group,
            }),
            at(0),
        )
        .unwrap();
    send(
        switch,
        FlowMod::add(1, ip(), vec![Action::Group(GroupId(1))]),
    );
}

#[test]
fn the_highest_priority_wins_and_a_miss_is_dropped() {
    let mut switch = switch_with_seed(1);
    assert!(outputs(&switch, &tcp(1, 5, 9)).is_empty());
    send(&mut switch, FlowMod::add(1, ip(), to(2)));
    send(
        &mut switch,
        FlowMod::add(2, ip().with_masked(Field::Ipv4Dst, 0x0a00_0004, !3), to(3)),
    );
    assert_eq!(outputs(&switch, &tcp(1, 5, 9)), [3]);
    assert_eq!(outputs(&switch, &tcp(1, 8, 9)), [2]);
}

#[test]
fn only_in_port_sends_a_packet_back() {
    let mut switch = switch_with_seed(1);
    for (port, expected) in [
        (1, &[][..]),
        (PortNo::IN_PORT.0, &[1]),
        (PortNo::FLOOD.0, &[2, 3, 4, 5]),
    ] {
        send(&mut switch, FlowMod::add(1, ip(), to(port)));
        assert_eq!(outputs(&switch, &tcp(1, 2, 9)), expected);
    }
}

#[test]
fn select_groups_spread_evenly_by_seed_and_avoid_dead_ports() {
    let (mut one, mut other) = (switch_with_seed(1), switch_with_seed(2));
    spread_over(&mut one, &[2, 3, 4, 5]);
    spread_over(&mut other, &[2, 3, 4, 5]);
    // Ports in steps of four would defeat a hash that only folds bits.
    let frames: Vec<_> = (0..4000).map(|flow| tcp(1, 2, flow * 4)).collect();
    for port in 2..=5 {
        let share = frames
            .iter()
            .filter(|frame| outputs(&one, frame) == [port])
            .count();
        assert!(
            (900..1100).contains(&share),
            "port {port} got {share} of 4000"
        );
    }
    let alike = frames
        .iter()
        .filter(|frame| outputs(&one, frame) == outputs(&other, frame))
        .count();
    assert!(
        (900..1100).contains(&alike),
        "two seeds agree on {alike} of 4000"
    );
    assert!(one.update_port(PortNo(2), false, None).is_some());
    assert!(
        frames
            .iter()
            .all(|frame| matches!(outputs(&one, frame)[..], [3..=5]))
    );
}

#[test]
fn timeouts_remove_rules_and_report_their_counters() {
    let mut switch = switch_with_seed(1);
    let flags = FlowMod::SEND_FLOW_REMOVED;
    send(
        &mut switch,
        FlowMod {
            idle_timeout: 5,
            flags,
            ..FlowMod::add(2, ip(), to(2))
        },
    );
    send(
        &mut switch,
        FlowMod {
            hard_timeout: 20,
            flags,
            ..FlowMod::add(1, ip(), to(3))
        },
    );
    let traffic = Traffic {
        packets: 2,
        bytes: 120,
    };
    let decision = switch.decide(PortNo(1), &tcp(1, 2, 9));
    switch.count(PortNo(1), &decision, traffic, at(4));
    assert_eq!(switch.expire(at(8)), None);
    let mut expired = |seconds| match &switch.expire(at(seconds)).unwrap()[..] {
        [Message::FlowRemoved(removed)] => (removed.reason, removed.traffic),
        other => panic!("{other:?}"),
    };
    assert_eq!(expired(9), (RemovalReason::IdleTimeout, traffic));
    assert_eq!(
        expired(20),
        (RemovalReason::HardTimeout, Traffic::default())
    );
}

#[test]
fn refused_changes_get_the_prescribed_error_and_change_nothing() {
    let mut switch = switch_with_seed(1);
    send(&mut switch, FlowMod::add(1, ip(), to(2)));
    let mut no_such_table = FlowMod::add(1, ip(), to(3));
    no_such_table.filter.table = 254;
    let instructed = |instruction| FlowMod {
        instructions: vec![instruction],
        ..FlowMod::add(1, ip(), to(3))
    };
    let cases = [
        (no_such_table, ErrorCode::FLOW_BAD_TABLE),
        (
            instructed(Instruction::GotoTable(0)),
            ErrorCode::INSTRUCTION_BAD_TABLE,
        ),
        (
            instructed(Instruction::Meter(MeterId(1))),
            ErrorCode::METER_UNKNOWN,
        ),
        (
            FlowMod::add(1, ip(), vec![Action::PushVlan(0x0800)]),
            ErrorCode::ACTION_BAD_ARGUMENT,
        ),
        (
            FlowMod::add(1, ip(), vec![Action::set(Field::InPort, 2u8)]),
            ErrorCode::ACTION_BAD_SET_TYPE,
        ),
        (
            FlowMod::add(1, ip(), vec![Action::set(Field::IpDscp, 64u8)]),
            ErrorCode::ACTION_BAD_SET_ARGUMENT,
        ),
        (
            FlowMod::add(1, ip().with(Field::VlanPcp, 1u8), to(3)),
            ErrorCode::MATCH_BAD_PREREQUISITE,
        ),
        (FlowMod::add(1, ip(), to(0)), ErrorCode::ACTION_BAD_PORT),
        (
            FlowMod::add(1, ip(), vec![Action::Group(GroupId(9))]),
            ErrorCode::ACTION_BAD_GROUP,
        ),
        (
            FlowMod {
                buffer: 3,
                ..FlowMod::add(1, ip(), to(3))
            },
            ErrorCode::BUFFER_UNKNOWN,
        ),
        (
            FlowMod {
                flags: FlowMod::CHECK_OVERLAP,
                ..FlowMod::add(1, Match::any(), to(3))
            },
            ErrorCode::FLOW_OVERLAP,
        ),
    ];
    for (change, code) in cases {
        assert_eq!(
            switch
                .handle(Message::FlowMod(change), at(0))
                .unwrap_err()
                .code,
            code
        );
        assert_eq!(outputs(&switch, &tcp(1, 2, 9)), [2]);
    }
}

#[test]
fn deleting_a_group_deletes_its_rules() {
    let mut switch = switch_with_seed(1);
    spread_over(&mut switch, &[2, 3]);
    let group = Group {
        id: GroupId::ALL,
        kind: GroupKind::All,
        buckets: vec![],
    };
    switch
        .handle(
            Message::GroupMod(GroupMod {
                command: Edit::Delete,
                group,
            }),
            at(0),
        )
        .unwrap();
    assert_eq!(switch.rule_count(), 0);
}

fn in_table(table: u8, matching: Match, instructions: Vec<Instruction>) -> FlowMod {
    let mut rule = FlowMod {
        instructions,
        ..FlowMod::add(1, matching, Vec::new())
    };
    rule.filter.table = table;
    rule
}

fn sent(switch: &mut Switch, frame: &[u8], now: Moment) -> Vec<(u32, Vec<u8>)> {
    let frame = Frame::finished(frame.to_vec());
    let copy = |effect| match effect {
        Effect::Send(port, frame) => (port.0, frame.bytes.to_vec()),
        Effect::Notify(Message::PacketIn(packet)) => {
            (PortNo::CONTROLLER.0, vec![packet.reason as u8])
        }
        other => panic!("{other:?}"),
    };
    switch
        .forward(PortNo(1), &frame, now)
        .1
        .into_iter()
        .map(copy)
        .collect()
}

#[test]
fn the_action_set_gathers_over_tables_and_runs_in_the_prescribed_order() {
    use Instruction::*;
    let mut switch = switch_with_seed(1);
    let first = vec![
        Action::output(PortNo(2)),
        Action::set(Field::Ipv4Dst, 0x0a00_0009u32),
    ];
    send(
        &mut switch,
        in_table(
            0,
            ip(),
            vec![
                GotoTable(7),
                WriteActions(first),
                WriteMetadata(MaskedBits {
                    value: 0xff,
                    mask: 0xf,
                }),
            ],
        ),
    );
    assert_eq!(
        sent(&mut switch, &tcp(1, 2, 9), at(0)),
        [],
        "a miss drops the set"
    );
    let second = vec![
        Action::output(PortNo(3)),
        Action::set(Field::EthDst, 0x0200_0000_0009u64),
    ];
    send(
        &mut switch,
        in_table(
            7,
            Match::any().with(Field::Metadata, 0xfu8),
            vec![WriteActions(second), ApplyActions(to(4))],
        ),
    );
    assert_eq!(
        sent(&mut switch, &tcp(1, 2, 9), at(0)),
        [(4, tcp(1, 2, 9)), (3, tcp(1, 9, 9))]
    );
}

#[test]
fn a_spent_time_to_live_goes_only_to_controllers_that_ask() {
    let (mut switch, mut roles) = (switch_with_seed(1), Roles::default());
    send(
        &mut switch,
        FlowMod::add(
            1,
            ip(),
            [vec![Action::SetIpTtl(1), Action::DecrementIpTtl], to(2)].concat(),
        ),
    );
    let frame = Frame::finished(tcp(1, 2, 9));
    let [Effect::Notify(notice)] = &switch.forward(PortNo(1), &frame, at(0)).1[..] else {
        panic!()
    };
    let subscriptions = Subscriptions {
        packet_in: [0b100, 0],
        ..Subscriptions::default()
    };
    roles
        .handle(2, Message::SetAsync(subscriptions), |_| panic!())
        .unwrap();
    assert_eq!(
        [1, 2].map(|session| roles.wants(session, notice)),
        [false, true]
    );
}

#[test]
fn a_new_master_makes_the_old_one_a_slave_that_cannot_write() {
    let mut roles = Roles::default();
    let mut ask = |session, message| {
        roles
            .handle(session, message, |_| Ok(Vec::new()))
            .map_err(|refusal| refusal.code)
    };
    let claim = |generation| {
        Message::RoleRequest(RoleClaim {
            role: Role::Master,
            generation,
        })
    };
    let rule = Message::FlowMod(FlowMod::add(1, ip(), to(2)));
    assert!(
        ask(1, claim(u64::MAX)).is_ok() && ask(2, claim(0)).is_ok(),
        "generations wrap"
    );
    assert_eq!(
        [ask(1, rule.clone()), ask(2, rule)],
        [Err(ErrorCode::IS_SLAVE), Ok(Vec::new())]
    );
    assert_eq!(ask(1, claim(u64::MAX)), Err(ErrorCode::ROLE_STALE));
}

fn change_group(
    switch: &mut Switch,
    command: Edit,
    id: u32,
    kind: GroupKind,
    buckets: Vec<Bucket>,
) -> Option<ErrorCode> {
    let group = Group {
        id: GroupId(id),
        kind,
        buckets,
    };
    switch
        .handle(Message::GroupMod(GroupMod { command, group }), at(0))
        .err()
        .map(|refusal| refusal.code)
}

fn to_group(id: u32) -> Bucket {
    Bucket {
        weight: 0,
        watch_port: PortNo::ANY,
        watch_group: GroupId(id),
        actions: vec![Action::Group(GroupId(id))],
    }
}

#[test]
fn failover_follows_watched_groups_and_chains_cannot_loop() {
    let (mut switch, kind) = (switch_with_seed(1), GroupKind::FastFailover);
    change_group(
        &mut switch,
        Edit::Add,
        1,
        kind,
        [2, 3].map(PortNo).map(Bucket::through).into(),
    );
    change_group(
        &mut switch,
        Edit::Add,
        2,
        kind,
        vec![to_group(1), Bucket::through(PortNo(4))],
    );
    send(
        &mut switch,
        FlowMod::add(1, ip(), vec![Action::Group(GroupId(2))]),
    );
    for port in [2, 3, 4] {
        assert_eq!(outputs(&switch, &tcp(1, 2, 9)), [port]);
        switch.update_port(PortNo(port), false, None);
    }
    assert_eq!(
        change_group(&mut switch, Edit::Modify, 1, kind, vec![to_group(2)]),
        Some(ErrorCode::GROUP_LOOP)
    );
    assert_eq!(
        change_group(&mut switch, Edit::Delete, 1, kind, Vec::new()),
        Some(ErrorCode::GROUP_CHAINED)
    );
}

#[test]
fn groups_cannot_multiply_a_packet_without_end() {
    let mut switch = switch_with_seed(1);
    change_group(
        &mut switch,
        Edit::Add,
        0,
        GroupKind::All,
        vec![Bucket::through(PortNo(2))],
    );
    (1..10).for_each(|id| {
        assert_eq!(
            change_group(
                &mut switch,
                Edit::Add,
                id,
                GroupKind::All,
                vec![to_group(id - 1); 100]
            ),
            None
        )
    });
    send(
        &mut switch,
        FlowMod::add(1, ip(), vec![Action::Group(GroupId(9))]),
    );
    assert!((100..20_000).contains(&outputs(&switch, &tcp(1, 2, 9)).len()));
}

#[test]
fn a_meter_passes_its_rate_and_takes_its_rules_along() {
    let mut switch = switch_with_seed(1);
    let meter = Meter {
        flags: Meter::PACKETS | Meter::BURST,
        id: MeterId(1),
        bands: vec![Band {
            kind: BandKind::Drop,
            rate: 100,
            burst: 10,
        }],
    };
    switch
        .handle(
            Message::MeterMod(MeterMod {
                command: Edit::Add,
                meter: meter.clone(),
            }),
            at(0),
        )
        .unwrap();
    send(
        &mut switch,
        in_table(
            0,
            ip(),
            vec![
                Instruction::Meter(meter.id),
                Instruction::ApplyActions(to(2)),
            ],
        ),
    );
    let passed: usize = (0..5000)
        .map(|ms| {
            sent(
                &mut switch,
                &tcp(1, 2, 9),
                at(0) + Duration::from_millis(ms),
            )
            .len()
        })
        .sum();
    assert!((508..=510).contains(&passed), "{passed}");
    switch
        .handle(
            Message::MeterMod(MeterMod {
                command: Edit::Delete,
                meter,
            }),
            at(5),
        )
        .unwrap();
    assert_eq!(switch.rule_count(), 0);
}

fn random_match(rng: &mut Rng) -> Match {
    let mut matching = ip();
    for field in [Field::Ipv4Src, Field::Ipv4Dst] {
        matching = matching.with_masked(field, rng.below(4) as u128, rng.below(4) as u128);
    }
    match rng.below(3) {
        0 => matching
            .with(Field::IpProto, 6u8)
            .with(Field::TcpSrc, rng.below(3) as u16),
        _ => matching,
    }
}

/// The table against a plain list, and its claim about ports against trying other ports.
#[test]
fn the_table_agrees_with_a_linear_search() {
    let mut rng = Seed(4).rng();
    let mut table = FlowTable::default();
    let mut list: Vec<(u16, Match)> = Vec::new();
    for _ in 0..3000 {
        let rule = (rng.below(4) as u16, random_match(&mut rng));
        let command = match rng.below(10) {
            0 => FlowCommand::Delete,
            1..=3 => FlowCommand::DeleteStrict,
            _ => FlowCommand::Add,
        };
        table
            .apply(FlowMod::new(command, rule.0, rule.1.clone()), at(0))
            .unwrap();
        match command {
            FlowCommand::Delete => list.retain(|(_, matching)| !rule.1.covers(matching)),
            FlowCommand::DeleteStrict => list.retain(|other| *other != rule),
            _ if list.contains(&rule) => {}
            _ => list.push(rule),
        }
        assert_eq!(table.rule_count(), list.len());
        let (source, target) = (rng.below(4) as u8, rng.below(4) as u8);
        let frames = [0, 1, 2].map(|port| tcp(source, target, port));
        let packets = frames
            .each_ref()
            .map(|frame| Headers::parse(Context::arriving_at(PortNo(1)), frame));
        let winners = packets.each_ref().map(|headers| {
            let found = table
                .lookup(headers)
                .rule
                .map(|(_, e)| (e.priority, e.matching.clone()));
            let matching = list
                .iter()
                .rev()
                .filter(|(_, matching)| headers.meet(matching));
            assert_eq!(
                found.as_ref(),
                matching.max_by_key(|(priority, _)| priority)
            );
            found
        });
        assert!(
            table.lookup(&packets[0]).depends_on_ports || winners.iter().all(|w| *w == winners[0])
        );
    }
}
