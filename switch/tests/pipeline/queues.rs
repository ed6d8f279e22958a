//! `set_queue`, and what a switch says of its queues.

use testbed_openflow::*;
use testbed_switch::pipeline::{Effect, QueueUse, Switch};
use testbed_units::{QueueId, Rate, Share};

use crate::support::*;

/// Queue 5 is guaranteed 60%, and port 5 has no rate.
fn switch_with_queues() -> Switch {
    let mut switch = switch_with_seed(1);
    let mut min_shares = [Share(0.0); QueueId::COUNT];
    min_shares[5] = Share(0.6);
    switch.enable_queues(min_shares);
    switch.update_port(PortNo(5), true, None);
    switch
}

fn output(port: u32) -> Action {
    Action::output(PortNo(port))
}

/// The port and the queue of each copy of a frame.
fn queues_taken(switch: &Switch) -> Vec<(u32, u8)> {
    let departures = switch.trace(IN_PORT, &tcp(1, 2, 1000)).departures;
    departures
        .iter()
        .map(|it| (it.port().0, it.queue.0))
        .collect()
}

fn ask(switch: &mut Switch, request: Message) -> Result<Message, ErrorCode> {
    let mut effects = switch
        .handle(request, at(3))
        .map_err(|refusal| refusal.code)?;
    match effects.remove(0) {
        Effect::Reply(reply) => Ok(reply),
        other => panic!("{other:?}"),
    }
}

fn config(switch: &mut Switch, port: PortNo) -> Result<Vec<Queue>, ErrorCode> {
    match ask(switch, Message::QueueConfigRequest(port))? {
        Message::QueueConfigReply(config) => Ok(config.queues),
        other => panic!("{other:?}"),
    }
}

fn stats(switch: &mut Switch, port: PortNo, queue: u32) -> Result<MultipartReply, ErrorCode> {
    let request = MultipartRequest::QueueStats(QueueFilter { port, queue });
    match ask(switch, Message::MultipartRequest(request))? {
        Message::MultipartReply(page) => Ok(page.reply),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_queue_holds_for_later_outputs_and_a_bucket_keeps_its_own() {
    let mut switch = switch_with_queues();
    let own_queue = Bucket {
        actions: vec![output(3), Action::SetQueue(7)],
        ..Bucket::through(PortNo(3))
    };
    let group = Group {
        id: GroupId(1),
        kind: GroupKind::All,
        buckets: vec![own_queue, Bucket::through(PortNo(4))],
    };
    let command = ModCommand::Add;
    switch
        .handle(Message::GroupMod(GroupMod { command, group }), at(0))
        .unwrap();
    let actions = vec![
        output(2),
        Action::SetQueue(3),
        Action::Group(GroupId(1)),
        output(5),
    ];
    install(&mut switch, ipv4_rule(actions));
    assert_eq!(queues_taken(&switch), [(2, 0), (3, 7), (4, 3), (5, 3)]);
}

#[test]
fn the_action_set_sets_its_last_queue_before_the_output() {
    let mut switch = switch_with_queues();
    let first = vec![
        Instruction::WriteActions(vec![output(2), Action::SetQueue(1)]),
        Instruction::GotoTable(1),
    ];
    let second = vec![
        Instruction::ApplyActions(vec![output(3)]),
        Instruction::WriteActions(vec![Action::SetQueue(6)]),
    ];
    install(&mut switch, rule_in_table(0, any_ipv4(), first));
    install(&mut switch, rule_in_table(1, any_ipv4(), second));
    assert_eq!(queues_taken(&switch), [(3, 0), (2, 6)]);
}

#[test]
fn a_packet_out_takes_its_queue_through_the_tables() {
    let mut switch = switch_with_queues();
    install(&mut switch, ipv4_rule(to_port(2)));
    let mut packet = PacketOut::through(PortNo::TABLE, tcp(1, 2, 1000));
    packet.actions.insert(0, Action::SetQueue(4));
    let effects = switch.handle(Message::PacketOut(packet), at(0)).unwrap();
    assert!(matches!(
        effects[..],
        [Effect::Send(PortNo(2), QueueId(4), _)]
    ));
}

#[test]
fn a_queue_that_the_lab_lacks_is_refused() {
    let set_queue = |number| Message::FlowMod(ipv4_rule(vec![Action::SetQueue(number)]));
    for (mut switch, last) in [(switch_with_seed(1), 0), (switch_with_queues(), 7)] {
        switch.handle(set_queue(last), at(0)).unwrap();
        for number in [last + 1, 256, u32::MAX] {
            let refusal = switch.handle(set_queue(number), at(0)).unwrap_err();
            assert_eq!(refusal.code, ErrorCode::ACTION_BAD_QUEUE);
            assert!(refusal.to_string().contains("`queues`"), "{refusal}");
        }
    }
}

#[test]
fn ports_with_a_rate_list_their_queues_and_guarantees() {
    let mut switch = switch_with_queues();
    let queues = config(&mut switch, PortNo(2)).unwrap();
    assert_eq!(queues.len(), 8);
    assert_eq!(queues[4].properties, []);
    assert_eq!(queues[5].properties, [QueueProperty::MinRate(600)]);
    assert_eq!(config(&mut switch, PortNo::ANY).unwrap().len(), 4 * 8);
    assert_eq!(config(&mut switch, PortNo(5)), Ok(Vec::new()));
    assert_eq!(
        config(&mut switch, PortNo(6)),
        Err(ErrorCode::QUEUE_BAD_PORT)
    );
    assert_eq!(config(&mut switch_with_seed(1), PortNo(2)), Ok(Vec::new()));
}

#[test]
fn a_list_of_queues_fits_one_message_or_is_refused() {
    let mut switch = switch_with_seed(1);
    switch.enable_queues([Share(0.1); QueueId::COUNT]);
    let rate = Some(Rate::from_bits_per_second(1_000_000));
    for port in 6..=255 {
        switch.add_port(PortNo(port), "port".into(), [2; 6], rate);
    }
    let message = ask(&mut switch, Message::QueueConfigRequest(PortNo::ANY)).unwrap();
    let sent = Envelope { xid: 1, message };
    let mut bytes = Vec::new();
    sent.emit(&mut bytes).unwrap();
    assert_eq!(Envelope::parse(&bytes).unwrap(), sent);

    switch.add_port(PortNo(256), "port".into(), [2; 6], rate);
    assert_eq!(
        config(&mut switch, PortNo::ANY),
        Err(ErrorCode::QUEUE_BAD_PORT)
    );
}

#[test]
fn statistics_repeat_what_the_switch_was_told() {
    let mut switch = switch_with_queues();
    let mut queues = [QueueUse::default(); QueueId::COUNT];
    queues[3] = QueueUse {
        sent: Traffic {
            packets: 2,
            bytes: 3000,
        },
        drops: 1,
    };
    switch.update_queue_use(PortNo(2), queues);
    let expected = QueueStats {
        port: PortNo(2),
        queue: 3,
        bytes: 3000,
        packets: 2,
        overruns: 1,
        age: at(3).since(at(0)),
    };
    assert_eq!(
        stats(&mut switch, PortNo(2), 3),
        Ok(MultipartReply::QueueStats(vec![expected]))
    );
    assert_eq!(
        stats(&mut switch, PortNo(2), 8),
        Err(ErrorCode::QUEUE_UNKNOWN)
    );
    assert_eq!(
        stats(&mut switch, PortNo(5), 0),
        Err(ErrorCode::QUEUE_UNKNOWN)
    );
    assert_eq!(
        stats(&mut switch, PortNo(6), 0),
        Err(ErrorCode::QUEUE_BAD_PORT)
    );
}
