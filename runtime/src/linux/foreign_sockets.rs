//! The packet sockets of a child process, which has no settings for what a lab needs of them.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use nix::sys::socket::{setsockopt, sockopt};
use nix::unistd::Pid;
use rustix::net::AddressFamily;
use rustix::net::sockopt::socket_domain;
use rustix::process::{PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use testbed_switch::datapath::take_drop_count;

/// Enough for the frames that come while the process waits for a core.
const RECEIVE_BYTES: usize = 1 << 20;
const SEND_BYTES: usize = 1 << 29;

pub struct PacketSockets {
    sockets: Vec<OwnedFd>,
    drops: AtomicU64,
}

impl PacketSockets {
    /// Enlarges their buffers, for an ordinary user as far as the machine's limits go.
    pub fn widen(process: Pid) -> Result<Self> {
        let pid = rustix::process::Pid::from_raw(process.as_raw()).ok_or(nix::Error::ESRCH)?;
        let handle = pidfd_open(pid, PidfdFlags::empty())?;
        let mut sockets = Vec::new();
        for entry in std::fs::read_dir(format!("/proc/{process}/fd"))? {
            let descriptor = entry?.file_name().to_string_lossy().parse()?;
            let socket = match pidfd_getfd(&handle, descriptor, PidfdGetfdFlags::empty()) {
                Err(rustix::io::Errno::BADF) => continue,
                other => other?,
            };
            if socket_domain(&socket) == Ok(AddressFamily::PACKET) {
                setsockopt(&socket, sockopt::SndBufForce, &SEND_BYTES)
                    .or_else(|_| setsockopt(&socket, sockopt::SndBuf, &SEND_BYTES))?;
                setsockopt(&socket, sockopt::RcvBufForce, &RECEIVE_BYTES)
                    .or_else(|_| setsockopt(&socket, sockopt::RcvBuf, &RECEIVE_BYTES))?;
                sockets.push(socket);
            }
        }
        Ok(Self {
            sockets,
            drops: AtomicU64::new(0),
        })
    }

    /// Frames that the process was too slow to read, since the start.
    pub fn drops(&self) -> u64 {
        let fresh = self
            .sockets
            .iter()
            .map(|socket| take_drop_count(socket.as_fd()))
            .sum();
        self.drops.fetch_add(fresh, Ordering::Relaxed) + fresh
    }
}
