//! The OpenFlow 1.3 wire format, for both ends of the channel. No I/O happens here.
//!
//! [`Packet::parse`] and [`Packet::emit`] convert between bytes and [`Message`]s, and [`Framer`]
//! cuts a byte stream into messages. Whatever cannot be parsed yields a [`Refusal`] that carries the
//! error code which the specification prescribes for it.

mod action;
mod error;
mod field;
mod flow;
mod framer;
mod group;
mod instruction;
mod matching;
mod message;
mod meter;
mod multipart;
mod packet_io;
mod port;
mod role;
mod table;
mod wire;

pub use action::{Action, Assignment, Output};
pub use error::{ErrorCode, Refusal};
pub use field::Field;
pub use flow::{FlowCommand, FlowFilter, FlowMod, FlowRemoved, FlowStats, RemovalReason, Traffic};
pub use framer::Framer;
pub use group::{Bucket, Group, GroupFeatures, GroupId, GroupKind, GroupMod, GroupStats};
pub use instruction::{Instruction, MaskedBits};
pub use matching::{Condition, Match};
pub use message::{
    DatapathId, Edit, Failure, Features, Hello, Message, Packet, SwitchConfig, VERSION,
};
pub use meter::{Band, BandKind, Meter, MeterFeatures, MeterId, MeterMod, MeterStats};
pub use multipart::{Aggregate, Description, MultipartReply, MultipartRequest, Page};
pub use packet_io::{NO_BUFFER, PacketIn, PacketInReason, PacketOut};
pub use port::{
    MacAddress, Port, PortChange, PortMod, PortStats, PortStatus, Queue, QueueConfig, QueueFilter,
    QueueStats,
};
pub use role::{Role, RoleClaim, Subscriptions};
pub use table::{TableFeatures, TableMod, TableProperty, TableStats};
pub use testbed_units::PortNo;
