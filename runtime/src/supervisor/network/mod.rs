//! The lab's links and switches. This applies the plan, and later changes links and reads counters.

mod built_in;
mod classifier;
mod flow_filters;
mod inspection;
mod links;
mod open_vswitch;
mod sites;
mod switches;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result};
use testbed_controller::Hop;
use testbed_labfile::incident::Incident;
use testbed_labfile::{Link, LinkChange, LinkId, RealLab, SwitchKind};
use testbed_switch::DeviceIndex;
use testbed_units::{Moment, Rate, Share};

use super::journal::Journal;
use super::threads::lock;
use crate::linux::devices::{self, LOOPBACK};
use crate::linux::namespace::side_by_side;
use crate::linux::netlink::Netlink;
use crate::linux::qdisc_dump::FoundQdisc;
use crate::linux::{means_unavailable, qdisc_dump, queue_filters, tc};
use crate::plan::{Plan, Qdisc};
use crate::protocol::{Counters, DirectionCounters, Options, QueueCounters};
use crate::recording::WireSample;
use crate::registry::LabFolder;
use built_in::Prepared;
pub use classifier::Classifier;
use links::{LinkChanger, LinkState};
use open_vswitch::OpenVSwitch;
pub use sites::{Site, Sites};
pub use switches::{Switches, controller_sockets};

const NO_LIMIT_ON_TIMEOUTS: &str = "kernels before 6.15 cannot limit TCP's retransmission timeout, \
                                    so a connection may pause for long after its queue was starved";
const NO_QUEUES: &str = "this kernel cannot make priority queues; `testbed doctor` has the remedy, \
                         and `queues: false` lets predictive do without them";

pub struct Network {
    /// The lab as it was built.
    lab: Arc<RealLab>,
    pub plan: Plan,
    pub sites: Arc<Sites>,
    pub switches: Switches,
    pub classifier: Arc<Classifier>,
    /// Locked for the whole of a change, so that nobody sees half of one.
    state: Mutex<LinkState>,
    journal: Journal,
    /// Hears of every change to a device of the switches' namespace.
    device_notices: Netlink,
}

/// Building.
impl Network {
    /// Leaves the calling thread in the switches' namespace.
    pub fn build(
        lab: &Arc<RealLab>,
        options: &Options,
        folder: &LabFolder,
        journal: Journal,
    ) -> Result<Self> {
        let uses_netem = lab.is_ever_impaired() && kernel_has_netem()?;
        let plan = Plan::for_lab(lab, uses_netem);
        for (id, link) in lab.link_states() {
            open_vswitch::check_link(lab, &plan, id, &link)?;
        }
        if plan.queues.is_some() {
            queue_filters::try_queues().context(NO_QUEUES)?;
        }
        std::fs::create_dir(folder.open_vswitch())?;

        let fabric = Site::enter_new()?;
        let prepare_switches = || match lab.switch {
            SwitchKind::Builtin => Prepared::new(lab, &plan, options.datapath).map(Some),
            SwitchKind::Ovs => Ok(None),
        };
        let (prepared, sites) =
            side_by_side(prepare_switches, || Sites::create(fabric, lab, &plan))?;
        if let Some(cache) = prepared.as_ref().and_then(Prepared::cache) {
            sites.attach_cache(&plan, cache)?;
        }
        bring_up(&sites, lab, &plan)?;

        let switches = match prepared {
            Some(prepared) => {
                Switches::BuiltIn(prepared.start(lab, &plan, options.seed, folder)?)
            }
            None => Switches::Ovs(OpenVSwitch::start(
                lab,
                &plan,
                &sites,
                options.datapath,
                folder,
            )?),
        };
        let sites = Arc::new(sites);
        let classifier = Classifier::new(lab, &plan, &sites, &journal, switches.marks_queues())?;
        let device_notices = Netlink::open()?;
        device_notices.subscribe(libc::RTNLGRP_LINK)?;
        let state = LinkState {
            cut: BTreeSet::new(),
            links: lab.links.clone(),
            shaped: shaped_devices(lab, &plan),
        };
        Ok(Self {
            lab: lab.clone(),
            plan,
            sites,
            switches,
            classifier: Arc::new(classifier),
            state: Mutex::new(state),
            journal,
            device_notices,
        })
    }
}

fn kernel_has_netem() -> Result<bool> {
    let netem = Qdisc::Netem {
        delay: Duration::ZERO,
        jitter: Duration::ZERO,
        loss: Share(0.0),
    };
    match tc::try_qdisc(netem) {
        Ok(()) => Ok(true),
        Err(why) if means_unavailable(&why) => Ok(false),
        Err(why) => Err(why),
    }
}

/// The end of a veth that comes up second is ready at once. So the ports come up first, and only
/// they are waited for.
fn bring_up(sites: &Sites, lab: &RealLab, plan: &Plan) -> Result<()> {
    let ports: Vec<_> = plan.ports().collect();
    let devices = ports.iter().chain([&LOOPBACK]);
    sites
        .fabric
        .apply(devices.map(|&device| devices::set_up(device, true)))?;
    for host in lab.host_ids() {
        sites.configure_host(lab, plan, host)?;
    }
    sites.tune_hosts(plan, plan.tuning(&lab.links))?;
    sites.fabric.wait_until_running(&ports)
}

fn shaped_devices(lab: &RealLab, plan: &Plan) -> BTreeSet<DeviceIndex> {
    let mut shaped = BTreeSet::new();
    for (cable, link) in plan.cables.iter().zip(&lab.links) {
        for (device, shape) in cable.ends.iter().zip(&link.shapes) {
            if shape.rate.is_some() {
                shaped.insert(device.index);
            }
        }
    }
    shaped
}

/// Changing links.
impl Network {
    /// Makes all of `changes`, or none.
    pub fn change_links(&self, changes: &[(LinkId, LinkChange)]) -> Result<()> {
        let mut changer = LinkChanger {
            lab: &self.lab,
            plan: &self.plan,
            sites: &self.sites,
            switches: &self.switches,
            classifier: &self.classifier,
            state: &mut *self.current_state()?,
        };
        changer.change(changes)
    }
}

/// Reading the network's state.
impl Network {
    /// Locks the state, after looking for links that a program has taken down. Every link has a
    /// port in the switches' namespace, which loses its carrier whichever end was meant.
    fn current_state(&self) -> Result<MutexGuard<'_, LinkState>> {
        let mut state = lock(&self.state);
        if !self.device_notices.take_notices() {
            return Ok(state);
        }
        let devices = devices::states(&mut self.sites.fabric.netlink())?;
        let has_carrier = |index| devices.get(&index).is_some_and(|it| it.has_carrier);
        state.cut.clear();
        for (id, cable) in self.lab.link_ids().zip(&self.plan.cables) {
            let is_whole = cable.ports().all(|(_, port, _)| has_carrier(port.index));
            if state.links[id.0].is_up() && !is_whole {
                state.cut.insert(id);
                self.journal.note_once(Incident::LinkCut(id));
            }
        }
        Ok(state)
    }

    /// What this machine does less well than it could.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::from_iter(self.switches.note());
        if self.plan.queues.is_some() && !sites::can_limit_timeouts() {
            notes.push(NO_LIMIT_ON_TIMEOUTS.into());
        }
        notes
    }

    /// The links with all changes so far.
    pub fn links(&self) -> Vec<Link> {
        lock(&self.state).links.clone()
    }

    /// The rate at which each switch port sends.
    pub fn port_rates(&self) -> Vec<(Hop, Option<Rate>)> {
        let mut rates = Vec::new();
        for (id, link) in self.lab.link_ids().zip(self.links()) {
            for (_, hop, port_link) in self.plan.port_links(id, &link) {
                rates.push((hop, port_link.rate));
            }
        }
        rates
    }

    pub fn counters(&self) -> Result<Counters> {
        let health = self.switches.health()?;
        Ok(Counters {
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
            for (shape, counted) in link.shapes.iter().zip(counters) {
                wires.push(WireSample {
                    rate: if link.is_up() {
                        counted.rate(shape.rate)
                    } else {
                        None
                    },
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
            let mut devices = HashMap::new();
            for site in self.sites.all() {
                devices.extend(devices::states(&mut site.netlink())?);
            }
            for (cable, both_ways) in self.plan.cables.iter().zip(&mut counters) {
                for (device, wire) in cable.ends.iter().zip(both_ways) {
                    if let (None, Some(device)) = (wire.queued, devices.get(&device.index)) {
                        wire.sent = device.sent;
                    }
                }
            }
        }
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
        let planned = self.plan.stack(link, &state.links[link.0], end, is_shaped);
        let mut counters = DirectionCounters {
            alteration: inspection::alteration(&planned, found),
            is_cut: state.cut.contains(&link),
            ..DirectionCounters::default()
        };
        if let Some(alteration) = &counters.alteration {
            let change = alteration.change.clone();
            self.journal
                .note_once(Incident::QdiscsChanged { link, end, change });
        }

        // The link's queue is that of the lowest of the lab's qdiscs.
        let lowest = planned.last_handle();
        let queue = found.iter().find(|it| Some(it.handle) == lowest);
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
