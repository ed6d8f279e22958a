//! The messages that the engine sends to switches.

mod diamond;

use std::time::Duration;

use etherparse::PacketBuilder;
use testbed_controller::policy::Routing;
use testbed_controller::{Engine, NetworkMap, Outgoing};
use testbed_openflow::{
    Action, Envelope, Field, FlowCommand, Match, Message, NO_BUFFER, PacketIn, PacketInReason,
    PortNo,
};
use testbed_units::{Moment, Seed, SwitchId};

use diamond::*;

fn engine_on(map: NetworkMap, routing: &str) -> Engine {
    let routing = Routing::named(routing).unwrap();
    Engine::new(map, routing, (routing.build)(SETTING), SETTING.speed).unwrap()
}

/// The rules that `messages` add to one switch, each as its match and its first action.
fn rules_added(messages: &[Outgoing], switch: usize) -> Vec<String> {
    let mut rules = Vec::new();
    for (receiver, packet) in messages {
        if let Message::FlowMod(rule) = &packet.message
            && rule.command == FlowCommand::Add
            && receiver.0 == switch
        {
            let action = &rule.instructions[0].actions()[0];
            rules.push(format!("{} {action}", rule.filter.matching));
        }
    }
    rules
}

/// Confirms every barrier among `messages`, and returns what the engine sends next.
fn answer_barriers(engine: &mut Engine, messages: &[Outgoing], now: Moment) -> Vec<Outgoing> {
    for (switch, packet) in messages {
        if packet.message == Message::BarrierRequest {
            let reply = Envelope {
                xid: packet.xid,
                message: Message::BarrierReply,
            };
            engine.on_message(*switch, reply, now).unwrap();
        }
    }
    engine.step(now)
}

/// Hands the engine a frame that came in at port 1 of switch 0, and returns what it sends next.
fn packet_in(engine: &mut Engine, frame: Vec<u8>) -> Vec<Outgoing> {
    let message = Message::PacketIn(PacketIn {
        buffer: NO_BUFFER,
        total_len: 0,
        reason: PacketInReason::Action,
        table: 0,
        cookie: 0,
        context: Match::any().with(Field::InPort, 1u32),
        frame,
    });
    let packet = Envelope { xid: 0, message };
    engine.on_message(SwitchId(0), packet, START).unwrap();
    engine.step(START)
}

/// The frame with which host 1 connects from its port 4000 to port 80 of host 5.
fn syn_frame() -> Vec<u8> {
    let builder = PacketBuilder::ethernet2([2; 6], [4; 6])
        .ipv4(host(1).octets(), host(5).octets(), 64)
        .tcp(4000, 80, 1, 1000)
        .syn();
    let mut frame = Vec::new();
    builder.write(&mut frame, &[]).unwrap();
    frame
}

#[test]
fn default_takes_the_core_listed_first_and_ecmp_takes_both() {
    let rules_for_far_hosts = |routing| {
        let set_up = engine_on(diamond(), routing).step(START);
        // The first five rules are for ARP and for the switch's own four hosts.
        rules_added(&set_up, 0).split_off(5)
    };
    let prefixes = [
        "ip,ipv4_dst=10.0.0.5",
        "ip,ipv4_dst=10.0.0.6/31",
        "ip,ipv4_dst=10.0.0.8",
    ];
    assert_eq!(
        rules_for_far_hosts("default"),
        prefixes.map(|prefix| format!("{prefix} output:5"))
    );
    assert_eq!(
        rules_for_far_hosts("ecmp"),
        prefixes.map(|prefix| format!("{prefix} group:1"))
    );
}

#[test]
fn a_path_is_installed_from_the_far_end_where_there_is_a_choice() {
    // Four switches stand in a row, with two links from each to the next but for the last step.
    let links = [
        [hop(0, 1), hop(1, 3)],
        [hop(0, 2), hop(1, 4)],
        [hop(1, 1), hop(2, 3)],
        [hop(1, 2), hop(2, 4)],
        [hop(2, 1), hop(3, 3)],
    ];
    let map = NetworkMap::new(4, &links, hosts_at(&[hop(0, 9), hop(3, 9)]));
    let mut engine = engine_on(map, "predictive");
    let set_up = engine.step(START);
    assert!(!engine.is_ready());
    answer_barriers(&mut engine, &set_up, START);
    assert!(engine.is_ready());

    engine.start_history();
    engine.on_announcement(expected(1, 2, 1000), START);
    // Neither of these is between two hosts of the lab, so both are dropped.
    engine.on_announcement(expected(1, 99, 1000), START);
    engine.on_announcement(expected(2, 2, 1000), START);

    let rules_per_switch =
        |messages: &[Outgoing]| [0, 1, 2, 3].map(|switch| rules_added(messages, switch).len());
    let downstream = engine.step(START);
    assert_eq!(rules_per_switch(&downstream), [0, 1, 0, 0]);
    let ingress = answer_barriers(&mut engine, &downstream, START);
    assert_eq!(rules_per_switch(&ingress), [1, 0, 0, 0]);
    assert_eq!(engine.history().unwrap().placements[0].effective, None);

    let later = START + Duration::from_millis(3);
    answer_barriers(&mut engine, &ingress, later);
    let placements = &engine.history().unwrap().placements;
    assert_eq!(placements.len(), 1);
    assert_eq!(placements[0].effective, Some(later));
}

#[test]
fn a_caught_packet_goes_on_and_damaged_ones_do_no_harm() {
    let mut engine = engine_on(diamond(), "least-loaded");
    engine.step(START);
    let frame = syn_frame();

    let messages = packet_in(&mut engine, frame.clone());
    let rules = rules_added(&messages, 0);
    assert!(
        rules[0].ends_with("tcp_src=4000,tcp_dst=80 output:5"),
        "{rules:?}"
    );
    let (_, last) = messages.last().unwrap();
    let Message::PacketOut(passed_on) = &last.message else {
        panic!("{last:?}");
    };
    assert_eq!(passed_on.frame, frame);
    assert_eq!(passed_on.actions, [Action::output(PortNo(5))]);

    let mut rng = Seed(8).rng();
    for _ in 0..3000 {
        let bytes_cut_off = rng.below(4) * rng.below(14);
        let mut damaged = frame[..frame.len() - bytes_cut_off].to_vec();
        let index = rng.below(damaged.len());
        damaged[index] = rng.below(256) as u8;
        for (switch, _) in packet_in(&mut engine, damaged) {
            assert_eq!(switch, SwitchId(0));
        }
    }
}
