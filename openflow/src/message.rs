//! The header that all messages share (section 7.1), and the choice of body by type.

use bytes::BufMut;

use crate::wire::{Parsed, Reader, Wire, by_kind, layout, padding, put_sized};
use crate::{
    ErrorCode, FlowMod, FlowRemoved, GroupMod, MeterMod, MultipartRequest, PacketIn, PacketOut,
    Page, PortMod, PortNo, PortStatus, QueueConfig, Refusal, RoleClaim, Subscriptions, TableMod,
};

/// OpenFlow 1.3 on the wire.
pub const VERSION: u8 = 4;
const HELLO_VERSION_BITMAP: u16 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DatapathId(pub u64);
layout!(DatapathId { 0 });

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Features {
    pub datapath: DatapathId,
    pub buffers: u32,
    pub tables: u8,
    pub auxiliary: u8,
    pub capabilities: u32,
}
layout!(Features { datapath, buffers, tables, auxiliary + 2, capabilities + 4 });

impl Features {
    /// The capabilities of keeping statistics of flows, tables, ports and groups.
    pub const STATISTICS: u32 = 0xf;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SwitchConfig {
    pub flags: u16,
    pub miss_send_len: u16,
}
layout!(SwitchConfig {
    flags,
    miss_send_len
});

impl SwitchConfig {
    pub const DROP_FRAGMENTS: u16 = 1;
}

/// What a message does to a group or a meter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    Add,
    Modify,
    Delete,
}

impl Edit {
    pub(crate) fn parse(r: &mut Reader, bad: ErrorCode) -> Parsed<Self> {
        let command = [Self::Add, Self::Modify, Self::Delete]
            .get(usize::from(r.get::<u16>()?))
            .copied();
        command.map_or_else(|| bad.refuse("the command is undefined"), Ok)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hello {
    /// A bit for each wire version that the sender speaks, if it says.
    pub versions: Option<u32>,
}

impl Hello {
    pub const OURS: Self = Self {
        versions: Some(1 << VERSION),
    };

    /// By the rules of section 6.3.1.
    pub fn is_compatible(self) -> bool {
        self.versions
            .is_none_or(|versions| versions & 1 << VERSION != 0)
    }
}

impl Wire for Hello {
    /// A hello is never refused: elements that are unknown or damaged are passed over.
    fn parse(r: &mut Reader) -> Parsed<Self> {
        let mut elements = Reader::new(r.rest(), ErrorCode::BAD_LENGTH);
        let mut find_bitmap = || loop {
            let kind: u16 = elements.get()?;
            let mut body = elements.sized(2, ErrorCode::BAD_LENGTH)?;
            if kind == HELLO_VERSION_BITMAP {
                return body.get();
            }
            elements.skip(padding(body.len() + 4))?;
        };
        Ok(Self {
            versions: find_bitmap().ok(),
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        if let Some(versions) = self.versions {
            out.put_u16(HELLO_VERSION_BITMAP);
            put_sized(out, 2, |out| out.put_u32(versions));
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub code: ErrorCode,
    pub data: Vec<u8>,
}
layout!(Failure { code, data });

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    Hello(Hello),
    Error(Failure),
    EchoRequest(Vec<u8>),
    EchoReply(Vec<u8>),
    FeaturesRequest,
    FeaturesReply(Features),
    GetConfigRequest,
    GetConfigReply(SwitchConfig),
    SetConfig(SwitchConfig),
    PacketIn(PacketIn),
    FlowRemoved(FlowRemoved),
    PortStatus(PortStatus),
    PacketOut(PacketOut),
    FlowMod(FlowMod),
    GroupMod(GroupMod),
    PortMod(PortMod),
    TableMod(TableMod),
    MultipartRequest(MultipartRequest),
    MultipartReply(Page),
    BarrierRequest,
    BarrierReply,
    QueueConfigRequest(PortNo),
    QueueConfigReply(QueueConfig),
    RoleRequest(RoleClaim),
    RoleReply(RoleClaim),
    GetAsyncRequest,
    GetAsyncReply(Subscriptions),
    SetAsync(Subscriptions),
    MeterMod(MeterMod),
}

const EXPERIMENTER: u8 = 4;

by_kind!(Message: u8 {
    0 => Hello(hello),
    1 => Error(failure),
    2 => EchoRequest(data),
    3 => EchoReply(data),
    5 => FeaturesRequest,
    6 => FeaturesReply(features),
    7 => GetConfigRequest,
    8 => GetConfigReply(config),
    9 => SetConfig(config),
    10 => PacketIn(packet),
    11 => FlowRemoved(rule),
    12 => PortStatus(status),
    13 => PacketOut(packet),
    14 => FlowMod(change),
    15 => GroupMod(change),
    16 => PortMod(change),
    17 => TableMod(change),
    18 => MultipartRequest(request),
    19 => MultipartReply(page),
    20 => BarrierRequest,
    21 => BarrierReply,
    22 => QueueConfigRequest(port + 4),
    23 => QueueConfigReply(config),
    24 => RoleRequest(claim),
    25 => RoleReply(claim),
    26 => GetAsyncRequest,
    27 => GetAsyncReply(subscriptions),
    28 => SetAsync(subscriptions),
    29 => MeterMod(change),
});

/// A message with its transaction id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet {
    pub xid: u32,
    pub message: Message,
}

impl Packet {
    /// Parses exactly one message.
    pub fn parse(bytes: &[u8]) -> Result<Self, Refusal> {
        let mut whole = Reader::new(bytes, ErrorCode::BAD_LENGTH);
        let [version, kind] = whole.get()?;
        let mut r = whole.sized(2, ErrorCode::BAD_LENGTH)?;
        whole.finish()?;
        let xid = r.get()?;
        if version != VERSION && kind != 0 {
            return ErrorCode::BAD_VERSION.refuse(format!("wire version {version} is not 1.3"));
        }
        let message = match Message::parse_body(kind, &mut r)? {
            Some(Message::Hello(Hello { versions: None })) if version < VERSION => {
                Message::Hello(Hello {
                    versions: Some(1 << version),
                })
            }
            Some(message) => message,
            None if kind == EXPERIMENTER => {
                return ErrorCode::BAD_EXPERIMENTER.refuse("no extension is supported");
            }
            None => return ErrorCode::BAD_TYPE.refuse(format!("message type {kind} is undefined")),
        };
        r.finish()?;
        Ok(Self { xid, message })
    }

    /// Appends the message to `out`, unless it exceeds the 64 KiB that a header can describe.
    pub fn emit(&self, out: &mut Vec<u8>) -> Result<(), Refusal> {
        let start = out.len();
        out.put_slice(&[VERSION, self.message.kind()]);
        put_sized(out, 2, |out| {
            out.put_u32(self.xid);
            self.message.emit_body(out);
        });
        let length = out.len() - start;
        if length > usize::from(u16::MAX) {
            out.truncate(start);
            return ErrorCode::BAD_LENGTH
                .refuse(format!("a message of {length} bytes is too long"));
        }
        Ok(())
    }

    /// The error message that answers the raw `request`. It quotes the request's first 64 bytes.
    pub fn error_for(request: &[u8], code: ErrorCode) -> Self {
        let xid = request
            .get(4..)
            .and_then(|rest| rest.first_chunk())
            .copied()
            .unwrap_or_default();
        let data = request[..request.len().min(64)].to_vec();
        Self {
            xid: u32::from_be_bytes(xid),
            message: Message::Error(Failure { code, data }),
        }
    }
}
