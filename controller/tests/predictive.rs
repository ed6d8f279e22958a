//! What `predictive` decides, mostly on two cores whose links hold one host's traffic each.

mod diamond;
mod trial;

use testbed_controller::NetworkMap;
use testbed_controller::policy::PolicyEvent;
use testbed_openflow::Traffic;
use testbed_units::{Announcement, Flow, Protocol};

use diamond::*;
use trial::*;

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
fn predictive_weighs_announcements_by_what_is_still_outstanding() {
    let mut trial = Trial::new("predictive");
    trial.announce(expected(1, 5, 9000));
    trial.announce(expected(2, 6, 2000));
    trial.announce(expected(3, 7, 2000));
    trial.announce(expected(1, 5, 1000));
    trial.announce(expected(4, 8, 1000));
    let services = [1, 2, 3, 4].map(|source| service(source, source + 4));
    assert_eq!(trial.ports_of(&services), [5, 6, 6, 5]);
}

#[test]
fn predictive_stops_counting_a_flow_that_is_unplaced_or_stands_still() {
    let second = connection(2, 6);
    let stands_still = PolicyEvent::Counted(second, Traffic::default());
    for event in [PolicyEvent::Unplaced(second), stands_still] {
        let mut trial = Trial::new("predictive");
        trial.start(1, 5);
        trial.start(2, 6);
        trial.wait(100);
        trial.tell(event);
        let third = trial.start(3, 7);
        assert_eq!(trial.ports[&third], 6, "{event:?}");
    }
}

#[test]
fn predictive_does_not_trust_a_counter_that_is_read_too_soon() {
    let mut trial = Trial::new("predictive");
    let first = trial.start(1, 5);
    trial.wait(10);
    trial.count_at(first, 0);
    let second = trial.start(2, 6);
    assert_eq!(trial.ports_of(&[first, second]), [5, 6]);
}

#[test]
fn predictive_moves_no_young_flow() {
    let mut trial = Trial::new("predictive");
    let flows = [trial.start(1, 5), trial.start(2, 6), trial.start(3, 7)];
    trial.wait(140);
    assert_eq!(trial.announce(Announcement::Ended(flows[1])), 0);
    assert_eq!(trial.count_after(20, &[flows[0]]), 1);
}

#[test]
fn predictive_moves_a_flow_only_for_a_gain_of_a_fifth() {
    for (megabits, moves) in [(55, 0), (65, 1)] {
        let mut trial = Trial::new("predictive");
        trial.set_megabits(hop(0, 6), 1);
        let flows = [trial.start(1, 5), trial.start(2, 6)];
        trial.set_megabits(hop(0, 6), megabits);
        assert_eq!(trial.count_after(200, &flows), moves, "{megabits}");
    }
}

#[test]
fn predictive_counts_udp_with_its_own_rate() {
    let mut trial = Trial::new("predictive");
    trial.start(1, 5);
    let flow = Flow {
        protocol: Protocol::Udp,
        ..connection(2, 6)
    };
    trial.tell(PolicyEvent::FirstPacket { flow, opens: false });
    trial.wait(100);
    trial.count_at(flow, 10);
    let third = trial.start(3, 7);
    assert_eq!(trial.ports_of(&[flow, third]), [6, 6]);
}

#[test]
fn predictive_counts_a_flow_with_its_share_of_its_hosts_link() {
    let mut trial = Trial::new("predictive");
    let alone = trial.start(1, 5);
    // These two share their sender, and its link is slow, so together they weigh less than one.
    trial.set_megabits(hop(0, 2), 80);
    let shared = [trial.start(2, 6), trial.start(2, 7)];
    let last = trial.start(3, 8);
    assert_eq!(
        trial.ports_of(&[alone, shared[0], shared[1], last]),
        [5, 6, 6, 6]
    );
}

#[test]
fn predictive_learns_which_way_the_data_goes_at_a_port() {
    let mut trial = Trial::new("predictive");
    // An agent has seen a client send to port 80, so the next server's side is taken to be idle.
    trial.announce(Announcement::Started(connection(8, 4)));
    let flow = connection(5, 1);
    trial.tell(PolicyEvent::FirstPacket { flow, opens: true });
    let same_way_as_response = trial.start(2, 6);
    let same_way_as_request = trial.start(7, 3);
    assert_eq!(
        trial.ports_of(&[same_way_as_response, same_way_as_request]),
        [5, 6]
    );
}

#[test]
fn predictive_bundles_a_flood_of_connections_for_a_while() {
    let mut trial = Trial::new("predictive");
    let connect = |trial: &mut Trial, port| {
        let flow = Flow::tcp((host(1), port), (host(5), 80));
        trial.tell(PolicyEvent::FirstPacket { flow, opens: true })
    };
    let bundle = Flow {
        source_port: None,
        ..connection(1, 5)
    };
    // One connection in a tenth of a second is no flood.
    for port in 1..=50 {
        assert_eq!(connect(&mut trial, port), 2);
        trial.count_after(100, &[]);
    }
    assert!(!trial.ports.contains_key(&bundle));

    let decisions: usize = (100..200).map(|port| connect(&mut trial, port)).sum();
    assert!(decisions <= 40, "{decisions}");
    assert!(trial.ports.contains_key(&bundle) && trial.ports.contains_key(&bundle.reversed()));

    assert_eq!(trial.count_after(2000, &[]), 2);
    assert_eq!(connect(&mut trial, 200), 2);
}

#[test]
fn predictive_serves_first_what_crosses_the_busiest_links_and_lets_nothing_starve() {
    let fetch_all = |mut trial: Trial| {
        let transfers = [(1, 5, 1_000), (2, 5, 90_000), (3, 6, 2_000), (4, 3, 2_000)];
        for (source, destination, kilobytes) in transfers {
            trial.announce(expected(source, destination, 1000 * kilobytes));
        }
        trial.tell(PolicyEvent::Tick);
        for (source, destination, _) in transfers {
            let flow = Flow::tcp((host(destination), 4000), (host(source), SHUFFLE_PORT));
            trial.tell(PolicyEvent::FirstPacket { flow, opens: true });
        }
        trial
    };
    assert!(fetch_all(Trial::new("predictive")).queues.is_empty());

    let mut trial = fetch_all(Trial::with_queues("predictive"));
    let in_order = [service(2, 5), service(1, 5), service(3, 6), service(4, 3)];
    assert_eq!(in_order.map(|flow| trial.queues[&flow]), [1, 2, 3, 5]);
    assert_eq!(trial.queues.len(), 4);

    trial.wait(100);
    trial.count_at(service(3, 6), 10);
    trial.count_at(service(4, 3), 1);
    assert_eq!(in_order.map(|flow| trial.queues[&flow]), [1, 2, 3, 1]);
}

#[test]
fn a_connection_that_is_kept_open_follows_what_is_announced_for_its_service() {
    let mut trial = Trial::new("predictive");
    let request = Flow::tcp((host(5), 4000), (host(1), SHUFFLE_PORT));
    let kept = request.reversed();
    trial.tell(PolicyEvent::FirstPacket {
        flow: request,
        opens: true,
    });
    trial.announce(Announcement::Ended(kept));
    assert!(trial.ports.contains_key(&kept));

    trial.announce(expected(1, 5, 1000));
    assert!(trial.ports.contains_key(&service(1, 5)));
    assert!(!trial.ports.contains_key(&kept), "its own rule would win");
}
