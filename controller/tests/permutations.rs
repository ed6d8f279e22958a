//! Long flows in random permutations on a fat-tree, where a perfect placement always exists.

mod diamond;
mod trial;

use std::collections::BTreeSet;

use testbed_controller::NetworkMap;
use testbed_controller::policy::PolicyEvent;
use testbed_units::Seed;

use diamond::*;
use trial::*;

const SWITCHES: usize = 20;

/// The edge switches are 0 to 7, the aggregation switches 8 to 15, and the cores 16 to 19.
fn fat_tree() -> NetworkMap {
    let mut links = Vec::new();
    let mut host_ports = Vec::new();
    for switch in 0..8 {
        let pod = switch / 2;
        let side = switch % 2;
        for up in 0..2 {
            host_ports.push(hop(switch, 1 + up));
            links.push([hop(switch, 3 + up), hop(8 + 2 * pod + up, 1 + side)]);
            links.push([hop(8 + switch, 3 + up), hop(16 + 2 * side + up, 1 + pod)]);
        }
    }
    NetworkMap::new(SWITCHES, &links, hosts_at(&host_ports))
}

#[test]
fn predictive_gives_each_long_flow_links_of_its_own() {
    for seed in 0..300 {
        let mut trial = Trial::on(fat_tree(), "predictive");
        trial.limit_switches(&Vec::from_iter(0..SWITCHES));
        let mut receivers: Vec<usize> = (1..=16).collect();
        Seed(seed).rng().shuffle(&mut receivers);
        let mut flows = Vec::new();
        for (sender, receiver) in (1..).zip(receivers) {
            if sender != receiver {
                flows.push(trial.start(sender, receiver));
            }
        }
        for _ in 0..6 {
            trial.count_after(100, &flows);
        }

        let mut used = BTreeSet::new();
        for &hop in trial.paths.values().flatten() {
            assert!(used.insert(hop), "seed {seed}: two flows take {hop:?}");
        }
        assert_eq!(trial.count_after(100, &flows), 0, "seed {seed}");
    }
}

#[test]
fn acknowledgements_come_back_along_the_path_of_their_long_flow() {
    let mut trial = Trial::on(fat_tree(), "predictive");
    trial.limit_switches(&Vec::from_iter(0..SWITCHES));
    let mut flows = Vec::new();
    for sender in 1..=16 {
        let flow = connection(sender, (sender + 4) % 16 + 1);
        trial.tell(PolicyEvent::FirstPacket { flow, opens: true });
        flows.push(flow);
    }
    for _ in 0..6 {
        trial.count_after(100, &flows);
        for flow in &flows {
            trial.count_at(flow.reversed(), 0);
        }
    }

    for flow in flows {
        let there = trial.paths[&flow].iter().map(|hop| hop.switch);
        let back = trial.paths[&flow.reversed()].iter().map(|hop| hop.switch);
        assert!(there.eq(back.rev()), "{flow}");
    }
}
