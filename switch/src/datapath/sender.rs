//! Sends frames into the ports' queues. A queued frame is charged to the socket that sent it, and
//! an ordinary user's socket is small, so more are opened as the lab's queues fill.
//!
//! A frame gets its priority, and so its queue, from its socket. Each queue number has sockets of
//! its own, so that choosing a queue costs no system call.

use std::collections::BTreeMap;
use std::io::IoSlice;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::errno::Errno;
use nix::sys::socket::{LinkAddr, MsgFlags, sendmsg, setsockopt, sockopt};
use testbed_units::QueueId;

use super::packet_socket::{self, link_address};
use crate::bytes::read_u16;
use crate::device::{DeviceIndex, packet_priority};
use crate::frame::Frame;
use crate::protocols::ethernet;

const MAX_SOCKETS_PER_QUEUE: usize = 512;
const WANTED_BUFFER_BYTES: usize = 1 << 29;

#[derive(Default)]
pub(super) struct Sender {
    by_queue: BTreeMap<QueueId, Sockets>,
    /// The frames that no socket had room for.
    pub lost: u64,
}

impl Sender {
    /// Opens a socket ahead of the first frame, so that a failure shows when the lab starts.
    pub fn open_first_socket(&mut self) -> nix::Result<()> {
        let sockets = self.by_queue.entry(QueueId::FIRST).or_default();
        sockets.add(QueueId::FIRST)
    }

    pub fn send(&mut self, device: DeviceIndex, queue: QueueId, frame: &Frame) {
        let ether_type = read_u16(&frame.bytes, ethernet::TYPE_AT).unwrap_or(0);
        let Ok(address) = link_address(Some(device), ether_type) else {
            return;
        };
        let offload = frame.offload.emit();
        let parts = [IoSlice::new(&offload), IoSlice::new(&frame.bytes)];
        let sockets = self.by_queue.entry(queue).or_default();
        if sockets.try_each_socket(&parts, &address) {
            return;
        }
        let has_new_socket =
            sockets.open.len() < MAX_SOCKETS_PER_QUEUE && sockets.add(queue).is_ok();
        if has_new_socket && sockets.try_current_socket(&parts, &address) {
            return;
        }
        self.lost += 1;
    }
}

/// The sockets that send into one queue of any port.
#[derive(Default)]
struct Sockets {
    open: Vec<OwnedFd>,
    current: usize,
}

impl Sockets {
    /// Opens one more socket, and makes it the current one.
    fn add(&mut self, queue: QueueId) -> nix::Result<()> {
        let fd = packet_socket::open()?;
        // Only root may force the size. Anyone else gets as much as the machine's limit allows.
        if setsockopt(&fd, sockopt::SndBufForce, &WANTED_BUFFER_BYTES).is_err() {
            setsockopt(&fd, sockopt::SndBuf, &WANTED_BUFFER_BYTES)?;
        }
        // Whoever owns the network namespace may set any priority, so this needs no root.
        setsockopt(
            &fd,
            sockopt::Priority,
            &packet_priority(queue).cast_signed(),
        )?;
        self.current = self.open.len();
        self.open.push(fd);
        Ok(())
    }

    /// Returns false if no socket has room.
    fn try_each_socket(&mut self, parts: &[IoSlice], address: &LinkAddr) -> bool {
        for _ in 0..self.open.len() {
            if self.try_current_socket(parts, address) {
                return true;
            }
            self.current = (self.current + 1) % self.open.len();
        }
        false
    }

    /// Returns false if the socket has no room. Other errors are the link's own: its queue is full,
    /// it is down, or the frame exceeds its MTU.
    fn try_current_socket(&self, parts: &[IoSlice], address: &LinkAddr) -> bool {
        let fd = self.open[self.current].as_raw_fd();
        let outcome = sendmsg(fd, parts, &[], MsgFlags::empty(), Some(address));
        outcome != Err(Errno::EAGAIN)
    }
}
