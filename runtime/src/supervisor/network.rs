//! Applies the plan: hosts' namespaces, veths and qdiscs. Later, changes links and reads counters.

use std::collections::{BTreeSet, HashMap};
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use testbed_labfile::mechanisms::DatapathKind;
use testbed_labfile::{BadInput, Link, LinkChange, LinkId, Node, RealLab, SwitchKind};
use testbed_switch::{DeviceIndex, KernelCache};
use testbed_units::HostId;

use super::open_vswitch::{self, OpenVSwitch};
use super::switches::{Parts, Switches};
use super::{keep_running, lock};
use crate::linux::devices::{self, LOOPBACK, VethEnd};
use crate::linux::namespace::{NetworkNamespace, on_own_thread, side_by_side};
use crate::linux::netlink::{Change, Netlink};
use crate::linux::{means_unavailable, neighbours, tc};
use crate::plan::{Device, Home, Plan, Qdisc, Tuning, UPCALL};
use crate::protocol::{Counters, DirectionCounters, Options};
use crate::registry::LabFolder;

const CARRIER_PATIENCE: Duration = Duration::from_secs(30);

/// A network namespace, and a netlink socket in it.
pub(super) struct Site {
    pub namespace: NetworkNamespace,
    netlink: Mutex<Netlink>,
}

impl Site {
    /// Leaves the calling thread inside.
    fn enter_new() -> Result<Self> {
        Ok(Self {
            namespace: NetworkNamespace::enter_new()?,
            netlink: Mutex::new(Netlink::open()?),
        })
    }

    fn apply(&self, changes: impl IntoIterator<Item = Change>) -> Result<()> {
        lock(&self.netlink).apply(changes)
    }

    /// A packet that is sent before its device's qdisc is active is dropped without a trace.
    fn wait_until_running(&self, wanted: &[DeviceIndex]) -> Result<()> {
        let start = Instant::now();
        loop {
            let states = devices::states(&mut lock(&self.netlink))?;
            if wanted
                .iter()
                .all(|device| states.get(device).is_some_and(|state| state.is_running))
            {
                return Ok(());
            }
            ensure!(
                start.elapsed() < CARRIER_PATIENCE,
                "the links did not come up"
            );
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Where all switch ports are, and each host.
pub(super) struct Sites {
    pub fabric: Site,
    pub hosts: Vec<Site>,
}

impl Sites {
    pub fn of(&self, device: &Device) -> &Site {
        match device.home {
            Home::Host(host, _) => &self.hosts[host.0],
            Home::Port(_) => &self.fabric,
        }
    }

    pub fn of_node(&self, node: Node) -> &Site {
        if let Node::Host(host) = node {
            &self.hosts[host.0]
        } else {
            &self.fabric
        }
    }

    fn wait_for_carrier(&self, veth: [&Device; 2]) -> Result<()> {
        for device in veth {
            // A user may have taken a host's end down from inside.
            if !devices::states(&mut lock(&self.of(device).netlink))?
                .get(&device.index)
                .is_some_and(|state| state.is_enabled)
            {
                return Ok(());
            }
        }
        veth.iter()
            .try_for_each(|device| self.of(device).wait_until_running(&[device.index]))
    }

    fn create_hosts(count: usize) -> Result<Vec<Site>> {
        let create = |_| Ok((Site::enter_new()?, neighbours::listen()?));
        let (hosts, listeners): (Vec<_>, Vec<_>) =
            on_own_thread(|| (0..count).map(create).collect())?;
        keep_running("neighbours", || neighbours::exempt_forever(listeners))?;
        Ok(hosts)
    }

    fn lay_cables(&self, lab: &RealLab, plan: &Plan) -> Result<()> {
        let mut changes = Vec::new();
        for ((id, link), cable) in lab.link_ids().zip(&lab.links).zip(&plan.cables) {
            for mut pair in cable.veths() {
                pair.sort_by_key(|device| matches!(device.home, Home::Host(..)));
                let ends = pair.map(|device| {
                    let namespace = matches!(device.home, Home::Host(..))
                        .then(|| self.of(device).namespace.as_fd());
                    VethEnd {
                        index: device.index,
                        name: &device.name,
                        mac: device.mac.0,
                        namespace,
                    }
                });
                changes.push(devices::add_veth(
                    ends,
                    link.shapes[0].mtu.max(link.shapes[1].mtu),
                ));
            }
            for (end, device) in cable
                .ends
                .iter()
                .enumerate()
                .filter(|(_, d)| matches!(d.home, Home::Port(_)))
            {
                changes.extend(tc::set_qdiscs(
                    device.index,
                    &device.name,
                    plan.qdiscs(id, link, end, false),
                ));
            }
        }
        self.fabric.apply(changes)
    }

    fn attach_cache(&self, plan: &Plan, cache: &KernelCache) -> Result<()> {
        let end = |index, name| VethEnd {
            index,
            name,
            mac: [6, 0, 0, 0, 0, index.0 as u8],
            namespace: None,
        };
        let ends = [
            end(UPCALL, "upcall"),
            end(DeviceIndex(UPCALL.0 + 1), "upcall-peer"),
        ];
        self.fabric.apply([
            devices::add_veth(ends, u16::MAX.into()),
            devices::set_up(UPCALL, true),
        ])?;
        let program = cache.program()?;
        self.fabric.apply(
            plan.ports()
                .flat_map(|port| tc::attach_to_ingress(port, program)),
        )
    }

    fn configure_host(&self, lab: &RealLab, plan: &Plan, id: HostId) -> Result<()> {
        let host = &lab.hosts[id.0];
        let mut changes = vec![devices::set_up(LOOPBACK, true)];
        for (&(link, end), &address) in plan.interfaces[id.0].iter().zip(&host.addresses) {
            let Device { index, name, .. } = plan.device((link, end));
            changes.extend(tc::set_qdiscs(
                *index,
                name,
                plan.qdiscs(link, &lab.links[link.0], end, false),
            ));
            changes.extend([
                devices::add_address(*index, address),
                devices::set_up(*index, true),
            ]);
        }
        if plan.interfaces[id.0].is_empty() {
            changes.push(devices::add_address(LOOPBACK, host.addresses[0]));
        }
        changes.extend(
            plan.routes(lab, id)
                .into_iter()
                .map(|route| devices::add_route(route, &host.congestion)),
        );
        self.hosts[id.0].apply(changes)
    }

    fn tune_hosts(&self, plan: &Plan, tuning: Tuning) -> Result<()> {
        let tune = |(site, interfaces): (&Site, &Vec<_>)| {
            let own = || interfaces.iter().map(|&at| plan.device(at));
            site.apply(
                own().map(|device| devices::limit_bursts(device.index, tuning.burst_packets)),
            )?;
            site.namespace.enter()?;
            let set = |setting: &str, value: u128| {
                std::fs::write(format!("/proc/sys/net/ipv4/{setting}"), value.to_string())
            };
            // Left to itself, TCP shrinks its bursts to two packets behind a full queue, which costs CPU.
            set("tcp_min_tso_segs", tuning.burst_packets.into())?;
            let retry = tuning.arp_retry.as_millis();
            Ok(own().try_for_each(|device| {
                set(&format!("neigh/{}/retrans_time_ms", device.name), retry)
            })?)
        };
        on_own_thread(|| self.hosts.iter().zip(&plan.interfaces).try_for_each(tune))
    }
}

pub(super) struct Network {
    pub plan: Plan,
    pub sites: Sites,
    pub switches: Switches,
    pub kind: DatapathKind,
    /// Why forwarding is slower than it could be, if it is.
    pub note: Option<String>,
    /// Devices that have had a rate, and so have a token bucket.
    shaped: Mutex<BTreeSet<DeviceIndex>>,
}

impl Network {
    /// Leaves the calling thread in the switches' namespace.
    pub fn build(lab: &RealLab, options: &Options, folder: &LabFolder) -> Result<Self> {
        let plan = Plan::for_lab(lab, lab.is_ever_impaired() && has_netem()?);
        lab.link_states()
            .try_for_each(|(id, link)| open_vswitch::check_link(lab, &plan, id, &link))?;
        std::fs::create_dir(folder.open_vswitch())?;
        let fabric = Site::enter_new()?;
        let wire_up = || {
            let sites = Sites {
                fabric,
                hosts: Sites::create_hosts(lab.hosts.len())?,
            };
            sites.lay_cables(lab, &plan).map(|()| sites)
        };
        let prepare = || {
            (lab.switch == SwitchKind::Builtin)
                .then(|| Parts::prepare(lab, &plan, options))
                .transpose()
        };
        let (parts, sites) = side_by_side(prepare, wire_up)?;
        if let Some(cache) = parts.as_ref().and_then(|parts| parts.cache.as_ref()) {
            sites.attach_cache(&plan, cache)?;
        }
        let ports: Vec<_> = plan.ports().collect();
        sites.fabric.apply(
            ports
                .iter()
                .chain([&LOOPBACK])
                .map(|&device| devices::set_up(device, true)),
        )?;
        // The end that comes up second is ready at once. The first, always a port, is waited for.
        lab.host_ids()
            .try_for_each(|host| sites.configure_host(lab, &plan, host))?;
        sites.tune_hosts(&plan, plan.tuning(&lab.links))?;
        sites.fabric.wait_until_running(&ports)?;

        let (kind, note, switches) = match parts {
            Some(mut parts) => (
                parts.kind(),
                parts.note.take(),
                parts.start(lab, &plan, options, folder)?,
            ),
            None => {
                let ovs = OpenVSwitch::start(lab, &plan, &sites, options.datapath, folder)?;
                (ovs.kind, ovs.note(options.datapath), Switches::Ovs(ovs))
            }
        };
        let directions = plan
            .cables
            .iter()
            .zip(&lab.links)
            .flat_map(|(cable, link)| cable.ends.iter().zip(link.shapes));
        let shaped = Mutex::new(
            directions
                .filter_map(|(device, shape)| shape.rate.and(Some(device.index)))
                .collect(),
        );
        Ok(Self {
            plan,
            sites,
            switches,
            kind,
            note,
            shaped,
        })
    }

    /// Changes nothing unless all of `changes` make sense.
    pub fn change_links(&self, lab: &mut RealLab, changes: &[(LinkId, LinkChange)]) -> Result<()> {
        for &(id, change) in changes {
            open_vswitch::check_link(lab, &self.plan, id, &lab.links[id.0].changed(change))?;
            if let Some(why) = lab.links[id.0].changed(change).contradiction() {
                return Err(BadInput(format!("{}: {why}", lab.link_name(id))).into());
            }
        }
        let old_tuning = self.plan.tuning(&lab.links);
        for &(id, change) in changes {
            let link = lab.links[id.0].changed(change);
            self.change_link(id, &lab.links[id.0], &link)?;
            lab.links[id.0] = link;
        }
        let tuning = self.plan.tuning(&lab.links);
        if tuning == old_tuning {
            Ok(())
        } else {
            self.sites.tune_hosts(&self.plan, tuning)
        }
    }

    fn change_link(&self, id: LinkId, old: &Link, new: &Link) -> Result<()> {
        let cable = &self.plan.cables[id.0];
        for (end, device) in cable
            .ends
            .iter()
            .enumerate()
            .filter(|_| old.shapes != new.shapes)
        {
            let mut shaped = lock(&self.shaped);
            let [before, stack] = [old, new].map(|link| {
                self.plan
                    .qdiscs(id, link, end, shaped.contains(&device.index))
            });
            // A queued burst that is larger than the new bucket could never leave, nor anything behind it.
            let emptying = match (before.last(), stack.last()) {
                (
                    Some(&Qdisc::TokenBucket { bucket: was, .. }),
                    Some(&Qdisc::TokenBucket { bucket, queue, .. }),
                ) if bucket < was.min(self.plan.largest_burst) => {
                    Some(tc::empty_queue(device.index, stack.len() - 1, queue))
                }
                _ => None,
            };
            self.sites.of(device).apply(
                tc::set_qdiscs(device.index, &device.name, stack)
                    .chain(emptying.into_iter().flatten()),
            )?;
            shaped.extend(new.shapes[end].rate.and(Some(device.index)));
        }
        let tell_switches = || {
            let mut ports = self.plan.port_links(id, new).into_iter();
            ports.try_for_each(|(device, _, link)| self.switches.set_link(device.index, link))
        };
        // Only ports change state: a host's own device would lose its routes. Switches hear of a
        // failure at once, and of a repair when the link really carries packets.
        let ports: Vec<_> = cable.ports().map(|(_, device, _)| device.index).collect();
        if old.is_up() && !new.is_up() {
            tell_switches()?;
        }
        if old.is_up() != new.is_up() {
            self.sites
                .fabric
                .apply(ports.iter().map(|&port| devices::set_up(port, new.is_up())))?;
        }
        if new.is_up() && !old.is_up() {
            cable
                .veths()
                .into_iter()
                .try_for_each(|veth| self.sites.wait_for_carrier(veth))?;
        }
        tell_switches()
    }

    pub fn directions(&self, lab: &RealLab) -> Result<Vec<[DirectionCounters; 2]>> {
        // Indexes are unique in the whole lab. A device's own counters cost much more to read than its queue's.
        let (mut states, mut queues) = (HashMap::new(), HashMap::new());
        let are_all_shaped = lock(&self.shaped).len() == 2 * lab.links.len();
        for site in self.sites.hosts.iter().chain([&self.sites.fabric]) {
            let netlink = &mut lock(&site.netlink);
            states.extend(if are_all_shaped {
                HashMap::new()
            } else {
                devices::states(netlink)?
            });
            queues.extend(tc::queues(netlink)?);
        }
        let direction = |id: LinkId, end: usize| {
            let (link, device) = (&lab.links[id.0], self.plan.device((id, end)).index);
            let is_shaped = lock(&self.shaped).contains(&device);
            let depth = self
                .plan
                .qdiscs(id, link, end, is_shaped)
                .len()
                .saturating_sub(1);
            let queue = queues.get(&(device, depth)).filter(|_| is_shaped);
            let by_device = states
                .get(&device)
                .map(|state| state.sent)
                .unwrap_or_default();
            DirectionCounters {
                sent: queue.map_or(by_device, |queue| queue.sent),
                queued: queue.map(|queue| queue.backlog),
                drops: queue.map(|queue| queue.drops.into()),
            }
        };
        Ok(lab
            .link_ids()
            .map(|id| [direction(id, 0), direction(id, 1)])
            .collect())
    }

    pub fn counters(&self, lab: &RealLab) -> Result<Counters> {
        let health = self.switches.health()?;
        Ok(Counters {
            links: self.directions(lab)?,
            rules: health.rules,
            cached_flows: health.cached_flows,
            frames_in_userspace: health.frames_in_userspace,
            frames_lost: health.frames_lost,
        })
    }
}

fn has_netem() -> Result<bool> {
    match tc::try_qdisc(Qdisc::Netem {
        delay: Duration::ZERO,
        jitter: Duration::ZERO,
        loss: Default::default(),
    }) {
        Err(why) if means_unavailable(&why) => Ok(false),
        other => other.map(|()| true),
    }
}
