//! One of the lab's network namespaces.

use std::io::ErrorKind;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use testbed_labfile::Host;
use testbed_switch::DeviceIndex;
use testbed_units::Speed;

use crate::linux::devices::DeviceState;
use crate::linux::entry::NodeNamespaces;
use crate::linux::host_watcher::{HostWatcher, WatchedHost};
use crate::linux::namespace::{self, NetworkNamespace};
use crate::linux::netlink::{Change, Netlink};
use crate::linux::routes::TcpSettings;
use crate::linux::{devices, sysctl};
use crate::plan::timeouts::least_timeout;
use crate::supervisor::threads::lock;

const CARRIER_TIMEOUT: Duration = Duration::from_secs(30);
const CARRIER_POLL_PERIOD: Duration = Duration::from_millis(1);
/// Values of `addr_gen_mode`.
const LINK_LOCAL_FROM_MAC: u8 = 0;
const NO_LINK_LOCAL: u8 = 1;

/// A network namespace, and a netlink socket in it.
pub struct Site {
    pub namespace: NetworkNamespace,
    netlink: Mutex<Netlink>,
    /// Made for its first program, since most hosts of a large lab never have one.
    ipc: Mutex<Option<OwnedFd>>,
    /// Whether its host has crashed, and has not booted since.
    pub is_down: AtomicBool,
    /// How often all programs of its host have been ended on purpose.
    pub purges: AtomicU32,
    /// Its host's group, if that is in a partition.
    pub(super) group: Mutex<Option<usize>>,
    /// The switches' namespace is not watched.
    pub(super) watched: Option<Arc<WatchedHost>>,
}

impl Site {
    /// Leaves the calling thread inside.
    pub(super) fn enter_new() -> Result<Self> {
        let namespace = NetworkNamespace::enter_new()?;
        let netlink = Mutex::new(Netlink::open()?);
        Ok(Self {
            namespace,
            netlink,
            ipc: Mutex::default(),
            is_down: AtomicBool::new(false),
            purges: AtomicU32::new(0),
            group: Mutex::default(),
            watched: None,
        })
    }

    /// Leaves the calling thread inside. `cubic` is the name of the lab's own CUBIC, if it has one.
    pub(super) fn enter_new_host(
        host: &Host,
        speed: Speed,
        cubic: Option<&str>,
        watcher: &HostWatcher,
    ) -> Result<Self> {
        let mut site = Self::enter_new()?;
        let has_ipv6 = host.addresses().any(|address| address.ip.is_ipv6());
        allow_ipv6(has_ipv6).context("turn on IPv6 in a host")?;
        let tcp = TcpSettings {
            congestion: select_congestion_control(host, cubic)?,
            former_congestion: None,
            least_timeout: least_timeout(speed),
        };
        site.watched = Some(watcher.add_this_host(tcp, has_ipv6)?);
        Ok(site)
    }

    /// The calling thread is inside the host.
    pub(super) fn change_congestion_control(&self, host: &Host) -> Result<()> {
        let on_routes = select_congestion_control(host, None)?;
        match &self.watched {
            Some(watched) => watched.change_congestion_control(on_routes),
            None => Ok(()),
        }
    }

    /// What a program enters in order to run here.
    pub fn namespaces(&self) -> Result<NodeNamespaces> {
        let mut made = lock(&self.ipc);
        let ipc = match &*made {
            Some(ipc) => ipc,
            None => made.insert(namespace::new_ipc()?),
        };
        Ok(NodeNamespaces {
            network: self.namespace.as_fd().try_clone_to_owned()?,
            ipc: ipc.try_clone()?,
        })
    }

    /// Programs that start from now on find no shared memory, semaphores or queues.
    pub fn forget_ipc(&self) {
        *lock(&self.ipc) = None;
    }

    /// What each route of this namespace must tell TCP.
    pub(super) fn tcp_settings(&self) -> TcpSettings {
        self.watched
            .as_ref()
            .map(|host| host.tcp_settings())
            .unwrap_or_default()
    }

    pub fn netlink(&self) -> MutexGuard<'_, Netlink> {
        lock(&self.netlink)
    }

    pub(super) fn apply(&self, changes: impl IntoIterator<Item = Change>) -> Result<()> {
        self.netlink().apply(changes)
    }

    /// A packet that is sent before its device's qdisc is active is dropped without a trace.
    pub(super) fn wait_until_running(&self, wanted: &[DeviceIndex]) -> Result<()> {
        let start = Instant::now();
        for &device in wanted {
            while !self.state_of(device)?.is_running {
                ensure!(
                    start.elapsed() < CARRIER_TIMEOUT,
                    "the links did not come up"
                );
                std::thread::sleep(CARRIER_POLL_PERIOD);
            }
        }
        Ok(())
    }

    pub(super) fn is_enabled(&self, device: DeviceIndex) -> Result<bool> {
        Ok(self.state_of(device)?.is_enabled)
    }

    /// A device that a program has removed counts as down.
    fn state_of(&self, device: DeviceIndex) -> Result<DeviceState> {
        Ok(devices::state(&mut self.netlink(), device)?.unwrap_or_default())
    }
}

/// Every host can be given an address of IPv6. Until it has one it gets no link-local address,
/// which it would announce to the whole network.
fn allow_ipv6(has_address: bool) -> std::io::Result<()> {
    let mode = if has_address {
        LINK_LOCAL_FROM_MAC
    } else {
        NO_LINK_LOCAL
    };
    sysctl::set_if_there("net/ipv6/conf/default/addr_gen_mode", mode)?;
    // The test for a duplicate would keep each address unusable for a second or two.
    sysctl::set_if_there("net/ipv6/conf/default/accept_dad", 0)?;
    sysctl::set_if_there("net/ipv6/conf/default/disable_ipv6", 0)
}

/// A namespace may only select what the machine's `tcp_allowed_congestion_control` lists. Returns
/// the name if it is not there, and has to be set on each route.
fn select_congestion_control(host: &Host, cubic: Option<&str>) -> Result<Option<String>> {
    let name = match cubic {
        Some(own) if host.congestion == "cubic" => own,
        _ => &host.congestion,
    };
    match sysctl::set("net/ipv4/tcp_congestion_control", name) {
        Ok(()) => Ok(None),
        Err(error) if error.kind() == ErrorKind::NotFound => bail!(
            "{} cannot have the congestion control {name}: this kernel lacks the module tcp_{name}",
            host.name
        ),
        Err(_) => Ok(Some(name.into())),
    }
}
