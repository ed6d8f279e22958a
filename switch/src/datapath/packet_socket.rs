//! The system calls for the packet sockets through which frames reach userspace and leave it.
//! The sockets carry virtio headers, so a burst crosses the switch whole and its checksum is never
//! computed.

#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, LinkAddr, SockFlag, SockType, SockaddrLike, socket};

use crate::device::DeviceIndex;

pub(super) fn open() -> nix::Result<OwnedFd> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let fd = socket(AddressFamily::Packet, SockType::Raw, flags, None)?;
    set_option(&fd, libc::PACKET_VNET_HDR, &1)?;
    Ok(fd)
}

pub(super) fn set_option<T>(fd: &OwnedFd, name: libc::c_int, value: &T) -> nix::Result<()> {
    let pointer = std::ptr::from_ref(value).cast();
    let size = size_of::<T>() as libc::socklen_t;
    // SAFETY: the pointer and the size describe one live value.
    let status = unsafe { libc::setsockopt(fd.as_raw_fd(), libc::SOL_PACKET, name, pointer, size) };
    Errno::result(status)?;
    Ok(())
}

/// Without a device, the address stands for all of them.
pub(super) fn link_address(device: Option<DeviceIndex>, protocol: u16) -> nix::Result<LinkAddr> {
    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: protocol.to_be(),
        sll_ifindex: device.map_or(0, |device| device.0.into()),
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 0,
        sll_addr: [0; 8],
    };
    // SAFETY: the pointer is to a whole, initialised `sockaddr_ll`.
    let converted = unsafe { LinkAddr::from_raw((&raw const address).cast(), None) };
    converted.ok_or(Errno::EINVAL)
}

/// The frames that a packet socket has had no room for since this was last asked.
pub fn take_drop_count(socket: BorrowedFd) -> u64 {
    let mut stats = libc::tpacket_stats {
        tp_packets: 0,
        tp_drops: 0,
    };
    let mut size = size_of_val(&stats) as libc::socklen_t;
    // SAFETY: the pointer and the size describe `stats`.
    unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_PACKET,
            libc::PACKET_STATISTICS,
            (&raw mut stats).cast(),
            &mut size,
        )
    };
    stats.tp_drops.into()
}
