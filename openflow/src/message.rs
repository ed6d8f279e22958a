//! Every kind of message, and the type number that each has in the header (section 7.1).

use crate::layout::{layout, variant_layouts};
use crate::{
    ErrorCode, Features, FlowMod, FlowRemoved, GroupMod, Hello, MeterMod, MultipartRequest,
    PacketIn, PacketOut, Page, PortMod, PortNo, PortStatus, QueueConfig, RoleClaim, Subscriptions,
    SwitchConfig, TableMod,
};

pub(crate) const HELLO: u8 = 0;
/// The type of a vendor's extension. [`Message`] has no variant for it, since none is supported.
pub(crate) const EXPERIMENTER: u8 = 4;

/// What one end of a channel says to the other, without the header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    Hello(Hello),
    Error(ErrorMessage),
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

variant_layouts!(Message: u8 {
    HELLO => Hello(hello),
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
    22 => QueueConfigRequest(port) + pad(4),
    23 => QueueConfigReply(config),
    24 => RoleRequest(claim),
    25 => RoleReply(claim),
    26 => GetAsyncRequest,
    27 => GetAsyncReply(subscriptions),
    28 => SetAsync(subscriptions),
    29 => MeterMod(change),
});

/// The body of an error message (section 7.4.4).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ErrorMessage {
    pub code: ErrorCode,
    /// The start of the request that failed or, if the hellos did not agree, a text that says why.
    pub data: Vec<u8>,
}
layout!(ErrorMessage { code, data });
layout!(ErrorCode { 0, 1 });

impl Message {
    /// Whether it asks a switch to treat packets differently from now on.
    pub fn changes_forwarding(&self) -> bool {
        matches!(
            self,
            Self::FlowMod(_) | Self::GroupMod(_) | Self::MeterMod(_) | Self::PortMod(_)
        )
    }
}
