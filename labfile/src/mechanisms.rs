//! How a machine has built a lab. Saved results have these, so they are part of that format.

use serde::{Deserialize, Serialize};

use crate::SwitchKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DatapathKind {
    /// The built-in switch's flow cache
    Ebpf,
    /// Open vSwitch's module
    Kernel,
    Userspace,
}

/// By what means this machine meets the lab's demands. `None` where there is no demand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mechanisms {
    pub rootless: bool,
    pub switch: SwitchKind,
    pub datapath: DatapathKind,
    /// `blkio`, `io.max` or `paced`.
    pub disks: Option<String>,
    /// `netem` or `delay line`.
    pub delay: Option<String>,
}
