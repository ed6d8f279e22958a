//! Keeps hosts' ARP entries out of the kernel's machine-wide neighbour limit.
//!
//! A stock kernel allows 1,024 entries in all namespaces together, which 33 hosts exceed. Entries
//! flagged as learned elsewhere do not count, and otherwise age and refresh as usual. So each entry
//! is flagged as soon as ordinary ARP has made it.

use anyhow::Result;
use netlink_packet_core::{NLM_F_DUMP, NLM_F_REPLACE, NetlinkPayload};
use netlink_packet_route::neighbour::{
    NeighbourAttribute, NeighbourFlags, NeighbourMessage, NeighbourState,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

use super::errno_of;
use super::netlink::Netlink;

/// A socket that hears of the entries of the calling thread's namespace.
pub fn listen() -> Result<Netlink> {
    let socket = Netlink::open()?;
    socket.subscribe(libc::RTNLGRP_NEIGH)?;
    Ok(socket)
}

/// Returns only on failure.
pub fn exempt_forever(sockets: Vec<Netlink>) -> Result<()> {
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    for (index, socket) in sockets.iter().enumerate() {
        epoll.add(socket, EpollEvent::new(EpollFlags::EPOLLIN, index as u64))?;
    }
    let mut events = [EpollEvent::empty(); 256];
    loop {
        let ready = match epoll.wait(&mut events, EpollTimeout::NONE) {
            Err(Errno::EINTR) => 0,
            other => other?,
        };
        for event in &events[..ready] {
            drain(&sockets[event.data() as usize])?;
        }
    }
}

fn drain(socket: &Netlink) -> Result<()> {
    loop {
        match socket.receive() {
            Ok(payloads) => {
                for request in payloads.into_iter().filter_map(exemption) {
                    socket.send([(request, NLM_F_REPLACE)])?;
                }
            }
            Err(error) => match errno_of(&error) {
                Some(Errno::EAGAIN) => return Ok(()),
                // Notices were lost. A dump's entries look just like them.
                Some(Errno::ENOBUFS) => {
                    let request = Message::GetNeighbour(NeighbourMessage::default());
                    socket.send([(request, NLM_F_DUMP)])?;
                }
                _ => return Err(error),
            },
        }
    }
}

/// The request that flags the entry in a notice, if it needs that.
fn exemption(payload: NetlinkPayload<Message>) -> Option<Message> {
    use NeighbourState::{Delay, Reachable, Stale};
    let NetlinkPayload::InnerMessage(Message::NewNeighbour(mut entry)) = payload else {
        return None;
    };
    let needs_it = entry.header.family == AddressFamily::Inet
        && matches!(entry.header.state, Reachable | Stale | Delay)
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
