//! How meters limit the packets of the rules that use them.

use std::time::Duration;

use testbed_openflow::{
    Band, BandKind, Instruction, Message, Meter, MeterId, MeterMod, ModCommand,
};

use crate::support::*;

#[test]
fn a_meter_passes_its_rate_and_takes_its_rules_along() {
    let mut switch = switch_with_seed(1);
    let meter = Meter {
        flags: Meter::PACKETS | Meter::BURST,
        id: MeterId(1),
        bands: vec![Band {
            kind: BandKind::Drop,
            rate: 100,
            burst: 10,
        }],
    };
    let meter_mod = |command| {
        let meter = meter.clone();
        Message::MeterMod(MeterMod { command, meter })
    };
    switch.handle(meter_mod(ModCommand::Add), at(0)).unwrap();
    let instructions = vec![
        Instruction::Meter(meter.id),
        Instruction::ApplyActions(to_port(2)),
    ];
    install(&mut switch, rule_in_table(0, any_ipv4(), instructions));

    // Five seconds at the band's rate make 500 packets, and its burst adds 10.
    let mut passed = 0;
    for millisecond in 0..5000 {
        let now = at(0) + Duration::from_millis(millisecond);
        passed += forward(&mut switch, &tcp(1, 2, 9), now).len();
    }
    assert!((508..=510).contains(&passed), "{passed}");

    switch.handle(meter_mod(ModCommand::Delete), at(5)).unwrap();
    assert_eq!(switch.rule_count(), 0);
}
