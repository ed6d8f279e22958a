//! The lab's switches, of either kind.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;

use anyhow::Result;
use nix::unistd::Pid;
use testbed_labfile::RealLab;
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

pub struct Switches {
    /// Under Open vSwitch, these are only the repeaters in the middle of the links.
    pub(super) own: BuiltInSwitches,
    pub(super) ovs: Option<OpenVSwitch>,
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
        self.own.rewire(before, layout, origins)?;
        match &self.ovs {
            Some(ovs) => ovs.rewire(before, layout, origins),
            None => Ok(()),
        }
    }

    /// The eBPF program that each port of a built-in switch must have, if there is one.
    pub(super) fn cache_program(&self) -> Option<BorrowedFd<'_>> {
        self.own.cache_program.as_ref().map(AsFd::as_fd)
    }

    /// For looking inside the lab's switches. `None` under Open vSwitch.
    pub fn built_in(&self) -> Option<&Datapath> {
        self.ovs.is_none().then_some(&self.own.datapath)
    }

    /// The same, with a refusal that names `ovs_tool`, which looks inside Open vSwitch.
    pub fn built_in_or_refer_to(&self, ovs_tool: &str) -> Result<&Datapath, BadInput> {
        self.built_in().ok_or_else(|| {
            BadInput(format!(
                "this looks inside the built-in switch; \
                 for Open vSwitch, use `testbed exec SWITCH -- {ovs_tool}`"
            ))
        })
    }

    pub fn datapath(&self) -> DatapathKind {
        self.ovs.as_ref().map_or(self.own.kind, |ovs| ovs.kind)
    }

    /// Whether `set_queue` marks a packet with a DSCP. Otherwise it sets the packet's priority.
    pub(super) fn marks_queues(&self) -> bool {
        let ovs = self.ovs.as_ref();
        ovs.is_some_and(|ovs| open_vswitch::marks_queues(ovs.kind))
    }

    /// Why forwarding is slower than it could be, if it is.
    pub fn note(&self) -> Option<String> {
        let note = self.ovs.as_ref().map_or(self.own.note, |ovs| ovs.note);
        note.map(Into::into)
    }

    /// The threads that forward in userspace.
    pub fn threads(&self) -> Vec<Pid> {
        let mut threads = vec![self.own.thread];
        threads.extend(self.ovs.as_ref().map(|ovs| ovs.daemon));
        threads
    }

    /// Has the links play the lab's traces from their start.
    pub fn start_traces(&self, lab: &RealLab) -> Result<()> {
        self.own.datapath.start_traces(lab.traces.clone())
    }

    pub(super) fn set_link(&self, device: DeviceIndex, link: PortLink) -> Result<()> {
        self.own.datapath.set_link(device, link)
    }

    /// The switches that a second OpenFlow connection has changed, and when it first did. Open
    /// vSwitch does not tell.
    pub fn changes_by_second_connections(&self) -> Result<Vec<(SwitchId, Moment)>> {
        self.own.datapath.changes_by_second_connections()
    }

    pub fn health(&self) -> Result<Health> {
        let Some(ovs) = &self.ovs else {
            return self.own.datapath.health();
        };
        Ok(Health {
            rules: ovs.rule_count()?,
            cached_flows: None,
            frames_in_userspace: None,
            frames_lost: self.frames_lost()?,
        })
    }

    /// Unlike [`Self::health`], this is cheap enough to ask many times a second.
    pub fn frames_lost(&self) -> Result<u64> {
        let by_ovs = self.ovs.as_ref().map_or(0, OpenVSwitch::frames_lost);
        Ok(self.own.datapath.health()?.frames_lost + by_ovs)
    }
}
