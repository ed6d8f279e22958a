//! Requests for statistics, and their replies (section 5.3.5).

use bytes::BufMut;

use super::wire::{self, Outgoing};
use super::{actions, matching, nicira, ports};
use crate::codec::{Codec, EXPERIMENTER_TYPE, Parsed, Reader, put_padding, put_sized, put_text};
use crate::{
    ErrorCode, FlowFilter, FlowStats, MultipartReply, MultipartRequest, Port, PortNo, PortStats,
    QueueFilter, QueueStats, TableStats,
};

const DESCRIPTION: u16 = 0;
const FLOWS: u16 = 1;
const AGGREGATE: u16 = 2;
const TABLES: u16 = 3;
const PORTS: u16 = 4;
const QUEUES: u16 = 5;
/// This is no part of 1.0, but `ovs-ofctl dump-ports-desc` sends it in every version.
const PORT_DESCRIPTIONS: u16 = 13;

const MORE_FOLLOWS: u16 = 1;
/// The most that a reply holds after its type, its flags and the header of an extension.
const PAGE_BYTES: usize = wire::LONGEST_BODY - 16;
const TABLE_NAME_BYTES: usize = 32;

const NEEDS_NEWER_VERSION: &str =
    "this switch has rules that OpenFlow 1.0 cannot show; add -O OpenFlow13";

/// Open vSwitch's subtypes, which take its own form of a match.
const EXTENDED_FLOWS: u32 = 0;
const EXTENDED_AGGREGATE: u32 = 1;

/// The type of a request, which its reply repeats.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Plain(u16),
    Extended(u32),
}

pub(super) fn read_request(reader: &mut Reader) -> Parsed<(Kind, MultipartRequest)> {
    let kind = reader.read()?;
    let _flags: u16 = reader.read()?;
    let request = match kind {
        DESCRIPTION => MultipartRequest::Description,
        FLOWS => MultipartRequest::Flows(read_filter(reader)?),
        AGGREGATE => MultipartRequest::Aggregate(read_filter(reader)?),
        TABLES => MultipartRequest::Tables,
        PORTS => MultipartRequest::PortStats(ports::read_number(reader)?),
        QUEUES => MultipartRequest::QueueStats(read_queue_filter(reader)?),
        PORT_DESCRIPTIONS => MultipartRequest::Ports,
        EXPERIMENTER_TYPE => return read_extended_request(reader),
        _ => return ErrorCode::BAD_MULTIPART.refuse(format!("statistics {kind} are undefined")),
    };
    Ok((Kind::Plain(kind), request))
}

fn read_extended_request(reader: &mut Reader) -> Parsed<(Kind, MultipartRequest)> {
    nicira::read_vendor(reader, ErrorCode::BAD_EXPERIMENTER)?;
    let subtype = reader.read()?;
    let request = match subtype {
        EXTENDED_FLOWS => MultipartRequest::Flows,
        EXTENDED_AGGREGATE => MultipartRequest::Aggregate,
        _ => {
            return ErrorCode::BAD_EXPERIMENTER.refuse(format!("statistics {subtype} are unknown"));
        }
    };
    reader.skip(4)?;
    let out_port = ports::read_number(reader)?;
    let match_length = reader.read()?;
    let table = reader.read()?;
    reader.skip(3)?;
    let filter = FlowFilter {
        table,
        out_port,
        ..nicira::read_filter(reader, match_length)?
    };
    Ok((Kind::Extended(subtype), request(filter)))
}

fn read_filter(reader: &mut Reader) -> Parsed<FlowFilter> {
    let mut filter = FlowFilter::covered_by(matching::read(reader)?.matching);
    filter.table = reader.read()?;
    reader.skip(1)?;
    filter.out_port = ports::read_number(reader)?;
    Ok(filter)
}

fn read_queue_filter(reader: &mut Reader) -> Parsed<QueueFilter> {
    let port = match ports::read_number(reader)? {
        PortNo::ALL => PortNo::ANY,
        port => port,
    };
    reader.skip(2)?;
    let queue = reader.read()?;
    Ok(QueueFilter { port, queue })
}

/// Entries have other sizes than in 1.3, so they are put into pages anew.
pub(super) fn reply(kind: Kind, pages: Vec<MultipartReply>) -> Parsed<Vec<Outgoing>> {
    let mut bodies = vec![Vec::new()];
    for page in pages {
        for entry in entries_of(page, kind)? {
            match bodies.last_mut() {
                Some(body) if body.len() + entry.len() <= PAGE_BYTES => body.extend(entry),
                _ => bodies.push(entry),
            }
        }
    }
    let mut messages = Vec::new();
    for (index, body) in bodies.iter().enumerate() {
        let is_last = index + 1 == bodies.len();
        messages.push(Outgoing::new(wire::STATS_REPLY, |out| {
            put_header(out, kind, if is_last { 0 } else { MORE_FOLLOWS });
            out.put_slice(body);
        }));
    }
    Ok(messages)
}

fn put_header(out: &mut Vec<u8>, kind: Kind, flags: u16) {
    match kind {
        Kind::Plain(number) => {
            out.put_u16(number);
            out.put_u16(flags);
        }
        Kind::Extended(subtype) => {
            out.put_u16(EXPERIMENTER_TYPE);
            out.put_u16(flags);
            out.put_u32(nicira::VENDOR);
            out.put_u32(subtype);
            put_padding(out, 4);
        }
    }
}

fn entries_of(page: MultipartReply, kind: Kind) -> Parsed<Vec<Vec<u8>>> {
    let rule_entry = match kind {
        Kind::Plain(_) => plain_rule_entry,
        Kind::Extended(_) => extended_rule_entry,
    };
    Ok(match page {
        MultipartReply::Description(description) => vec![unchanged(&description)],
        MultipartReply::Aggregate(sum) => vec![unchanged(&sum)],
        MultipartReply::Flows(rules) => match rules.iter().map(rule_entry).collect() {
            Some(entries) => entries,
            None => return ErrorCode::HELLO_INCOMPATIBLE.refuse(NEEDS_NEWER_VERSION),
        },
        MultipartReply::Tables(tables) => tables.iter().map(table_entry).collect(),
        MultipartReply::PortStats(ports) => ports.iter().map(port_entry).collect(),
        MultipartReply::QueueStats(queues) => queues.iter().map(queue_entry).collect(),
        MultipartReply::Ports(ports) => ports.iter().map(description_entry).collect(),
        _ => Vec::new(),
    })
}

fn unchanged(value: &impl Codec) -> Vec<u8> {
    let mut out = Vec::new();
    value.emit(&mut out);
    out
}

fn plain_rule_entry(rule: &FlowStats) -> Option<Vec<u8>> {
    let matching = matching::to_bytes(&rule.matching)?;
    let actions = actions::to_bytes(&rule.instructions)?;
    let mut out = Vec::new();
    put_sized(&mut out, 0, |out| {
        out.put_u8(rule.table);
        put_padding(out, 1);
        out.put_slice(&matching);
        rule.age.emit(out);
        out.put_u16(rule.priority);
        out.put_u16(rule.idle_timeout);
        out.put_u16(rule.hard_timeout);
        put_padding(out, 6);
        out.put_u64(rule.cookie);
        rule.traffic.emit(out);
        out.put_slice(&actions);
    });
    Some(out)
}

fn extended_rule_entry(rule: &FlowStats) -> Option<Vec<u8>> {
    let matching = nicira::match_to_bytes(&rule.matching);
    let actions = actions::to_bytes(&rule.instructions)?;
    let mut out = Vec::new();
    put_sized(&mut out, 0, |out| {
        out.put_u8(rule.table);
        put_padding(out, 1);
        rule.age.emit(out);
        out.put_u16(rule.priority);
        out.put_u16(rule.idle_timeout);
        out.put_u16(rule.hard_timeout);
        out.put_u16(matching.len() as u16);
        // Zeros say that the times since its last packet and its last change are not known.
        put_padding(out, 4);
        out.put_u64(rule.cookie);
        rule.traffic.emit(out);
        nicira::put_padded(out, &matching);
        out.put_slice(&actions);
    });
    Some(out)
}

fn table_entry(table: &TableStats) -> Vec<u8> {
    let mut out = vec![table.table, 0, 0, 0];
    put_text(&mut out, &format!("table{}", table.table), TABLE_NAME_BYTES);
    out.put_u32(matching::ALL_WILDCARDS);
    // A table has no limit of its own: the tables of a switch share one.
    out.put_u32(u32::MAX);
    out.put_u32(table.entries);
    out.put_u64(table.lookups);
    out.put_u64(table.matches);
    out
}

fn description_entry(port: &Port) -> Vec<u8> {
    let mut out = Vec::new();
    ports::put_description(&mut out, port);
    out
}

fn port_entry(port: &PortStats) -> Vec<u8> {
    let mut out = Vec::new();
    ports::put_number(&mut out, port.port);
    put_padding(&mut out, 6);
    out.put_u64(port.received.packets);
    out.put_u64(port.sent.packets);
    out.put_u64(port.received.bytes);
    out.put_u64(port.sent.bytes);
    port.drops_and_errors.emit(&mut out);
    out
}

fn queue_entry(queue: &QueueStats) -> Vec<u8> {
    let mut out = Vec::new();
    ports::put_number(&mut out, queue.port);
    put_padding(&mut out, 2);
    out.put_u32(queue.queue);
    out.put_u64(queue.bytes);
    out.put_u64(queue.packets);
    out.put_u64(queue.overruns);
    out
}
