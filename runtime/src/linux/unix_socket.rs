//! Unix stream sockets, on which a lab's processes talk to each other.

use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, ppoll};

pub fn listen(path: &Path) -> Result<UnixListener> {
    UnixListener::bind(path).with_context(|| format!("listen on {}", path.display()))
}

/// Waits at most `timeout` for a peer that has nothing more to say to close its side.
pub fn hangs_up_within(peer: &UnixStream, timeout: Duration) -> bool {
    let mut watched = [PollFd::new(peer.as_fd(), PollFlags::POLLIN)];
    ppoll(&mut watched, Some(timeout.into()), None) == Ok(1)
}
