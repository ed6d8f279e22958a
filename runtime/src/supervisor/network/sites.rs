//! The lab's network namespaces, and the devices, addresses and qdiscs in them.

use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use testbed_labfile::{AgentKind, Node, RealLab};
use testbed_switch::{DeviceIndex, KernelCache};
use testbed_units::HostId;

use crate::linux::devices::{self, LOOPBACK, VethEnd};
use crate::linux::namespace::{NetworkNamespace, on_own_thread};
use crate::linux::netlink::{Change, Netlink};
use crate::linux::{htb, neighbours, tc};
use crate::plan::{Device, Home, Plan, Stack, Tuning, UPCALL};
use crate::supervisor::threads::{keep_running, lock};

const CARRIER_TIMEOUT: Duration = Duration::from_secs(30);
const CARRIER_POLL_PERIOD: Duration = Duration::from_millis(1);
/// A host also keeps at most half this many connections in TIME-WAIT.
const SOCKET_TABLE_BUCKETS: usize = 4096;
const IPV4_SETTINGS: &str = "/proc/sys/net/ipv4";
/// Linux has this from 6.15 on.
const LONGEST_TIMEOUT_SETTING: &str = "tcp_rto_max_ms";

/// A network namespace, and a netlink socket in it.
pub struct Site {
    pub namespace: NetworkNamespace,
    netlink: Mutex<Netlink>,
}

impl Site {
    /// Leaves the calling thread inside.
    pub(super) fn enter_new() -> Result<Self> {
        let namespace = NetworkNamespace::enter_new()?;
        let netlink = Mutex::new(Netlink::open()?);
        Ok(Self { namespace, netlink })
    }

    pub(super) fn netlink(&self) -> MutexGuard<'_, Netlink> {
        lock(&self.netlink)
    }

    pub(super) fn apply(&self, changes: impl IntoIterator<Item = Change>) -> Result<()> {
        self.netlink().apply(changes)
    }

    /// A packet that is sent before its device's qdisc is active is dropped without a trace.
    pub(super) fn wait_until_running(&self, wanted: &[DeviceIndex]) -> Result<()> {
        let start = Instant::now();
        loop {
            let states = devices::states(&mut self.netlink())?;
            let is_running = |device| states.get(device).is_some_and(|state| state.is_running);
            if wanted.iter().all(is_running) {
                return Ok(());
            }
            ensure!(
                start.elapsed() < CARRIER_TIMEOUT,
                "the links did not come up"
            );
            std::thread::sleep(CARRIER_POLL_PERIOD);
        }
    }

    fn is_enabled(&self, device: DeviceIndex) -> Result<bool> {
        let states = devices::states(&mut self.netlink())?;
        Ok(states.get(&device).is_some_and(|state| state.is_enabled))
    }
}

pub struct Sites {
    /// The one namespace that has the ports of all switches.
    pub fabric: Site,
    pub hosts: Vec<Site>,
}

impl Sites {
    /// Makes a namespace for each host, and the veths of all links, which are still down.
    pub(super) fn create(fabric: Site, lab: &RealLab, plan: &Plan) -> Result<Self> {
        let sites = Self {
            fabric,
            hosts: create_hosts(lab)?,
        };
        sites.lay_cables(lab, plan)?;
        Ok(sites)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Site> {
        self.hosts.iter().chain([&self.fabric])
    }

    pub fn of(&self, device: &Device) -> &Site {
        match device.home {
            Home::Host(host, _) => &self.hosts[host.0],
            Home::Port(_) => &self.fabric,
        }
    }

    pub fn of_node(&self, node: Node) -> &Site {
        match node {
            Node::Host(host) => &self.hosts[host.0],
            Node::Switch(_) => &self.fabric,
        }
    }

    fn lay_cables(&self, lab: &RealLab, plan: &Plan) -> Result<()> {
        let mut changes = Vec::new();
        for id in lab.link_ids() {
            let link = &lab.links[id.0];
            let cable = &plan.cables[id.0];
            let mtu = link.shapes[0].mtu.max(link.shapes[1].mtu);
            for mut veth in cable.veths() {
                // The first end is made in the fabric, so a host's end has to be the second.
                veth.sort_by_key(|device| matches!(device.home, Home::Host(..)));
                changes.push(devices::add_veth(
                    veth.map(|device| self.veth_end(device)),
                    mtu,
                ));
            }
            for (end, device) in cable.ends.iter().enumerate() {
                if let Home::Port(_) = device.home {
                    changes.extend(create_stack(device, &plan.stack(id, link, end, false)));
                }
            }
        }
        self.fabric.apply(changes)
    }

    fn veth_end<'a>(&'a self, device: &'a Device) -> VethEnd<'a> {
        let namespace = match device.home {
            Home::Host(host, _) => Some(self.hosts[host.0].namespace.as_fd()),
            Home::Port(_) => None,
        };
        VethEnd {
            index: device.index,
            name: &device.name,
            mac: device.mac.0,
            namespace,
        }
    }

    /// Puts the cache's program on every port, and makes the device that gets its misses.
    pub(super) fn attach_cache(&self, plan: &Plan, cache: &KernelCache) -> Result<()> {
        let end = |index: DeviceIndex, name| VethEnd {
            index,
            name,
            mac: [6, 0, 0, 0, 0, index.0 as u8],
            namespace: None,
        };
        let ends = [
            end(UPCALL, "upcall"),
            end(DeviceIndex(UPCALL.0 + 1), "upcall-peer"),
        ];
        let largest_mtu = u16::MAX.into();
        self.fabric.apply([
            devices::add_veth(ends, largest_mtu),
            devices::set_up(UPCALL, true),
        ])?;

        let program = cache.program()?;
        self.fabric.apply(
            plan.ports()
                .flat_map(|port| tc::attach_to_ingress(port, program)),
        )
    }

    /// Gives a host's devices their qdiscs and addresses, brings them up, and adds its routes.
    pub(super) fn configure_host(&self, lab: &RealLab, plan: &Plan, id: HostId) -> Result<()> {
        let host = &lab.hosts[id.0];
        let interfaces = &plan.interfaces[id.0];
        let mut changes = vec![devices::set_up(LOOPBACK, true)];
        for (&(link, end), &address) in interfaces.iter().zip(&host.addresses) {
            let device = plan.device((link, end));
            let stack = plan.stack(link, &lab.links[link.0], end, false);
            changes.extend(create_stack(device, &stack));
            changes.push(devices::add_address(device.index, address));
            changes.push(devices::set_up(device.index, true));
        }
        if interfaces.is_empty() {
            changes.push(devices::add_address(LOOPBACK, host.addresses[0]));
        }
        for route in plan.routes(lab, id) {
            changes.push(devices::add_route(route, &host.congestion));
        }
        self.hosts[id.0].apply(changes)
    }

    pub(super) fn tune_hosts(&self, plan: &Plan, tuning: Tuning) -> Result<()> {
        on_own_thread(|| {
            for (site, interfaces) in self.hosts.iter().zip(&plan.interfaces) {
                let devices: Vec<_> = interfaces.iter().map(|&at| plan.device(at)).collect();
                tune_host(site, &devices, tuning)?;
            }
            Ok(())
        })
    }

    pub(super) fn wait_for_carrier(&self, veth: [&Device; 2]) -> Result<()> {
        for device in veth {
            // A user may have taken a host's end down from inside. Then no carrier will come.
            if !self.of(device).is_enabled(device.index)? {
                return Ok(());
            }
        }
        for device in veth {
            self.of(device).wait_until_running(&[device.index])?;
        }
        Ok(())
    }
}

fn create_stack(device: &Device, stack: &Stack) -> Vec<Change> {
    let mut changes = tc::set_qdiscs(device.index, &device.name, stack);
    changes.extend(htb::create_queues(device.index, &device.name, stack));
    changes
}

/// The calling thread is in the switches' namespace.
fn create_hosts(lab: &RealLab) -> Result<Vec<Site>> {
    let are_sockets_watched = matches!(lab.agents(), Some(AgentKind::Framework(_)));
    let mut hosts = Vec::new();
    let mut neighbour_listeners = Vec::new();
    on_own_thread(|| {
        for _ in &lab.hosts {
            if are_sockets_watched {
                give_next_namespace_own_socket_table()?;
            }
            hosts.push(Site::enter_new()?);
            neighbour_listeners.push(neighbours::listen()?);
        }
        Ok(())
    })?;
    keep_running("neighbours", || {
        neighbours::exempt_forever(neighbour_listeners)
    })?;
    Ok(hosts)
}

/// Namespaces usually share the machine's table of TCP connections. An agent reads a small one of
/// its host's own in a sixth of the time. The setting belongs to the calling thread's namespace.
fn give_next_namespace_own_socket_table() -> Result<()> {
    let setting = Path::new(IPV4_SETTINGS).join("tcp_child_ehash_entries");
    std::fs::write(setting, SOCKET_TABLE_BUCKETS.to_string()).context("size a host's socket table")
}

/// Leaves the calling thread inside the host.
fn tune_host(site: &Site, devices: &[&Device], tuning: Tuning) -> Result<()> {
    let limit_bursts = |device: &&Device| devices::limit_bursts(device.index, tuning.burst_packets);
    site.apply(devices.iter().map(limit_bursts))?;

    site.namespace.enter()?;
    // Left to itself, TCP shrinks its bursts to two packets behind a full queue, which costs CPU.
    set_ipv4_sysctl("tcp_min_tso_segs", tuning.burst_packets.into())?;
    if let Some(timeout) = tuning.longest_timeout
        && can_limit_timeouts()
    {
        set_ipv4_sysctl(LONGEST_TIMEOUT_SETTING, timeout.as_millis())?;
        // TCP gives up after a number of timeouts, which now pass much sooner.
        set_ipv4_sysctl("tcp_retries2", u8::MAX.into())?;
    }
    for device in devices {
        let setting = format!("neigh/{}/retrans_time_ms", device.name);
        set_ipv4_sysctl(&setting, tuning.arp_retry.as_millis())?;
    }
    Ok(())
}

pub(super) fn can_limit_timeouts() -> bool {
    Path::new(IPV4_SETTINGS)
        .join(LONGEST_TIMEOUT_SETTING)
        .exists()
}

/// The setting is that of the calling thread's network namespace.
fn set_ipv4_sysctl(setting: &str, value: u128) -> std::io::Result<()> {
    std::fs::write(Path::new(IPV4_SETTINGS).join(setting), value.to_string())
}
