//! Receives the frames of all ports through one packet socket. They arrive in a ring that is shared
//! with the kernel, because an ordinary user may not enlarge a socket's buffer.

#![allow(unsafe_code)]

use std::io::IoSliceMut;
use std::num::NonZeroUsize;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::sys::mman::{MapFlags, ProtFlags};
use nix::sys::socket::{bind, setsockopt, sockopt};
use nix::sys::uio::readv;
use testbed_units::Bytes;

use super::packet_socket::{self, link_address, set_option, take_drop_count};
use crate::device::DeviceIndex;
use crate::frame::{Frame, Offload};
use crate::mapping::Mapping;

/// The ring is made of blocks, and each block of whole slots. A slot holds one frame.
const BLOCK_BYTES: usize = 1 << 19;
/// The room in a slot for the kernel's headers.
const SLOT_OVERHEAD: usize = 256;
const SLOT_ALIGNMENT: usize = 64;
/// Where in a slot the kernel puts the address of the frame's device.
const ADDRESS_AT: usize = size_of::<libc::tpacket2_hdr>().next_multiple_of(libc::TPACKET_ALIGNMENT);

/// A slot that the kernel has filled.
struct Slot<'a> {
    header: libc::tpacket2_hdr,
    address: libc::sockaddr_ll,
    bytes: &'a [u8],
}

impl<'a> Slot<'a> {
    /// `None` if the frame was too large for the slot.
    fn frame(&self) -> Option<Frame<'a>> {
        let (before_frame, rest) = self.bytes.split_at(self.header.tp_mac.into());
        if self.header.tp_snaplen != self.header.tp_len {
            return None;
        }
        Some(Frame {
            bytes: rest.get(..self.header.tp_len as usize)?.into(),
            offload: Offload::parse(before_frame.last_chunk()?),
        })
    }

    fn timestamp(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::new(self.header.tp_sec.into(), self.header.tp_nsec)
    }
}

pub struct FrameReceiver {
    fd: OwnedFd,
    ring: Mapping,
    slot_bytes: usize,
    slot_count: usize,
    next_slot: usize,
    upcall: Option<DeviceIndex>,
    lost: u64,
}

impl FrameReceiver {
    /// Allocates a ring of `memory` for frames of up to `largest`. This waits for the kernel, and
    /// can be done while the devices are still being made.
    pub fn open(largest: Bytes, memory: Bytes) -> nix::Result<Self> {
        let slot_bytes = (largest.0 as usize + SLOT_OVERHEAD).next_multiple_of(SLOT_ALIGNMENT);
        let block_count = (memory.0 as usize).div_ceil(BLOCK_BYTES);
        let slot_count = block_count * (BLOCK_BYTES / slot_bytes);

        let fd = packet_socket::open()?;
        let version = libc::tpacket_versions::TPACKET_V2 as i32;
        set_option(&fd, libc::PACKET_VERSION, &version)?;
        // A frame that is too large for a slot is then also queued, whole, on the socket.
        set_option(&fd, libc::PACKET_COPY_THRESH, &1)?;
        // Only root may make room for many of those, and only root's labs count on it.
        let _ = setsockopt(&fd, sockopt::RcvBufForce, &(memory.0 as usize));
        let request = libc::tpacket_req {
            tp_block_size: BLOCK_BYTES as u32,
            tp_block_nr: block_count as u32,
            tp_frame_size: slot_bytes as u32,
            tp_frame_nr: slot_count as u32,
        };
        set_option(&fd, libc::PACKET_RX_RING, &request)?;

        let length = NonZeroUsize::new(block_count * BLOCK_BYTES).ok_or(Errno::EINVAL)?;
        let protection = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        let ring = Mapping::new(fd.as_fd(), length, protection, MapFlags::MAP_SHARED)?;
        Ok(Self {
            fd,
            ring,
            slot_bytes,
            slot_count,
            next_slot: 0,
            upcall: None,
            lost: 0,
        })
    }

    /// Starts to receive the cache's misses from `upcall`, or else all frames of all devices.
    pub(super) fn listen(&mut self, upcall: Option<DeviceIndex>) -> nix::Result<()> {
        self.upcall = upcall;
        set_option(&self.fd, libc::PACKET_IGNORE_OUTGOING, &1)?;
        self.bind_to(upcall)
    }

    /// Starts to receive a copy of all that passes `device`, either way.
    pub fn tap(&self, device: DeviceIndex) -> nix::Result<()> {
        self.bind_to(Some(device))
    }

    fn bind_to(&self, device: Option<DeviceIndex>) -> nix::Result<()> {
        let address = link_address(device, libc::ETH_P_ALL as u16)?;
        bind(self.fd.as_raw_fd(), &address)
    }

    /// Lends the next frame to `handle`, with when and where it was seen. Returns false if none is
    /// waiting.
    pub fn receive(&mut self, handle: impl FnOnce(SystemTime, DeviceIndex, Frame)) -> bool {
        let start = self.ring.range(self.next_slot_offset(), self.slot_bytes);
        // SAFETY: a slot is aligned, and starts with a status word that both sides use atomically.
        let status = unsafe { AtomicU32::from_ptr(start.cast()) };
        if status.load(Ordering::Acquire) & libc::TP_STATUS_USER == 0 {
            return false;
        }
        // SAFETY: the status gives us the slot, which holds a header, then an address, then data.
        let slot = unsafe {
            Slot {
                header: start.cast::<libc::tpacket2_hdr>().read(),
                address: start.add(ADDRESS_AT).cast::<libc::sockaddr_ll>().read(),
                bytes: std::slice::from_raw_parts(start, self.slot_bytes),
            }
        };
        self.deliver(slot, handle);
        status.store(libc::TP_STATUS_KERNEL, Ordering::Release);
        self.next_slot = (self.next_slot + 1) % self.slot_count;
        true
    }

    fn next_slot_offset(&self) -> usize {
        let slots_per_block = BLOCK_BYTES / self.slot_bytes;
        let block = self.next_slot / slots_per_block;
        let slot_in_block = self.next_slot % slots_per_block;
        block * BLOCK_BYTES + slot_in_block * self.slot_bytes
    }

    fn deliver(&mut self, slot: Slot, handle: impl FnOnce(SystemTime, DeviceIndex, Frame)) {
        let is_on_socket = slot.header.tp_status & libc::TP_STATUS_COPY != 0;
        let frame = if is_on_socket {
            self.read_from_socket(slot.header.tp_len as usize)
        } else {
            slot.frame()
        };
        let Some(mut frame) = frame else {
            self.lost += 1;
            return;
        };
        // The kernel has moved the frame's outermost VLAN tag into the slot's header.
        let header = &slot.header;
        if self.upcall.is_some() {
            // The cache added that tag, to say where the frame came in.
            handle(slot.timestamp(), DeviceIndex(header.tp_vlan_tci), frame);
        } else if let Ok(device) = slot.address.sll_ifindex.try_into() {
            if header.tp_status & libc::TP_STATUS_VLAN_VALID != 0 {
                frame.insert_tag(header.tp_vlan_tpid, header.tp_vlan_tci);
            }
            handle(slot.timestamp(), DeviceIndex(device), frame);
        }
    }

    /// `length` leaves out the header that says what is still to be done on the frame.
    fn read_from_socket(&self, length: usize) -> Option<Frame<'static>> {
        let mut offload = [0; Offload::BYTES];
        let mut bytes = vec![0; length];
        let mut parts = [IoSliceMut::new(&mut offload), IoSliceMut::new(&mut bytes)];
        let received = readv(&self.fd, &mut parts).ok()?;
        (received == Offload::BYTES + length).then(|| Frame {
            bytes: bytes.into(),
            offload: Offload::parse(&offload),
        })
    }

    /// The frames that have found no room in the ring since the start.
    pub fn lost(&mut self) -> u64 {
        self.lost += take_drop_count(self.fd.as_fd());
        self.lost
    }
}

impl AsFd for FrameReceiver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
