//! Serves the control socket.

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::geteuid;
use serde::Serialize;

use super::{Supervisor, lock, ping, traffic};
use crate::lab::protocol::{Channel, Request};
use crate::linux::{descriptors, namespace};
use crate::topology::{DiskChange, DiskId, LinkChange, LinkId};

pub(super) fn serve(supervisor: &Arc<Supervisor>, listener: &UnixListener) -> Result<()> {
    for connection in listener.incoming() {
        let supervisor = supervisor.clone();
        // A command that has gone away needs no answer, and one that cannot be served sees the
        // connection close.
        let serve =
            |socket| std::thread::Builder::new().spawn(move || drop(supervisor.serve_one(socket)));
        if connection.and_then(serve).is_err() {
            std::thread::sleep(Duration::from_millis(100));
        }
    }
    Ok(())
}

fn answer_with_files(
    channel: &mut Channel,
    answer: impl Serialize,
    files: &[BorrowedFd],
) -> Result<()> {
    channel.answer(Ok(answer))?;
    channel.receive::<()>()?;
    Ok(descriptors::send(channel.socket(), files)?)
}

impl Supervisor {
    fn serve_one(self: Arc<Self>, socket: UnixStream) -> Result<()> {
        // The folder's mode keeps others out too. Whoever is served can run anything as the owner.
        if getsockopt(&socket, sockopt::PeerCredentials)?.uid() != geteuid().as_raw() {
            return Ok(());
        }
        let mut channel = Channel::new(socket);
        match channel.receive()? {
            Request::Describe => channel.answer(Ok(self.describe())),
            Request::Count => channel.answer(self.network.counters(&self.lab())),
            Request::PingAll => {
                channel.answer(ping::all_pairs(&self.lab(), &self.network, channel.socket()))
            }
            Request::Measure(stream) => {
                channel.answer(traffic::send(&self.lab(), &self.network, stream, channel.socket()))
            }
            Request::ChangeLinks(changes) => channel.answer(self.change_links(&changes)),
            Request::ChangeDisk(disk, change) => channel.answer(self.change_disk(disk, change)),
            Request::Run => channel.answer(self.run_job(&channel)),
            Request::Enter(host) => {
                let [user, mount, pid] = ["user", "mnt", "pid"].map(namespace::open_own);
                let (user, mount, pid, network) =
                    (user?, mount?, pid?, &self.network.sites.hosts[host.0].namespace);
                answer_with_files(
                    &mut channel,
                    self.entry(host),
                    &[user.as_fd(), mount.as_fd(), pid.as_fd(), network.as_fd()],
                )
            }
        }
    }

    pub(super) fn change_links(&self, changes: &[(LinkId, LinkChange)]) -> Result<()> {
        self.network.change_links(&mut lock(&self.lab), changes)
    }

    pub(super) fn change_disk(&self, id: DiskId, change: DiskChange) -> Result<()> {
        let mut lab = lock(&self.lab);
        let mut disk = lab.disks[id.0].clone();
        (disk.read, disk.write) = (change.read.or(disk.read), change.write.or(disk.write));
        self.disks.limit(id, &disk)?;
        lab.disks[id.0] = disk;
        Ok(())
    }
}
