//! How a machine has built a lab. Saved results have these, so they are part of that format.

use serde::{Deserialize, Serialize};

use crate::SwitchKind;

/// What forwards the packets in a lab's switches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DatapathKind {
    /// The built-in switch's flow cache.
    Ebpf,
    /// Open vSwitch's kernel module.
    Kernel,
    Userspace,
}

/// The means by which this machine gives the lab what it asks for. A field is `None` if the lab
/// does not ask for that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mechanisms {
    pub rootless: bool,
    pub switch: SwitchKind,
    pub datapath: DatapathKind,
    /// What limits the disks: `blkio`, `io.max` or `paced`.
    pub disks: Option<String>,
    /// What delays packets: `netem` or `delay line`.
    pub delay: Option<String>,
}
