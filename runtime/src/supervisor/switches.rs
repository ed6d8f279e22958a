//! The lab's switches, of either kind, and how the built-in ones start on the devices of the plan.

use std::os::unix::fs::symlink;

use anyhow::{Context, Result};
use nix::unistd::{Pid, gettid};
use testbed_labfile::mechanisms::DatapathKind;
use testbed_labfile::{BadInput, RealLab};
use testbed_openflow::{Action, DatapathId, FlowMod, Match, Message, PortNo};
use testbed_switch::datapath::{Datapath, Health, PortLink, Receiver, SwitchSetup};
use testbed_switch::pipeline::Switch;
use testbed_switch::{DeviceIndex, KernelCache};
use testbed_units::{Bytes, Moment, SwitchId};

use super::open_vswitch::OpenVSwitch;
use super::{keep_running, listen};
use crate::linux::namespace::side_by_side;
use crate::linux::{means_unavailable, process};
use crate::plan::{Plan, UPCALL};
use crate::protocol::Options;
use crate::registry::LabFolder;

const RING_MEMORY: Bytes = Bytes(32 << 20);

pub(super) enum Switches {
    /// With the thread that runs them.
    Builtin(Datapath, Pid),
    Ovs(OpenVSwitch),
}

impl Switches {
    /// `instead` is Open vSwitch's own tool for the purpose.
    pub fn built_in(&self, instead: &str) -> Result<&Datapath, BadInput> {
        match self {
            Self::Builtin(datapath, _) => Ok(datapath),
            Self::Ovs(_) => Err(BadInput(format!(
                "this looks inside the built-in switch; for Open vSwitch, use `testbed exec SWITCH -- {instead}`"
            ))),
        }
    }

    /// The one that forwards in userspace.
    pub fn thread(&self) -> Pid {
        match self {
            Self::Builtin(_, thread) => *thread,
            Self::Ovs(ovs) => ovs.daemon,
        }
    }

    pub fn set_link(&self, device: DeviceIndex, link: PortLink) -> Result<()> {
        match self {
            Self::Builtin(datapath, _) => datapath.set_link(device, link),
            // It watches its devices itself.
            Self::Ovs(_) => Ok(()),
        }
    }

    pub fn health(&self) -> Result<Health> {
        match self {
            Self::Builtin(datapath, _) => datapath.health(),
            Self::Ovs(ovs) => ovs.health(),
        }
    }

    /// Cheap enough to ask many times a second.
    pub fn frames_lost(&self) -> Result<u64> {
        if let Self::Ovs(ovs) = self {
            Ok(ovs.frames_lost())
        } else {
            Ok(self.health()?.frames_lost)
        }
    }
}

/// What takes the kernel a while, and can be made before the devices exist.
pub(super) struct Parts {
    receiver: Receiver,
    pub cache: Option<KernelCache>,
    pub note: Option<String>,
}

impl Parts {
    pub fn prepare(lab: &RealLab, plan: &Plan, options: &Options) -> Result<Self> {
        if options.datapath == Some(DatapathKind::Kernel) {
            return Err(
                BadInput("the kernel datapath is Open vSwitch's; add --switch ovs".into()).into(),
            );
        }
        let load = || {
            let capacity = (65_536 + 512 * lab.hosts.len() as u32).min(1 << 20);
            match (options.datapath != Some(DatapathKind::Userspace)).then(|| KernelCache::load(UPCALL, capacity)) {
                Some(Err(why)) if options.datapath.is_none() && means_unavailable(&why) => {
                    Ok((None, Some("eBPF is not allowed here, so the switches forward in userspace, which is slower".into())))
                }
                other => Ok((other.transpose().context("load the eBPF flow cache")?, None)),
            }
        };
        let open = || {
            Receiver::open(plan.largest_burst, RING_MEMORY)
                .context("open the switches' packet socket")
        };
        let (receiver, (cache, note)) = side_by_side(open, load)?;
        Ok(Self {
            receiver,
            cache,
            note,
        })
    }

    pub fn kind(&self) -> DatapathKind {
        if self.cache.is_some() {
            DatapathKind::Ebpf
        } else {
            DatapathKind::Userspace
        }
    }

    pub fn start(
        self,
        lab: &RealLab,
        plan: &Plan,
        options: &Options,
        folder: &LabFolder,
    ) -> Result<Switches> {
        let mut setups = Vec::new();
        for index in 0..lab.switches.len() + plan.wires {
            let name = lab.switches.get(index);
            let id = DatapathId(index as u64 + 1);
            let mut switch = Switch::new(
                id,
                name.cloned().unwrap_or_default(),
                options.seed,
                Moment::now(),
            );
            if name.is_none() {
                let repeat = FlowMod::add(0, Match::any(), vec![Action::output(PortNo::FLOOD)]);
                switch.handle(Message::FlowMod(repeat), Moment::now())?;
            }
            if let Some(name) = name {
                symlink(
                    folder.switch_socket(SwitchId(index)),
                    folder.open_vswitch().join(format!("{name}.mgmt")),
                )?;
            }
            let listener = name
                .map(|_| listen(&folder.switch_socket(SwitchId(index))))
                .transpose()?;
            setups.push(SwitchSetup {
                switch,
                devices: Vec::new(),
                listener,
            });
        }
        for (device, hop, link) in lab
            .link_ids()
            .flat_map(|id| plan.port_links(id, &lab.links[id.0]))
        {
            let setup = &mut setups[hop.switch.0];
            setup
                .switch
                .add_port(hop.port, device.name.clone(), device.mac.0, link.rate);
            setup.devices.push((hop.port, device.index, link));
        }
        let (datapath, run) = Datapath::prepare(setups, self.receiver, self.cache, options.seed)?;
        let (begun, thread) = std::sync::mpsc::channel();
        keep_running("switches", move || {
            let _ = begun.send(gettid());
            process::make_thread_punctual();
            Ok(run()?)
        })?;
        Ok(Switches::Builtin(datapath, thread.recv()?))
    }
}
