//! Requests for statistics, and their replies (section 5.3.5).

use bytes::BufMut;

use super::wire::{self, Outgoing};
use super::{actions, matching, ports};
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
/// The most that a reply holds after its type and flags.
const PAGE_BYTES: usize = wire::LONGEST_BODY - 4;
const TABLE_NAME_BYTES: usize = 32;

const NEEDS_NEWER_VERSION: &str =
    "this switch has rules that OpenFlow 1.0 cannot show; add -O OpenFlow13";

/// Returns the type of the request too, which its reply repeats.
pub(super) fn read_request(reader: &mut Reader) -> Parsed<(u16, MultipartRequest)> {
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
        EXPERIMENTER_TYPE => {
            return ErrorCode::BAD_EXPERIMENTER.refuse("no extension is supported");
        }
        _ => return ErrorCode::BAD_MULTIPART.refuse(format!("statistics {kind} are undefined")),
    };
    Ok((kind, request))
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
pub(super) fn reply(kind: u16, pages: Vec<MultipartReply>) -> Parsed<Vec<Outgoing>> {
    let mut bodies = vec![Vec::new()];
    for page in pages {
        for entry in entries_of(page)? {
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
            out.put_u16(kind);
            out.put_u16(if is_last { 0 } else { MORE_FOLLOWS });
            out.put_slice(body);
        }));
    }
    Ok(messages)
}

fn entries_of(page: MultipartReply) -> Parsed<Vec<Vec<u8>>> {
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

fn rule_entry(rule: &FlowStats) -> Option<Vec<u8>> {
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
