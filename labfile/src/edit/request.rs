//! The edits. Parts are named as users name them, and values are spelt as in a lab file, since a
//! program in another language writes these too.

use serde::{Deserialize, Serialize};

use crate::tc_link::Arguments;
use crate::{Control, HostKind, Lacking, LinkChange, Sysctl};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Edit {
    AddHost(NewHost),
    AddSwitch {
        name: String,
        dpid: Option<u64>,
        control: Control,
    },
    /// Its links go with it.
    RemoveNode(String),
    AddLink {
        ends: [NewEnd; 2],
        #[serde(default)]
        shapes: Box<LinkChange>,
    },
    RemoveLink(End),
    /// Without an address, a host's interface loses the one of IPv4.
    SetAddress(End, Option<String>),
    SetMac(End, String),
    /// Notes that a script has given this end the qdiscs of a `TCLink`, in place of all others.
    NoteTcLink(End, Arguments, Lacking),
    /// Has the lab stand in for a netem at this end, with the `delay`, `jitter` and `loss` of a
    /// `TCLink`.
    ReplaceNetem(End, Arguments),
    SetUp(End, bool),
    /// A link is down while either of its ends is detached from its switch.
    SetAttached(End, bool),
    /// Gives the device at a switch's port to another port, perhaps of another switch.
    Move(End, End),
    /// Notes the name that a program has given the device.
    NoteName(End, String),
    SetCpu {
        host: String,
        share: String,
    },
    SetCongestion {
        host: String,
        name: String,
    },
    SetControl {
        switch: String,
        control: Control,
    },
}

impl Edit {
    /// Whether it changes which switch has which controller, or where a host or an address is.
    pub fn concerns_controllers(&self) -> bool {
        match self {
            Self::AddSwitch { .. }
            | Self::RemoveNode(_)
            | Self::AddLink { .. }
            | Self::RemoveLink(_)
            | Self::SetAddress(..)
            | Self::SetMac(..)
            | Self::Move(..)
            | Self::SetControl { .. } => true,
            Self::AddHost(_)
            | Self::NoteTcLink(..)
            | Self::ReplaceNetem(..)
            | Self::SetCongestion { .. }
            | Self::SetUp(..)
            | Self::SetAttached(..)
            | Self::NoteName(..)
            | Self::SetCpu { .. } => false,
        }
    }
}

/// One end of a link.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct End {
    pub node: String,
    pub port: u16,
}

/// What is `None` gets the usual value.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NewEnd {
    pub node: String,
    pub port: Option<u16>,
    pub name: Option<String>,
    pub mac: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NewHost {
    pub name: String,
    pub kind: HostKind,
    pub ip: Option<String>,
    pub congestion: Option<String>,
    #[serde(default)]
    pub sysctls: Vec<Sysctl>,
    pub is_beside_switches: bool,
}
