//! Groups (section 7.3.4.2).

use bytes::BufMut;

use crate::wire::{Parsed, Reader, put_sized};
use crate::{Action, ErrorCode, PortNo};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId(pub u32);

impl GroupId {
    pub const MAX: Self = Self(0xffff_ff00);
    pub const ALL: Self = Self(0xffff_fffc);
    pub const ANY: Self = Self(0xffff_ffff);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupKind {
    All,
    Select,
    Indirect,
    FastFailover,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bucket {
    pub weight: u16,
    pub watch_port: PortNo,
    pub watch_group: GroupId,
    pub actions: Vec<Action>,
}

impl Bucket {
    /// An equal share of a select group that leaves by `port` for as long as that port is up.
    pub fn through(port: PortNo) -> Self {
        let actions = vec![Action::output(port)];
        Self { weight: 1, watch_port: port, watch_group: GroupId::ANY, actions }
    }

    fn parse(r: &mut Reader) -> Parsed<Self> {
        let mut r = r.sized(0, ErrorCode::GROUP_BAD_BUCKET)?;
        let (weight, watch_port, watch_group) = (r.u16()?, PortNo(r.u32()?), GroupId(r.u32()?));
        r.skip(4)?;
        Ok(Self { weight, watch_port, watch_group, actions: r.list(Action::parse)? })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        put_sized(out, 0, |out| {
            out.put_u16(self.weight);
            out.put_u32(self.watch_port.0);
            out.put_u32(self.watch_group.0);
            out.put_u32(0);
            self.actions.iter().for_each(|action| action.emit(out));
        });
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub id: GroupId,
    pub kind: GroupKind,
    pub buckets: Vec<Bucket>,
}

impl Group {
    /// The part that a group-mod and a group description share.
    pub(crate) fn parse(r: &mut Reader) -> Parsed<Self> {
        use GroupKind::*;
        let kind =
            r.one_of(1, &[All, Select, Indirect, FastFailover], ErrorCode::GROUP_BAD_TYPE)?;
        r.skip(1)?;
        Ok(Self { kind, id: GroupId(r.u32()?), buckets: r.list(Bucket::parse)? })
    }

    pub(crate) fn emit(&self, out: &mut Vec<u8>) {
        out.put_slice(&[self.kind as u8, 0]);
        out.put_u32(self.id.0);
        self.buckets.iter().for_each(|bucket| bucket.emit(out));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupCommand {
    Add,
    Modify,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupMod {
    pub command: GroupCommand,
    pub group: Group,
}

impl GroupMod {
    pub(crate) fn parse(r: &mut Reader) -> Parsed<Self> {
        use GroupCommand::*;
        let command = r.one_of(2, &[Add, Modify, Delete], ErrorCode::GROUP_BAD_COMMAND)?;
        Ok(Self { command, group: Group::parse(r)? })
    }

    pub(crate) fn emit(&self, out: &mut Vec<u8>) {
        out.put_u16(self.command as u16);
        self.group.emit(out);
    }
}
