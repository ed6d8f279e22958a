//! Each kind of message (sections 5.3 to 5.5), as the messages of 1.3 that do the same.

use bytes::BufMut;

use super::session::{Extensions, Switch, ask};
use super::wire::{self, Outgoing};
use super::{actions, errors, flow_mods, matching, nicira, ports, statistics};
use crate::codec::{Codec, Parsed, Reader, put_padding, put_sized};
use crate::{
    ErrorCode, Features, FlowMod, FlowRemoved, Message, MultipartReply, MultipartRequest, PacketIn,
    PacketInReason, PacketOut, Port, QueueConfig, RemovalReason,
};

/// Statistics of flows, tables and ports, and matching on the addresses in ARP.
const CAPABILITIES: u32 = 0b111 | 1 << 7;
const FEATURES_BYTES: usize = 24;

/// Carries out one request, and returns the bytes of each reply. A refusal is one of them.
pub fn answer(request: &[u8], extensions: &mut Extensions, switch: Switch) -> Vec<Vec<u8>> {
    let mut xid = 0;
    let replies = match carry_out(request, &mut xid, extensions, switch) {
        Ok(replies) => replies,
        Err(refusal) => vec![errors::error_for(request, &refusal)],
    };
    let replies = replies.into_iter();
    replies.filter_map(|reply| reply.into_bytes(xid)).collect()
}

/// The bytes of a message that the switch sends unasked. `None` if 1.0 cannot say it.
pub fn notice(message: &Message) -> Option<Vec<u8>> {
    translate(message)?.into_bytes(0)
}

fn carry_out(
    request: &[u8],
    xid: &mut u32,
    extensions: &mut Extensions,
    switch: Switch,
) -> Parsed<Vec<Outgoing>> {
    let mut reader = Reader::new(request, ErrorCode::BAD_LENGTH);
    let version: u8 = reader.read()?;
    let kind: u8 = reader.read()?;
    let body = &mut reader.take_sized(wire::LENGTH_OFFSET, ErrorCode::BAD_LENGTH)?;
    *xid = body.read()?;
    if version != wire::VERSION {
        return ErrorCode::BAD_VERSION.refuse("the session began in OpenFlow 1.0");
    }
    let message = match kind {
        wire::HELLO | wire::ERROR | wire::ECHO_REPLY => return Ok(Vec::new()),
        wire::FEATURES_REQUEST => return features(switch),
        wire::STATS_REQUEST => {
            let (kind, request) = statistics::read_request(body)?;
            return statistics::reply(kind, ask(request, switch)?);
        }
        wire::ECHO_REQUEST => Message::EchoRequest(body.take_rest().to_vec()),
        wire::GET_CONFIG_REQUEST => Message::GetConfigRequest,
        wire::SET_CONFIG => Message::SetConfig(body.read()?),
        wire::PACKET_OUT => Message::PacketOut(read_packet_out(body)?),
        wire::FLOW_MOD => return change_rules(flow_mods::read_plain(body, *extensions)?, switch),
        wire::PORT_MOD => Message::PortMod(ports::read_change(body)?),
        wire::BARRIER_REQUEST => Message::BarrierRequest,
        wire::QUEUE_CONFIG_REQUEST => Message::QueueConfigRequest(ports::read_number(body)?),
        wire::VENDOR => return carry_out_extension(body, extensions, switch),
        _ => return ErrorCode::BAD_TYPE.refuse(format!("message type {kind} is no request")),
    };
    Ok(switch(message)?.iter().filter_map(translate).collect())
}

fn carry_out_extension(
    body: &mut Reader,
    extensions: &mut Extensions,
    switch: Switch,
) -> Parsed<Vec<Outgoing>> {
    nicira::read_vendor(body, ErrorCode::BAD_EXPERIMENTER)?;
    match body.read()? {
        nicira::FLOW_MOD => {
            return change_rules(flow_mods::read_extended(body, *extensions)?, switch);
        }
        nicira::FLOW_MOD_TABLE_ID => extensions.names_tables = body.read::<u8>()? != 0,
        // Each request says itself in which format it is, and gets its answer in that.
        nicira::SET_FLOW_FORMAT => {}
        kind => return ErrorCode::BAD_EXPERIMENTER.refuse(format!("extension {kind} is unknown")),
    }
    Ok(Vec::new())
}

fn change_rules(change: FlowMod, switch: Switch) -> Parsed<Vec<Outgoing>> {
    let mut replies = Vec::new();
    for change in flow_mods::translate(change, switch)? {
        replies.extend(
            switch(Message::FlowMod(change))?
                .iter()
                .filter_map(translate),
        );
    }
    Ok(replies)
}

/// The reply also lists the ports, as many as fit.
fn features(switch: Switch) -> Parsed<Vec<Outgoing>> {
    let Some(Message::FeaturesReply(features)) = switch(Message::FeaturesRequest)?.pop() else {
        return Ok(Vec::new());
    };
    let mut all_ports: Vec<Port> = Vec::new();
    for page in ask(MultipartRequest::Ports, switch)? {
        if let MultipartReply::Ports(ports) = page {
            all_ports.extend(ports);
        }
    }
    all_ports.truncate((wire::LONGEST_BODY - FEATURES_BYTES) / ports::DESCRIPTION_BYTES);
    Ok(vec![Outgoing::new(wire::FEATURES_REPLY, |out| {
        features.datapath.emit(out);
        out.put_u32(features.buffers);
        out.put_u8(features.tables);
        put_padding(out, 3);
        out.put_u32(CAPABILITIES | features.capabilities & Features::QUEUE_STATISTICS);
        out.put_u32(actions::TYPE_BITMAP);
        for port in &all_ports {
            ports::put_description(out, port);
        }
    })])
}

fn read_packet_out(reader: &mut Reader) -> Parsed<PacketOut> {
    let buffer = reader.read()?;
    let in_port = ports::read_number(reader)?;
    let actions_length: u16 = reader.read()?;
    Ok(PacketOut {
        buffer,
        in_port,
        actions: actions::read_all(reader.take(actions_length.into())?)?,
        frame: reader.take_rest().to_vec(),
    })
}

fn translate(message: &Message) -> Option<Outgoing> {
    Some(match message {
        Message::EchoReply(data) => Outgoing::new(wire::ECHO_REPLY, |out| out.put_slice(data)),
        Message::GetConfigReply(config) => {
            Outgoing::new(wire::GET_CONFIG_REPLY, |out| config.emit(out))
        }
        Message::BarrierReply => Outgoing::new(wire::BARRIER_REPLY, |_| {}),
        Message::QueueConfigReply(config) => queue_config(config),
        Message::PacketIn(packet) => packet_in(packet)?,
        Message::FlowRemoved(rule) => flow_removed(rule)?,
        Message::PortStatus(status) => Outgoing::new(wire::PORT_STATUS, |out| {
            status.change.emit(out);
            put_padding(out, 7);
            ports::put_description(out, &status.port);
        }),
        _ => return None,
    })
}

fn queue_config(config: &QueueConfig) -> Outgoing {
    Outgoing::new(wire::QUEUE_CONFIG_REPLY, |out| {
        ports::put_number(out, config.port);
        put_padding(out, 6);
        for queue in &config.queues {
            out.put_u32(queue.id);
            put_sized(out, size_of_val(&queue.id), |out| {
                put_padding(out, 2);
                queue.properties.emit(out);
            });
        }
    })
}

fn packet_in(packet: &PacketIn) -> Option<Outgoing> {
    let in_port = ports::narrow(packet.in_port()?)?;
    if packet.reason == PacketInReason::InvalidTtl {
        return None;
    }
    Some(Outgoing::new(wire::PACKET_IN, |out| {
        out.put_u32(packet.buffer);
        out.put_u16(packet.total_len);
        out.put_u16(in_port);
        packet.reason.emit(out);
        put_padding(out, 1);
        out.put_slice(&packet.frame);
    }))
}

fn flow_removed(rule: &FlowRemoved) -> Option<Outgoing> {
    let matching = matching::to_bytes(&rule.matching)?;
    if rule.reason == RemovalReason::GroupDelete {
        return None;
    }
    Some(Outgoing::new(wire::FLOW_REMOVED, |out| {
        out.put_slice(&matching);
        out.put_u64(rule.cookie);
        out.put_u16(rule.priority);
        rule.reason.emit(out);
        put_padding(out, 1);
        rule.age.emit(out);
        out.put_u16(rule.idle_timeout);
        put_padding(out, 2);
        rule.traffic.emit(out);
    }))
}
