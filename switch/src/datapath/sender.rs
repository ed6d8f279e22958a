//! Sends frames into the ports' queues. A queued frame is charged to the socket that sent it, and
//! an ordinary user's socket is small, so more are opened as the lab's queues fill.

use std::io::IoSlice;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::errno::Errno;
use nix::sys::socket::{LinkAddr, MsgFlags, sendmsg, setsockopt, sockopt};

use super::packet_socket::{self, link_address};
use crate::bytes::read_u16;
use crate::device::DeviceIndex;
use crate::frame::Frame;
use crate::protocols::ethernet;

const MAX_SOCKETS: usize = 512;
const WANTED_BUFFER_BYTES: usize = 1 << 29;

#[derive(Default)]
pub(super) struct Sender {
    sockets: Vec<OwnedFd>,
    current: usize,
    /// The frames that no socket had room for.
    pub lost: u64,
}

impl Sender {
    /// Opens one more socket, and makes it the current one.
    pub fn add_socket(&mut self) -> nix::Result<()> {
        let fd = packet_socket::open()?;
        // Only root may force the size. Anyone else gets as much as the machine's limit allows.
        if setsockopt(&fd, sockopt::SndBufForce, &WANTED_BUFFER_BYTES).is_err() {
            setsockopt(&fd, sockopt::SndBuf, &WANTED_BUFFER_BYTES)?;
        }
        self.current = self.sockets.len();
        self.sockets.push(fd);
        Ok(())
    }

    pub fn send(&mut self, device: DeviceIndex, frame: &Frame) {
        let ether_type = read_u16(&frame.bytes, ethernet::TYPE_AT).unwrap_or(0);
        let Ok(address) = link_address(Some(device), ether_type) else {
            return;
        };
        let offload = frame.offload.emit();
        let parts = [IoSlice::new(&offload), IoSlice::new(&frame.bytes)];
        for _ in 0..self.sockets.len() {
            if self.try_current_socket(&parts, &address) {
                return;
            }
            self.current = (self.current + 1) % self.sockets.len();
        }
        let has_new_socket = self.sockets.len() < MAX_SOCKETS && self.add_socket().is_ok();
        if has_new_socket && self.try_current_socket(&parts, &address) {
            return;
        }
        self.lost += 1;
    }

    /// Returns false if the socket has no room. Other errors are the link's own: its queue is full,
    /// it is down, or the frame exceeds its MTU.
    fn try_current_socket(&self, parts: &[IoSlice], address: &LinkAddr) -> bool {
        let fd = self.sockets[self.current].as_raw_fd();
        let outcome = sendmsg(fd, parts, &[], MsgFlags::empty(), Some(address));
        outcome != Err(Errno::EAGAIN)
    }
}
