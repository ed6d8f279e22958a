//! What the action `NORMAL` does at access ports and trunks.

use testbed_openflow::{Action, FlowMod, Match, PortNo};
use testbed_switch::pipeline::{PortVlans, Switch};

use crate::support::*;

fn access(vlan: u16) -> PortVlans {
    PortVlans {
        tag: Some(vlan),
        trunks: Some(Vec::new()),
    }
}

fn trunk(vlans: &[u16]) -> PortVlans {
    PortVlans {
        tag: None,
        trunks: Some(vlans.into()),
    }
}

/// Port 5 stays a trunk for all VLANs.
fn bridge(ports: [PortVlans; 4]) -> Switch {
    let mut switch = switch_with_seed(1);
    let normal = vec![Action::output(PortNo::NORMAL)];
    install(&mut switch, FlowMod::add(0, Match::any(), normal));
    for (number, vlans) in (1..).zip(ports) {
        switch.set_vlans(PortNo(number), vlans);
    }
    switch
}

fn tagged(frame: &[u8], vlan: u8) -> Vec<u8> {
    [&frame[..12], &[0x81, 0, 0, vlan], &frame[12..]].concat()
}

#[test]
fn an_access_port_reaches_its_own_vlan_and_takes_no_tags() {
    let mut switch = bridge([access(10), access(10), access(20), trunk(&[20])]);
    let frame = tcp(1, 2, 1000);
    let expected = [(2, frame.clone()), (5, tagged(&frame, 10))];
    assert_eq!(forward(&mut switch, &frame, at(0)), expected);
    assert_eq!(forward(&mut switch, &tagged(&frame, 10), at(0)), []);
}

#[test]
fn a_trunk_takes_only_its_own_vlans() {
    let mut switch = bridge([trunk(&[20]), access(10), access(20), trunk(&[10])]);
    let frame = tcp(1, 2, 1000);
    let expected = [(3, frame.clone()), (5, tagged(&frame, 20))];
    assert_eq!(forward(&mut switch, &tagged(&frame, 20), at(0)), expected);
    assert_eq!(forward(&mut switch, &tagged(&frame, 10), at(0)), []);
    assert_eq!(forward(&mut switch, &frame, at(0)), []);
}
