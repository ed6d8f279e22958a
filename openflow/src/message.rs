//! The header that all messages share (section 7.1), and the choice of body by type.

use bytes::BufMut;

use crate::wire::{Parsed, Reader, put_sized};
use crate::{
    ErrorCode, FlowMod, FlowRemoved, GroupMod, MultipartReply, MultipartRequest, PacketIn,
    PacketOut, Port, PortChange, Refusal,
};

/// OpenFlow 1.3 on the wire.
pub const VERSION: u8 = 4;
const HELLO_VERSION_BITMAP: u16 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DatapathId(pub u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Features {
    pub datapath: DatapathId,
    pub buffers: u32,
    pub tables: u8,
    pub auxiliary: u8,
    pub capabilities: u32,
}

impl Features {
    pub const FLOW_STATS: u32 = 1;
    pub const TABLE_STATS: u32 = 1 << 1;
    pub const PORT_STATS: u32 = 1 << 2;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SwitchConfig {
    pub flags: u16,
    pub miss_send_len: u16,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    /// Whether the sender can speak OpenFlow 1.3, by the rules of section 6.3.1.
    Hello {
        compatible: bool,
    },
    Error {
        code: ErrorCode,
        data: Vec<u8>,
    },
    EchoRequest(Vec<u8>),
    EchoReply(Vec<u8>),
    FeaturesRequest,
    FeaturesReply(Features),
    GetConfigRequest,
    GetConfigReply(SwitchConfig),
    SetConfig(SwitchConfig),
    PacketIn(PacketIn),
    FlowRemoved(FlowRemoved),
    PortStatus {
        change: PortChange,
        port: Port,
    },
    PacketOut(PacketOut),
    FlowMod(FlowMod),
    GroupMod(GroupMod),
    MultipartRequest(MultipartRequest),
    MultipartReply {
        reply: MultipartReply,
        more: bool,
    },
    BarrierRequest,
    BarrierReply,
}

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
        let (version, kind) = (whole.u8()?, whole.u8()?);
        let mut r = whole.sized(2, ErrorCode::BAD_LENGTH)?;
        whole.finish()?;
        let xid = r.u32()?;
        let message = match kind {
            0 => parse_hello(version, &mut r),
            _ if version != VERSION => {
                return ErrorCode::BAD_VERSION.refuse(format!("wire version {version} is not 1.3"));
            }
            _ => Message::parse_body(kind, &mut r)?,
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
        let xid = request.get(4..).and_then(|rest| rest.first_chunk()).copied().unwrap_or_default();
        let data = request[..request.len().min(64)].to_vec();
        Self { xid: u32::from_be_bytes(xid), message: Message::Error { code, data } }
    }
}

/// A hello is never refused: elements that are unknown or damaged are passed over.
fn parse_hello(version: u8, r: &mut Reader) -> Message {
    let mut elements = Reader::new(r.rest(), ErrorCode::BAD_LENGTH);
    let mut find_bitmap = || -> Parsed<u32> {
        loop {
            let kind = elements.u16()?;
            let mut body = elements.sized(2, ErrorCode::BAD_LENGTH)?;
            if kind == HELLO_VERSION_BITMAP {
                return body.u32();
            }
            let length = body.len() + 4;
            elements.skip(length.next_multiple_of(8) - length)?;
        }
    };
    let compatible = find_bitmap().map_or(version >= VERSION, |bitmap| bitmap & 1 << VERSION != 0);
    Message::Hello { compatible }
}

impl Message {
    fn kind(&self) -> u8 {
        match self {
            Self::Hello { .. } => 0,
            Self::Error { .. } => 1,
            Self::EchoRequest(_) => 2,
            Self::EchoReply(_) => 3,
            Self::FeaturesRequest => 5,
            Self::FeaturesReply(_) => 6,
            Self::GetConfigRequest => 7,
            Self::GetConfigReply(_) => 8,
            Self::SetConfig(_) => 9,
            Self::PacketIn(_) => 10,
            Self::FlowRemoved(_) => 11,
            Self::PortStatus { .. } => 12,
            Self::PacketOut(_) => 13,
            Self::FlowMod(_) => 14,
            Self::GroupMod(_) => 15,
            Self::MultipartRequest(_) => 18,
            Self::MultipartReply { .. } => 19,
            Self::BarrierRequest => 20,
            Self::BarrierReply => 21,
        }
    }

    fn parse_body(kind: u8, r: &mut Reader) -> Parsed<Self> {
        let config = |r: &mut Reader| Ok(SwitchConfig { flags: r.u16()?, miss_send_len: r.u16()? });
        Ok(match kind {
            1 => Self::Error { code: ErrorCode(r.u16()?, r.u16()?), data: r.rest().to_vec() },
            2 => Self::EchoRequest(r.rest().to_vec()),
            3 => Self::EchoReply(r.rest().to_vec()),
            4 => return ErrorCode::BAD_EXPERIMENTER.refuse("no extension is supported"),
            5 => Self::FeaturesRequest,
            6 => {
                let (datapath, buffers) = (DatapathId(r.u64()?), r.u32()?);
                let (tables, auxiliary) = (r.u8()?, r.u8()?);
                r.skip(2)?;
                let capabilities = r.u32()?;
                r.skip(4)?;
                Self::FeaturesReply(Features { datapath, buffers, tables, auxiliary, capabilities })
            }
            7 => Self::GetConfigRequest,
            8 => Self::GetConfigReply(config(r)?),
            9 => Self::SetConfig(config(r)?),
            10 => Self::PacketIn(PacketIn::parse(r)?),
            11 => Self::FlowRemoved(FlowRemoved::parse(r)?),
            12 => {
                use PortChange::*;
                let change = r.one_of(1, &[Added, Deleted, Modified], ErrorCode::BAD_TYPE)?;
                r.skip(7)?;
                Self::PortStatus { change, port: Port::parse(r)? }
            }
            13 => Self::PacketOut(PacketOut::parse(r)?),
            14 => Self::FlowMod(FlowMod::parse(r)?),
            15 => Self::GroupMod(GroupMod::parse(r)?),
            18 => Self::MultipartRequest(MultipartRequest::parse(r)?),
            19 => {
                let (reply, more) = MultipartReply::parse(r)?;
                Self::MultipartReply { reply, more }
            }
            20 => Self::BarrierRequest,
            21 => Self::BarrierReply,
            _ => {
                return ErrorCode::BAD_TYPE.refuse(format!("message type {kind} is not supported"));
            }
        })
    }

    fn emit_body(&self, out: &mut Vec<u8>) {
        match self {
            Self::Hello { compatible } => {
                out.put_u16(HELLO_VERSION_BITMAP);
                put_sized(out, 2, |out| out.put_u32(u32::from(*compatible) << VERSION));
            }
            Self::Error { code, data } => {
                out.put_u16(code.0);
                out.put_u16(code.1);
                out.put_slice(data);
            }
            Self::EchoRequest(data) | Self::EchoReply(data) => out.put_slice(data),
            Self::FeaturesReply(features) => {
                out.put_u64(features.datapath.0);
                out.put_u32(features.buffers);
                out.put_slice(&[features.tables, features.auxiliary, 0, 0]);
                out.put_u32(features.capabilities);
                out.put_u32(0);
            }
            Self::GetConfigReply(config) | Self::SetConfig(config) => {
                out.put_u16(config.flags);
                out.put_u16(config.miss_send_len);
            }
            Self::PortStatus { change, port } => {
                out.put_u8(*change as u8);
                out.put_bytes(0, 7);
                port.emit(out);
            }
            Self::PacketIn(body) => body.emit(out),
            Self::FlowRemoved(body) => body.emit(out),
            Self::PacketOut(body) => body.emit(out),
            Self::FlowMod(body) => body.emit(out),
            Self::GroupMod(body) => body.emit(out),
            Self::MultipartRequest(body) => body.emit(out),
            Self::MultipartReply { reply, more } => reply.emit(*more, out),
            Self::FeaturesRequest
            | Self::GetConfigRequest
            | Self::BarrierRequest
            | Self::BarrierReply => {}
        }
    }
}
