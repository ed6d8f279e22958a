//! Serves the control socket, with a thread for each request.

use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::{geteuid, gethostname};
use testbed_labfile::Node;
use testbed_switch::DeviceIndex;
use testbed_switch::pipeline::PortVlans;
use testbed_units::Moment;

use super::emulation::Emulation;
use super::failures;
use super::host_files::plain_entry;
use super::network::{Listener, listen_to_devices};
use super::probes::{capture, hosts, ping, routes, traffic};
use super::run::{self, CurrentRun};
use super::snapshots::Snapshots;
use super::threads::{keep_running, lock};
use crate::linux::netlink::Netlink;
use crate::linux::{descriptors, namespace, process};
use crate::protocol::requests::{AnyRequest, Enter};
use crate::protocol::{Channel, LastParts};

const WATCHER_POLL_PERIOD: Duration = Duration::from_millis(10);
/// The pause after running out of descriptors or threads.
const BACK_OFF: Duration = Duration::from_millis(100);

/// Changes to devices come in bursts, and one look covers all within this time.
const CARRIER_PAUSE: Duration = Duration::from_millis(10);

struct Server {
    /// An edit puts another in its place. A request keeps the one that it began with.
    current: Mutex<Arc<Emulation>>,
    /// Held by whoever changes links or edits the lab, so that no change goes to an outdated one.
    changing: Mutex<()>,
    run: CurrentRun,
    snapshots: Mutex<Snapshots>,
}

/// The calling thread is in the switches' namespace, and so is each thread that serves a request.
pub fn serve(emulation: Emulation, listener: &UnixListener) -> Result<()> {
    let device_listener = Listener::new(&emulation.network)?;
    let server = Arc::new(Server {
        current: Mutex::new(Arc::new(emulation)),
        changing: Mutex::default(),
        run: CurrentRun::default(),
        snapshots: Mutex::default(),
    });
    let follower = server.clone();
    let device_notices = listen_to_devices()?;
    keep_running("carriers", move || {
        follower.follow_carriers(&device_notices)
    })?;
    let follower = server.clone();
    keep_running("shapes", move || follower.follow_shapes(device_listener))?;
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
    fn current(&self) -> Arc<Emulation> {
        lock(&self.current).clone()
    }

    /// Tells the switches whenever a program takes a link down, or brings it back.
    fn follow_carriers(&self, device_notices: &Netlink) -> Result<()> {
        loop {
            let _ = poll(
                &mut [PollFd::new(device_notices.as_fd(), PollFlags::POLLIN)],
                PollTimeout::NONE,
            );
            std::thread::sleep(CARRIER_PAUSE);
            let _changing = lock(&self.changing);
            device_notices.take_notices();
            self.current().network.follow_carriers()?;
        }
    }

    /// Resizes a link's bucket when a program changes its MTU, or when its queue has drained.
    fn follow_shapes(&self, mut listener: Listener) -> Result<()> {
        // The program's next packet may be a large one.
        process::make_thread_punctual();
        loop {
            let notices = listener.wait();
            let _changing = lock(&self.changing);
            listener.follow_shapes(&self.current().network, &notices)?;
        }
    }

    fn start_serving(self: Arc<Self>, socket: UnixStream) -> std::io::Result<()> {
        std::thread::Builder::new().spawn(move || {
            if let Err(why) = self.serve_one(socket) {
                tracing::trace!("a command has left without its reply: {why:#}");
            }
        })?;
        Ok(())
    }

    fn serve_one(&self, socket: UnixStream) -> Result<()> {
        // The folder's mode keeps others out too. Whoever is served can run anything as the owner.
        let peer = getsockopt(&socket, sockopt::PeerCredentials)?;
        if peer.uid() != geteuid().as_raw() {
            return Ok(());
        }
        let mut caller = Channel::new(socket);
        let request: AnyRequest = caller.receive()?;
        tracing::debug!(?request, "serving a request");

        let is_change = matches!(
            request,
            AnyRequest::ChangeLinks(_) | AnyRequest::Rewire(_) | AnyRequest::Fail(_)
        );
        let _changing = is_change.then(|| lock(&self.changing));
        let emulation = self.current();
        if !request.fits(&emulation.lab) {
            return caller.send_failure(&anyhow!("the lab has just been changed; try again"));
        }
        // A process outside the lab has no PID in here. One inside is a part of the experiment, and
        // so is what it starts on other hosts.
        let is_own_program = peer.pid() != 0 && matches!(request, AnyRequest::Enter(_));
        let incident = request.incident(&emulation.lab).filter(|_| !is_own_program);
        let answer = || self.answer(&emulation, request, &mut caller);
        let outcome = match incident {
            Some(incident) => emulation.journal.note_during(incident, answer),
            None => answer(),
        };
        match outcome {
            Ok(()) => Ok(()),
            Err(why) => caller.send_failure(&why),
        }
    }

    fn answer(
        &self,
        emulation: &Arc<Emulation>,
        request: AnyRequest,
        caller: &mut Channel,
    ) -> Result<()> {
        let network = &emulation.network;
        match request {
            AnyRequest::Describe(request) => caller.reply_to(&request, emulation.describe()),
            AnyRequest::ReadCounters(request) => {
                caller.reply_to(&request, network.counters(emulation.revision)?)
            }
            AnyRequest::TakeSnapshot(request) => {
                let snapshot = lock(&self.snapshots).take(emulation, &self.run, request.since)?;
                caller.reply_to(&request, snapshot)
            }
            AnyRequest::Enter(request) => admit(emulation, &request, caller),
            AnyRequest::Ping(request) => {
                let pings = ping::all_pairs(emulation, &request, caller)?;
                caller.reply_to(&request, pings)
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
            AnyRequest::Fail(request) => {
                failures::carry_out(emulation, &request.failure)?;
                emulation.services.bring_up(&emulation.hosts)?;
                caller.reply_to(&request, ())
            }
            AnyRequest::Rewire(request) => {
                let edited = emulation.edited(&request.edits)?;
                let last_parts = LastParts::of(&edited.lab);
                *lock(&self.current) = Arc::new(edited);
                caller.reply_to(&request, last_parts)
            }
            AnyRequest::ListConnected(request) => caller.reply_to(
                &request,
                emulation.control_plane.connected_switches(&emulation.lab),
            ),
            AnyRequest::ListEnds(request) => caller.reply_to(&request, network.link_ends()),
            AnyRequest::SetVlans(request) => {
                ensure!(
                    network.plan.is_for_script,
                    "only a script's ports have VLANs"
                );
                let vlans = PortVlans {
                    tag: request.tag,
                    trunks: request.trunks.clone(),
                };
                let datapath = network.switches.built_in_or_refer_to("ovs-vsctl")?;
                datapath.set_vlans(DeviceIndex(request.device), vlans)?;
                caller.reply_to(&request, ())
            }
            AnyRequest::AskHost(request) => {
                caller.reply_to(&request, hosts::explain(&emulation.lab, network, &request)?)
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
                // The lab goes with this reply, and its last moments would never be seen.
                let ended = Moment::now();
                while lock(&self.snapshots).is_awaited(ended) {
                    std::thread::sleep(WATCHER_POLL_PERIOD);
                }
                caller.reply_to(&request, recording)
            }
        }
    }
}

/// Hands the caller what it needs to start a program on the node.
fn admit(emulation: &Emulation, request: &Enter, caller: &mut Channel) -> Result<()> {
    let sites = &emulation.network.sites;
    let (entry, site) = match &request.node {
        Some(name) => {
            let node = emulation.lab.node(name)?;
            if let Node::Host(host) = node {
                emulation.hosts.check_is_up(host)?;
            }
            (emulation.hosts.entry(node), sites.of_node(node))
        }
        None => (
            plain_entry(&gethostname()?.to_string_lossy(), &emulation.folder),
            &*sites.fabric,
        ),
    };
    let user = namespace::open_own("user")?;
    let mount = namespace::open_own("mnt")?;
    let pid = namespace::open_own("pid")?;
    let node = site.namespaces()?;

    caller.reply_to(request, entry)?;
    caller.receive::<()>()?;
    let files = [
        user.as_fd(),
        mount.as_fd(),
        pid.as_fd(),
        node.network.as_fd(),
        node.ipc.as_fd(),
    ];
    descriptors::send(caller.socket(), &files)?;
    Ok(())
}
