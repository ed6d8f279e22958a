//! One thread that hears of each new neighbour, route and address of any host, and amends it.
//!
//! A stock kernel allows 1,024 neighbours in all namespaces together, which 33 hosts exceed.
//! Entries flagged as learned elsewhere do not count, and otherwise age and refresh as usual. So
//! each entry is flagged as soon as ordinary ARP has made it.
//!
//! A route that a program adds lacks the host's [`TcpSettings`], and is replaced by one with them.

use std::collections::HashMap;
use std::net::Ipv6Addr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use anyhow::Result;
use netlink_packet_core::{
    NLM_F_APPEND, NLM_F_DUMP, NLM_F_EXCL, NLM_F_MULTIPART, NLM_F_REPLACE, NetlinkMessage,
    NetlinkPayload,
};
use netlink_packet_route::address::{AddressMessage, AddressScope};
use netlink_packet_route::neighbour::{
    NeighbourAttribute, NeighbourFlags, NeighbourMessage, NeighbourState,
};
use netlink_packet_route::route::{RouteAttribute, RouteFlags, RouteMessage, RouteType};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use testbed_switch::DeviceIndex;
use testbed_units::Address;

use super::devices;
use super::errno_of;
use super::netlink::Netlink;
use super::routes::TcpSettings;
use crate::plan::{Assignment, UPCALL};

pub struct HostWatcher {
    epoll: Epoll,
    /// By their tokens in `epoll`.
    hosts: Mutex<HashMap<u64, Weak<WatchedHost>>>,
    next_token: AtomicU64,
}

/// The host is watched until this is dropped.
pub struct WatchedHost {
    socket: Netlink,
    tcp: Mutex<TcpSettings>,
    /// Whether the kernel gives its devices their link-local addresses.
    has_ipv6: bool,
}

impl WatchedHost {
    pub fn tcp_settings(&self) -> TcpSettings {
        self.lock_settings().clone()
    }

    fn lock_settings(&self) -> MutexGuard<'_, TcpSettings> {
        self.tcp.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Has all routes name this congestion control, or none.
    pub fn change_congestion_control(&self, name: Option<String>) -> Result<()> {
        let mut settings = self.lock_settings();
        if settings.congestion == name {
            return Ok(());
        }
        settings.former_congestion = std::mem::replace(&mut settings.congestion, name);
        drop(settings);
        self.watch_routes()?;
        // A dump's entries look just like the notices of new routes.
        let request = Message::GetRoute(RouteMessage::default());
        self.socket.send([(request, NLM_F_DUMP)])?;
        Ok(())
    }

    /// Call this once all new hosts are set up. Their first routes need no amending, and the kernel
    /// looks at each listener of the whole machine for every change to any device.
    pub fn start_watching(&self) -> Result<()> {
        self.socket.subscribe(libc::RTNLGRP_NEIGH)?;
        if !self.has_ipv6 {
            // A device gets a link-local address when a program gives it one of IPv6. A router
            // could not look for its neighbours without that. This fails only on a kernel without
            // IPv6.
            let _ = self.socket.subscribe(libc::RTNLGRP_IPV6_IFADDR);
        }
        self.watch_routes()
    }

    fn watch_routes(&self) -> Result<()> {
        if self.tcp_settings() != TcpSettings::default() {
            self.socket.subscribe(libc::RTNLGRP_IPV4_ROUTE)?;
            self.socket.subscribe(libc::RTNLGRP_IPV6_ROUTE)?;
        }
        Ok(())
    }

    fn drain(&self) -> Result<()> {
        loop {
            match self.socket.receive() {
                Ok(notices) => {
                    for request in notices.into_iter().filter_map(|it| self.amendment(it)) {
                        self.socket.send([(request, NLM_F_REPLACE)])?;
                    }
                }
                Err(error) => match errno_of(&error) {
                    Some(Errno::EAGAIN) => return Ok(()),
                    // Notices were lost. A dump's entries look just like them.
                    Some(Errno::ENOBUFS) => {
                        let request = Message::GetNeighbour(NeighbourMessage::default());
                        self.socket.send([(request, NLM_F_DUMP)])?;
                    }
                    _ => return Err(error),
                },
            }
        }
    }

    fn amendment(&self, notice: NetlinkMessage<Message>) -> Option<Message> {
        match notice.payload {
            NetlinkPayload::InnerMessage(Message::NewNeighbour(entry)) => exemption(entry),
            NetlinkPayload::InnerMessage(Message::NewAddress(address)) => {
                link_local_beside(&address)
            }
            NetlinkPayload::InnerMessage(Message::NewRoute(route)) => {
                with_tcp_settings(route, notice.header.flags, &self.lock_settings())
            }
            _ => None,
        }
    }
}

impl HostWatcher {
    pub fn new() -> Result<Self> {
        Ok(Self {
            epoll: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            hosts: Mutex::default(),
            next_token: AtomicU64::new(0),
        })
    }

    /// Prepares to watch the calling thread's namespace.
    pub fn add_this_host(&self, tcp: TcpSettings, has_ipv6: bool) -> Result<Arc<WatchedHost>> {
        let host = Arc::new(WatchedHost {
            socket: Netlink::open()?,
            tcp: Mutex::new(tcp),
            has_ipv6,
        });
        let token = self.next_token.fetch_add(1, Ordering::Relaxed);
        let mut hosts = self.hosts.lock().unwrap_or_else(PoisonError::into_inner);
        hosts.insert(token, Arc::downgrade(&host));
        self.epoll
            .add(&host.socket, EpollEvent::new(EpollFlags::EPOLLIN, token))?;
        Ok(host)
    }

    /// Returns only on failure.
    pub fn run(&self) -> Result<()> {
        let mut events = [EpollEvent::empty(); 256];
        loop {
            let ready = match self.epoll.wait(&mut events, EpollTimeout::NONE) {
                Err(Errno::EINTR) => 0,
                other => other?,
            };
            for event in &events[..ready] {
                if let Some(host) = self.host_of(event.data()) {
                    host.drain()?;
                }
            }
        }
    }

    fn host_of(&self, token: u64) -> Option<Arc<WatchedHost>> {
        let hosts = self.hosts.lock().unwrap_or_else(PoisonError::into_inner);
        hosts.get(&token)?.upgrade()
    }
}

/// The request that flags the entry, if it needs that.
fn exemption(mut entry: NeighbourMessage) -> Option<Message> {
    use NeighbourState::{Delay, Reachable, Stale};
    let needs_it = matches!(
        entry.header.family,
        AddressFamily::Inet | AddressFamily::Inet6
    ) && matches!(entry.header.state, Reachable | Stale | Delay)
        && !entry.header.flags.contains(NeighbourFlags::ExtLearned);
    if !needs_it {
        return None;
    }
    entry.header.flags |= NeighbourFlags::ExtLearned;
    entry.attributes.retain(|attribute| {
        matches!(
            attribute,
            NeighbourAttribute::Destination(_) | NeighbourAttribute::LinkLayerAddress(_)
        )
    });
    Some(Message::NewNeighbour(entry))
}

/// The request that replaces the route, if it lacks a setting. `flags` are those of its notice.
fn with_tcp_settings(mut route: RouteMessage, flags: u16, tcp: &TcpSettings) -> Option<Message> {
    // The kernel replaces the first of several routes to one place, so this must be that one.
    let is_first = match route.header.address_family {
        AddressFamily::Inet => flags & NLM_F_APPEND == 0,
        _ => flags & (NLM_F_EXCL | NLM_F_REPLACE | NLM_F_MULTIPART) != 0,
    };
    if !is_first || route.header.kind != RouteType::Unicast {
        return None;
    }
    let mut metrics = Vec::new();
    let mut attributes = Vec::new();
    for attribute in route.attributes {
        match attribute {
            RouteAttribute::Metrics(own) => metrics = own,
            RouteAttribute::CacheInfo(_) => {}
            other => attributes.push(other),
        }
    }
    if !tcp.complete(&mut metrics) {
        return None;
    }
    attributes.push(RouteAttribute::Metrics(metrics));
    route.attributes = attributes;
    // The other flags tell of the route's state, and cannot be asked for.
    route.header.flags &= RouteFlags::Onlink;
    Some(Message::NewRoute(route))
}

/// The request that gives the device of `added` a link-local address, made of its index.
fn link_local_beside(added: &AddressMessage) -> Option<Message> {
    let device = DeviceIndex(added.header.index.try_into().ok()?);
    if added.header.scope != AddressScope::Universe || device <= UPCALL {
        return None;
    }
    let ip = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, device.0).into();
    let address = Address { ip, prefix: 64 };
    Some(
        devices::add_address(Assignment {
            device: Some(device),
            address,
            metric: 0,
        })
        .message,
    )
}
