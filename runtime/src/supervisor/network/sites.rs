//! All of the lab's network namespaces.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use testbed_labfile::{Node, RealLab};
use testbed_switch::DeviceIndex;

use super::site::Site;
use crate::linux::devices::{self, DeviceState};
use crate::linux::host_watcher::HostWatcher;
use crate::linux::namespace::on_all_cores;
use crate::linux::sysctl;
use crate::plan::{Device, Home, Origins};
use crate::supervisor::threads::keep_running;

/// A host also keeps at most half this many connections in TIME-WAIT.
const SOCKET_TABLE_BUCKETS: usize = 4096;

pub struct Sites {
    /// The one namespace that has the ports of all switches.
    pub fabric: Arc<Site>,
    /// For a host that is beside the switches, this is the fabric too.
    pub hosts: Vec<Arc<Site>>,
    watcher: Arc<HostWatcher>,
    /// Whether an agent or a run will keep listing the hosts' sockets.
    are_sockets_watched: bool,
    /// The name that hosts use in place of `cubic`, if there is one.
    cubic: Option<String>,
}

impl Sites {
    /// Makes the switches' namespace, and leaves the calling thread inside.
    pub(super) fn without_hosts(are_sockets_watched: bool, cubic: Option<&str>) -> Result<Self> {
        let fabric = Arc::new(Site::enter_new()?);
        let watcher = Arc::new(HostWatcher::new()?);
        let running = watcher.clone();
        keep_running("host watcher", move || running.run())?;
        Ok(Self {
            fabric,
            hosts: Vec::new(),
            watcher,
            are_sockets_watched,
            cubic: cubic.map(Into::into),
        })
    }

    /// Makes a namespace for each host that is new. The calling thread is in the fabric.
    pub(super) fn for_hosts_of(&self, lab: &RealLab, origins: &Origins) -> Result<Self> {
        let hosts = Vec::from_iter(lab.hosts.iter().zip(&origins.hosts));
        let hosts = on_all_cores(&hosts, |(host, origin)| match origin {
            Some(old) => Ok(self.hosts[old.0].clone()),
            None if host.is_beside_switches => Ok(self.fabric.clone()),
            None => {
                if self.are_sockets_watched {
                    give_next_namespace_own_socket_table()?;
                }
                let cubic = self.cubic.as_deref();
                Site::enter_new_host(host, lab.speed, cubic, &self.watcher).map(Arc::new)
            }
        })?;
        Ok(Self {
            fabric: self.fabric.clone(),
            hosts,
            watcher: self.watcher.clone(),
            are_sockets_watched: self.are_sockets_watched,
            cubic: self.cubic.clone(),
        })
    }

    /// Each namespace once.
    pub(super) fn all(&self) -> impl Iterator<Item = &Arc<Site>> {
        let own = self
            .hosts
            .iter()
            .filter(|site| !Arc::ptr_eq(site, &self.fabric));
        own.chain([&self.fabric])
    }

    /// Indexes are unique in the whole lab, so one map can hold the devices of all namespaces.
    pub(super) fn device_states(&self) -> Result<HashMap<DeviceIndex, DeviceState>> {
        let mut states = HashMap::new();
        for site in self.all() {
            states.extend(devices::states(&mut site.netlink())?);
        }
        Ok(states)
    }

    pub fn of(&self, device: &Device) -> &Arc<Site> {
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

/// Namespaces usually share the machine's table of TCP connections. A small one of a host's own is
/// read in a sixth of the time. The setting belongs to the calling thread's namespace.
fn give_next_namespace_own_socket_table() -> Result<()> {
    sysctl::set_if_there("net/ipv4/tcp_child_ehash_entries", SOCKET_TABLE_BUCKETS)
        .context("size a host's socket table")
}
