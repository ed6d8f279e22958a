//! What a rule's actions do, and in which order.

use testbed_openflow::{Action, Field, Instruction, MaskedBits, Match, PortNo};

use crate::support::*;

#[test]
fn only_in_port_sends_a_packet_back() {
    let mut switch = switch_with_seed(1);
    let cases = [
        (1, vec![]),
        (PortNo::IN_PORT.0, vec![1]),
        (PortNo::FLOOD.0, vec![2, 3, 4, 5]),
    ];
    for (port, expected) in cases {
        install(&mut switch, ipv4_rule(to_port(port)));
        assert_eq!(output_ports(&switch, &tcp(1, 2, 9)), expected);
    }
}

#[test]
fn the_action_set_gathers_over_tables_and_runs_in_the_prescribed_order() {
    let mut switch = switch_with_seed(1);
    let first = vec![
        Instruction::GotoTable(7),
        Instruction::WriteActions(vec![
            Action::output(PortNo(2)),
            Action::set(Field::Ipv4Dst, 0x0a00_0009u32),
        ]),
        Instruction::WriteMetadata(MaskedBits {
            value: 0xff,
            mask: 0xf,
        }),
    ];
    install(&mut switch, rule_in_table(0, any_ipv4(), first));
    let copies = forward(&mut switch, &tcp(1, 2, 9), at(0));
    assert_eq!(copies, [], "a miss drops the set");

    let second = vec![
        Instruction::WriteActions(vec![
            Action::output(PortNo(3)),
            Action::set(Field::EthDst, 0x0200_0000_0009u64),
        ]),
        Instruction::ApplyActions(to_port(4)),
    ];
    let with_metadata = Match::any().with(Field::Metadata, 0xfu8);
    install(&mut switch, rule_in_table(7, with_metadata, second));
    let copies = forward(&mut switch, &tcp(1, 2, 9), at(0));
    assert_eq!(copies, [(4, tcp(1, 2, 9)), (3, tcp(1, 9, 9))]);
}
