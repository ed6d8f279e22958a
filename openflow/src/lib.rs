//! The OpenFlow 1.3 wire format, for both ends of the channel. No I/O happens here.
//!
//! [`Packet::parse`] and [`Packet::emit`] convert between bytes and [`Message`]s, and [`Framer`]
//! cuts a byte stream into messages. Whatever cannot be parsed yields a [`Refusal`] that carries the
//! error code which the specification prescribes for it.

mod action;
mod error;
mod flow;
mod framer;
mod group;
mod matching;
mod message;
mod multipart;
mod packet_io;
mod port;
mod wire;

pub use action::{Action, Instruction};
pub use error::{ErrorCode, Refusal};
pub use flow::{FlowCommand, FlowFilter, FlowMod, FlowRemoved, FlowStats, RemovalReason, Traffic};
pub use framer::Framer;
pub use group::{Bucket, Group, GroupCommand, GroupId, GroupKind, GroupMod};
pub use matching::{Condition, Field, Match};
pub use message::{DatapathId, Features, Message, Packet, SwitchConfig, VERSION};
pub use multipart::{Description, MultipartReply, MultipartRequest, TableStats};
pub use packet_io::{NO_BUFFER, PacketIn, PacketInReason, PacketOut};
pub use port::{MacAddress, Port, PortChange, PortNo, PortStats};
