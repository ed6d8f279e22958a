//! Requests for a switch's state, and replies that may span several messages (section 7.3.5).

use bytes::BufMut;

use crate::wire::{Parsed, Reader, put_sized, put_text};
use crate::{ErrorCode, FlowFilter, FlowStats, Group, Port, PortNo, PortStats, Traffic};

const DESCRIPTION: u16 = 0;
const FLOWS: u16 = 1;
const AGGREGATE: u16 = 2;
const TABLES: u16 = 3;
const PORT_STATS: u16 = 4;
const GROUPS: u16 = 7;
const PORTS: u16 = 13;

/// What a message can hold after its own header and the multipart header.
const PAGE_BYTES: usize = u16::MAX as usize - 16;

fn unsupported<T>(kind: u16) -> Parsed<T> {
    ErrorCode::BAD_MULTIPART.refuse(format!("multipart type {kind} is not supported"))
}

fn put_header(out: &mut Vec<u8>, kind: u16, more: bool) {
    out.put_u16(kind);
    out.put_u16(more.into());
    out.put_u32(0);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MultipartRequest {
    Description,
    Flows(FlowFilter),
    Aggregate(FlowFilter),
    Tables,
    PortStats(PortNo),
    Groups,
    Ports,
}

impl MultipartRequest {
    pub(crate) fn parse(r: &mut Reader) -> Parsed<Self> {
        let kind = r.u16()?;
        r.skip(6)?;
        Ok(match kind {
            DESCRIPTION => Self::Description,
            FLOWS => Self::Flows(FlowFilter::parse(r)?),
            AGGREGATE => Self::Aggregate(FlowFilter::parse(r)?),
            TABLES => Self::Tables,
            PORT_STATS => Self::PortStats(PortNo((r.u64()? >> 32) as u32)),
            GROUPS => Self::Groups,
            PORTS => Self::Ports,
            _ => return unsupported(kind),
        })
    }

    pub(crate) fn emit(&self, out: &mut Vec<u8>) {
        let kind = match self {
            Self::Description => DESCRIPTION,
            Self::Flows(_) => FLOWS,
            Self::Aggregate(_) => AGGREGATE,
            Self::Tables => TABLES,
            Self::PortStats(_) => PORT_STATS,
            Self::Groups => GROUPS,
            Self::Ports => PORTS,
        };
        put_header(out, kind, false);
        match self {
            Self::Flows(filter) | Self::Aggregate(filter) => filter.emit(out),
            Self::PortStats(port) => out.put_u64(u64::from(port.0) << 32),
            _ => {}
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub manufacturer: String,
    pub hardware: String,
    pub software: String,
    pub serial_number: String,
    pub datapath: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableStats {
    pub table: u8,
    pub entries: u32,
    pub lookups: u64,
    pub matches: u64,
}

impl TableStats {
    fn parse(r: &mut Reader) -> Parsed<Self> {
        let table = r.u8()?;
        r.skip(3)?;
        Ok(Self { table, entries: r.u32()?, lookups: r.u64()?, matches: r.u64()? })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        out.put_slice(&[self.table, 0, 0, 0]);
        out.put_u32(self.entries);
        out.put_u64(self.lookups);
        out.put_u64(self.matches);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MultipartReply {
    Description(Description),
    Flows(Vec<FlowStats>),
    Aggregate { traffic: Traffic, flows: u32 },
    Tables(Vec<TableStats>),
    PortStats(Vec<PortStats>),
    Groups(Vec<Group>),
    Ports(Vec<Port>),
}

impl MultipartReply {
    /// Splits the reply into parts that each fit one message. There is at least one.
    pub fn into_pages(self) -> Vec<Self> {
        match self {
            Self::Flows(flows) => paginate(flows, FlowStats::emit, Self::Flows),
            Self::PortStats(ports) => paginate(ports, PortStats::emit, Self::PortStats),
            Self::Groups(groups) => paginate(groups, emit_group, Self::Groups),
            Self::Ports(ports) => paginate(ports, Port::emit, Self::Ports),
            small => vec![small],
        }
    }

    /// The reply, and whether more parts follow.
    pub(crate) fn parse(r: &mut Reader) -> Parsed<(Self, bool)> {
        let (kind, more) = (r.u16()?, r.u16()? & 1 == 1);
        r.skip(4)?;
        let reply = match kind {
            DESCRIPTION => Self::Description(Description {
                manufacturer: r.text(256)?,
                hardware: r.text(256)?,
                software: r.text(256)?,
                serial_number: r.text(32)?,
                datapath: r.text(256)?,
            }),
            FLOWS => Self::Flows(r.list(FlowStats::parse)?),
            AGGREGATE => {
                Self::Aggregate { traffic: Traffic::parse(r)?, flows: (r.u64()? >> 32) as u32 }
            }
            TABLES => Self::Tables(r.list(TableStats::parse)?),
            PORT_STATS => Self::PortStats(r.list(PortStats::parse)?),
            GROUPS => {
                Self::Groups(r.list(|r| Group::parse(&mut r.sized(0, ErrorCode::BAD_LENGTH)?))?)
            }
            PORTS => Self::Ports(r.list(Port::parse)?),
            _ => return unsupported(kind),
        };
        Ok((reply, more))
    }

    pub(crate) fn emit(&self, more: bool, out: &mut Vec<u8>) {
        match self {
            Self::Description(description) => {
                put_header(out, DESCRIPTION, more);
                put_text(out, &description.manufacturer, 256);
                put_text(out, &description.hardware, 256);
                put_text(out, &description.software, 256);
                put_text(out, &description.serial_number, 32);
                put_text(out, &description.datapath, 256);
            }
            Self::Aggregate { traffic, flows } => {
                put_header(out, AGGREGATE, more);
                traffic.emit(out);
                out.put_u64(u64::from(*flows) << 32);
            }
            Self::Flows(flows) => put_list(out, FLOWS, more, flows, FlowStats::emit),
            Self::Tables(tables) => put_list(out, TABLES, more, tables, TableStats::emit),
            Self::PortStats(ports) => put_list(out, PORT_STATS, more, ports, PortStats::emit),
            Self::Groups(groups) => put_list(out, GROUPS, more, groups, emit_group),
            Self::Ports(ports) => put_list(out, PORTS, more, ports, Port::emit),
        }
    }
}

type Emit<T> = fn(&T, &mut Vec<u8>);

fn emit_group(group: &Group, out: &mut Vec<u8>) {
    put_sized(out, 0, |out| group.emit(out));
}

fn put_list<T>(out: &mut Vec<u8>, kind: u16, more: bool, items: &[T], emit: Emit<T>) {
    put_header(out, kind, more);
    items.iter().for_each(|item| emit(item, out));
}

fn paginate<T>(
    items: Vec<T>,
    emit: Emit<T>,
    wrap: fn(Vec<T>) -> MultipartReply,
) -> Vec<MultipartReply> {
    let (mut pages, mut page, mut bytes) = (Vec::new(), Vec::new(), Vec::new());
    for item in items {
        let before = bytes.len();
        emit(&item, &mut bytes);
        if bytes.len() > PAGE_BYTES && !page.is_empty() {
            pages.push(wrap(std::mem::take(&mut page)));
            bytes.drain(..before);
        }
        page.push(item);
    }
    pages.push(wrap(page));
    pages
}
