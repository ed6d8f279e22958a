//! Actions (section 7.2.5).

use std::fmt;

use bytes::BufMut;

use crate::wire::{Parsed, Reader, Wire, by_kind, layout, padding, put_sized};
use crate::{Condition, ErrorCode, Field, GroupId, PortNo, Refusal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Output {
    pub port: PortNo,
    /// Bounds the bytes that go to a controller if the switch buffers the packet.
    pub max_len: u16,
}
layout!(Output { port, max_len + 6 });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Assignment {
    pub field: Field,
    pub value: u128,
}

impl Wire for Assignment {
    fn parse(r: &mut Reader) -> Parsed<Self> {
        let condition = r.get::<Condition>().map_err(|refusal| match refusal.code {
            ErrorCode::MATCH_BAD_FIELD => Refusal {
                code: ErrorCode::ACTION_BAD_SET_TYPE,
                ..refusal
            },
            _ => Refusal {
                code: ErrorCode::ACTION_BAD_SET_LENGTH,
                ..refusal
            },
        })?;
        if !condition.is_exact() {
            return ErrorCode::ACTION_BAD_SET_ARGUMENT.refuse("a field is set without a mask");
        }
        r.skip(padding(condition.field.width()))?;
        Ok(Self {
            field: condition.field,
            value: condition.value,
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        Condition::exactly(self.field, self.value).emit(out);
        out.put_bytes(0, padding(self.field.width()));
    }
}

/// Those that push a tag, and `PopMpls`, give the Ethernet type that results.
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
    SetField(Assignment),
    PushPbb(u16),
    PopPbb,
}

by_kind!(Action: u16 {
    0 => Output(output),
    11 => CopyTtlOut + 4,
    12 => CopyTtlIn + 4,
    15 => SetMplsTtl(ttl + 3),
    16 => DecrementMplsTtl + 4,
    17 => PushVlan(ethertype + 2),
    18 => PopVlan + 4,
    19 => PushMpls(ethertype + 2),
    20 => PopMpls(ethertype + 2),
    21 => SetQueue(queue),
    22 => Group(group),
    23 => SetIpTtl(ttl + 3),
    24 => DecrementIpTtl + 4,
    25 => SetField(assignment),
    26 => PushPbb(ethertype + 2),
    27 => PopPbb + 4,
});

impl Action {
    /// A bit for the type number of each action above.
    pub const KINDS: u32 = 1 | 0b11 << 11 | 0x1fff << 15;

    /// Sends the whole packet to `port`.
    pub fn output(port: PortNo) -> Self {
        Self::Output(Output {
            port,
            max_len: 0xffff,
        })
    }

    pub fn set(field: Field, value: impl Into<u128>) -> Self {
        Self::SetField(Assignment {
            field,
            value: value.into(),
        })
    }

    pub fn port(&self) -> Option<PortNo> {
        if let Self::Output(output) = self {
            Some(output.port)
        } else {
            None
        }
    }

    pub fn group(&self) -> Option<GroupId> {
        if let Self::Group(group) = self {
            Some(*group)
        } else {
            None
        }
    }
}

impl Wire for Action {
    fn parse(r: &mut Reader) -> Parsed<Self> {
        let kind = r.get()?;
        let mut body = r.sized(2, ErrorCode::ACTION_BAD_LENGTH)?;
        match Self::parse_body(kind, &mut body)? {
            Some(action) => body.finish().map(|()| action),
            None if kind == u16::MAX => {
                ErrorCode::ACTION_BAD_EXPERIMENTER.refuse("no extension is supported")
            }
            None => ErrorCode::ACTION_BAD_TYPE.refuse(format!("action {kind} is undefined")),
        }
    }

    fn emit(&self, out: &mut Vec<u8>) {
        out.put_u16(self.kind());
        put_sized(out, 2, |out| self.emit_body(out));
    }
}

/// Much as `ovs-ofctl` writes them.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Output(output) => write!(f, "output:{}", output.port),
            Self::CopyTtlOut => f.write_str("copy_ttl_out"),
            Self::CopyTtlIn => f.write_str("copy_ttl_in"),
            Self::SetMplsTtl(ttl) => write!(f, "set_mpls_ttl:{ttl}"),
            Self::DecrementMplsTtl => f.write_str("dec_mpls_ttl"),
            Self::PushVlan(kind) => write!(f, "push_vlan:{kind:#06x}"),
            Self::PopVlan => f.write_str("pop_vlan"),
            Self::PushMpls(kind) => write!(f, "push_mpls:{kind:#06x}"),
            Self::PopMpls(kind) => write!(f, "pop_mpls:{kind:#06x}"),
            Self::SetQueue(queue) => write!(f, "set_queue:{queue}"),
            Self::Group(group) => write!(f, "group:{}", group.0),
            Self::SetIpTtl(ttl) => write!(f, "mod_nw_ttl:{ttl}"),
            Self::DecrementIpTtl => f.write_str("dec_ttl"),
            Self::SetField(Assignment { field, value }) => {
                write!(f, "set:{}", Condition::exactly(field, value))
            }
            Self::PushPbb(kind) => write!(f, "push_pbb:{kind:#06x}"),
            Self::PopPbb => f.write_str("pop_pbb"),
        }
    }
}
