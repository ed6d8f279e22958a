//! Lets a test stand in for an engine's switches.

// Each test file uses only some of this.
#![allow(dead_code)]

use etherparse::PacketBuilder;
use testbed_controller::{Engine, Outgoing};
use testbed_openflow::{
    Envelope, ErrorCode, Field, FlowCommand, FlowMod, FlowRemoved, Match, Message, NO_BUFFER,
    PacketIn, PacketInReason, Port, PortChange, PortNo, PortStatus, RemovalReason,
};
use testbed_openflow::{MacAddress, Traffic};
use testbed_units::{Flow, Moment, SwitchId};

/// The rules that `messages` add to one switch, each as its match and its first action.
pub fn rules_added(messages: &[Outgoing], switch: usize) -> Vec<String> {
    let mut rules = Vec::new();
    for rule in flow_mods(messages, switch, FlowCommand::Add) {
        let action = &rule.instructions[0].actions()[0];
        rules.push(format!("{} {action}", rule.filter.matching));
    }
    rules
}

pub fn flow_mods(messages: &[Outgoing], switch: usize, command: FlowCommand) -> Vec<&FlowMod> {
    let mut rules = Vec::new();
    for (receiver, packet) in messages {
        if let Message::FlowMod(rule) = &packet.message
            && rule.command == command
            && receiver.0 == switch
        {
            rules.push(rule);
        }
    }
    rules
}

/// Confirms every barrier among `messages`, and returns what the engine sends next.
pub fn answer_barriers(engine: &mut Engine, messages: &[Outgoing], now: Moment) -> Vec<Outgoing> {
    for (switch, packet) in messages {
        if packet.message == Message::BarrierRequest {
            let reply = Envelope {
                xid: packet.xid,
                message: Message::BarrierReply,
            };
            engine.on_message(*switch, reply, now).unwrap();
        }
    }
    engine.step(now)
}

/// Answers a message with an error.
pub fn refuse(engine: &mut Engine, (switch, packet): &Outgoing, code: ErrorCode, now: Moment) {
    let mut bytes = Vec::new();
    packet.emit(&mut bytes).unwrap();
    let error = Envelope::error_for(&bytes, code);
    assert_eq!(engine.on_message(*switch, error, now), Err(code));
}

fn tell_from_first_switch(engine: &mut Engine, message: Message, now: Moment) -> Vec<Outgoing> {
    let packet = Envelope { xid: 0, message };
    engine.on_message(SwitchId(0), packet, now).unwrap();
    engine.step(now)
}

/// Hands the engine a frame that came in at port 1 of switch 0, and returns what it sends next.
pub fn packet_in(engine: &mut Engine, frame: Vec<u8>, now: Moment) -> Vec<Outgoing> {
    let message = Message::PacketIn(PacketIn {
        buffer: NO_BUFFER,
        total_len: 0,
        reason: PacketInReason::Action,
        table: 0,
        cookie: 0,
        context: Match::any().with(Field::InPort, 1u32),
        frame,
    });
    tell_from_first_switch(engine, message, now)
}

/// Takes a port of switch 0 away, and returns what the engine sends next.
pub fn fail_port(engine: &mut Engine, port: u32, now: Moment) -> Vec<Outgoing> {
    let port = Port {
        number: PortNo(port),
        address: MacAddress::from_bits(1),
        name: String::new(),
        config: 0,
        state: Port::STATE_LINK_DOWN,
        features: [0; 4],
        current_kbps: 0,
        max_kbps: 0,
    };
    let change = PortChange::Deleted;
    tell_from_first_switch(
        engine,
        Message::PortStatus(PortStatus { change, port }),
        now,
    )
}

/// Lets a rule of switch 0 time out, and returns what the engine sends next.
pub fn expire(engine: &mut Engine, rule: &FlowMod, now: Moment) -> Vec<Outgoing> {
    let removed = FlowRemoved {
        cookie: rule.filter.cookie,
        priority: 0,
        reason: RemovalReason::IdleTimeout,
        table: 0,
        age: Default::default(),
        idle_timeout: rule.idle_timeout,
        hard_timeout: 0,
        traffic: Traffic::default(),
        matching: rule.filter.matching.clone(),
    };
    tell_from_first_switch(engine, Message::FlowRemoved(removed), now)
}

/// The frame that opens a TCP connection.
pub fn syn_frame(flow: Flow) -> Vec<u8> {
    let builder = PacketBuilder::ethernet2([2; 6], [4; 6])
        .ipv4(flow.source.octets(), flow.destination.octets(), 64)
        .tcp(
            flow.source_port.unwrap(),
            flow.destination_port.unwrap(),
            1,
            1000,
        )
        .syn();
    let mut frame = Vec::new();
    builder.write(&mut frame, &[]).unwrap();
    frame
}

/// Whether the last of `messages` passes a packet on.
pub fn ends_with_packet_out(messages: &[Outgoing]) -> bool {
    let last = messages.last().map(|(_, packet)| &packet.message);
    matches!(last, Some(Message::PacketOut(_)))
}
