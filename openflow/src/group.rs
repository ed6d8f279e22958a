//! Groups (section 7.3.4.2) and their statistics (sections 7.3.5.9 to 7.3.5.11).

use std::time::Duration;

use bytes::BufMut;

use crate::wire::{Parsed, Reader, Wire, layout, numbered};
use crate::{Action, Edit, ErrorCode, PortNo, Traffic};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId(pub u32);
layout!(GroupId { 0 });

impl GroupId {
    pub const MAX: Self = Self(0xffff_ff00);
    pub const ALL: Self = Self(0xffff_fffc);
    pub const ANY: Self = Self(0xffff_ffff);
}

numbered!(GroupKind: u8, GROUP_BAD_TYPE { All, Select, Indirect, FastFailover });

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bucket {
    pub weight: u16,
    pub watch_port: PortNo,
    pub watch_group: GroupId,
    pub actions: Vec<Action>,
}
layout!(Bucket sized(GROUP_BAD_BUCKET) + 0 { weight, watch_port, watch_group + 4, actions });

impl Bucket {
    /// An equal share of a select group that leaves by `port` for as long as that port is up.
    pub fn through(port: PortNo) -> Self {
        let actions = vec![Action::output(port)];
        Self {
            weight: 1,
            watch_port: port,
            watch_group: GroupId::ANY,
            actions,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub id: GroupId,
    pub kind: GroupKind,
    pub buckets: Vec<Bucket>,
}
layout!(Group sized(BAD_LENGTH) + 0 { kind + 1, id, buckets });

impl Group {
    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.buckets.iter().flat_map(|bucket| &bucket.actions)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupMod {
    pub command: Edit,
    pub group: Group,
}

impl Wire for GroupMod {
    fn parse(r: &mut Reader) -> Parsed<Self> {
        let (command, kind) = (Edit::parse(r, ErrorCode::GROUP_BAD_COMMAND)?, r.get()?);
        r.skip(1)?;
        Ok(Self {
            command,
            group: Group {
                kind,
                id: r.get()?,
                buckets: r.get()?,
            },
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        out.put_u16(self.command as u16);
        out.put_slice(&[self.group.kind as u8, 0]);
        self.group.id.emit(out);
        self.group.buckets.emit(out);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupStats {
    pub id: GroupId,
    /// The rules and groups that send to it.
    pub users: u32,
    pub traffic: Traffic,
    pub age: Duration,
    pub buckets: Vec<Traffic>,
}
layout!(GroupStats sized(BAD_LENGTH) + 2 { id, users + 4, traffic, age, buckets });

/// The arrays go by [`GroupKind`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupFeatures {
    pub kinds: u32,
    pub capabilities: u32,
    pub max_groups: [u32; 4],
    pub actions: [u32; 4],
}
layout!(GroupFeatures {
    kinds,
    capabilities,
    max_groups,
    actions
});
