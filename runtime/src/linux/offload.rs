//! What a device leaves undone for a network card that does not exist.

#![allow(unsafe_code)]

use std::net::UdpSocket;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use nix::errno::Errno;

const SET_TRANSMIT_CHECKSUM: u32 = 0x17;

/// Has the kernel checksum, and so also cut up, all that leaves a device of the calling thread's
/// namespace.
pub fn finish_checksums(device: &str) -> Result<()> {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    // This is an `ethtool_value`: a command, and 0 for "off".
    let mut setting = [SET_TRANSMIT_CHECKSUM, 0];
    let mut request = libc::ifreq {
        ifr_name: [0; _],
        ifr_ifru: libc::__c_anonymous_ifr_ifru {
            ifru_data: setting.as_mut_ptr().cast(),
        },
    };
    let name = &mut request.ifr_name[..libc::IFNAMSIZ - 1];
    for (place, byte) in name.iter_mut().zip(device.bytes()) {
        *place = byte as _;
    }
    // SAFETY: the request holds a terminated name, and points to a live `ethtool_value`.
    let outcome =
        unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request) };
    Errno::result(outcome).with_context(|| format!("turn off checksum offload on {device}"))?;
    Ok(())
}
