//! How rules are added, refused, looked up and expired.

use testbed_openflow::{
    Action, ErrorCode, Field, FlowCommand, FlowMod, FlowRemoved, GroupId, Instruction, Match,
    Message, MeterId, RemovalReason, Traffic,
};
use testbed_switch::headers::{Context, Headers};
use testbed_switch::pipeline::{FlowTable, Switch};
use testbed_units::{Moment, Rng, Seed};

use crate::support::*;

#[test]
fn the_highest_priority_wins_and_a_miss_is_dropped() {
    let mut switch = switch_with_seed(1);
    assert!(output_ports(&switch, &tcp(1, 5, 9)).is_empty());
    let hosts_4_to_7 = any_ipv4().with_masked(Field::Ipv4Dst, 0x0a00_0004, !3);
    install(&mut switch, FlowMod::add(1, any_ipv4(), to_port(2)));
    install(&mut switch, FlowMod::add(2, hosts_4_to_7, to_port(3)));
    assert_eq!(output_ports(&switch, &tcp(1, 5, 9)), [3]);
    assert_eq!(output_ports(&switch, &tcp(1, 8, 9)), [2]);
}

fn expire_one_rule(switch: &mut Switch, now: Moment) -> FlowRemoved {
    match &switch.expire(now).unwrap()[..] {
        [Message::FlowRemoved(removed)] => removed.clone(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn timeouts_remove_rules_and_report_their_counters() {
    let mut switch = switch_with_seed(1);
    let with_idle_timeout = FlowMod {
        idle_timeout: 5,
        flags: FlowMod::SEND_FLOW_REMOVED,
        ..FlowMod::add(2, any_ipv4(), to_port(2))
    };
    let with_hard_timeout = FlowMod {
        hard_timeout: 20,
        flags: FlowMod::SEND_FLOW_REMOVED,
        ..FlowMod::add(1, any_ipv4(), to_port(3))
    };
    install(&mut switch, with_idle_timeout);
    install(&mut switch, with_hard_timeout);
    let traffic = Traffic {
        packets: 2,
        bytes: 120,
    };
    let forwarding = switch.trace(IN_PORT, &tcp(1, 2, 9));
    switch.count(IN_PORT, &forwarding, traffic, at(4));
    assert_eq!(switch.expire(at(8)), None);

    let first = expire_one_rule(&mut switch, at(9));
    assert_eq!(first.reason, RemovalReason::IdleTimeout);
    assert_eq!(first.traffic, traffic);
    let second = expire_one_rule(&mut switch, at(20));
    assert_eq!(second.reason, RemovalReason::HardTimeout);
    assert_eq!(second.traffic, Traffic::default());
}

/// Rules that a switch must refuse if it has one rule for all of IPv4, each with its error.
fn faulty_rules() -> Vec<(FlowMod, ErrorCode)> {
    let with_instruction = |instruction| rule_in_table(0, any_ipv4(), vec![instruction]);
    let with_action = |action| ipv4_rule(vec![action]);

    let mut no_such_table = ipv4_rule(to_port(3));
    no_such_table.filter.table = 254;
    let priority_without_tag = FlowMod::add(1, any_ipv4().with(Field::VlanPcp, 1u8), to_port(3));
    let mut buffered = ipv4_rule(to_port(3));
    buffered.buffer = 3;
    let mut overlapping = FlowMod::add(1, Match::any(), to_port(3));
    overlapping.flags = FlowMod::CHECK_OVERLAP;

    vec![
        (no_such_table, ErrorCode::FLOW_BAD_TABLE),
        (
            with_instruction(Instruction::GotoTable(0)),
            ErrorCode::INSTRUCTION_BAD_TABLE,
        ),
        (
            with_instruction(Instruction::Meter(MeterId(1))),
            ErrorCode::METER_UNKNOWN,
        ),
        (
            with_action(Action::PushVlan(0x0800)),
            ErrorCode::ACTION_BAD_ARGUMENT,
        ),
        (
            with_action(Action::set(Field::InPort, 2u8)),
            ErrorCode::ACTION_BAD_SET_TYPE,
        ),
        (
            with_action(Action::set(Field::IpDscp, 64u8)),
            ErrorCode::ACTION_BAD_SET_ARGUMENT,
        ),
        (priority_without_tag, ErrorCode::MATCH_BAD_PREREQUISITE),
        (ipv4_rule(to_port(0)), ErrorCode::ACTION_BAD_PORT),
        (
            with_action(Action::Group(GroupId(9))),
            ErrorCode::ACTION_BAD_GROUP,
        ),
        (buffered, ErrorCode::BUFFER_UNKNOWN),
        (overlapping, ErrorCode::FLOW_OVERLAP),
    ]
}

#[test]
fn refused_changes_get_the_prescribed_error_and_change_nothing() {
    let mut switch = switch_with_seed(1);
    install(&mut switch, ipv4_rule(to_port(2)));
    for (rule, code) in faulty_rules() {
        let refusal = switch.handle(Message::FlowMod(rule), at(0)).unwrap_err();
        assert_eq!(refusal.code, code);
        assert_eq!(output_ports(&switch, &tcp(1, 2, 9)), [2]);
    }
}

/// A rule of the plain list that the table is compared with.
#[derive(Debug, PartialEq)]
struct ListedRule {
    priority: u16,
    matching: Match,
}

fn random_rule(rng: &mut Rng) -> ListedRule {
    let priority = rng.below(4) as u16;
    let mut matching = any_ipv4();
    for field in [Field::Ipv4Src, Field::Ipv4Dst] {
        let value = rng.below(4) as u128;
        let mask = rng.below(4) as u128;
        matching = matching.with_masked(field, value, mask);
    }
    if rng.below(3) == 0 {
        matching = matching
            .with(Field::IpProto, 6u8)
            .with(Field::TcpSrc, rng.below(3) as u16);
    }
    ListedRule { priority, matching }
}

fn random_command(rng: &mut Rng) -> FlowCommand {
    match rng.below(10) {
        0 => FlowCommand::Delete,
        1..=3 => FlowCommand::DeleteStrict,
        _ => FlowCommand::Add,
    }
}

fn apply_to_list(list: &mut Vec<ListedRule>, command: FlowCommand, rule: ListedRule) {
    match command {
        FlowCommand::Delete => list.retain(|other| !rule.matching.covers(&other.matching)),
        FlowCommand::DeleteStrict => list.retain(|other| *other != rule),
        _ => {
            if !list.contains(&rule) {
                list.push(rule);
            }
        }
    }
}

fn search_list<'a>(list: &'a [ListedRule], headers: &Headers) -> Option<&'a ListedRule> {
    let matching = list.iter().filter(|rule| headers.matches(&rule.matching));
    // Of equals, `max_by_key` takes the last, which after reversing is the oldest.
    matching.rev().max_by_key(|rule| rule.priority)
}

/// Looks up three connections between two hosts, in the table and in the list.
fn compare_lookups(table: &FlowTable, list: &[ListedRule], source: u8, destination: u8) {
    let frames = [0, 1, 2].map(|port| tcp(source, destination, port));
    let context = Context::arriving_at(IN_PORT);
    let mut winners = Vec::new();
    for frame in &frames {
        let headers = Headers::parse(context, frame);
        let winner = table.lookup(&headers).rule.map(|(_, entry)| ListedRule {
            priority: entry.priority,
            matching: entry.matching.clone(),
        });
        assert_eq!(winner.as_ref(), search_list(list, &headers));
        winners.push(winner);
    }
    // If the table claims that ports do not matter, other ports must lead to the same rule.
    let first_lookup = table.lookup(&Headers::parse(context, &frames[0]));
    if !first_lookup.depends_on_ports {
        assert!(winners.iter().all(|winner| *winner == winners[0]));
    }
}

#[test]
fn the_table_agrees_with_a_linear_search() {
    let mut rng = Seed(4).rng();
    let mut table = FlowTable::default();
    let mut list = Vec::new();
    for _ in 0..3000 {
        let rule = random_rule(&mut rng);
        let command = random_command(&mut rng);
        let change = FlowMod::new(command, rule.priority, rule.matching.clone());
        table.apply(change, at(0)).unwrap();
        apply_to_list(&mut list, command, rule);
        assert_eq!(table.rule_count(), list.len());

        let source = rng.below(4) as u8;
        let destination = rng.below(4) as u8;
        compare_lookups(&table, &list, source, destination);
    }
}
