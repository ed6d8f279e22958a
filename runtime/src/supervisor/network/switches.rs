//! The lab's switches, of either kind.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;

use anyhow::Result;
use nix::unistd::Pid;
use testbed_labfile::mechanisms::DatapathKind;
use testbed_labfile::{BadInput, Switch, SwitchKind};
use testbed_switch::DeviceIndex;
use testbed_switch::datapath::{Datapath, Health, PortLink};
use testbed_units::{Moment, SwitchId};

use super::built_in::BuiltInSwitches;
use super::layout::Layout;
use super::open_vswitch::{self, OpenVSwitch};
use crate::plan::Origins;
use crate::registry::LabFolder;

pub enum Switches {
    BuiltIn(BuiltInSwitches),
    Ovs(OpenVSwitch),
}

/// Where a controller reaches the switch.
pub fn controller_socket(kind: SwitchKind, switch: &Switch, folder: &LabFolder) -> PathBuf {
    match kind {
        SwitchKind::Builtin => folder.switch_socket(switch),
        SwitchKind::Ovs => open_vswitch::controller_socket(switch, folder),
    }
}

impl Switches {
    /// Makes the switches and their ports those of `layout`. They were those of `before`, if any.
    pub(super) fn rewire(
        &self,
        before: Option<Layout>,
        layout: Layout,
        origins: &Origins,
    ) -> Result<()> {
        match self {
            Self::BuiltIn(switches) => switches.rewire(before, layout, origins),
            Self::Ovs(ovs) => ovs.rewire(before, layout, origins),
        }
    }

    /// The eBPF program that each port must have, if there is one.
    pub(super) fn cache_program(&self) -> Option<BorrowedFd<'_>> {
        match self {
            Self::BuiltIn(switches) => switches.cache_program.as_ref().map(AsFd::as_fd),
            Self::Ovs(_) => None,
        }
    }

    /// For looking inside the built-in switches. The refusal names `ovs_tool`, which does the same
    /// for Open vSwitch.
    pub fn built_in(&self, ovs_tool: &str) -> Result<&Datapath, BadInput> {
        match self {
            Self::BuiltIn(switches) => Ok(&switches.datapath),
            Self::Ovs(_) => Err(BadInput(format!(
                "this looks inside the built-in switch; \
                 for Open vSwitch, use `testbed exec SWITCH -- {ovs_tool}`"
            ))),
        }
    }

    pub fn datapath(&self) -> DatapathKind {
        match self {
            Self::BuiltIn(switches) => switches.kind,
            Self::Ovs(ovs) => ovs.kind,
        }
    }

    /// Whether `set_queue` marks a packet with a DSCP. Otherwise it sets the packet's priority.
    pub(super) fn marks_queues(&self) -> bool {
        match self {
            Self::BuiltIn(_) => false,
            Self::Ovs(ovs) => open_vswitch::marks_queues(ovs.kind),
        }
    }

    /// Why forwarding is slower than it could be, if it is.
    pub fn note(&self) -> Option<String> {
        match self {
            Self::BuiltIn(switches) => switches.note.map(Into::into),
            Self::Ovs(ovs) => ovs.note.map(Into::into),
        }
    }

    /// The thread that forwards in userspace.
    pub fn thread(&self) -> Pid {
        match self {
            Self::BuiltIn(switches) => switches.thread,
            Self::Ovs(ovs) => ovs.daemon,
        }
    }

    pub(super) fn set_link(&self, device: DeviceIndex, link: PortLink) -> Result<()> {
        match self {
            Self::BuiltIn(switches) => switches.datapath.set_link(device, link),
            // Open vSwitch watches its devices itself.
            Self::Ovs(_) => Ok(()),
        }
    }

    /// The switches that a second OpenFlow connection has changed, and when it first did. Open
    /// vSwitch does not tell.
    pub fn changes_by_second_connections(&self) -> Result<Vec<(SwitchId, Moment)>> {
        match self {
            Self::BuiltIn(switches) => switches.datapath.changes_by_second_connections(),
            Self::Ovs(_) => Ok(Vec::new()),
        }
    }

    pub fn health(&self) -> Result<Health> {
        match self {
            Self::BuiltIn(switches) => switches.datapath.health(),
            Self::Ovs(ovs) => ovs.health(),
        }
    }

    /// Unlike [`Self::health`], this is cheap enough to ask many times a second.
    pub fn frames_lost(&self) -> Result<u64> {
        match self {
            Self::BuiltIn(switches) => Ok(switches.datapath.health()?.frames_lost),
            Self::Ovs(ovs) => Ok(ovs.frames_lost()),
        }
    }
}
