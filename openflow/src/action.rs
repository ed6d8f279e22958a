//! Actions (section 7.2.5): the steps by which a rule or a group edits a packet and sends it on.

use std::fmt;

use bytes::BufMut;

use crate::codec::{
    Codec, EXPERIMENTER_TYPE, Parsed, Reader, TYPE_BYTES, padding_after, put_padding, put_sized,
};
use crate::layout::{layout, variant_layouts};
use crate::{Condition, ErrorCode, Field, GroupId, PortNo, Refusal};

/// The value of [`Output::max_len`] that asks for the whole packet.
const WHOLE_PACKET: u16 = 0xffff;

/// Where an output action sends the packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Output {
    pub port: PortNo,
    /// The most bytes that go to a controller, if the switch buffers the packet.
    pub max_len: u16,
}
layout!(Output { port, max_len + pad(6) });

/// What a set-field action writes into the packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SetField {
    pub field: Field,
    pub value: u128,
}

/// An assignment has the same form as a condition without a mask. The action's header and the
/// condition's header make eight bytes together, so the padding depends on the value alone.
impl Codec for SetField {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let condition: Condition = reader.read().map_err(to_set_field_refusal)?;
        if !condition.is_exact() {
            return ErrorCode::ACTION_BAD_SET_ARGUMENT.refuse("a field is set without a mask");
        }
        reader.skip(padding_after(condition.field.width()))?;
        Ok(Self {
            field: condition.field,
            value: condition.value,
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        Condition::exactly(self.field, self.value).emit(out);
        put_padding(out, padding_after(self.field.width()));
    }
}

/// The faults of a condition have other error codes in an action than in a match.
fn to_set_field_refusal(refusal: Refusal) -> Refusal {
    let code = match refusal.code {
        ErrorCode::MATCH_BAD_FIELD => ErrorCode::ACTION_BAD_SET_TYPE,
        _ => ErrorCode::ACTION_BAD_SET_LENGTH,
    };
    Refusal { code, ..refusal }
}

/// The actions that push a tag, and `PopMpls`, hold the Ethernet type that the packet then has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Output(Output),
    CopyTtlOut,
    CopyTtlIn,
    SetMplsTtl(u8),
    DecrementMplsTtl,
    PushVlan(u16),
    PopVlan,
    PushMpls(u16),
    PopMpls(u16),
    SetQueue(u32),
    Group(GroupId),
    SetIpTtl(u8),
    DecrementIpTtl,
    SetField(SetField),
    PushPbb(u16),
    PopPbb,
    /// Only OpenFlow 1.0 asks for this, before it sets a VLAN id. In 1.3 it shows as a plain push.
    PushVlanIfUntagged(u16),
}

variant_layouts!(Action: u16 {
    0 => Output(output),
    11 => CopyTtlOut + pad(4),
    12 => CopyTtlIn + pad(4),
    15 => SetMplsTtl(ttl) + pad(3),
    16 => DecrementMplsTtl + pad(4),
    17 => PushVlan(ethertype) + pad(2),
    18 => PopVlan + pad(4),
    19 => PushMpls(ethertype) + pad(2),
    20 => PopMpls(ethertype) + pad(2),
    21 => SetQueue(queue),
    22 => Group(group),
    23 => SetIpTtl(ttl) + pad(3),
    24 => DecrementIpTtl + pad(4),
    25 => SetField(assignment),
    26 => PushPbb(ethertype) + pad(2),
    27 => PopPbb + pad(4),
    17 => PushVlanIfUntagged(ethertype) + pad(2),
});

impl Action {
    /// A bit for the type number of each action above: 0, 11, 12, and 15 to 27.
    pub const TYPE_BITMAP: u32 = 1 | (0b11 << 11) | (0x1fff << 15);

    /// The Ethernet type of an ordinary VLAN tag.
    pub const VLAN_TYPE: u16 = 0x8100;

    /// Sends the whole packet to `port`.
    pub fn output(port: PortNo) -> Self {
        Self::Output(Output {
            port,
            max_len: WHOLE_PACKET,
        })
    }

    pub fn set(field: Field, value: impl Into<u128>) -> Self {
        Self::SetField(SetField {
            field,
            value: value.into(),
        })
    }

    /// The port that the action sends to, if it is an output.
    pub fn port(&self) -> Option<PortNo> {
        match self {
            Self::Output(output) => Some(output.port),
            _ => None,
        }
    }

    /// The group that the action sends to, if any.
    pub fn group(&self) -> Option<GroupId> {
        match self {
            Self::Group(group) => Some(*group),
            _ => None,
        }
    }
}

impl Codec for Action {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let kind: u16 = reader.read()?;
        let mut body = reader.take_sized(TYPE_BYTES, ErrorCode::ACTION_BAD_LENGTH)?;
        if kind == EXPERIMENTER_TYPE {
            return ErrorCode::ACTION_BAD_EXPERIMENTER.refuse("no extension is supported");
        }
        let Some(action) = Self::parse_body(kind, &mut body)? else {
            return ErrorCode::ACTION_BAD_TYPE.refuse(format!("action {kind} is undefined"));
        };
        body.finish()?;
        Ok(action)
    }

    fn emit(&self, out: &mut Vec<u8>) {
        out.put_u16(self.kind());
        put_sized(out, TYPE_BYTES, |out| self.emit_body(out));
    }
}

/// Actions print much as `ovs-ofctl` writes them.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Output(output) => write!(f, "output:{}", output.port),
            Self::CopyTtlOut => f.write_str("copy_ttl_out"),
            Self::CopyTtlIn => f.write_str("copy_ttl_in"),
            Self::SetMplsTtl(ttl) => write!(f, "set_mpls_ttl:{ttl}"),
            Self::DecrementMplsTtl => f.write_str("dec_mpls_ttl"),
            Self::PushVlan(ethertype) => write!(f, "push_vlan:{ethertype:#06x}"),
            Self::PushVlanIfUntagged(_) => f.write_str("push_vlan_if_untagged"),
            Self::PopVlan => f.write_str("pop_vlan"),
            Self::PushMpls(ethertype) => write!(f, "push_mpls:{ethertype:#06x}"),
            Self::PopMpls(ethertype) => write!(f, "pop_mpls:{ethertype:#06x}"),
            Self::SetQueue(queue) => write!(f, "set_queue:{queue}"),
            Self::Group(group) => write!(f, "group:{}", group.0),
            Self::SetIpTtl(ttl) => write!(f, "mod_nw_ttl:{ttl}"),
            Self::DecrementIpTtl => f.write_str("dec_ttl"),
            Self::SetField(SetField { field, value }) => {
                write!(f, "set:{}", Condition::exactly(field, value))
            }
            Self::PushPbb(ethertype) => write!(f, "push_pbb:{ethertype:#06x}"),
            Self::PopPbb => f.write_str("pop_pbb"),
        }
    }
}
