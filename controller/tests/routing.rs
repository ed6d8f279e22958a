use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use testbed_controller::policy::{Decision, Routing};
use testbed_controller::prediction::hadoop::LogEvent;
use testbed_controller::prediction::{Flow, Forecast, natural_demands};
use testbed_controller::{Engine, Hop, HostPort, NetworkMap, Outgoing, SwitchId};
use testbed_openflow::{Action, FlowCommand, MacAddress, Message, Packet, PortNo};
use testbed_units::{Bytes, Moment, Rate, Seed};

const START: Moment = Moment::ORIGIN;

fn hop(switch: usize, port: usize) -> Hop {
    Hop { switch: SwitchId(switch), port: PortNo(port as u32) }
}

fn host(number: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(0x0a00_0000 + number as u32)
}

fn host_at(number: usize, at: Hop) -> (Ipv4Addr, HostPort) {
    (host(number), HostPort { mac: MacAddress::from_bits(number as u64), at })
}

/// Switches 0 and 1, with four hosts each, joined through cores 2 (by port 5) and 3 (by port 6).
fn diamond() -> NetworkMap {
    let links = [0, 1].map(|edge| [3, 2].map(|core| [hop(edge, core + 3), hop(core, edge + 1)]));
    let hosts = (0..8).map(|index| host_at(index + 1, hop(index / 4, index % 4 + 1)));
    NetworkMap::new(4, links.as_flattened(), hosts.collect())
}

fn engine(routing: &str) -> Engine {
    Engine::new(diamond(), (Routing::named(routing).unwrap().build)()).unwrap()
}

fn forecast(source: usize, destination: usize, bytes: u64) -> Forecast {
    let flow = Flow { source: host(source), source_port: 50060, destination: host(destination) };
    Forecast { flow, outstanding: Bytes(bytes) }
}

fn rules_added(messages: &[Outgoing], at: usize) -> Vec<String> {
    let added = messages.iter().filter_map(|(switch, packet)| match &packet.message {
        Message::FlowMod(rule) if switch.0 == at && rule.command == FlowCommand::Add => Some(rule),
        _ => None,
    });
    let first_action = |actions: &[Action]| actions[0].to_string();
    added
        .map(|r| format!("{} {}", r.filter.matching, first_action(r.instructions[0].actions())))
        .collect()
}

fn answer_barriers(engine: &mut Engine, messages: &[Outgoing], now: Moment) -> Vec<Outgoing> {
    for (switch, packet) in messages.iter().filter(|(_, p)| p.message == Message::BarrierRequest) {
        let reply = Packet { xid: packet.xid, message: Message::BarrierReply };
        engine.on_message(*switch, reply, now).unwrap();
    }
    engine.step(now)
}

#[test]
fn default_takes_the_core_listed_first_and_ecmp_takes_both() {
    let remote = |routing| rules_added(&engine(routing).step(START), 0).split_off(5);
    let prefixes = ["ip,ipv4_dst=10.0.0.5", "ip,ipv4_dst=10.0.0.6/31", "ip,ipv4_dst=10.0.0.8"];
    assert_eq!(remote("default"), prefixes.map(|prefix| format!("{prefix} output:5")));
    assert_eq!(remote("ecmp"), prefixes.map(|prefix| format!("{prefix} group:1")));
}

#[test]
fn a_path_is_installed_from_the_far_end() {
    let mut engine = engine("predictive");
    let set_up = engine.step(START);
    assert!(!engine.is_ready());
    answer_barriers(&mut engine, &set_up, START);
    assert!(engine.is_ready());

    engine.on_forecast(forecast(1, 5, 1000), START);
    let downstream = engine.step(START);
    assert_eq!((rules_added(&downstream, 0).len(), rules_added(&downstream, 1).len()), (0, 1));
    let ingress = answer_barriers(&mut engine, &downstream, START);
    assert_eq!(rules_added(&ingress, 0).len(), 1);
    assert_eq!(engine.placements()[0].effective, None);
    let later = START + Duration::from_millis(3);
    answer_barriers(&mut engine, &ingress, later);
    assert_eq!(engine.placements()[0].effective, Some(later));
}

#[test]
fn predictive_fills_paths_in_proportion_to_their_rate() {
    let mut map = diamond();
    let mbit = |rate: u64| Some(Rate::from_bits_per_second(rate * 1_000_000));
    for (port, rate) in [(1, 100), (2, 100), (3, 100), (4, 100), (5, 300), (6, 100)] {
        map.update_port(hop(0, port), true, mbit(rate));
    }
    let mut policy = (Routing::named("predictive").unwrap().build)();
    (1..=4).for_each(|source| policy.observe(forecast(source, source + 4, 1000), START));
    let mut by_port = BTreeMap::new();
    for decision in policy.decide(&map, START) {
        let Decision::Place(_, path) = decision else { panic!("{decision:?}") };
        *by_port.entry(path[0].port.0).or_insert(0) += 1;
    }
    assert_eq!(by_port, BTreeMap::from([(5, 3), (6, 1)]));
}

#[test]
fn predictive_keeps_each_receivers_flows_together() {
    let mut map = diamond();
    for at in [0, 1].into_iter().flat_map(|edge| (1..=4).map(move |port| hop(edge, port))) {
        map.update_port(at, true, Some(Rate::from_bits_per_second(100_000_000)));
    }
    let mut policy = (Routing::named("predictive").unwrap().build)();
    // In this order, taking the emptier path each time would split both receivers.
    let order = [(1, 5), (2, 6), (3, 6), (4, 5), (2, 5), (1, 6), (4, 6), (3, 5)];
    for (turn, (source, destination)) in (0..).zip(order) {
        policy.observe(forecast(source, destination, 1000), START + Duration::from_millis(turn));
    }
    let mut ways = std::collections::BTreeSet::new();
    for decision in policy.decide(&map, START) {
        let Decision::Place(flow, path) = decision else { panic!("{decision:?}") };
        ways.insert((path[0].port.0, flow.destination));
    }
    assert!(ways.len() == 2 && ways.first().unwrap().0 != ways.last().unwrap().0, "{ways:?}");
}

#[test]
fn forecasts_end_expire_or_are_nonsense() {
    let (map, mut policy) = (diamond(), (Routing::named("predictive").unwrap().build)());
    for (source, destination) in [(1, 5), (2, 6), (1, 99)] {
        policy.observe(forecast(source, destination, 1000), START);
    }
    assert_eq!(
        policy.decide(&map, START).iter().filter(|d| matches!(d, Decision::Place(..))).count(),
        2
    );
    policy.observe(forecast(1, 5, 0), START);
    assert_eq!(policy.decide(&map, START), [Decision::Release(forecast(1, 5, 0).flow)]);
    let much_later = START + Duration::from_secs(60);
    assert_eq!(policy.decide(&map, much_later), [Decision::Release(forecast(2, 6, 0).flow)]);
}

#[test]
fn a_dead_link_leaves_the_shortest_paths() {
    let mut map = diamond();
    assert!(map.update_port(hop(2, 2), false, None));
    assert_eq!(map.shortest_steps(SwitchId(0), SwitchId(1)), [(PortNo(6), SwitchId(3))]);
    assert!(map.update_port(hop(3, 1), false, None));
    assert_eq!(map.cheapest_path(host(1), host(5), |_| 0.0), None);
}

#[test]
fn two_to_the_sixty_paths_are_no_obstacle() {
    let links: Vec<_> =
        (0..60).flat_map(|at| [1, 2].map(|port| [hop(at, port), hop(at + 1, port + 2)])).collect();
    let map = NetworkMap::new(61, &links, [host_at(1, hop(0, 9)), host_at(2, hop(60, 9))].into());
    let path = map.cheapest_path(host(1), host(2), |hop| f64::from(3 - hop.port.0)).unwrap();
    assert!(path[..60].iter().all(|hop| hop.port == PortNo(2)));
}

#[test]
fn natural_demand_matches_the_worked_example_of_hedera() {
    let flows = [(0, 1), (0, 2), (0, 3), (1, 0), (1, 0), (1, 2), (2, 0), (2, 3), (3, 1), (3, 1)];
    let demands = natural_demands(&flows, |_| Rate::from_bits_per_second(3_000_000));
    let thirds: Vec<_> = demands.iter().map(|rate| rate.bits_per_second() as f64 / 1e6).collect();
    assert_eq!(thirds, [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 2.0, 1.0, 1.0]);
}

#[test]
fn natural_demand_never_overfills_a_host() {
    let mut rng = Seed(5).rng();
    let rate = |host: usize| Rate::from_bits_per_second(1_000_000 * (host as u64 % 3 + 1));
    for _ in 0..300 {
        let flows: Vec<_> = (0..rng.below(40)).map(|_| (rng.below(8), rng.below(8))).collect();
        let mut used = [[0; 8]; 2];
        for (&(from, to), demand) in flows.iter().zip(natural_demands(&flows, rate)) {
            assert!(demand.bits_per_second() > 0);
            used[0][from] += demand.bits_per_second();
            used[1][to] += demand.bits_per_second();
        }
        assert!((0..16).all(|at| used[at / 8][at % 8] <= rate(at % 8).bits_per_second() + 40));
    }
}

#[test]
fn the_agent_reads_only_the_log_lines_that_matter() {
    let done = "2026-01-01T00:00:00Z INFO TaskTracker: Task attempt_1_m_000003_0 is done.\n";
    assert_eq!(LogEvent::parse(done), Some(LogEvent::MapDone { attempt: "attempt_1_m_000003_0" }));
    assert_eq!(LogEvent::parse(&done.replace("_m_", "_r_")), None);
    let served = "INFO TaskTracker.clienttrace: src: 10.0.0.1:50060, dest: 10.0.0.5:4000, \
                  bytes: 700, op: MAPRED_SHUFFLE, cliID: attempt_1_m_000003_0, duration: 5\n";
    assert_eq!(LogEvent::parse(served), Some(LogEvent::Served { to: host(5), bytes: Bytes(700) }));
    assert_eq!(LogEvent::parse(&served.replace("700", "many")), None);
}
