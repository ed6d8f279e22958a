//! Groups (section 7.3.4.2) and their statistics (sections 7.3.5.9 to 7.3.5.11).
//!
//! A group lets a rule send a packet several ways at once, or one of several ways.

use std::time::Duration;

use bytes::BufMut;

use crate::codec::{Codec, Parsed, Reader, put_padding, put_sized};
use crate::layout::layout;
use crate::{Action, ErrorCode, GroupId, ModCommand, PortNo, Traffic};

/// Which of its buckets a group gives a packet to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupKind {
    /// Every bucket gets a copy.
    All = 0,
    /// The switch chooses one bucket, by their weights.
    Select = 1,
    /// The group has only one bucket.
    Indirect = 2,
    /// The first bucket that is live gets the packet.
    FastFailover = 3,
}

impl Codec for GroupKind {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        match reader.read::<u8>()? {
            0 => Ok(Self::All),
            1 => Ok(Self::Select),
            2 => Ok(Self::Indirect),
            3 => Ok(Self::FastFailover),
            number => ErrorCode::GROUP_BAD_TYPE.refuse(format!("{number} is undefined")),
        }
    }

    fn emit(&self, out: &mut Vec<u8>) {
        out.put_u8(*self as u8);
    }
}

/// One of the ways in which a group can treat a packet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bucket {
    pub weight: u16,
    /// The port whose state says whether the bucket is live.
    pub watch_port: PortNo,
    /// The group whose state says whether the bucket is live.
    pub watch_group: GroupId,
    pub actions: Vec<Action>,
}

impl Bucket {
    /// An equal share of a select group that leaves by `port` for as long as that port is up.
    pub fn through(port: PortNo) -> Self {
        Self {
            weight: 1,
            watch_port: port,
            watch_group: GroupId::ANY,
            actions: vec![Action::output(port)],
        }
    }
}

impl Codec for Bucket {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let mut body = reader.take_sized(0, ErrorCode::GROUP_BAD_BUCKET)?;
        let weight = body.read()?;
        let watch_port = body.read()?;
        let watch_group = body.read()?;
        body.skip(4)?;
        let actions = body.read()?;
        Ok(Self {
            weight,
            watch_port,
            watch_group,
            actions,
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        put_sized(out, 0, |out| {
            self.weight.emit(out);
            self.watch_port.emit(out);
            self.watch_group.emit(out);
            put_padding(out, 4);
            self.actions.emit(out);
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
    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.buckets.iter().flat_map(|bucket| &bucket.actions)
    }

    fn parse_body(reader: &mut Reader) -> Parsed<Self> {
        let kind = reader.read()?;
        reader.skip(1)?;
        let id = reader.read()?;
        let buckets = reader.read()?;
        Ok(Self { id, kind, buckets })
    }

    fn emit_body(&self, out: &mut Vec<u8>) {
        self.kind.emit(out);
        put_padding(out, 1);
        self.id.emit(out);
        self.buckets.emit(out);
    }
}

impl Codec for Group {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let mut body = reader.take_sized(0, ErrorCode::BAD_LENGTH)?;
        Self::parse_body(&mut body)
    }

    fn emit(&self, out: &mut Vec<u8>) {
        put_sized(out, 0, |out| self.emit_body(out));
    }
}

/// A request to add, change or delete a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupMod {
    pub command: ModCommand,
    pub group: Group,
}

/// The command stands where a [`Group`] on its own has its length.
impl Codec for GroupMod {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let command = ModCommand::parse(reader, ErrorCode::GROUP_BAD_COMMAND)?;
        let group = Group::parse_body(reader)?;
        Ok(Self { command, group })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        self.command.emit(out);
        self.group.emit_body(out);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupStats {
    pub id: GroupId,
    /// How many rules and groups send to this group.
    pub reference_count: u32,
    pub traffic: Traffic,
    pub age: Duration,
    pub buckets: Vec<Traffic>,
}

impl Codec for GroupStats {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let mut body = reader.take_sized(0, ErrorCode::BAD_LENGTH)?;
        body.skip(2)?;
        let id = body.read()?;
        let reference_count = body.read()?;
        body.skip(4)?;
        let traffic = body.read()?;
        let age = body.read()?;
        let buckets = body.read()?;
        Ok(Self {
            id,
            reference_count,
            traffic,
            age,
            buckets,
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        put_sized(out, 0, |out| {
            put_padding(out, 2);
            self.id.emit(out);
            self.reference_count.emit(out);
            put_padding(out, 4);
            self.traffic.emit(out);
            self.age.emit(out);
            self.buckets.emit(out);
        });
    }
}

/// What a switch's groups can do. Each array has an entry for each [`GroupKind`], by its number.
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
