//! The lab's links and switches. This applies the plan, and later changes links and reads counters.

mod built_in;
mod carrier;
mod checks;
mod classifier;
mod draining;
mod flow_filters;
mod follower;
mod host_setup;
mod inspection;
mod layout;
mod links;
mod open_vswitch;
mod partition;
mod rewiring;
mod site;
mod sites;
mod switches;
mod traced;
mod tuning;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result};
use nix::sys::eventfd::{EfdFlags, EventFd};
use testbed_controller::Hop;
use testbed_labfile::incident::Incident;
use testbed_labfile::mechanisms::DatapathKind;
use testbed_labfile::{Link, LinkChange, LinkId, RealLab, Shaper, SwitchKind};
use testbed_units::{Moment, Rate};

use super::journal::Journal;
use super::threads::lock;
use crate::linux::namespace::side_by_side;
use crate::linux::netlink::Netlink;
use crate::linux::qdisc_dump::FoundQdisc;
use crate::linux::{devices, kernel, qdisc_dump, queue_filters};
use crate::plan::{Circumstances, HostSetup, Origins, Plan};
use crate::protocol::{Counters, DirectionCounters, EndState, Options, Purpose, QueueCounters};
use crate::recording::WireSample;
use crate::registry::LabFolder;
use built_in::Prepared;
pub use classifier::Classifier;
pub use follower::Listener;
use host_setup::Earlier;
use layout::Layout;
use links::{LinkChanger, LinkState};
use open_vswitch::OpenVSwitch;
pub use rewiring::Rewiring;
pub use site::Site;
pub use sites::Sites;
pub use switches::{Switches, controller_socket};

/// BIG TCP for IPv4 came with 6.3, but a packet socket can send such a burst on only from 6.6 on.
const FIRST_WITH_BIG_TCP: [u32; 2] = [6, 6];

const NO_LIMIT_ON_TIMEOUTS: &str = "kernels before 6.15 cannot limit TCP's retransmission timeout, \
                                    so a connection may pause for long after its queue was starved";
const NO_QUEUES: &str = "this kernel cannot make priority queues; `testbed doctor` has the remedy, \
                         and `queues: false` lets predictive do without them";

pub struct Network {
    /// The lab as it was built, or last edited.
    lab: Arc<RealLab>,
    pub plan: Plan,
    pub sites: Arc<Sites>,
    pub switches: Arc<Switches>,
    pub classifier: Arc<Classifier>,
    setups: Vec<HostSetup>,
    /// Locked for the whole of a change, so that nobody sees half of one.
    state: Mutex<LinkState>,
    journal: Journal,
    /// Hears of every change to a device of the switches' namespace.
    device_notices: Netlink,
    /// Wakes the [`Listener`].
    bell: Arc<EventFd>,
}

/// Building.
impl Network {
    /// Leaves the calling thread in the switches' namespace. Hosts use the congestion control
    /// `cubic`, if there is one, in place of the kernel's CUBIC.
    pub fn build(
        lab: &Arc<RealLab>,
        options: &Options,
        folder: &LabFolder,
        cubic: Option<&str>,
        rootless: bool,
        journal: Journal,
    ) -> Result<Self> {
        let circumstances = Circumstances {
            has_big_tcp: lab.switch == SwitchKind::Builtin
                && kernel::version(&kernel::release()?) >= FIRST_WITH_BIG_TCP,
            forwards_in_userspace: rootless || options.datapath == Some(DatapathKind::Userspace),
            has_netem: checks::uses_netem(lab)?,
            is_for_script: options.purpose == Purpose::Script,
        };
        let plan = Plan::for_lab(lab, circumstances);
        for (id, link) in lab.link_states() {
            checks::check_link(lab, &plan, id, &link)?;
        }
        if plan.queues.is_some() {
            queue_filters::try_queues().context(NO_QUEUES)?;
        }
        let setups = host_setup::plan_all(lab, &plan)?;
        let origins = Origins::all_new(lab);
        std::fs::create_dir(folder.open_vswitch())?;

        let has_agents = lab.has_socket_agents();
        let only_fabric =
            Sites::without_hosts(has_agents || options.purpose == Purpose::Run, cubic)?;
        let prepare_switches = || Prepared::new(lab, &plan, options.datapath);
        let create_sites = || {
            let sites = Arc::new(only_fabric.for_hosts_of(lab, &origins)?);
            Layout {
                lab,
                plan: &plan,
                sites: &sites,
            }
            .lay_cables(&origins)?;
            Ok(sites)
        };
        let (prepared, sites) = side_by_side(prepare_switches, create_sites)?;
        let layout = Layout {
            lab,
            plan: &plan,
            sites: &sites,
        };
        if let Some(cache) = prepared.cache() {
            layout.add_upcall_device()?;
            layout.attach_cache(&origins, cache.program()?)?;
        }
        layout.bring_up(&setups, &origins, None)?;

        let ovs = match lab.switch {
            SwitchKind::Builtin => None,
            SwitchKind::Ovs => Some(OpenVSwitch::start(options.datapath, folder)?),
        };
        let own = prepared.start(options.seed, folder)?;
        let switches = Switches { own, ovs };
        switches.start_traces(lab)?;
        switches.rewire(None, layout, &origins)?;
        let classifier = Classifier::new(layout, &origins, &journal, switches.marks_queues())?;
        let state = LinkState::new(lab.links.clone(), &plan);
        Ok(Self {
            lab: lab.clone(),
            plan,
            sites,
            switches: Arc::new(switches),
            classifier: Arc::new(classifier),
            setups,
            state: Mutex::new(state),
            journal,
            device_notices: listen_to_devices()?,
            bell: Arc::new(EventFd::from_flags(
                EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK,
            )?),
        })
    }

    fn layout(&self) -> Layout<'_> {
        Layout {
            lab: &self.lab,
            plan: &self.plan,
            sites: &self.sites,
        }
    }
}

impl Layout<'_> {
    /// The end of a veth that comes up second is ready at once. So the ports come up first, and
    /// only they are waited for.
    fn bring_up(
        &self,
        setups: &[HostSetup],
        origins: &Origins,
        earlier: Option<Earlier>,
    ) -> Result<()> {
        let ports = self.new_fabric_devices(origins);
        self.raise_ports(&ports)?;
        self.set_up_hosts(setups, origins, earlier)?;
        self.sites.fabric.wait_until_running(&ports)?;
        self.watch_new_hosts(origins)
    }
}

/// A socket that hears of every change to a device of the calling thread's namespace.
pub(super) fn listen_to_devices() -> Result<Netlink> {
    let socket = Netlink::open()?;
    socket.subscribe(libc::RTNLGRP_LINK)?;
    Ok(socket)
}

/// Changing links.
impl Network {
    /// Makes all of `changes`, or none.
    pub fn change_links(&self, changes: &[(LinkId, LinkChange)]) -> Result<()> {
        let mut state = self.current_state()?;
        let outcome = self.link_changer(&mut state).change(changes);
        if !state.draining.is_empty() {
            self.bell.write(1)?;
        }
        outcome
    }

    /// Lets the switches know of links that a program has taken down, or brought back.
    pub fn follow_carriers(&self) -> Result<()> {
        self.link_changer(&mut *self.current_state()?)
            .tell_switches_of_cuts()
    }

    fn link_changer<'a>(&'a self, state: &'a mut LinkState) -> LinkChanger<'a> {
        LinkChanger {
            layout: self.layout(),
            setups: &self.setups,
            switches: &self.switches,
            classifier: &self.classifier,
            state,
        }
    }
}

/// Reading the network's state.
impl Network {
    /// Locks the state, after looking for links that a program has taken down.
    fn current_state(&self) -> Result<MutexGuard<'_, LinkState>> {
        let mut state = lock(&self.state);
        if self.device_notices.take_notices() {
            self.find_cut_links(&mut state)?;
        }
        Ok(state)
    }

    /// Every link has a port in the switches' namespace, which loses its carrier whichever end a
    /// program has taken down.
    fn find_cut_links(&self, state: &mut LinkState) -> Result<()> {
        let devices = devices::states(&mut self.sites.fabric.netlink())?;
        let has_carrier = |index| devices.get(&index).is_some_and(|it| it.has_carrier);
        state.cut.clear();
        let mut carrier_changes = Vec::new();
        for (id, cable) in self.lab.link_ids().zip(&self.plan.cables) {
            let is_whole = cable.ports().all(|(_, port, _)| has_carrier(port.index));
            if state.links[id.0].is_up() && !is_whole {
                state.cut.insert(id);
                self.journal.note_once(Incident::LinkCut(id));
                if let Some(ports) = &cable.repeater {
                    carrier_changes.extend(carrier::pass_on(ports, &devices));
                }
            }
        }
        self.sites.fabric.apply(carrier_changes)
    }

    /// What this machine does less well than it could.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::from_iter(self.switches.note());
        if self.plan.queues.is_some() && !tuning::can_limit_timeouts() {
            notes.push(NO_LIMIT_ON_TIMEOUTS.into());
        }
        notes
    }

    /// The links with all changes so far.
    pub fn links(&self) -> Vec<Link> {
        lock(&self.state).links.clone()
    }

    /// Both ends of each link.
    pub fn link_ends(&self) -> Vec<EndState> {
        let mut ends = Vec::new();
        for (link, cable) in self.links().iter().zip(&self.plan.cables) {
            for (end, device) in cable.ends.iter().enumerate() {
                ends.push(EndState {
                    node: self.lab.name_of(link.ends[end]).into(),
                    port: link.ports[end],
                    name: device.name.clone(),
                    device: device.index.0,
                    is_attached: !link.stopped[end],
                });
            }
        }
        ends
    }

    /// The rate at which each switch port sends.
    pub fn port_rates(&self) -> Vec<(Hop, Option<Rate>)> {
        let mut rates = Vec::new();
        for (cable, link) in self.plan.cables.iter().zip(self.links()) {
            for (device, shape) in cable.ends.iter().zip(link.shapes) {
                rates.extend(device.home.port().map(|hop| (hop, shape.rate)));
            }
        }
        rates
    }

    pub fn counters(&self, revision: u64) -> Result<Counters> {
        let health = self.switches.health()?;
        Ok(Counters {
            revision,
            links: self.link_counters(&*self.current_state()?)?,
            rules: health.rules,
            cached_flows: health.cached_flows,
            frames_in_userspace: health.frames_in_userspace,
            frames_lost: health.frames_lost,
        })
    }

    /// Both directions of every link, and the moment at which they were read. That is later than
    /// the call if a change was under way.
    pub fn sample_wires(&self) -> Result<(Moment, Vec<WireSample>)> {
        let state = self.current_state()?;
        let now = Moment::now();
        let mut wires = Vec::new();
        for (link, counters) in state.links.iter().zip(self.link_counters(&state)?) {
            for (end, counted) in counters.into_iter().enumerate() {
                wires.push(WireSample {
                    rate: if link.is_up() && link.shapes[end].trace.is_none() {
                        counted.rate(link.shapes[end].rate)
                    } else {
                        None
                    },
                    room: link.queue(end),
                    is_enabled: link.is_up(),
                    sent: counted.sent,
                    is_cut: counted.is_cut,
                    queued: counted.queued,
                    drops: counted.drops,
                    queues: counted.queues,
                });
            }
        }
        Ok((now, wires))
    }

    /// Each look at the kernel's qdiscs also checks that they are the lab's, and tells the journal
    /// if they are not.
    fn link_counters(&self, state: &LinkState) -> Result<Vec<[DirectionCounters; 2]>> {
        // Indexes are unique in the whole lab, so one map can hold the devices of all namespaces.
        let mut qdiscs = HashMap::new();
        for site in self.sites.all() {
            qdiscs.extend(qdisc_dump::read(&mut site.netlink())?);
        }
        let mut counters = Vec::new();
        for id in self.lab.link_ids() {
            counters.push([0, 1].map(|end| {
                let found = qdiscs.remove(&self.plan.device((id, end)).index);
                self.count_queue(state, id, end, &found.unwrap_or_default())
            }));
        }

        // A device's own counters cost much more to read, so only a wire without a queue uses them.
        if counters.iter().flatten().any(|wire| wire.queued.is_none()) {
            let devices = self.sites.device_states()?;
            for (cable, both_ways) in self.plan.cables.iter().zip(&mut counters) {
                for (device, wire) in cable.ends.iter().zip(both_ways) {
                    if let (None, Some(device)) = (wire.queued, devices.get(&device.index)) {
                        wire.sent = device.sent;
                    }
                }
            }
        }
        self.count_traced_queues(&state.links, &mut counters)?;
        Ok(counters)
    }

    fn count_queue(
        &self,
        state: &LinkState,
        link: LinkId,
        end: usize,
        found: &[FoundQdisc],
    ) -> DirectionCounters {
        let is_shaped = state.shaped.contains(&self.plan.device((link, end)).index);
        let settings = &state.links[link.0];
        let planned = self.plan.stack(link, settings, end, is_shaped);
        let is_ours = settings.shapes[end].shaper == Shaper::Lab;
        let mut counters = DirectionCounters {
            alteration: inspection::alteration(&planned, found).filter(|_| is_ours),
            is_cut: state.cut.contains(&link),
            ..DirectionCounters::default()
        };
        if let Some(alteration) = &counters.alteration {
            let change = alteration.change.clone();
            self.journal
                .note_once(Incident::QdiscsChanged { link, end, change });
        }

        let handle = self.plan.queue_handle(link, settings, end);
        let queue = found.iter().find(|it| Some(it.handle) == handle);
        if is_shaped && let Some(queue) = queue {
            counters.sent = queue.sent;
            counters.queued = Some(queue.backlog);
            counters.drops = Some(queue.drops.into());
        }
        for fifo in inspection::priority_fifos(found) {
            counters.queues.push(QueueCounters {
                sent: fifo.sent,
                queued: fifo.backlog,
                drops: fifo.drops.into(),
            });
        }
        counters
    }
}
