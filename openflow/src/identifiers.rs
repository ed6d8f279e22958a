//! The numbers by which messages refer to switches, ports, groups and meters.

use testbed_units::MacAddress;

use crate::PortNo;
use crate::layout::layout;

layout!(PortNo { 0 });

/// The number by which a switch is known to its controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DatapathId(pub u64);
layout!(DatapathId { 0 });

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId(pub u32);
layout!(GroupId { 0 });

impl GroupId {
    /// The highest number that a group can have.
    pub const MAX: Self = Self(0xffff_ff00);
    /// Every group, in a deletion or a request for statistics.
    pub const ALL: Self = Self(0xffff_fffc);
    /// No group in particular, in a filter or as the group that a bucket watches.
    pub const ANY: Self = Self(0xffff_ffff);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MeterId(pub u32);
layout!(MeterId { 0 });

impl MeterId {
    /// The highest number that a meter can have.
    pub const MAX: Self = Self(0xffff_0000);
    /// Every meter, in a deletion or a request for statistics.
    pub const ALL: Self = Self(0xffff_ffff);
}

layout!(MacAddress { 0 });
