//! The numbers by which a lab refers to its nodes, links and disks.

use serde::{Deserialize, Serialize};
use testbed_units::{HostId, SwitchId};

/// A disk's position in the lab's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DiskId(pub usize);

/// A link's position in the lab's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LinkId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Node {
    Host(HostId),
    Switch(SwitchId),
}

/// A position in [`crate::Lab::traces`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TraceId(pub usize);
