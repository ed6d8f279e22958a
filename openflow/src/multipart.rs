//! Requests for a switch's state, and replies that may span several messages (section 7.3.5).

use crate::wire::{Parsed, Reader, Wire, by_kind, layout};
use crate::{
    ErrorCode, FlowFilter, FlowStats, Group, GroupFeatures, GroupId, GroupStats, Meter,
    MeterFeatures, MeterId, MeterStats, Port, PortNo, PortStats, QueueFilter, QueueStats,
    TableFeatures, TableStats, Traffic,
};

/// What a message can hold after its own header and the multipart header.
const PAGE_BYTES: usize = u16::MAX as usize - 16;

fn known<T>(kind: u16, body: Option<T>) -> Parsed<T> {
    match body {
        Some(body) => Ok(body),
        None if kind == u16::MAX => ErrorCode::BAD_EXPERIMENTER.refuse("no extension is supported"),
        None => ErrorCode::BAD_MULTIPART.refuse(format!("multipart type {kind} is undefined")),
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MultipartRequest {
    Description,
    Flows(FlowFilter),
    Aggregate(FlowFilter),
    Tables,
    PortStats(PortNo),
    QueueStats(QueueFilter),
    GroupStats(GroupId),
    Groups,
    GroupFeatures,
    MeterStats(MeterId),
    Meters(MeterId),
    MeterFeatures,
    /// Any that are given ask the switch to take them on.
    TableFeatures(Vec<TableFeatures>),
    Ports,
}

by_kind!(MultipartRequest: u16 {
    0 => Description,
    1 => Flows(filter),
    2 => Aggregate(filter),
    3 => Tables,
    4 => PortStats(port + 4),
    5 => QueueStats(filter),
    6 => GroupStats(group + 4),
    7 => Groups,
    8 => GroupFeatures,
    9 => MeterStats(meter + 4),
    10 => Meters(meter + 4),
    11 => MeterFeatures,
    12 => TableFeatures(tables),
    13 => Ports,
});

impl Wire for MultipartRequest {
    fn parse(r: &mut Reader) -> Parsed<Self> {
        let [kind, _, _, _] = r.get()?;
        known(kind, Self::parse_body(kind, r)?)
    }

    fn emit(&self, out: &mut Vec<u8>) {
        [self.kind(), 0, 0, 0].emit(out);
        self.emit_body(out);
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
layout!(Description { manufacturer[256], hardware[256], software[256], serial_number[32], datapath[256] });

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Aggregate {
    pub traffic: Traffic,
    pub flows: u32,
}
layout!(Aggregate { traffic, flows + 4 });

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MultipartReply {
    Description(Description),
    Flows(Vec<FlowStats>),
    Aggregate(Aggregate),
    Tables(Vec<TableStats>),
    PortStats(Vec<PortStats>),
    QueueStats(Vec<QueueStats>),
    GroupStats(Vec<GroupStats>),
    Groups(Vec<Group>),
    GroupFeatures(GroupFeatures),
    MeterStats(Vec<MeterStats>),
    Meters(Vec<Meter>),
    MeterFeatures(MeterFeatures),
    TableFeatures(Vec<TableFeatures>),
    Ports(Vec<Port>),
}

by_kind!(MultipartReply: u16 {
    0 => Description(description),
    1 => Flows(flows),
    2 => Aggregate(sum),
    3 => Tables(tables),
    4 => PortStats(ports),
    5 => QueueStats(queues),
    6 => GroupStats(groups),
    7 => Groups(groups),
    8 => GroupFeatures(features),
    9 => MeterStats(meters),
    10 => Meters(meters),
    11 => MeterFeatures(features),
    12 => TableFeatures(tables),
    13 => Ports(ports),
});

/// The part of a reply that one message carries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page {
    pub reply: MultipartReply,
    pub more: bool,
}

impl Wire for Page {
    fn parse(r: &mut Reader) -> Parsed<Self> {
        let [kind, flags, _, _] = r.get()?;
        Ok(Self {
            reply: known(kind, MultipartReply::parse_body(kind, r)?)?,
            more: flags & 1 == 1,
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        [self.reply.kind(), self.more.into(), 0, 0].emit(out);
        self.reply.emit_body(out);
    }
}

impl MultipartReply {
    /// There is at least one.
    pub fn into_pages(self) -> Vec<Page> {
        match self {
            Self::Flows(flows) => paginate(flows, Self::Flows),
            Self::PortStats(ports) => paginate(ports, Self::PortStats),
            Self::QueueStats(queues) => paginate(queues, Self::QueueStats),
            Self::GroupStats(groups) => paginate(groups, Self::GroupStats),
            Self::Groups(groups) => paginate(groups, Self::Groups),
            Self::MeterStats(meters) => paginate(meters, Self::MeterStats),
            Self::Meters(meters) => paginate(meters, Self::Meters),
            Self::TableFeatures(tables) => paginate(tables, Self::TableFeatures),
            Self::Ports(ports) => paginate(ports, Self::Ports),
            reply => vec![Page { reply, more: false }],
        }
    }
}

fn paginate<T: Wire>(items: Vec<T>, wrap: fn(Vec<T>) -> MultipartReply) -> Vec<Page> {
    let (mut pages, mut page, mut bytes) = (Vec::new(), Vec::new(), Vec::new());
    for item in items {
        let before = bytes.len();
        item.emit(&mut bytes);
        if bytes.len() > PAGE_BYTES && !page.is_empty() {
            pages.push(Page {
                reply: wrap(std::mem::take(&mut page)),
                more: true,
            });
            bytes.drain(..before);
        }
        page.push(item);
    }
    pages.push(Page {
        reply: wrap(page),
        more: false,
    });
    pages
}
