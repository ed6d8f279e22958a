//! The packet sockets through which frames reach userspace and leave it. Both carry virtio headers,
//! so a burst crosses the switch whole and its checksum is never computed.

#![allow(unsafe_code)]

use std::io::IoSlice;
use std::num::NonZeroUsize;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::sys::mman::{MapFlags, ProtFlags};
use nix::sys::socket::{
    AddressFamily, LinkAddr, MsgFlags, SockFlag, SockType, SockaddrLike, bind, sendmsg, setsockopt,
    socket, sockopt,
};
use testbed_units::Bytes;

use crate::DeviceIndex;
use crate::frame::{Frame, Offload, be16};
use crate::mapping::Mapping;

const BLOCK_BYTES: usize = 1 << 19;
/// Room in a slot for the kernel's headers.
const SLOT_OVERHEAD: usize = 256;
const MAX_SENDERS: usize = 512;

fn packet_socket() -> nix::Result<OwnedFd> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let fd = socket(AddressFamily::Packet, SockType::Raw, flags, None)?;
    set_option(&fd, libc::PACKET_VNET_HDR, &1)?;
    Ok(fd)
}

fn set_option<T>(fd: &OwnedFd, name: libc::c_int, value: &T) -> nix::Result<()> {
    let (value, size) = (
        std::ptr::from_ref(value).cast(),
        size_of::<T>() as libc::socklen_t,
    );
    // SAFETY: the pointer and the size describe one live value.
    Errno::result(unsafe { libc::setsockopt(fd.as_raw_fd(), libc::SOL_PACKET, name, value, size) })
        .map(drop)
}

fn link_address(device: Option<DeviceIndex>, protocol: u16) -> nix::Result<LinkAddr> {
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
    unsafe { LinkAddr::from_raw((&raw const address).cast(), None) }.ok_or(Errno::EINVAL)
}

/// Receives for all ports. A ring rather than a socket buffer, because an ordinary user may not
/// enlarge the latter.
pub struct Receiver {
    fd: OwnedFd,
    ring: Mapping,
    slot_bytes: usize,
    slots: usize,
    next: usize,
    upcall: Option<DeviceIndex>,
    lost: u64,
}

impl Receiver {
    /// Allocates a ring of `memory` for frames of up to `largest`. This waits for the kernel, and
    /// can be done while the devices are still being made.
    pub fn open(largest: Bytes, memory: Bytes) -> nix::Result<Self> {
        let slot_bytes = (largest.0 as usize + SLOT_OVERHEAD).next_multiple_of(64);
        let blocks = (memory.0 as usize).div_ceil(BLOCK_BYTES);
        let slots = blocks * (BLOCK_BYTES / slot_bytes);
        let fd = packet_socket()?;
        set_option(
            &fd,
            libc::PACKET_VERSION,
            &(libc::tpacket_versions::TPACKET_V2 as i32),
        )?;
        let request = libc::tpacket_req {
            tp_block_size: BLOCK_BYTES as u32,
            tp_block_nr: blocks as u32,
            tp_frame_size: slot_bytes as u32,
            tp_frame_nr: slots as u32,
        };
        set_option(&fd, libc::PACKET_RX_RING, &request)?;
        let length = NonZeroUsize::new(blocks * BLOCK_BYTES).ok_or(Errno::EINVAL)?;
        let protection = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        let ring = Mapping::new(fd.as_fd(), length, protection, MapFlags::MAP_SHARED)?;
        Ok(Self {
            fd,
            ring,
            slot_bytes,
            slots,
            next: 0,
            upcall: None,
            lost: 0,
        })
    }

    /// Starts to receive the cache's misses from `upcall`, or else all frames of all devices.
    pub(super) fn listen(&mut self, upcall: Option<DeviceIndex>) -> nix::Result<()> {
        self.upcall = upcall;
        set_option(&self.fd, libc::PACKET_IGNORE_OUTGOING, &1)?;
        bind(
            self.fd.as_raw_fd(),
            &link_address(upcall, libc::ETH_P_ALL as u16)?,
        )
    }

    /// Starts to receive a copy of all that passes `device`, either way.
    pub fn tap(&self, device: DeviceIndex) -> nix::Result<()> {
        bind(
            self.fd.as_raw_fd(),
            &link_address(Some(device), libc::ETH_P_ALL as u16)?,
        )
    }

    /// Lends the next frame to `handle`, with when and where it was seen. False if none is waiting.
    pub fn receive(&mut self, handle: impl FnOnce(SystemTime, DeviceIndex, Frame)) -> bool {
        let per_block = BLOCK_BYTES / self.slot_bytes;
        let offset = self.next / per_block * BLOCK_BYTES + self.next % per_block * self.slot_bytes;
        let slot = self.ring.range(offset, self.slot_bytes);
        // SAFETY: a slot is aligned, and starts with the status word that both sides use atomically.
        let status = unsafe { AtomicU32::from_ptr(slot.cast()) };
        if status.load(Ordering::Acquire) & libc::TP_STATUS_USER == 0 {
            return false;
        }
        // SAFETY: the status gives us the slot, which holds a header, then an address, then data.
        let (header, address, bytes) = unsafe {
            let address = slot.add(size_of::<libc::tpacket2_hdr>().next_multiple_of(16));
            (
                slot.cast::<libc::tpacket2_hdr>().read(),
                address.cast::<libc::sockaddr_ll>().read(),
                std::slice::from_raw_parts(slot, self.slot_bytes),
            )
        };
        let (before, data) = bytes.split_at(header.tp_mac.into());
        match (before.last_chunk(), data.get(..header.tp_len as usize)) {
            (Some(offload), Some(data)) if header.tp_snaplen == header.tp_len => {
                let mut frame = Frame {
                    bytes: data.into(),
                    offload: Offload::parse(offload),
                };
                let seen =
                    SystemTime::UNIX_EPOCH + Duration::new(header.tp_sec.into(), header.tp_nsec);
                if self.upcall.is_some() {
                    handle(seen, DeviceIndex(header.tp_vlan_tci), frame);
                } else if let Ok(device) = address.sll_ifindex.try_into() {
                    if header.tp_status & libc::TP_STATUS_VLAN_VALID != 0 {
                        frame.insert_tag(header.tp_vlan_tpid, header.tp_vlan_tci);
                    }
                    handle(seen, DeviceIndex(device), frame);
                }
            }
            _ => self.lost += 1,
        }
        status.store(libc::TP_STATUS_KERNEL, Ordering::Release);
        self.next = (self.next + 1) % self.slots;
        true
    }

    /// Frames that found no room in the ring, since the start.
    pub fn lost(&mut self) -> u64 {
        self.lost += take_drop_count(self.fd.as_fd());
        self.lost
    }
}

/// The frames that a packet socket has had no room for since this was last asked.
pub fn take_drop_count(socket: BorrowedFd) -> u64 {
    let mut stats = libc::tpacket_stats {
        tp_packets: 0,
        tp_drops: 0,
    };
    let mut size = size_of_val(&stats) as libc::socklen_t;
    let (fd, name) = (socket.as_raw_fd(), libc::PACKET_STATISTICS);
    // SAFETY: the pointer and the size describe `stats`.
    unsafe {
        libc::getsockopt(
            fd,
            libc::SOL_PACKET,
            name,
            (&raw mut stats).cast(),
            &mut size,
        )
    };
    stats.tp_drops.into()
}

impl AsFd for Receiver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// Sends into the ports' queues. A queued frame is charged to the socket that sent it, and an
/// ordinary user's socket is small, so more are opened as the lab's queues fill.
#[derive(Default)]
pub(super) struct Sender {
    sockets: Vec<OwnedFd>,
    current: usize,
    /// Frames that no socket had room for.
    pub lost: u64,
}

impl Sender {
    pub fn grow(&mut self) -> nix::Result<()> {
        let fd = packet_socket()?;
        let plenty = 1 << 29;
        setsockopt(&fd, sockopt::SndBufForce, &plenty)
            .or_else(|_| setsockopt(&fd, sockopt::SndBuf, &plenty))?;
        self.current = self.sockets.len();
        self.sockets.push(fd);
        Ok(())
    }

    pub fn send(&mut self, device: DeviceIndex, frame: &Frame) {
        let Ok(address) = link_address(Some(device), be16(&frame.bytes, 12).unwrap_or(0)) else {
            return;
        };
        let offload = frame.offload.emit();
        let parts = [IoSlice::new(&offload), IoSlice::new(&frame.bytes)];
        // Other errors are the link's own: its queue is full, it is down, or the frame exceeds its MTU.
        let takes = |socket: &OwnedFd| {
            sendmsg(
                socket.as_raw_fd(),
                &parts,
                &[],
                MsgFlags::empty(),
                Some(&address),
            ) != Err(Errno::EAGAIN)
        };
        for _ in 0..self.sockets.len() {
            if takes(&self.sockets[self.current]) {
                return;
            }
            self.current = (self.current + 1) % self.sockets.len();
        }
        let grew = self.sockets.len() < MAX_SENDERS && self.grow().is_ok();
        if !(grew && takes(&self.sockets[self.current])) {
            self.lost += 1;
        }
    }
}
