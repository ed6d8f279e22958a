//! Where the switch follows Open vSwitch for older controllers, and damaged requests of 1.0.

use testbed_openflow::{
    Action, FlowMod, MacAddress, Match, Message, NO_BUFFER, PacketOut, Port, PortMod, PortNo, v1_0,
};
use testbed_switch::pipeline::{Effect, Switch};
use testbed_units::Seed;

use crate::support::*;

fn configure_in_port(switch: &mut Switch, config: u32) {
    let change = PortMod {
        port: IN_PORT,
        address: MacAddress([2, 0, 0, 0, 1, 1]),
        config,
        mask: u32::MAX,
        advertise: 0,
    };
    switch.handle(Message::PortMod(change), at(0)).unwrap();
}

#[test]
fn a_blocked_port_still_hands_a_spanning_trees_frames_to_its_controller() {
    let mut switch = switch_with_seed(1);
    let to_controller = vec![Action::output(PortNo::CONTROLLER)];
    install(&mut switch, FlowMod::add(1, Match::any(), to_controller));
    let data = tcp(1, 2, 9);
    let of_tree = [&[0x01, 0x80, 0xc2, 0, 0, 0], &data[6..]].concat();
    for (config, frame, copies) in [
        (Port::CONFIG_NO_PACKET_IN, &of_tree, 1),
        (Port::CONFIG_NO_RECEIVE, &of_tree, 1),
        (Port::CONFIG_NO_RECEIVE, &data, 0),
        (Port::CONFIG_NO_RECEIVE_STP, &of_tree, 0),
        (Port::CONFIG_NO_RECEIVE_STP, &data, 1),
    ] {
        configure_in_port(&mut switch, config);
        assert_eq!(forward(&mut switch, frame, at(0)).len(), copies, "{config}");
    }
}

#[test]
fn a_packet_out_may_come_from_local_and_may_be_empty() {
    let mut switch = switch_with_seed(1);
    for (frame, copies) in [(tcp(1, 2, 9), 1), (Vec::new(), 0)] {
        let packet = PacketOut {
            buffer: NO_BUFFER,
            in_port: PortNo::LOCAL,
            actions: to_port(2),
            frame,
        };
        let effects = switch.handle(Message::PacketOut(packet), at(0)).unwrap();
        assert_eq!(effects.len(), copies);
    }
}

/// The bytes of a request, from its type and its body in hexadecimal.
fn request(kind: u8, body: &str) -> Vec<u8> {
    let digits = body.replace(' ', "");
    let mut bytes = vec![v1_0::VERSION, kind, 0, 0, 0, 0, 0, 1];
    for start in (0..digits.len()).step_by(2) {
        bytes.push(u8::from_str_radix(&digits[start..start + 2], 16).unwrap());
    }
    bytes[3] = bytes.len() as u8;
    bytes
}

fn answer(switch: &mut Switch, request: &[u8]) -> Vec<Vec<u8>> {
    v1_0::answer(request, &mut v1_0::Extensions::default(), &mut |message| {
        let mut replies = Vec::new();
        for effect in switch.handle(message, at(0))? {
            if let Effect::Reply(reply) = effect {
                replies.push(reply);
            }
        }
        Ok(replies)
    })
}

#[test]
fn damaged_extensions_get_whole_answers() {
    const ERROR: u8 = 1;
    // This adds `ip,dl_vlan=5,actions=dec_ttl,resubmit(,1)`, and the next lists all rules.
    let add = request(
        4,
        "00002320 0000000d 0000000000000007 0000 0000 0000 8000 ffffffff ffff 0000 000e \
         000000000000 00000602 0800 00000904 1005 1fff 0000 \
         ffff0010 00002320 0012 000000000000 ffff0010 00002320 000e fff8 01 000000",
    );
    let list = request(
        16,
        "ffff 0000 00002320 00000000 00000000 ffff 0000 ff 000000",
    );
    let mut switch = switch_with_seed(1);
    assert!(answer(&mut switch, &add).is_empty());
    assert_ne!(answer(&mut switch, &list)[0][1], ERROR);

    let mut rng = Seed(1).rng();
    for _ in 0..5000 {
        let mut damaged = rng.pick(&[&add, &list]).to_vec();
        let place = rng.below(damaged.len());
        damaged[place] = rng.below(256) as u8;
        for reply in answer(&mut switch, &damaged) {
            let length = u16::from_be_bytes([reply[2], reply[3]]);
            assert_eq!(usize::from(length), reply.len());
        }
    }
}
