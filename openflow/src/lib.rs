//! OpenFlow 1.3 messages as Rust values and as bytes, for both the switch and the controller. No
//! I/O happens here.
//!
//! [`Framer`] cuts a byte stream into messages, and [`Envelope::parse`] and [`Envelope::emit`]
//! convert between their bytes and [`Message`]s. Whatever cannot be parsed yields a [`Refusal`],
//! which carries the error code that the specification prescribes for it.
//!
//! Start reading at `message.rs`, which lists every message, and at `envelope.rs`, which adds the
//! header. `codec.rs` and `layout.rs` have the means by which each structure is read and written.
//! Section numbers in comments refer to the OpenFlow Switch Specification, version 1.3.
//! [`v1_0`] lets a switch serve controllers of that older version too.

mod action;
mod codec;
mod condition;
mod consistency;
mod envelope;
mod error;
mod field;
mod flow;
mod framer;
mod group;
mod hello;
mod identifiers;
mod instruction;
mod layout;

mod matching;
mod message;
mod meter;
mod mod_command;
mod multipart;
mod packet_io;
mod port;
mod protocol_numbers;
mod queue;
mod role;
mod switch;
mod table;
mod traffic;
pub mod v1_0;

pub use action::{Action, Output, SetField};
pub use condition::Condition;
pub use envelope::Envelope;
pub use error::{ErrorCode, Refusal};
pub use field::Field;
pub use flow::{FlowCommand, FlowFilter, FlowMod, FlowRemoved, FlowStats, RemovalReason};
pub use framer::Framer;
pub use group::{Bucket, Group, GroupFeatures, GroupKind, GroupMod, GroupStats};
pub use hello::{Hello, VERSION};
pub use identifiers::{DatapathId, GroupId, MeterId};
pub use instruction::{Instruction, MaskedBits};

pub use matching::Match;
pub use message::{ErrorMessage, Message};
pub use meter::{Band, BandKind, Meter, MeterFeatures, MeterMod, MeterStats};
pub use mod_command::ModCommand;
pub use multipart::{Aggregate, Description, MultipartReply, MultipartRequest, Page};
pub use packet_io::{NO_BUFFER, PacketIn, PacketInReason, PacketOut};
pub use port::{Port, PortChange, PortMod, PortStats, PortStatus};
pub use queue::{Queue, QueueConfig, QueueFilter, QueueProperty, QueueStats};
pub use role::{Role, RoleClaim, Subscriptions};
pub use switch::{Features, SwitchConfig};
pub use table::{TableFeatures, TableMod, TableProperty, TableStats};
pub use testbed_units::{MacAddress, PortNo};
pub use traffic::Traffic;
