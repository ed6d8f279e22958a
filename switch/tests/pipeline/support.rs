//! The switch, frames and rules that the pipeline's tests share. Frames come in at port 1.

use std::time::Duration;

use etherparse::PacketBuilder;
use testbed_openflow::{Action, DatapathId, Field, FlowMod, Instruction, Match, Message, PortNo};
use testbed_switch::frame::Frame;
use testbed_switch::pipeline::{Effect, Switch};
use testbed_units::{Moment, Rate, Seed};

pub const IN_PORT: PortNo = PortNo(1);

pub fn at(seconds: u64) -> Moment {
    Moment::ORIGIN + Duration::from_secs(seconds)
}

/// A TCP segment between the hosts whose addresses end in `source` and `destination`.
pub fn tcp(source: u8, destination: u8, source_port: u16) -> Vec<u8> {
    let mut frame = Vec::new();
    PacketBuilder::ethernet2([2, 0, 0, 0, 0, source], [2, 0, 0, 0, 0, destination])
        .ipv4([10, 0, 0, source], [10, 0, 0, destination], 64)
        .tcp(source_port, 80, 0, 0)
        .write(&mut frame, &[])
        .unwrap();
    frame
}

/// A switch with the ports 1 to 5, and no rules.
pub fn switch_with_seed(seed: u64) -> Switch {
    let mut switch = Switch::new(DatapathId(1), "s1".into(), Seed(seed), at(0));
    let rate = Some(Rate::from_bits_per_second(100_000_000));
    for port in 1..=5 {
        let address = [2, 0, 0, 0, 1, port as u8];
        switch.add_port(PortNo(port), format!("s1-eth{port}"), address, rate);
    }
    switch
}

pub fn any_ipv4() -> Match {
    Match::any().with(Field::EthType, 0x0800u16)
}

pub fn to_port(port: u32) -> Vec<Action> {
    vec![Action::output(PortNo(port))]
}

pub fn ipv4_rule(actions: Vec<Action>) -> FlowMod {
    FlowMod::add(1, any_ipv4(), actions)
}

pub fn rule_in_table(table: u8, matching: Match, instructions: Vec<Instruction>) -> FlowMod {
    let mut rule = FlowMod::add(1, matching, Vec::new());
    rule.filter.table = table;
    rule.instructions = instructions;
    rule
}

pub fn install(switch: &mut Switch, rule: FlowMod) {
    switch.handle(Message::FlowMod(rule), at(0)).unwrap();
}

/// The ports by which copies of `frame` would leave.
pub fn output_ports(switch: &Switch, frame: &[u8]) -> Vec<u32> {
    let departures = switch.trace(IN_PORT, frame).departures;
    departures.iter().map(|it| it.port().0).collect()
}

/// Forwards `frame`, and returns the port and the bytes of each copy. For a packet-in, the only
/// byte is its reason.
pub fn forward(switch: &mut Switch, frame: &[u8], now: Moment) -> Vec<(u32, Vec<u8>)> {
    let frame = Frame::from_bytes(frame.to_vec());
    let (_, effects) = switch.forward(IN_PORT, &frame, now);
    effects.into_iter().map(port_and_bytes).collect()
}

fn port_and_bytes(effect: Effect) -> (u32, Vec<u8>) {
    match effect {
        Effect::Send(port, _, frame) => (port.0, frame.bytes.to_vec()),
        Effect::Notify(Message::PacketIn(packet)) => {
            (PortNo::CONTROLLER.0, vec![packet.reason as u8])
        }
        other => panic!("{other:?}"),
    }
}
