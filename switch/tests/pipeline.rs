use std::time::Duration;

use etherparse::PacketBuilder;
use testbed_openflow::*;
use testbed_switch::pipeline::{Effect, FlowTable, Headers, Switch};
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
        switch.add_port(PortNo(port), format!("s1-eth{port}"), [2, 0, 0, 0, 1, port as u8], rate);
    }
    switch
}

fn ip() -> Match {
    Match::any().with(Field::EthType, 0x0800u16)
}

fn to(port: u32) -> Vec<Action> {
    vec![Action::output(PortNo(port))]
}

fn send(switch: &mut Switch, change: FlowMod) -> Vec<Effect> {
    switch.handle(Message::FlowMod(change), at(0)).unwrap()
}

fn outputs(switch: &Switch, frame: &[u8]) -> Vec<u32> {
    switch.decide(&Headers::parse(PortNo(1), frame)).outputs.iter().map(|port| port.0).collect()
}

fn spread_over(switch: &mut Switch, ports: &[u32]) {
    let buckets = ports.iter().map(|&port| Bucket::through(PortNo(port))).collect();
    let group = Group { id: GroupId(1), kind: GroupKind::Select, buckets };
    switch
        .handle(Message::GroupMod(GroupMod { command: GroupCommand::Add, group }), at(0))
        .unwrap();
    send(switch, FlowMod::add(1, ip(), vec![Action::Group(GroupId(1))]));
}

#[test]
fn the_highest_priority_wins_and_a_miss_is_dropped() {
    let mut switch = switch_with_seed(1);
    assert!(outputs(&switch, &tcp(1, 5, 9)).is_empty());
    send(&mut switch, FlowMod::add(1, ip(), to(2)));
    send(&mut switch, FlowMod::add(2, ip().with_masked(Field::Ipv4Dst, 0x0a00_0004, !3), to(3)));
    assert_eq!(outputs(&switch, &tcp(1, 5, 9)), [3]);
    assert_eq!(outputs(&switch, &tcp(1, 8, 9)), [2]);
}

#[test]
fn only_in_port_sends_a_packet_back() {
    let mut switch = switch_with_seed(1);
    for (port, expected) in
        [(1, &[][..]), (PortNo::IN_PORT.0, &[1]), (PortNo::FLOOD.0, &[2, 3, 4, 5])]
    {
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
        let share = frames.iter().filter(|frame| outputs(&one, frame) == [port]).count();
        assert!((900..1100).contains(&share), "port {port} got {share} of 4000");
    }
    let alike =
        frames.iter().filter(|frame| outputs(&one, frame) == outputs(&other, frame)).count();
    assert!((900..1100).contains(&alike), "two seeds agree on {alike} of 4000");
    assert!(one.update_port(PortNo(2), false, None).is_some());
    assert!(frames.iter().all(|frame| matches!(outputs(&one, frame)[..], [3..=5])));
}

#[test]
fn timeouts_remove_rules_and_report_their_counters() {
    let mut switch = switch_with_seed(1);
    let flags = FlowMod::SEND_FLOW_REMOVED;
    send(&mut switch, FlowMod { idle_timeout: 5, flags, ..FlowMod::add(2, ip(), to(2)) });
    send(&mut switch, FlowMod { hard_timeout: 20, flags, ..FlowMod::add(1, ip(), to(3)) });
    let traffic = Traffic { packets: 2, bytes: 120 };
    let decision = switch.decide(&Headers::parse(PortNo(1), &tcp(1, 2, 9)));
    switch.count(PortNo(1), &decision, traffic, at(4));
    assert_eq!(switch.expire(at(8)), None);
    let mut expired = |seconds| match &switch.expire(at(seconds)).unwrap()[..] {
        [Message::FlowRemoved(removed)] => (removed.reason, removed.traffic),
        other => panic!("{other:?}"),
    };
    assert_eq!(expired(9), (RemovalReason::IdleTimeout, traffic));
    assert_eq!(expired(20), (RemovalReason::HardTimeout, Traffic::default()));
}

#[test]
fn refused_changes_get_the_prescribed_error_and_change_nothing() {
    let mut switch = switch_with_seed(1);
    send(&mut switch, FlowMod::add(1, ip(), to(2)));
    let mut second_table = FlowMod::add(1, ip(), to(3));
    second_table.filter.table = 1;
    let cases = [
        (second_table, ErrorCode::FLOW_BAD_TABLE),
        (FlowMod::add(1, ip(), to(0)), ErrorCode::ACTION_BAD_PORT),
        (FlowMod::add(1, ip(), vec![Action::Group(GroupId(9))]), ErrorCode::ACTION_BAD_GROUP),
        (FlowMod { buffer: 3, ..FlowMod::add(1, ip(), to(3)) }, ErrorCode::BUFFER_UNKNOWN),
        (
            FlowMod { flags: FlowMod::CHECK_OVERLAP, ..FlowMod::add(1, Match::any(), to(3)) },
            ErrorCode::FLOW_OVERLAP,
        ),
    ];
    for (change, code) in cases {
        assert_eq!(switch.handle(Message::FlowMod(change), at(0)).unwrap_err().code, code);
        assert_eq!(outputs(&switch, &tcp(1, 2, 9)), [2]);
    }
}

#[test]
fn deleting_a_group_deletes_its_rules() {
    let mut switch = switch_with_seed(1);
    spread_over(&mut switch, &[2, 3]);
    let group = Group { id: GroupId::ALL, kind: GroupKind::All, buckets: vec![] };
    switch
        .handle(Message::GroupMod(GroupMod { command: GroupCommand::Delete, group }), at(0))
        .unwrap();
    assert_eq!(switch.rule_count(), 0);
}

fn random_match(rng: &mut Rng) -> Match {
    let mut matching = ip();
    for field in [Field::Ipv4Src, Field::Ipv4Dst] {
        matching = matching.with_masked(field, rng.below(4) as u128, rng.below(4) as u128);
    }
    match rng.below(3) {
        0 => matching.with(Field::IpProto, 6u8).with(Field::TcpSrc, rng.below(3) as u16),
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
        table.apply(FlowMod::new(command, rule.0, rule.1.clone()), at(0)).unwrap();
        match command {
            FlowCommand::Delete => list.retain(|(_, matching)| !rule.1.covers(matching)),
            FlowCommand::DeleteStrict => list.retain(|other| *other != rule),
            _ if list.contains(&rule) => {}
            _ => list.push(rule),
        }
        assert_eq!(table.rule_count(), list.len());
        let (source, target) = (rng.below(4) as u8, rng.below(4) as u8);
        let packets = [0, 1, 2].map(|port| Headers::parse(PortNo(1), &tcp(source, target, port)));
        let winners = packets.each_ref().map(|headers| {
            let found = table.lookup(headers).rule.map(|(_, e)| (e.priority, e.matching.clone()));
            let matching = list.iter().rev().filter(|(_, matching)| headers.meet(matching));
            assert_eq!(found.as_ref(), matching.max_by_key(|(priority, _)| priority));
            found
        });
        assert!(
            table.lookup(&packets[0]).depends_on_ports || winners.iter().all(|w| *w == winners[0])
        );
    }
}
