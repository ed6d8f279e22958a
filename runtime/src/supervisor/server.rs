//! Serves the control socket, with a thread for each request.

use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::geteuid;

use super::emulation::Emulation;
use super::probes::{capture, flows, ping, routes, traffic};
use super::run::{self, CurrentRun, Sampler};
use crate::linux::{descriptors, namespace};
use crate::protocol::Channel;
use crate::protocol::requests::{AnyRequest, Enter};
use crate::recording::Snapshot;

/// The pause after running out of descriptors or threads.
const BACK_OFF: Duration = Duration::from_millis(100);

#[derive(Clone)]
struct Server {
    emulation: Arc<Emulation>,
    run: Arc<CurrentRun>,
}

pub fn serve(emulation: Emulation, listener: &UnixListener) -> Result<()> {
    let server = Server {
        emulation: Arc::new(emulation),
        run: Arc::default(),
    };
    for connection in listener.incoming() {
        // A command that cannot be served sees its connection close.
        if let Err(error) = connection.and_then(|socket| server.clone().start_serving(socket)) {
            tracing::warn!(%error, "cannot serve a request");
            std::thread::sleep(BACK_OFF);
        }
    }
    Ok(())
}

impl Server {
    fn start_serving(self, socket: UnixStream) -> std::io::Result<()> {
        std::thread::Builder::new().spawn(move || {
            if let Err(why) = self.serve_one(socket) {
                tracing::trace!("a command has left without its reply: {why:#}");
            }
        })?;
        Ok(())
    }

    fn serve_one(&self, socket: UnixStream) -> Result<()> {
        // The folder's mode keeps others out too. Whoever is served can run anything as the owner.
        if getsockopt(&socket, sockopt::PeerCredentials)?.uid() != geteuid().as_raw() {
            return Ok(());
        }
        let mut caller = Channel::new(socket);
        let request: AnyRequest = caller.receive()?;
        tracing::debug!(?request, "serving a request");

        let journal = &self.emulation.journal;
        let outcome = match request.incident() {
            Some(incident) => journal.note_during(incident, || self.answer(request, &mut caller)),
            None => self.answer(request, &mut caller),
        };
        match outcome {
            Ok(()) => Ok(()),
            Err(why) => caller.send_failure(&why),
        }
    }

    fn answer(&self, request: AnyRequest, caller: &mut Channel) -> Result<()> {
        let emulation = &self.emulation;
        let network = &emulation.network;
        match request {
            AnyRequest::Describe(request) => caller.reply_to(&request, emulation.describe()),
            AnyRequest::ReadCounters(request) => caller.reply_to(&request, network.counters()?),
            AnyRequest::TakeSnapshot(request) => caller.reply_to(&request, self.snapshot()?),
            AnyRequest::Enter(request) => self.admit(&request, caller),
            AnyRequest::Ping(request) => {
                let lab = emulation.lab_now();
                let lost = ping::all_pairs(&lab, request.hosts, network, caller.socket())?;
                caller.reply_to(&request, lost)
            }
            AnyRequest::Measure(request) => {
                let lab = emulation.lab_now();
                let throughput = traffic::send(&lab, network, request.stream, caller.socket())?;
                caller.reply_to(&request, throughput)
            }
            AnyRequest::ChangeLinks(request) => {
                emulation.change_links(&request.changes)?;
                caller.reply_to(&request, ())
            }
            AnyRequest::ChangeDisk(request) => {
                emulation.disks.change(request.disk, request.change)?;
                caller.reply_to(&request, ())
            }
            AnyRequest::Explain(request) => {
                caller.reply_to(&request, routes::explain(network, &request)?)
            }
            AnyRequest::Capture(request) => {
                let file = caller.ask_for_file()?;
                let captured = capture::run(network, request.tap, request.most, file, caller)?;
                caller.reply_to(&request, captured)
            }
            AnyRequest::Run(request) => {
                let recording = run::run_workload(emulation, &self.run, caller)?;
                caller.reply_to(&request, recording)
            }
        }
    }

    /// Hands the caller what it needs to start a program on the node.
    fn admit(&self, request: &Enter, caller: &mut Channel) -> Result<()> {
        let user = namespace::open_own("user")?;
        let mount = namespace::open_own("mnt")?;
        let pid = namespace::open_own("pid")?;
        let network = &self.emulation.network.sites.of_node(request.node).namespace;

        caller.reply_to(request, self.emulation.hosts.entry(request.node))?;
        caller.receive::<()>()?;
        let files = [user.as_fd(), mount.as_fd(), pid.as_fd(), network.as_fd()];
        descriptors::send(caller.socket(), &files)?;
        Ok(())
    }

    /// What the lab is doing just now, for the live view.
    fn snapshot(&self) -> Result<Snapshot> {
        let emulation = &self.emulation;
        let job_started = self.run.started();
        let phases = self.run.phases();
        // Workers go when their job is done.
        let sampler = Sampler::new(emulation, &self.run.workers())
            .or_else(|_| Sampler::new(emulation, &[]))?;
        let placements = emulation.control_plane.take_recent_placements()?;
        let sample = sampler.sample()?;
        let mut links = emulation.network.links();
        // The view shows the links as the kernel has them, since a program may have changed them.
        for (link, wires) in links.iter_mut().zip(sample.wires.chunks(2)) {
            if link.is_up() {
                link.shapes[0].rate = wires[0].rate;
                link.shapes[1].rate = wires[1].rate;
                link.enabled = !wires[0].is_cut;
            }
        }
        Ok(Snapshot {
            sample,
            links,
            lab_started: emulation.started,
            job_started,
            phases,
            flows: flows::busiest(&emulation.network)?,
            placements,
        })
    }
}
