//! What each policy decides, mostly on two cores whose links hold one host's traffic each.

mod diamond;

use std::collections::BTreeMap;
use std::time::Duration;

use testbed_controller::policy::{Decision, PolicyEvent, ROUTINGS, Routing};
use testbed_controller::{Hop, NetworkMap, Policy};
use testbed_openflow::Traffic;
use testbed_units::{Announcement, Bytes, Flow, Moment, Rate, Rng, Seed};

use diamond::*;

const LINK_MEGABITS: u64 = 100;
/// This is half of a link's rate.
const BUSY_BYTES_PER_MILLISECOND: u64 = 6250;
const PACKET_BYTES: u64 = 1500;

/// A policy, with the test in the place of the engine.
struct Trial {
    map: NetworkMap,
    policy: Box<dyn Policy>,
    now: Moment,
    /// The port by which each placed flow leaves its first switch.
    ports: BTreeMap<Flow, u32>,
}

impl Trial {
    /// A trial on the diamond, where all links have the same rate.
    fn new(routing: &str) -> Self {
        let mut trial = Self::on(diamond(), routing);
        trial.limit_switches(&[0, 1, 2, 3]);
        trial
    }

    fn on(map: NetworkMap, routing: &str) -> Self {
        let routing = Routing::named(routing).unwrap();
        Self {
            map,
            policy: (routing.build)(SETTING),
            now: START,
            ports: BTreeMap::new(),
        }
    }

    /// Gives all ports of these switches the usual rate.
    fn limit_switches(&mut self, switches: &[usize]) {
        for &switch in switches {
            for port in 1..=6 {
                self.set_megabits(hop(switch, port), LINK_MEGABITS);
            }
        }
    }

    fn set_megabits(&mut self, hop: Hop, megabits: u64) {
        let rate = Rate::from_bits_per_second(megabits * 1_000_000);
        self.map.set_rate(hop, Some(rate));
    }

    /// Consults the policy, follows its decisions, and returns their number.
    fn tell(&mut self, event: PolicyEvent) -> usize {
        let decisions = self.policy.decide(event, &self.map, self.now);
        for decision in &decisions {
            match decision {
                Decision::Place { flow, path, .. } => {
                    self.ports.insert(*flow, path[0].port.0);
                }
                Decision::Release(flow) => {
                    self.ports.remove(flow);
                }
                Decision::GiveUp(why) => panic!("{why}"),
            }
        }
        decisions.len()
    }

    fn announce(&mut self, announcement: Announcement) -> usize {
        self.tell(PolicyEvent::Announcement(announcement))
    }

    /// Shows the policy the first packet of a flow between two hosts.
    fn start(&mut self, source: usize, destination: usize) -> Flow {
        let flow = Flow::tcp((host(source), 4000), (host(destination), 80));
        self.tell(PolicyEvent::FirstPacket { flow, opens: false });
        flow
    }

    /// Lets time pass, and then reads the counters, which show that each of `busy` has been sending
    /// since the start. Returns the number of decisions.
    fn count_after(&mut self, milliseconds: u64, busy: &[Flow]) -> usize {
        self.now = self.now + Duration::from_millis(milliseconds);
        let bytes = self.now.since(START).as_millis() as u64 * BUSY_BYTES_PER_MILLISECOND;
        let packets = bytes / PACKET_BYTES;
        let mut decisions = 0;
        for &flow in busy {
            decisions += self.tell(PolicyEvent::Counted(flow, Traffic { packets, bytes }));
        }
        decisions + self.tell(PolicyEvent::Tick)
    }

    fn ports_of(&self, flows: &[Flow]) -> Vec<u32> {
        flows.iter().map(|flow| self.ports[flow]).collect()
    }
}

#[test]
fn flowcomb_moves_only_a_flow_that_would_congest_and_can_fit() {
    let mut trial = Trial::new("flowcomb");
    assert_eq!(trial.announce(expected(1, 5, 1000)), 0);
    assert_eq!(trial.announce(expected(2, 6, 1000)), 1);
    assert_eq!(trial.announce(expected(3, 7, 1000)), 0);
    assert_eq!(trial.ports, BTreeMap::from([(service(2, 6), 6)]));
}

#[test]
fn hedera_fits_large_flows_when_it_has_counted_them() {
    let mut trial = Trial::new("hedera");
    let large = [trial.start(1, 5), trial.start(2, 6)];
    let small = trial.start(3, 7);
    let hashed_port = trial.ports[&small];

    trial.count_after(5000, &large);
    assert_eq!(trial.ports_of(&large), [5, 6]);
    assert_eq!(trial.ports[&small], hashed_port);
    assert_eq!(trial.count_after(5000, &large), 0);
}

#[test]
fn least_loaded_counts_only_flows_that_still_send() {
    let mut trial = Trial::new("least-loaded");
    let first = trial.start(1, 5);
    let second = trial.start(2, 6);
    trial.tell(PolicyEvent::Counted(second, Traffic::default()));
    let third = trial.start(3, 7);
    assert_eq!(trial.ports_of(&[first, second, third]), [5, 6, 6]);
}

#[test]
fn predictive_fills_paths_in_proportion_to_their_rate() {
    let mut trial = Trial::new("predictive");
    trial.set_megabits(hop(0, 5), 3 * LINK_MEGABITS);
    trial.set_megabits(hop(2, 2), 3 * LINK_MEGABITS);
    for source in 1..=4 {
        trial.announce(expected(source, source + 4, 1000));
    }
    assert_eq!(trial.ports.values().filter(|&&port| port == 5).count(), 3);
}

#[test]
fn predictive_turns_an_announced_flow_aside_as_it_starts_and_forgets_it_at_its_end() {
    let mut trial = Trial::new("predictive");
    trial.announce(expected(1, 5, 1000));
    trial.start(2, 6);
    assert!(trial.ports.values().all(|&port| port == 5));

    let request = Flow::tcp((host(5), 4000), (host(1), SHUFFLE_PORT));
    trial.tell(PolicyEvent::FirstPacket {
        flow: request,
        opens: true,
    });
    assert_eq!(trial.ports[&service(1, 5)], 6);

    trial.announce(Announcement::Ended(request.reversed()));
    let next = trial.start(3, 7);
    assert_eq!(trial.ports[&next], 6);
}

#[test]
fn predictive_moves_one_of_two_long_flows_to_a_path_that_has_emptied() {
    let mut trial = Trial::new("predictive");
    let first = trial.start(1, 5);
    let second = trial.start(2, 6);
    let third = trial.start(3, 7);
    assert_eq!(trial.count_after(200, &[first, second, third]), 0);

    trial.announce(Announcement::Ended(second));
    assert_eq!(trial.count_after(200, &[first, third]), 1);
    assert_eq!(trial.count_after(200, &[first, third]), 0);
    assert_ne!(trial.ports[&first], trial.ports[&third]);
}

/// Two pods of a fat-tree. Edge switches 0 and 1 reach edge switches 6 and 7 through 2 and 4 (by
/// port 5), or through 3 and 5 (by port 6). Each edge switch has two hosts.
fn two_pods() -> NetworkMap {
    let mut links = Vec::new();
    for (uplink, near, far) in [(5, 2, 4), (6, 3, 5)] {
        for edge in 0..2 {
            links.push([hop(edge, uplink), hop(near, 1 + edge)]);
            links.push([hop(near, 3 + edge), hop(far, 3 + edge)]);
            links.push([hop(far, 1 + edge), hop(6 + edge, uplink)]);
        }
    }
    let mut host_ports = Vec::new();
    for edge in [0, 1, 6, 7] {
        host_ports.push(hop(edge, 1));
        host_ports.push(hop(edge, 2));
    }
    NetworkMap::new(8, &links, hosts_at(&host_ports))
}

#[test]
fn predictive_swaps_two_long_flows_that_each_hold_the_path_that_the_other_needs() {
    let mut trial = Trial::on(two_pods(), "predictive");
    trial.limit_switches(&[0, 1, 2, 3, 4, 5, 6, 7]);

    // While each edge has a slow uplink, both of its flows take the other.
    trial.set_megabits(hop(0, 6), 1);
    trial.set_megabits(hop(1, 5), 1);
    let flows = [
        trial.start(1, 5),
        trial.start(2, 6),
        trial.start(3, 7),
        trial.start(4, 8),
    ];
    assert_eq!(trial.ports_of(&flows), [5, 5, 6, 6]);

    trial.set_megabits(hop(0, 6), LINK_MEGABITS);
    trial.set_megabits(hop(1, 5), LINK_MEGABITS);
    let mut moves = 0;
    for _ in 0..5 {
        moves += trial.count_after(200, &flows);
    }
    assert_eq!(moves, 2);
    let ports = trial.ports_of(&flows);
    assert_ne!(ports[0], ports[1], "{ports:?}");
    assert_ne!(ports[2], ports[3], "{ports:?}");
}

#[test]
fn predictive_takes_a_longer_path_only_when_the_shortest_is_full() {
    // Port 5 joins the two switches directly. Port 6 leads round by one more switch, or by two.
    let by_one = vec![[hop(0, 6), hop(2, 1)], [hop(2, 2), hop(1, 6)]];
    let by_two = vec![
        [hop(0, 6), hop(2, 1)],
        [hop(2, 2), hop(3, 1)],
        [hop(3, 2), hop(1, 6)],
    ];
    for mut links in [by_one, by_two] {
        links.push([hop(0, 5), hop(1, 5)]);
        let map = NetworkMap::new(4, &links, diamond().hosts().clone());
        let mut trial = Trial::on(map, "predictive");
        trial.limit_switches(&[0, 1]);
        let flows = [trial.start(1, 5), trial.start(2, 6)];
        assert_eq!(trial.ports_of(&flows), [5, 6]);
    }
}

#[test]
fn announcements_end_or_expire() {
    for routing in ["predictive", "flowcomb"] {
        let mut trial = Trial::new(routing);
        trial.announce(expected(1, 5, 1000));
        trial.announce(expected(2, 6, 1000));
        trial.announce(expected(1, 5, 0));
        trial.count_after(9000, &[]);
        assert_eq!(Vec::from_iter(trial.ports.keys()), [&service(2, 6)]);
        trial.count_after(2000, &[]);
        assert!(trial.ports.is_empty());
    }
}

/// Lets a random time pass, and tells the policy of a random event. There are few flows to draw
/// from, so that events meet on the same one.
fn tell_nonsense(trial: &mut Trial, rng: &mut Rng) {
    let source = (host(1 + rng.below(4)), rng.below(2) as u16);
    let destination = (host(5 + rng.below(4)), rng.below(2) as u16);
    let connection = Flow::tcp(source, destination);
    let flow = *rng.pick(&[
        connection,
        connection.reversed(),
        connection.with_any_destination_port(),
    ]);
    let bytes = *rng.pick(&[0, 1, 5000, u64::MAX]);
    trial.now = trial.now + Duration::from_millis(rng.below(3) as u64 * 40);
    let events = [
        PolicyEvent::Announcement(Announcement::Expected {
            flow,
            total: Bytes(0),
            outstanding: Bytes(bytes),
        }),
        PolicyEvent::Announcement(Announcement::Started(flow)),
        PolicyEvent::Announcement(Announcement::Ended(flow)),
        PolicyEvent::FirstPacket {
            flow: connection,
            opens: bytes > 1,
        },
        PolicyEvent::Counted(flow, Traffic { packets: 1, bytes }),
        PolicyEvent::Unplaced(flow),
        PolicyEvent::Tick,
    ];
    trial.tell(*rng.pick(&events));
}

#[test]
fn nonsense_in_any_order_leaves_every_policy_on_real_paths() {
    for routing in ROUTINGS {
        let mut trial = Trial::new(routing.name);
        let mut rng = Seed(6).rng();
        for _ in 0..20_000 {
            tell_nonsense(&mut trial, &mut rng);
        }
        assert!(trial.ports.values().all(|port| [5, 6].contains(port)));
        let has_placed_flows = !trial.ports.is_empty();
        assert_eq!(has_placed_flows, routing.places_flows(), "{}", routing.name);
    }
}
