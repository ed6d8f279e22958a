//! Starts the built-in switches on the devices of the plan.

use std::os::unix::fs::symlink;
use std::sync::mpsc;

use anyhow::{Context, Result, bail};
use nix::unistd::{Pid, gettid};
use testbed_labfile::mechanisms::DatapathKind;
use testbed_labfile::{BadInput, RealLab};
use testbed_openflow::{Action, DatapathId, FlowMod, Match, Message, PortNo};
use testbed_switch::KernelCache;
use testbed_switch::datapath::{Datapath, FrameReceiver, QueueReader, QueuesByDevice, SwitchSetup};
use testbed_switch::pipeline::Switch;
use testbed_units::{Bytes, Moment, Seed, SwitchId};

use super::inspection;
use crate::linux::namespace::{side_by_side, with_folder_hidden};
use crate::linux::netlink::Netlink;
use crate::linux::unix_socket::listen;
use crate::linux::{means_unavailable, process, qdisc_dump};
use crate::plan::{Plan, UPCALL};
use crate::registry::LabFolder;
use crate::supervisor::threads::keep_running;

const RING_MEMORY: Bytes = Bytes(32 << 20);
const LEAST_CACHE_ENTRIES: u32 = 1 << 16;
const CACHE_ENTRIES_PER_HOST: u32 = 512;
const MOST_CACHE_ENTRIES: u32 = 1 << 20;
const KERNEL_TYPES: &str = "/sys/kernel/btf";
const NO_EBPF: &str =
    "eBPF is not allowed here, so the switches forward in userspace, which is slower";

pub struct BuiltInSwitches {
    pub datapath: Datapath,
    /// The one thread that runs all of them.
    pub thread: Pid,
    pub kind: DatapathKind,
    /// Why forwarding is slower than it could be, if it is.
    pub note: Option<&'static str>,
}

/// What takes the kernel a while, and can be made before the devices exist.
pub struct Prepared {
    receiver: FrameReceiver,
    cache: Option<KernelCache>,
    note: Option<&'static str>,
}

impl Prepared {
    pub fn new(lab: &RealLab, plan: &Plan, wanted: Option<DatapathKind>) -> Result<Self> {
        if wanted == Some(DatapathKind::Kernel) {
            bail!(BadInput(
                "the kernel datapath is Open vSwitch's; add --switch ovs".into()
            ));
        }
        let open_receiver = || {
            FrameReceiver::open(plan.largest_burst, RING_MEMORY)
                .context("open the switches' packet socket")
        };
        let (receiver, cache) = side_by_side(open_receiver, || load_cache(lab, wanted))?;
        let note = (cache.is_none() && wanted.is_none()).then_some(NO_EBPF);
        Ok(Self {
            receiver,
            cache,
            note,
        })
    }

    pub fn cache(&self) -> Option<&KernelCache> {
        self.cache.as_ref()
    }

    pub fn start(
        self,
        lab: &RealLab,
        plan: &Plan,
        seed: Seed,
        folder: &LabFolder,
    ) -> Result<BuiltInSwitches> {
        let kind = match self.cache {
            Some(_) => DatapathKind::Ebpf,
            None => DatapathKind::Userspace,
        };
        let setups = set_up_all(lab, plan, seed, folder)?;
        let read_queues = queue_reader()?;
        let (datapath, run) =
            Datapath::prepare(setups, self.receiver, self.cache, read_queues, seed)?;

        let (tell_thread_id, thread_id) = mpsc::channel();
        keep_running("switches", move || {
            let _ = tell_thread_id.send(gettid());
            process::make_thread_punctual();
            Ok(run()?)
        })?;
        Ok(BuiltInSwitches {
            datapath,
            thread: thread_id.recv()?,
            kind,
            note: self.note,
        })
    }
}

/// `None` if the user wants no cache, or has left the choice open on a machine that forbids eBPF.
fn load_cache(lab: &RealLab, wanted: Option<DatapathKind>) -> Result<Option<KernelCache>> {
    if wanted == Some(DatapathKind::Userspace) {
        return Ok(None);
    }
    let entries = LEAST_CACHE_ENTRIES + CACHE_ENTRIES_PER_HOST * lab.hosts.len() as u32;
    let load = || KernelCache::load(UPCALL, entries.min(MOST_CACHE_ENTRIES));
    // The loader parses these megabytes whenever it finds them, though our program needs none of
    // them. That would be half of a small lab's start-up.
    match with_folder_hidden(KERNEL_TYPES.as_ref(), load) {
        Ok(cache) => Ok(Some(cache)),
        Err(why) if wanted.is_none() && means_unavailable(&why) => {
            tracing::info!("cannot load the eBPF flow cache: {why:#}");
            Ok(None)
        }
        Err(why) => Err(why.context("load the eBPF flow cache")),
    }
}

/// The calling thread must be in the switches' namespace.
fn queue_reader() -> Result<QueueReader> {
    let mut netlink = Netlink::open()?;
    Ok(Box::new(move || {
        let mut by_device = QueuesByDevice::new();
        for (device, qdiscs) in qdisc_dump::read(&mut netlink)? {
            let uses = by_device.entry(device).or_default();
            for (used, fifo) in uses.iter_mut().zip(inspection::priority_fifos(&qdiscs)) {
                used.sent.packets = fifo.packets.into();
                used.sent.bytes = fifo.sent.0;
                used.drops = fifo.drops.into();
            }
        }
        Ok(by_device)
    }))
}

/// The lab's own switches and then its repeaters, each with its ports.
fn set_up_all(
    lab: &RealLab,
    plan: &Plan,
    seed: Seed,
    folder: &LabFolder,
) -> Result<Vec<SwitchSetup>> {
    let mut setups = Vec::new();
    for name in &lab.switches {
        setups.push(set_up_switch(SwitchId(setups.len()), name, seed, folder)?);
    }
    if let Some(queues) = plan.queues {
        for setup in &mut setups {
            setup.switch.enable_queues(queues.min_shares);
        }
    }
    for _ in 0..plan.repeaters {
        setups.push(set_up_repeater(SwitchId(setups.len()), seed)?);
    }
    for id in lab.link_ids() {
        for (device, hop, link) in plan.port_links(id, &lab.links[id.0]) {
            let setup = &mut setups[hop.switch.0];
            setup
                .switch
                .add_port(hop.port, device.name.clone(), device.mac.0, link.rate);
            setup.devices.push((hop.port, device.index, link));
        }
    }
    Ok(setups)
}

fn new_switch(id: SwitchId, name: &str, seed: Seed) -> Switch {
    Switch::new(
        DatapathId(id.0 as u64 + 1),
        name.into(),
        seed,
        Moment::now(),
    )
}

fn set_up_switch(id: SwitchId, name: &str, seed: Seed, folder: &LabFolder) -> Result<SwitchSetup> {
    let socket = folder.switch_socket(id);
    // Open vSwitch's tools look for a switch under this name.
    symlink(&socket, folder.open_vswitch().join(format!("{name}.mgmt")))?;
    Ok(SwitchSetup {
        switch: new_switch(id, name, seed),
        devices: Vec::new(),
        listener: Some(listen(&socket)?),
    })
}

/// A repeater has no controller, and one rule that passes everything on.
fn set_up_repeater(id: SwitchId, seed: Seed) -> Result<SwitchSetup> {
    let mut switch = new_switch(id, "", seed);
    let flood = FlowMod::add(0, Match::any(), vec![Action::output(PortNo::FLOOD)]);
    switch.handle(Message::FlowMod(flood), Moment::now())?;
    Ok(SwitchSetup {
        switch,
        devices: Vec::new(),
        listener: None,
    })
}
