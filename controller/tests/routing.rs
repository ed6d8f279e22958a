//! The engine's messages, the map, and what agents work out.

mod diamond;

use std::time::Duration;

use etherparse::PacketBuilder;
use testbed_controller::policy::Routing;
use testbed_controller::policy::demand::natural_demands;
use testbed_controller::{Engine, NetworkMap, Outgoing};
use testbed_openflow::{
    Action, Field, FlowCommand, Match, Message, NO_BUFFER, Packet, PacketIn, PacketInReason, PortNo,
};
use testbed_units::{Moment, Rate, Seed, SwitchId};

use diamond::*;

fn engine(routing: &str) -> Engine {
    engine_on(diamond(), routing)
}

fn engine_on(map: NetworkMap, routing: &str) -> Engine {
    let routing = Routing::named(routing).unwrap();
    Engine::new(map, routing, (routing.build)(SETTING), SETTING.speed).unwrap()
}

fn rules_added(messages: &[Outgoing], at: usize) -> Vec<String> {
    let added = messages
        .iter()
        .filter_map(|(switch, packet)| match &packet.message {
            Message::FlowMod(rule) if switch.0 == at && rule.command == FlowCommand::Add => {
                Some(rule)
            }
            _ => None,
        });
    let first_action = |actions: &[Action]| actions[0].to_string();
    added
        .map(|r| {
            format!(
                "{} {}",
                r.filter.matching,
                first_action(r.instructions[0].actions())
            )
        })
        .collect()
}

fn answer_barriers(engine: &mut Engine, messages: &[Outgoing], now: Moment) -> Vec<Outgoing> {
    for (switch, packet) in messages
        .iter()
        .filter(|(_, p)| p.message == Message::BarrierRequest)
    {
        let reply = Packet {
            xid: packet.xid,
            message: Message::BarrierReply,
        };
        engine.on_message(*switch, reply, now).unwrap();
    }
    engine.step(now)
}

#[test]
fn default_takes_the_core_listed_first_and_ecmp_takes_both() {
    let remote = |routing| rules_added(&engine(routing).step(START), 0).split_off(5);
    let prefixes = [
        "ip,ipv4_dst=10.0.0.5",
        "ip,ipv4_dst=10.0.0.6/31",
        "ip,ipv4_dst=10.0.0.8",
    ];
    assert_eq!(
        remote("default"),
        prefixes.map(|prefix| format!("{prefix} output:5"))
    );
    assert_eq!(
        remote("ecmp"),
        prefixes.map(|prefix| format!("{prefix} group:1"))
    );
}

#[test]
fn a_path_is_installed_from_the_far_end_where_there_is_a_choice() {
    // Four switches in a row, with two links from each to the next but for the last step.
    let ports = [(0, 1), (0, 2), (1, 1), (1, 2), (2, 1)];
    let links = ports.map(|(at, port)| [hop(at, port), hop(at + 1, port + 2)]);
    let map = NetworkMap::new(
        4,
        &links,
        [host_at(1, hop(0, 9)), host_at(2, hop(3, 9))].into(),
    );
    let mut engine = engine_on(map, "predictive");
    let set_up = engine.step(START);
    assert!(!engine.is_ready());
    answer_barriers(&mut engine, &set_up, START);
    assert!(engine.is_ready());

    engine.start_history();
    [
        expected(1, 2, 1000),
        expected(1, 99, 1000),
        expected(2, 2, 1000),
    ]
    .into_iter()
    .for_each(|announcement| engine.on_announcement(announcement, START));
    let counts = |messages: &[Outgoing]| [0, 1, 2, 3].map(|at| rules_added(messages, at).len());
    let downstream = engine.step(START);
    assert_eq!(counts(&downstream), [0, 1, 0, 0]);
    let ingress = answer_barriers(&mut engine, &downstream, START);
    assert_eq!(counts(&ingress), [1, 0, 0, 0]);
    assert_eq!(engine.history().unwrap().placements[0].effective, None);
    let later = START + Duration::from_millis(3);
    answer_barriers(&mut engine, &ingress, later);
    assert_eq!(
        engine
            .history()
            .unwrap()
            .placements
            .iter()
            .map(|it| it.effective)
            .collect::<Vec<_>>(),
        [Some(later)]
    );
}

#[test]
fn a_caught_packet_goes_on_and_damaged_ones_do_no_harm() {
    let mut engine = engine("least-loaded");
    engine.step(START);
    let mut frame = Vec::new();
    let headers =
        PacketBuilder::ethernet2([2; 6], [4; 6]).ipv4(host(1).octets(), host(5).octets(), 64);
    headers
        .tcp(4000, 80, 1, 1000)
        .syn()
        .write(&mut frame, &[])
        .unwrap();
    let mut catch = |frame: Vec<u8>| {
        let context = Match::any().with(Field::InPort, 1u32);
        let packet = PacketIn {
            buffer: NO_BUFFER,
            total_len: 0,
            reason: PacketInReason::Action,
            table: 0,
            cookie: 0,
            context,
            frame,
        };
        engine
            .on_message(
                SwitchId(0),
                Packet {
                    xid: 0,
                    message: Message::PacketIn(packet),
                },
                START,
            )
            .unwrap();
        engine.step(START)
    };
    let messages = catch(frame.clone());
    assert!(
        rules_added(&messages, 0)[0].ends_with("tcp_src=4000,tcp_dst=80 output:5"),
        "{:?}",
        rules_added(&messages, 0)
    );
    assert!(
        matches!(&messages.last().unwrap().1.message, Message::PacketOut(out) if out.frame == frame && out.actions == [Action::output(PortNo(5))])
    );
    let mut rng = Seed(8).rng();
    for _ in 0..3000 {
        let mut damaged = frame[..frame.len() - rng.below(4) * rng.below(14)].to_vec();
        let at = rng.below(damaged.len());
        damaged[at] = rng.below(256) as u8;
        assert!(catch(damaged).iter().all(|(switch, _)| switch.0 == 0));
    }
}

#[test]
fn a_dead_link_leaves_the_shortest_paths() {
    let mut map = diamond();
    assert!(map.set_up(hop(2, 2), false));
    assert_eq!(
        map.shortest_steps(SwitchId(0), SwitchId(1)),
        [(PortNo(6), SwitchId(3))]
    );
    assert!(map.set_up(hop(3, 1), false));
    assert_eq!(map.cheapest_path(host(1), host(5), |_| 0.0), None);
}

#[test]
fn two_to_the_sixty_paths_are_no_obstacle() {
    let links: Vec<_> = (0..60)
        .flat_map(|at| [1, 2].map(|port| [hop(at, port), hop(at + 1, port + 2)]))
        .collect();
    let map = NetworkMap::new(
        61,
        &links,
        [host_at(1, hop(0, 9)), host_at(2, hop(60, 9))].into(),
    );
    let path = map
        .cheapest_path(host(1), host(2), |hop| f64::from(3 - hop.port.0))
        .unwrap();
    assert!(path[..60].iter().all(|hop| hop.port == PortNo(2)));
}

#[test]
fn natural_demand_matches_the_worked_example_of_hedera() {
    let flows = [
        (0, 1),
        (0, 2),
        (0, 3),
        (1, 0),
        (1, 0),
        (1, 2),
        (2, 0),
        (2, 3),
        (3, 1),
        (3, 1),
    ];
    let demands = natural_demands(&flows, |_| Rate::from_bits_per_second(3_000_000));
    let thirds: Vec<_> = demands
        .iter()
        .map(|rate| rate.bits_per_second() as f64 / 1e6)
        .collect();
    assert_eq!(thirds, [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 2.0, 1.0, 1.0]);
}

#[test]
fn natural_demand_never_overfills_a_host() {
    let mut rng = Seed(5).rng();
    let rate = |host: usize| Rate::from_bits_per_second(1_000_000 * (host as u64 % 3 + 1));
    for _ in 0..300 {
        let flows: Vec<_> = (0..rng.below(40))
            .map(|_| (rng.below(8), rng.below(8)))
            .collect();
        let mut used = [[0; 8]; 2];
        for (&(from, to), demand) in flows.iter().zip(natural_demands(&flows, rate)) {
            assert!(demand.bits_per_second() > 0);
            used[0][from] += demand.bits_per_second();
            used[1][to] += demand.bits_per_second();
        }
        assert!((0..16).all(|at| used[at / 8][at % 8] <= rate(at % 8).bits_per_second() + 40));
    }
}
