//! How groups choose their buckets, and the limits on chains of groups.

use testbed_openflow::{
    Action, Bucket, ErrorCode, Group, GroupId, GroupKind, GroupMod, Message, ModCommand, PortNo,
};
use testbed_switch::pipeline::Switch;

use crate::support::*;

fn group(id: u32, kind: GroupKind, buckets: Vec<Bucket>) -> Group {
    let id = GroupId(id);
    Group { id, kind, buckets }
}

fn change_group(switch: &mut Switch, command: ModCommand, group: Group) -> Result<(), ErrorCode> {
    match switch.handle(Message::GroupMod(GroupMod { command, group }), at(0)) {
        Ok(_) => Ok(()),
        Err(refusal) => Err(refusal.code),
    }
}

fn port_bucket(port: u32) -> Bucket {
    Bucket::through(PortNo(port))
}

/// A bucket that sends to a group, and watches it.
fn group_bucket(id: u32) -> Bucket {
    Bucket {
        weight: 0,
        watch_port: PortNo::ANY,
        watch_group: GroupId(id),
        actions: vec![Action::Group(GroupId(id))],
    }
}

fn send_ipv4_to_group(switch: &mut Switch, id: u32) {
    install(switch, ipv4_rule(vec![Action::Group(GroupId(id))]));
}

fn spread_over(switch: &mut Switch, ports: &[u32]) {
    let buckets = ports.iter().copied().map(port_bucket).collect();
    change_group(
        switch,
        ModCommand::Add,
        group(1, GroupKind::Select, buckets),
    )
    .unwrap();
    send_ipv4_to_group(switch, 1);
}

#[test]
fn select_groups_spread_evenly_by_seed_and_avoid_dead_ports() {
    let mut one = switch_with_seed(1);
    let mut other = switch_with_seed(2);
    spread_over(&mut one, &[2, 3, 4, 5]);
    spread_over(&mut other, &[2, 3, 4, 5]);
    // Ports in steps of four would defeat a hash that only folds bits.
    let frames: Vec<_> = (0..4000).map(|flow| tcp(1, 2, flow * 4)).collect();
    let about_a_quarter = 900..1100;

    for port in 2..=5 {
        let share = frames
            .iter()
            .filter(|frame| output_ports(&one, frame) == [port])
            .count();
        assert!(
            about_a_quarter.contains(&share),
            "port {port} got {share} of 4000"
        );
    }

    let alike = frames
        .iter()
        .filter(|frame| output_ports(&one, frame) == output_ports(&other, frame))
        .count();
    assert!(
        about_a_quarter.contains(&alike),
        "two seeds agree on {alike} of 4000"
    );

    assert!(one.update_port(PortNo(2), false, None).is_some());
    for frame in &frames {
        assert!(matches!(output_ports(&one, frame)[..], [3..=5]));
    }
}

#[test]
fn deleting_a_group_deletes_its_rules() {
    let mut switch = switch_with_seed(1);
    spread_over(&mut switch, &[2, 3]);
    let every_group = group(GroupId::ALL.0, GroupKind::All, Vec::new());
    change_group(&mut switch, ModCommand::Delete, every_group).unwrap();
    assert_eq!(switch.rule_count(), 0);
}

#[test]
fn failover_follows_watched_groups_and_chains_cannot_loop() {
    let mut switch = switch_with_seed(1);
    let failover = |id, buckets| group(id, GroupKind::FastFailover, buckets);
    let inner = failover(1, vec![port_bucket(2), port_bucket(3)]);
    let outer = failover(2, vec![group_bucket(1), port_bucket(4)]);
    change_group(&mut switch, ModCommand::Add, inner).unwrap();
    change_group(&mut switch, ModCommand::Add, outer).unwrap();
    send_ipv4_to_group(&mut switch, 2);
    for port in [2, 3, 4] {
        assert_eq!(output_ports(&switch, &tcp(1, 2, 9)), [port]);
        switch.update_port(PortNo(port), false, None);
    }

    let back_to_outer = failover(1, vec![group_bucket(2)]);
    let modified = change_group(&mut switch, ModCommand::Modify, back_to_outer);
    assert_eq!(modified, Err(ErrorCode::GROUP_LOOP));
    let deleted = change_group(&mut switch, ModCommand::Delete, failover(1, Vec::new()));
    assert_eq!(deleted, Err(ErrorCode::GROUP_CHAINED));
}

#[test]
fn groups_cannot_multiply_a_packet_without_end() {
    let mut switch = switch_with_seed(1);
    let last = group(0, GroupKind::All, vec![port_bucket(2)]);
    change_group(&mut switch, ModCommand::Add, last).unwrap();
    for id in 1..10 {
        let multiplier = group(id, GroupKind::All, vec![group_bucket(id - 1); 100]);
        change_group(&mut switch, ModCommand::Add, multiplier).unwrap();
    }
    send_ipv4_to_group(&mut switch, 9);
    let copies = output_ports(&switch, &tcp(1, 2, 9)).len();
    assert!((100..20_000).contains(&copies));
}
