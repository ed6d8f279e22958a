//! Serves the control socket.

use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::geteuid;
use testbed_labfile::{DiskChange, DiskId, LinkChange, LinkId, Node};

use super::{Supervisor, capture, control_plane, lock, ping, traffic};
use crate::linux::{descriptors, namespace};
use crate::protocol::{Channel, Request};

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

impl Supervisor {
    fn serve_one(self: Arc<Self>, socket: UnixStream) -> Result<()> {
        // The folder's mode keeps others out too. Whoever is served can run anything as the owner.
        if getsockopt(&socket, sockopt::PeerCredentials)?.uid() != geteuid().as_raw() {
            return Ok(());
        }
        let mut channel = Channel::new(socket);
        let request = channel.receive()?;
        let by_hand =
            |changed: Result<()>| changed.inspect(|()| lock(&self.job).was_disturbed = true);
        match request {
            Request::Snapshot => channel.answer(self.snapshot()),
            Request::Describe => channel.answer(Ok(self.describe())),
            Request::Count => channel.answer(self.network.counters(&self.lab())),
            Request::Ping(hosts) => channel.answer(ping::all_pairs(
                &self.lab(),
                hosts,
                &self.network,
                channel.socket(),
            )),
            Request::Measure(stream) => channel.answer(traffic::send(
                &self.lab(),
                &self.network,
                stream,
                channel.socket(),
            )),
            Request::ChangeLinks(changes) => channel.answer(by_hand(self.change_links(&changes))),
            Request::ChangeDisk(disk, change) => {
                channel.answer(by_hand(self.change_disk(disk, change)))
            }
            Request::Run => channel.answer(self.run_job(&channel)),
            Request::Enter(node) => self.admit(node, &mut channel),
            Request::Explain {
                switch,
                port,
                frame,
            } => channel.answer(self.explain(switch, port, frame)),
            Request::Capture { tap, most } => {
                channel.answer(Ok(()))?;
                let file = descriptors::receive(channel.socket())?
                    .pop()
                    .context("no file came")?;
                channel.answer(capture::run(
                    &self.network,
                    tap,
                    most,
                    file.into(),
                    &channel,
                ))
            }
        }
    }

    fn admit(&self, node: Node, channel: &mut Channel) -> Result<()> {
        let [user, mount, pid] = ["user", "mnt", "pid"].map(namespace::open_own);
        let (user, mount, pid, network) = (
            user?,
            mount?,
            pid?,
            &self.network.sites.of_node(node).namespace,
        );
        channel.answer(Ok(self.entry(node)))?;
        channel.receive::<()>()?;
        Ok(descriptors::send(
            channel.socket(),
            &[user.as_fd(), mount.as_fd(), pid.as_fd(), network.as_fd()],
        )?)
    }

    pub(super) fn change_links(&self, changes: &[(LinkId, LinkChange)]) -> Result<()> {
        let mut lab = lock(&self.lab);
        self.network.change_links(&mut lab, changes)?;
        self.controller.iter().try_for_each(|controller| {
            control_plane::state_rates(controller, &lab, &self.network.plan)
        })
    }

    pub(super) fn change_disk(&self, id: DiskId, change: DiskChange) -> Result<()> {
        let mut lab = lock(&self.lab);
        let mut disk = lab.disks[id.0].clone();
        let limits = &mut disk.performance;
        (limits.read, limits.write) = (change.read.or(limits.read), change.write.or(limits.write));
        self.disks.limit(id, &disk)?;
        lab.disks[id.0] = disk;
        Ok(())
    }
}
