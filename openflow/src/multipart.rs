//! Requests for a switch's state, and replies that may span several messages (section 7.3.5).

use crate::codec::{Codec, EXPERIMENTER_TYPE, Parsed, Reader, put_padding, put_text};
use crate::layout::{layout, variant_layouts};
use crate::{
    ErrorCode, FlowFilter, FlowStats, Group, GroupFeatures, GroupId, GroupStats, Meter,
    MeterFeatures, MeterId, MeterStats, Port, PortNo, PortStats, QueueFilter, QueueStats,
    TableFeatures, TableStats, Traffic,
};

/// The message's own header and the multipart header have eight bytes each.
const HEADERS_BYTES: usize = 16;
/// The most that one message can hold after those headers.
const PAGE_BYTES: usize = u16::MAX as usize - HEADERS_BYTES;

/// The flag which says that another page follows.
const MORE_FOLLOWS: u16 = 1;

/// What comes before the body of a request, and of each page of a reply.
struct MultipartHeader {
    kind: u16,
    flags: u16,
}

impl Codec for MultipartHeader {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let kind = reader.read()?;
        let flags = reader.read()?;
        let _padding: [u16; 2] = reader.read()?;
        Ok(Self { kind, flags })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        self.kind.emit(out);
        self.flags.emit(out);
        put_padding(out, 4);
    }
}

fn refuse_unknown_kind<T>(kind: u16) -> Parsed<T> {
    if kind == EXPERIMENTER_TYPE {
        return ErrorCode::BAD_EXPERIMENTER.refuse("no extension is supported");
    }
    ErrorCode::BAD_MULTIPART.refuse(format!("multipart type {kind} is undefined"))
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
    /// An empty list asks what the features are. Any other asks the switch to adopt those given.
    TableFeatures(Vec<TableFeatures>),
    Ports,
}

variant_layouts!(MultipartRequest: u16 {
    0 => Description,
    1 => Flows(filter),
    2 => Aggregate(filter),
    3 => Tables,
    4 => PortStats(port) + pad(4),
    5 => QueueStats(filter),
    6 => GroupStats(group) + pad(4),
    7 => Groups,
    8 => GroupFeatures,
    9 => MeterStats(meter) + pad(4),
    10 => Meters(meter) + pad(4),
    11 => MeterFeatures,
    12 => TableFeatures(tables),
    13 => Ports,
});

impl Codec for MultipartRequest {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let header: MultipartHeader = reader.read()?;
        let Some(request) = Self::parse_body(header.kind, reader)? else {
            return refuse_unknown_kind(header.kind);
        };
        Ok(request)
    }

    fn emit(&self, out: &mut Vec<u8>) {
        let header = MultipartHeader {
            kind: self.kind(),
            flags: 0,
        };
        header.emit(out);
        self.emit_body(out);
    }
}

/// What a switch says of itself, for people to read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub manufacturer: String,
    pub hardware: String,
    pub software: String,
    pub serial_number: String,
    pub datapath: String,
}

impl Description {
    const TEXT_BYTES: usize = 256;
    const SERIAL_NUMBER_BYTES: usize = 32;
}

impl Codec for Description {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let manufacturer = reader.read_text(Self::TEXT_BYTES)?;
        let hardware = reader.read_text(Self::TEXT_BYTES)?;
        let software = reader.read_text(Self::TEXT_BYTES)?;
        let serial_number = reader.read_text(Self::SERIAL_NUMBER_BYTES)?;
        let datapath = reader.read_text(Self::TEXT_BYTES)?;
        Ok(Self {
            manufacturer,
            hardware,
            software,
            serial_number,
            datapath,
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        put_text(out, &self.manufacturer, Self::TEXT_BYTES);
        put_text(out, &self.hardware, Self::TEXT_BYTES);
        put_text(out, &self.software, Self::TEXT_BYTES);
        put_text(out, &self.serial_number, Self::SERIAL_NUMBER_BYTES);
        put_text(out, &self.datapath, Self::TEXT_BYTES);
    }
}

/// The totals of all the rules that a filter selects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Aggregate {
    pub traffic: Traffic,
    pub flows: u32,
}
layout!(Aggregate { traffic, flows + pad(4) });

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

variant_layouts!(MultipartReply: u16 {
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
    /// Whether another page of the same reply follows.
    pub more: bool,
}

impl Codec for Page {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let header: MultipartHeader = reader.read()?;
        let Some(reply) = MultipartReply::parse_body(header.kind, reader)? else {
            return refuse_unknown_kind(header.kind);
        };
        let more = header.flags & MORE_FOLLOWS != 0;
        Ok(Self { reply, more })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        let header = MultipartHeader {
            kind: self.reply.kind(),
            flags: if self.more { MORE_FOLLOWS } else { 0 },
        };
        header.emit(out);
        self.reply.emit_body(out);
    }
}

impl MultipartReply {
    /// Splits the reply into pages that each fit a message. Even an empty reply has one page.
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

/// Fills one page after another with `items`. `to_reply` is the variant that holds such a list.
fn paginate<T: Codec>(items: Vec<T>, to_reply: fn(Vec<T>) -> MultipartReply) -> Vec<Page> {
    let mut pages = Vec::new();
    let mut page_items = Vec::new();
    // The items are emitted here only to learn their size.
    let mut page_bytes = Vec::new();
    for item in items {
        let item_start = page_bytes.len();
        item.emit(&mut page_bytes);
        if page_bytes.len() > PAGE_BYTES && !page_items.is_empty() {
            // This item does not fit, so it becomes the first of the next page.
            pages.push(Page {
                reply: to_reply(std::mem::take(&mut page_items)),
                more: true,
            });
            page_bytes.drain(..item_start);
        }
        page_items.push(item);
    }
    pages.push(Page {
        reply: to_reply(page_items),
        more: false,
    });
    pages
}
