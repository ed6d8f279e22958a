//! Paths on the network map.

mod diamond;

use testbed_controller::{Hop, NetworkMap};
use testbed_openflow::PortNo;
use testbed_units::SwitchId;

use diamond::*;

#[test]
fn a_dead_link_leaves_the_shortest_paths() {
    let mut map = diamond();
    assert!(map.set_port_up(hop(2, 2), false));
    let steps = map.shortest_steps(SwitchId(0), SwitchId(1));
    assert_eq!(steps, [(PortNo(6), SwitchId(3))]);

    assert!(map.set_port_up(hop(3, 1), false));
    assert_eq!(map.cheapest_path(host(1), host(5), |_| 0.0), None);
}

#[test]
fn two_to_the_sixty_paths_are_no_obstacle() {
    // The switches stand in a row, with two links from each to the next.
    let mut links = Vec::new();
    for switch in 0..60 {
        links.push([hop(switch, 1), hop(switch + 1, 3)]);
        links.push([hop(switch, 2), hop(switch + 1, 4)]);
    }
    let map = NetworkMap::new(61, &links, hosts_at(&[hop(0, 9), hop(60, 9)]));
    let port_2_is_cheaper = |hop: Hop| f64::from(3 - hop.port.0);
    let path = map
        .cheapest_path(host(1), host(2), port_2_is_cheaper)
        .unwrap();
    assert!(path[..60].iter().all(|hop| hop.port == PortNo(2)));
}
