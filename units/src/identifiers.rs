//! The numbers by which all crates refer to hosts, switches, ports, queues and jobs.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A host's position in the lab's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct HostId(pub usize);

/// A switch's position in the lab's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SwitchId(pub usize);

/// A job, as its application numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(pub usize);

/// One of the queues that share a wire, in a lab that has queues. A lower number is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QueueId(pub u8);

impl QueueId {
    /// How many queues a wire has. HTB, which serves them, knows no more priorities.
    pub const COUNT: usize = 8;
    /// The queue of all packets that nobody has given another.
    pub const FIRST: Self = Self(0);
    pub const LAST: Self = Self(Self::COUNT as u8 - 1);
    /// Where jobs are ordered, other data goes here. It neither starves them nor is starved.
    pub const OF_OTHER_DATA: Self = Self(4);

    /// The queue with this number, if there is one.
    pub fn numbered(number: u64) -> Option<Self> {
        (number < Self::COUNT as u64).then_some(Self(number as u8))
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (Self::FIRST.0..=Self::LAST.0).map(Self)
    }
}

/// A port of a switch. Real ports count from 1, and OpenFlow reserves the highest numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PortNo(pub u32);

impl PortNo {
    /// The highest number that a real port can have.
    pub const MAX: Self = Self(0xffff_ff00);
    /// The port that the packet came in by.
    pub const IN_PORT: Self = Self(0xffff_fff8);
    /// The first flow table, for a packet that the controller sends.
    pub const TABLE: Self = Self(0xffff_fff9);
    /// Wherever an ordinary Ethernet switch would send the packet.
    pub const NORMAL: Self = Self(0xffff_fffa);
    /// The ports that an ordinary Ethernet switch would flood the packet to.
    pub const FLOOD: Self = Self(0xffff_fffb);
    /// Every port but the one that the packet came in by.
    pub const ALL: Self = Self(0xffff_fffc);
    /// The channel to the controller.
    pub const CONTROLLER: Self = Self(0xffff_fffd);
    /// The switch's own network stack.
    pub const LOCAL: Self = Self(0xffff_fffe);
    /// No port in particular, as in a filter.
    pub const ANY: Self = Self(0xffff_ffff);

    /// Whether the number can name a real port rather than a reserved one.
    pub fn is_physical(self) -> bool {
        (1..=Self::MAX.0).contains(&self.0)
    }
}

impl fmt::Display for PortNo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match *self {
            Self::IN_PORT => "in_port",
            Self::TABLE => "table",
            Self::NORMAL => "normal",
            Self::LOCAL => "local",
            Self::FLOOD => "flood",
            Self::ALL => "all",
            Self::CONTROLLER => "controller",
            Self::ANY => "any",
            Self(number) => return number.fmt(f),
        };
        f.pad(name)
    }
}
