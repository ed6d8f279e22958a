//! The lab's links and switches. This applies the plan, and later changes links and reads counters.

mod built_in;
mod open_vswitch;
mod sites;
mod switches;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail};
use testbed_controller::Hop;
use testbed_labfile::{BadInput, Link, LinkChange, LinkId, RealLab, SwitchKind};
use testbed_switch::DeviceIndex;
use testbed_units::{Moment, Rate, Share};

use super::threads::lock;
use crate::linux::devices::{self, LOOPBACK};
use crate::linux::namespace::side_by_side;
use crate::linux::netlink::Change;
use crate::linux::{means_unavailable, qdisc_dump, tc};
use crate::plan::{Plan, Qdisc};
use crate::protocol::{Counters, DirectionCounters, Options};
use crate::recording::WireSample;
use crate::registry::LabFolder;
use built_in::Prepared;
use open_vswitch::OpenVSwitch;
pub use sites::{Site, Sites};
pub use switches::{Switches, controller_sockets};

pub struct Network {
    /// The lab as it was built.
    lab: Arc<RealLab>,
    pub plan: Plan,
    pub sites: Arc<Sites>,
    pub switches: Switches,
    /// Locked for the whole of a change, so that nobody sees half of one.
    state: Mutex<State>,
}

struct State {
    /// The links with all changes so far.
    links: Vec<Link>,
    /// The devices that have ever had a rate. They keep their token bucket when it is taken away.
    shaped: BTreeSet<DeviceIndex>,
}

/// Building.
impl Network {
    /// Leaves the calling thread in the switches' namespace.
    pub fn build(lab: &Arc<RealLab>, options: &Options, folder: &LabFolder) -> Result<Self> {
        let uses_netem = lab.is_ever_impaired() && kernel_has_netem()?;
        let plan = Plan::for_lab(lab, uses_netem);
        for (id, link) in lab.link_states() {
            open_vswitch::check_link(lab, &plan, id, &link)?;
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
        let state = State {
            links: lab.links.clone(),
            shaped: shaped_devices(lab, &plan),
        };
        Ok(Self {
            lab: lab.clone(),
            plan,
            sites: Arc::new(sites),
            switches,
            state: Mutex::new(state),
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
    /// Changes nothing unless all of `changes` make sense.
    pub fn change_links(&self, changes: &[(LinkId, LinkChange)]) -> Result<()> {
        let mut state = lock(&self.state);
        for &(id, change) in changes {
            let changed = state.links[id.0].changed(change);
            open_vswitch::check_link(&self.lab, &self.plan, id, &changed)?;
            if let Some(why) = changed.contradiction() {
                bail!(BadInput(format!("{}: {why}", self.lab.link_name(id))));
            }
        }

        let old_tuning = self.plan.tuning(&state.links);
        for &(id, change) in changes {
            let old = state.links[id.0];
            let new = old.changed(change);
            tracing::info!(
                link = self.lab.link_name(id),
                up = new.is_up(),
                shape = new.summary(),
                "changing a link"
            );
            if old.shapes != new.shapes {
                self.reshape(id, &old, &new, &mut state.shaped)?;
            }
            self.set_state(id, &old, &new)?;
            state.links[id.0] = new;
        }

        let tuning = self.plan.tuning(&state.links);
        if tuning != old_tuning {
            self.sites.tune_hosts(&self.plan, tuning)?;
        }
        Ok(())
    }

    fn reshape(
        &self,
        id: LinkId,
        old: &Link,
        new: &Link,
        shaped: &mut BTreeSet<DeviceIndex>,
    ) -> Result<()> {
        for (end, device) in self.plan.cables[id.0].ends.iter().enumerate() {
            let was_shaped = shaped.contains(&device.index);
            let before = self.plan.qdiscs(id, old, end, was_shaped);
            let after = self.plan.qdiscs(id, new, end, was_shaped);
            let emptying = self.empty_if_stuck(device.index, &before, &after);
            let setting = tc::set_qdiscs(device.index, &device.name, after);
            self.sites.of(device).apply(setting.chain(emptying))?;
            if new.shapes[end].rate.is_some() {
                shaped.insert(device.index);
            }
        }
        Ok(())
    }

    /// A queued burst that is larger than the new bucket could never leave, nor anything behind it.
    fn empty_if_stuck(
        &self,
        device: DeviceIndex,
        before: &[Qdisc],
        after: &[Qdisc],
    ) -> Vec<Change> {
        if let Some(&Qdisc::TokenBucket {
            bucket: old_bucket, ..
        }) = before.last()
            && let Some(&Qdisc::TokenBucket { bucket, queue, .. }) = after.last()
            && bucket < old_bucket.min(self.plan.largest_burst)
        {
            return tc::empty_queue(device, after.len() - 1, queue).into();
        }
        Vec::new()
    }

    /// Takes the link down or brings it up, if that has changed, and tells the switches how it is
    /// now. They hear of a failure at once, and of a repair when the link really carries packets.
    fn set_state(&self, id: LinkId, old: &Link, new: &Link) -> Result<()> {
        if old.is_up() && !new.is_up() {
            self.tell_switches(id, new)?;
            self.set_ports_up(id, false)?;
        } else if !old.is_up() && new.is_up() {
            self.set_ports_up(id, true)?;
            for veth in self.plan.cables[id.0].veths() {
                self.sites.wait_for_carrier(veth)?;
            }
        }
        self.tell_switches(id, new)
    }

    /// Only ports change state: a host's own device would lose its routes.
    fn set_ports_up(&self, id: LinkId, up: bool) -> Result<()> {
        let ports = self.plan.cables[id.0].ports();
        self.sites
            .fabric
            .apply(ports.map(|(_, device, _)| devices::set_up(device.index, up)))
    }

    fn tell_switches(&self, id: LinkId, link: &Link) -> Result<()> {
        for (device, _, port_link) in self.plan.port_links(id, link) {
            self.switches.set_link(device.index, port_link)?;
        }
        Ok(())
    }
}

/// Reading the network's state.
impl Network {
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
            links: self.link_counters(&lock(&self.state))?,
            rules: health.rules,
            cached_flows: health.cached_flows,
            frames_in_userspace: health.frames_in_userspace,
            frames_lost: health.frames_lost,
        })
    }

    /// Both directions of every link, and the moment at which they were read. That is later than
    /// the call if a change was under way.
    pub fn sample_wires(&self) -> Result<(Moment, Vec<WireSample>)> {
        let state = lock(&self.state);
        let now = Moment::now();
        let mut wires = Vec::new();
        for (link, counters) in state.links.iter().zip(self.link_counters(&state)?) {
            for (shape, counted) in link.shapes.iter().zip(counters) {
                wires.push(WireSample {
                    rate: if link.is_up() { shape.rate } else { None },
                    sent: counted.sent,
                    queued: counted.queued,
                    drops: counted.drops,
                });
            }
        }
        Ok((now, wires))
    }

    fn link_counters(&self, state: &State) -> Result<Vec<[DirectionCounters; 2]>> {
        // A device's own counters cost much more to read than its queue's.
        let needs_devices = state.shaped.len() < 2 * state.links.len();
        // Indexes are unique in the whole lab, so one map can hold the devices of all namespaces.
        let mut devices = HashMap::new();
        let mut queues = HashMap::new();
        for site in self.sites.hosts.iter().chain([&self.sites.fabric]) {
            let mut netlink = site.netlink();
            if needs_devices {
                devices.extend(devices::states(&mut netlink)?);
            }
            queues.extend(qdisc_dump::read(&mut netlink)?);
        }

        let counters_of = |id: LinkId, end: usize| {
            let device = self.plan.device((id, end)).index;
            if state.shaped.contains(&device) {
                // The link's queue is that of the lowest qdisc.
                let depth = self.plan.qdiscs(id, &state.links[id.0], end, true).len() - 1;
                let mut found = queues.get(&device).into_iter().flatten();
                if let Some(queue) = found.find(|it| tc::depth_of(it.handle) == Some(depth)) {
                    return DirectionCounters {
                        sent: queue.sent,
                        queued: Some(queue.backlog),
                        drops: Some(queue.drops.into()),
                    };
                }
            }
            let sent = devices
                .get(&device)
                .map(|device| device.sent)
                .unwrap_or_default();
            DirectionCounters {
                sent,
                queued: None,
                drops: None,
            }
        };
        Ok(self
            .lab
            .link_ids()
            .map(|id| [counters_of(id, 0), counters_of(id, 1)])
            .collect())
    }
}
