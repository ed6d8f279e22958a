//! What each policy decides, on two cores whose links hold one host's traffic each.

mod diamond;

use std::collections::BTreeMap;
use std::time::Duration;

use testbed_controller::policy::{Decision, PolicyEvent, ROUTINGS, Routing};
use testbed_controller::{NetworkMap, Policy};
use testbed_openflow::Traffic;
use testbed_units::{Announcement, Bytes, Flow, Moment, Rate, Seed};

use diamond::*;

struct Trial {
    map: NetworkMap,
    policy: Box<dyn Policy>,
    now: Moment,
    /// The port by which each placed flow leaves its first switch.
    ports: BTreeMap<Flow, u32>,
}

impl Trial {
    fn new(routing: &str) -> Self {
        let policy = (Routing::named(routing).unwrap().build)(SETTING);
        let mut trial = Self {
            map: diamond(),
            policy,
            now: START,
            ports: BTreeMap::new(),
        };
        let edges = (1..=6).flat_map(|port| [(0, port), (1, port)]);
        edges
            .chain([(2, 1), (2, 2), (3, 1), (3, 2)])
            .for_each(|(switch, port)| trial.set_rate(switch, port, 100));
        trial
    }

    fn set_rate(&mut self, switch: usize, port: usize, megabits: u64) {
        self.map.set_rate(
            hop(switch, port),
            Some(Rate::from_bits_per_second(megabits * 1_000_000)),
        );
    }

    /// Returns the number of decisions.
    fn tell(&mut self, event: PolicyEvent) -> usize {
        let decisions = self.policy.decide(event, &self.map, self.now);
        for decision in &decisions {
            match decision {
                Decision::Place { flow, path, .. } => self.ports.insert(*flow, path[0].port.0),
                Decision::GiveUp(why) => panic!("{why}"),
                Decision::Release(flow) => self.ports.remove(flow),
            };
        }
        decisions.len()
    }

    fn start(&mut self, source: usize, destination: usize) -> Flow {
        let flow = Flow::tcp((host(source), 4000), (host(destination), 80));
        self.tell(PolicyEvent::FirstPacket { flow, opens: false });
        flow
    }

    /// After `milliseconds`, each of `busy` has sent at half a link's rate since the start.
    fn count(&mut self, milliseconds: u64, busy: &[Flow]) -> usize {
        self.now = self.now + Duration::from_millis(milliseconds);
        let bytes = self.now.since(START).as_millis() as u64 * 6250;
        let events = busy.iter().map(|&flow| {
            PolicyEvent::Counted(
                flow,
                Traffic {
                    packets: bytes / 1500,
                    bytes,
                },
            )
        });
        events
            .chain([PolicyEvent::Tick])
            .map(|event| self.tell(event))
            .sum()
    }
}

#[test]
fn flowcomb_moves_only_a_flow_that_would_congest_and_can_fit() {
    let mut trial = Trial::new("flowcomb");
    let decisions = [(1, 5), (2, 6), (3, 7)]
        .map(|(from, to)| trial.tell(PolicyEvent::Announcement(expected(from, to, 1000))));
    assert_eq!(
        (decisions, &trial.ports),
        ([0, 1, 0], &[(service(2, 6), 6)].into())
    );
}

#[test]
fn hedera_fits_large_flows_when_it_has_counted_them() {
    let mut trial = Trial::new("hedera");
    let flows = [(1, 5), (2, 6), (3, 7)].map(|(from, to)| trial.start(from, to));
    let hashed = trial.ports[&flows[2]];
    trial.count(5000, &flows[..2]);
    assert_eq!(flows.map(|flow| trial.ports[&flow]), [5, 6, hashed]);
    assert_eq!(trial.count(5000, &flows[..2]), 0);
}

#[test]
fn least_loaded_counts_only_flows_that_still_send() {
    let mut trial = Trial::new("least-loaded");
    let [first, second] = [(1, 5), (2, 6)].map(|(from, to)| trial.start(from, to));
    trial.tell(PolicyEvent::Counted(second, Traffic::default()));
    let third = trial.start(3, 7);
    assert_eq!(
        [first, second, third].map(|flow| trial.ports[&flow]),
        [5, 6, 6]
    );
}

#[test]
fn predictive_fills_paths_in_proportion_to_their_rate() {
    let mut trial = Trial::new("predictive");
    [(0, 5), (2, 2)]
        .into_iter()
        .for_each(|(switch, port)| trial.set_rate(switch, port, 300));
    for source in 1..=4 {
        trial.tell(PolicyEvent::Announcement(expected(
            source,
            source + 4,
            1000,
        )));
    }
    assert_eq!(trial.ports.values().filter(|&&port| port == 5).count(), 3);
}

#[test]
fn predictive_turns_an_announced_flow_aside_as_it_starts_and_forgets_it_at_its_end() {
    let mut trial = Trial::new("predictive");
    trial.tell(PolicyEvent::Announcement(expected(1, 5, 1000)));
    trial.start(2, 6);
    assert!(trial.ports.values().all(|&port| port == 5));
    let request = Flow::tcp((host(5), 4000), (host(1), 50060));
    trial.tell(PolicyEvent::FirstPacket {
        flow: request,
        opens: true,
    });
    assert_eq!(trial.ports[&service(1, 5)], 6);
    trial.tell(PolicyEvent::Announcement(Announcement::Ended(
        request.reversed(),
    )));
    let next = trial.start(3, 7);
    assert_eq!(trial.ports[&next], 6);
}

#[test]
fn predictive_moves_one_of_two_long_flows_to_a_path_that_has_emptied() {
    let mut trial = Trial::new("predictive");
    let [first, second, third] = [(1, 5), (2, 6), (3, 7)].map(|(from, to)| trial.start(from, to));
    assert_eq!(trial.count(200, &[first, second, third]), 0);
    trial.tell(PolicyEvent::Announcement(Announcement::Ended(second)));
    assert_eq!(
        [200, 200].map(|time| trial.count(time, &[first, third])),
        [1, 0]
    );
    assert_ne!(trial.ports[&first], trial.ports[&third]);
}

#[test]
fn predictive_swaps_two_long_flows_that_each_hold_the_path_that_the_other_needs() {
    // Two pods of a fat-tree: edges 0 and 1 reach edges 6 and 7 by 2 and 4, or by 3 and 5.
    let mut links = Vec::new();
    for (side, near, far) in [(0, 2, 4), (1, 3, 5)] {
        for edge in 0..2 {
            links.push([hop(edge, 5 + side), hop(near, 1 + edge)]);
            links.push([hop(near, 3 + edge), hop(far, 3 + edge)]);
            links.push([hop(far, 1 + edge), hop(6 + edge, 5 + side)]);
        }
    }
    let hosts = (0..8).map(|index| host_at(index + 1, hop([0, 1, 6, 7][index / 2], index % 2 + 1)));
    let mut trial = Trial::new("predictive");
    trial.map = NetworkMap::new(8, &links, hosts.collect());
    (0..8).for_each(|switch| (1..=6).for_each(|port| trial.set_rate(switch, port, 100)));
    // While each edge has a slow uplink, both of its flows take the other.
    let uplinks = [(0, 6), (1, 5)];
    uplinks
        .into_iter()
        .for_each(|(edge, port)| trial.set_rate(edge, port, 1));
    let flows = [1, 2, 3, 4].map(|source| trial.start(source, source + 4));
    assert_eq!(flows.map(|flow| trial.ports[&flow]), [5, 5, 6, 6]);
    uplinks
        .into_iter()
        .for_each(|(edge, port)| trial.set_rate(edge, port, 100));

    assert_eq!((0..5).map(|_| trial.count(200, &flows)).sum::<usize>(), 2);
    let ports = flows.map(|flow| trial.ports[&flow]);
    assert!(ports[0] != ports[1] && ports[2] != ports[3], "{ports:?}");
}

#[test]
fn announcements_end_or_expire() {
    for routing in ["predictive", "flowcomb"] {
        let mut trial = Trial::new(routing);
        for announcement in [
            expected(1, 5, 1000),
            expected(2, 6, 1000),
            expected(1, 5, 0),
        ] {
            trial.tell(PolicyEvent::Announcement(announcement));
        }
        trial.count(9000, &[]);
        assert_eq!(trial.ports.keys().collect::<Vec<_>>(), [&service(2, 6)]);
        trial.count(2000, &[]);
        assert!(trial.ports.is_empty());
    }
}

#[test]
fn nonsense_in_any_order_leaves_every_policy_on_real_paths() {
    for routing in ROUTINGS {
        let (mut trial, mut rng) = (Trial::new(routing.name), Seed(6).rng());
        for _ in 0..20_000 {
            let own = Flow::tcp(
                (host(1 + rng.below(4)), rng.below(2) as u16),
                (host(5 + rng.below(4)), rng.below(2) as u16),
            );
            let (flow, number) = (
                *rng.pick(&[own, own.reversed(), own.from_service()]),
                *rng.pick(&[0, 1, 5000, u64::MAX]),
            );
            trial.now = trial.now + Duration::from_millis(rng.below(3) as u64 * 40);
            trial.tell(*rng.pick(&[
                PolicyEvent::Announcement(Announcement::Expected {
                    flow,
                    total: Bytes(0),
                    outstanding: Bytes(number),
                }),
                PolicyEvent::Announcement(Announcement::Started(flow)),
                PolicyEvent::Announcement(Announcement::Ended(flow)),
                PolicyEvent::FirstPacket {
                    flow: own,
                    opens: number > 1,
                },
                PolicyEvent::Counted(
                    flow,
                    Traffic {
                        packets: 1,
                        bytes: number,
                    },
                ),
                PolicyEvent::Unplaced(flow),
                PolicyEvent::Tick,
            ]));
        }
        assert!(trial.ports.values().all(|port| [5, 6].contains(port)));
        assert_eq!(
            trial.ports.is_empty(),
            !routing.places_flows(),
            "{}",
            routing.name
        );
    }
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
        let mut trial = Trial::new("predictive");
        trial.map = NetworkMap::new(4, &links, diamond().hosts().clone());
        (1..=6).for_each(|port| {
            [0, 1]
                .into_iter()
                .for_each(|switch| trial.set_rate(switch, port, 100))
        });
        let flows = [(1, 5), (2, 6)].map(|(from, to)| trial.start(from, to));
        assert_eq!(flows.map(|flow| trial.ports[&flow]), [5, 6]);
    }
}
