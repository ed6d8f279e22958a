//! Starts the built-in switches on the devices of the plan.

use std::collections::{HashMap, HashSet};
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::sync::{Arc, Mutex, mpsc};

use anyhow::{Context, Result, bail};
use nix::unistd::{Pid, gettid};
use testbed_labfile::mechanisms::DatapathKind;
use testbed_labfile::{BadInput, RealLab, SwitchKind};
use testbed_openflow::{Action, DatapathId, FlowMod, Match, Message, PortNo};
use testbed_switch::datapath::{
    BacklogReader, Datapath, FrameReceiver, KernelQueues, Pipeline, PortSetup, QueueReader,
    QueuesByDevice, SwitchSetup,
};
use testbed_switch::pipeline::Switch;
use testbed_switch::{DeviceIndex, KernelCache};
use testbed_units::{Bytes, Moment, Seed};

use super::inspection;
use super::layout::Layout;
use super::site::Site;
use crate::linux::namespace::{side_by_side, with_folder_hidden};
use crate::linux::netlink::Netlink;
use crate::linux::unix_socket::listen;
use crate::linux::{means_unavailable, process, qdisc_dump};
use crate::plan::{Origins, Plan, UPCALL};
use crate::registry::LabFolder;
use crate::supervisor::threads::{keep_running, lock};

const RING_MEMORY: Bytes = Bytes(32 << 20);
const LEAST_RING_SLOTS: u64 = 448;
const LEAST_CACHE_ENTRIES: u32 = 1 << 16;
const CACHE_ENTRIES_PER_HOST: u32 = 512;
const MOST_CACHE_ENTRIES: u32 = 1 << 20;
const KERNEL_TYPES: &str = "/sys/kernel/btf";
const NO_EBPF: &str = "the lab works without root or eBPF; its switches just take more CPU, since \
     they forward outside the kernel";

pub struct BuiltInSwitches {
    pub datapath: Datapath,
    /// The one thread that runs all of them.
    pub thread: Pid,
    pub kind: DatapathKind,
    /// Why forwarding is slower than it could be, if it is.
    pub note: Option<&'static str>,
    pub cache_program: Option<OwnedFd>,
    queue_places: QueuePlaces,
    seed: Seed,
    folder: LabFolder,
}

/// For each device, its namespace and the handle of the qdisc that has its queue.
type QueuePlaces = Arc<Mutex<HashMap<DeviceIndex, (Arc<Site>, u16)>>>;

/// What takes the kernel a while, and can be made before the devices exist.
pub struct Prepared {
    receiver: FrameReceiver,
    cache: Option<KernelCache>,
    note: Option<&'static str>,
}

impl Prepared {
    pub fn new(lab: &RealLab, plan: &Plan, wanted: Option<DatapathKind>) -> Result<Self> {
        // Under Open vSwitch the choice is for that, and the repeaters take the best there is.
        let wanted = wanted.filter(|_| lab.switch == SwitchKind::Builtin);
        if wanted == Some(DatapathKind::Kernel) {
            bail!(BadInput(
                "the kernel datapath is Open vSwitch's; add --switch ovs".into()
            ));
        }
        let open_receiver = || {
            let largest = plan.largest_in_ring();
            FrameReceiver::open(largest, RING_MEMORY.max(largest.times(LEAST_RING_SLOTS)))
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

    /// Starts the switches' thread, which has no switches yet.
    pub fn start(self, seed: Seed, folder: &LabFolder) -> Result<BuiltInSwitches> {
        let (kind, cache_program) = match &self.cache {
            Some(cache) => (
                DatapathKind::Ebpf,
                Some(cache.program()?.try_clone_to_owned()?),
            ),
            None => (DatapathKind::Userspace, None),
        };
        let queue_places = QueuePlaces::default();
        let kernel_queues = KernelQueues {
            read_counters: queue_reader()?,
            read_backlog: backlog_reader(queue_places.clone()),
        };
        let (datapath, run) = Datapath::prepare(self.receiver, self.cache, kernel_queues, seed)?;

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
            cache_program,
            queue_places,
            seed,
            folder: folder.clone(),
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

fn backlog_reader(places: QueuePlaces) -> BacklogReader {
    Box::new(move |device| {
        let (site, handle) = lock(&places).get(&device)?.clone();
        qdisc_dump::backlog(&mut site.netlink(), device, handle)
    })
}

impl BuiltInSwitches {
    pub(super) fn rewire(
        &self,
        before: Option<Layout>,
        layout: Layout,
        origins: &Origins,
    ) -> Result<()> {
        let Layout { lab, plan, sites } = layout;
        let mut old_repeaters = HashSet::new();
        if let Some(before) = before {
            old_repeaters.extend(&before.plan.repeaters);
            for switch in before.switches_but(origins) {
                self.folder.remove_sockets_of(switch);
            }
        }
        let foreign_switches = match lab.switch {
            SwitchKind::Builtin => 0,
            SwitchKind::Ovs => lab.switches.len(),
        };

        let mut pipelines = Vec::new();
        let switches = lab.switches.iter().zip(&origins.switches);
        for (switch, origin) in switches.skip(foreign_switches) {
            pipelines.push(match origin {
                Some(_) => Pipeline::Kept(switch.name.clone()),
                None => self.new_switch(switch, plan)?,
            });
        }
        for name in &plan.repeaters {
            pipelines.push(if old_repeaters.contains(name) {
                Pipeline::Kept(name.clone())
            } else {
                self.new_repeater(name)?
            });
        }

        let without_ports = |pipeline| SwitchSetup {
            pipeline,
            ports: Vec::new(),
        };
        let mut setups: Vec<_> = pipelines.into_iter().map(without_ports).collect();
        let mut queue_places = HashMap::new();
        let largest_mtu = plan.largest_mtu(&lab.links);
        for (id, link) in lab.link_ids().zip(&lab.links) {
            for (device, hop, link) in plan.port_links(id, link, largest_mtu) {
                setups[hop.switch.0 - foreign_switches]
                    .ports
                    .push(PortSetup {
                        number: hop.port,
                        name: device.name.clone(),
                        mac: device.mac.0,
                        device: device.index,
                        link,
                    });
            }
            for (end, device) in plan.cables[id.0].ends.iter().enumerate() {
                let handle = plan.queue_handle(id, link, end);
                queue_places
                    .extend(handle.map(|it| (device.index, (sites.of(device).clone(), it))));
            }
        }
        *lock(&self.queue_places) = queue_places;
        self.datapath.rewire(setups)
    }

    fn new_switch(&self, switch: &testbed_labfile::Switch, plan: &Plan) -> Result<Pipeline> {
        let socket = self.folder.switch_socket(switch);
        symlink(&socket, self.folder.management_socket(&switch.name))?;
        let mut pipeline = Switch::new(
            DatapathId(switch.dpid),
            switch.name.clone(),
            self.seed,
            Moment::now(),
        );
        if let Some(queues) = plan.queues {
            pipeline.enable_queues(queues.min_shares);
        }
        if plan.is_for_script {
            pipeline.allow_any_queue();
        }
        Ok(Pipeline::New(Box::new(pipeline), Some(listen(&socket)?)))
    }

    /// A repeater has no controller, and one rule that passes everything on.
    fn new_repeater(&self, name: &str) -> Result<Pipeline> {
        let mut pipeline = Switch::new(DatapathId(0), name.into(), self.seed, Moment::now());
        let flood = FlowMod::add(0, Match::any(), vec![Action::output(PortNo::FLOOD)]);
        pipeline.handle(Message::FlowMod(flood), Moment::now())?;
        Ok(Pipeline::New(Box::new(pipeline), None))
    }
}
