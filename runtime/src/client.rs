//! A command's way to a lab that is up. Rates and times are real ones, also during a run that has a
//! speed.

use std::net::Ipv4Addr;

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::geteuid;
use testbed_labfile::edit::Edit;
use testbed_labfile::{BadInput, DiskChange, DiskId, Failure, LinkChange, LinkId, names};
use testbed_units::{HostId, PortNo, SwitchId};
use testbed_workloads::tracker::Progress;

use crate::linux::entry::{Entry, NodeNamespaces};
use crate::linux::process::ProcessHandle;
use crate::linux::{descriptors, load};
use crate::protocol::requests::{self, AnyRequest, Request};
use crate::protocol::{
    Captured, Channel, Counters, Description, Gone, HostArrival, HostTreatment, LastParts, Pings,
    Stream, Tap, Throughput, Treatment,
};
use crate::recording::{Recording, Snapshot};
use crate::registry::{LabFolder, Registry};

/// How long a supervisor may take to open its socket, and the kernel to end one.
pub(crate) const SUPERVISOR_TIMEOUT: Duration = Duration::from_secs(60);
pub(crate) const RETRY_PERIOD: Duration = Duration::from_millis(2);
const EXIT_POLL_PERIOD: Duration = Duration::from_millis(100);
/// How long to wait for a supervisor's exit once its lab is gone.
const EXIT_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Client {
    pub folder: LabFolder,
}

/// The namespaces of a host, as open files.
pub struct Namespaces {
    pub user: OwnedFd,
    pub mount: OwnedFd,
    pub pid: OwnedFd,
    pub node: NodeNamespaces,
}

/// A capture that has begun.
pub struct RunningCapture(Channel);

impl RunningCapture {
    /// Shutting this socket for writing stops the capture.
    pub fn stopper(&self) -> Result<UnixStream> {
        Ok(self.0.socket().try_clone()?)
    }

    pub fn wait(mut self) -> Result<Captured> {
        self.0.await_reply::<requests::Capture>()
    }
}

/// Finding and reaching a lab.
impl Client {
    pub fn of(folder: LabFolder) -> Self {
        Self { folder }
    }

    /// The lab of that name, or else the only one that is up.
    pub fn find(name: Option<&str>) -> Result<Self> {
        let registry = Registry::open()?;
        let mut labs = registry.labs()?;
        if labs.is_empty() {
            bail!(no_lab_is_up(&registry));
        }
        let known: Vec<&str> = labs.iter().map(|lab| lab.name.as_str()).collect();
        let position = match name {
            Some(name) => {
                let position = known.iter().position(|&lab| lab == name);
                position.ok_or_else(|| BadInput(names::unknown("lab", name, known)))?
            }
            None if known.len() == 1 => 0,
            None => bail!(BadInput(format!(
                "several labs are up ({}); choose one with --lab {}",
                known.join(", "),
                known[0]
            ))),
        };
        Ok(Self {
            folder: labs.swap_remove(position),
        })
    }

    /// A lab is listed a moment before its supervisor listens, and a moment after it stops to.
    fn connect(&self) -> Result<UnixStream> {
        let start = Instant::now();
        loop {
            let error = match UnixStream::connect(self.folder.control_socket()) {
                Ok(socket) => return Ok(socket),
                Err(error) => error,
            };
            ensure!(self.folder.is_alive()?, Gone);
            if start.elapsed() > SUPERVISOR_TIMEOUT {
                return Err(error).context("reach the lab's supervisor");
            }
            std::thread::sleep(RETRY_PERIOD);
        }
    }

    /// Opens a connection, and sends the request on it.
    fn send(&self, request: AnyRequest) -> Result<Channel> {
        let socket = self.connect()?;
        let name = &self.folder.name;
        let pid = peer_pid(&socket)?;
        ensure!(
            !load::is_stopped(pid),
            "the lab {name} is suspended; resume it with `kill -CONT {pid}`, \
             or end it with `testbed down {name}`"
        );
        tracing::debug!(lab = name, ?request, "asking the supervisor");
        let channel = Channel::new(socket);
        channel.send(&request)?;
        Ok(channel)
    }

    fn call<R: Request + Into<AnyRequest>>(&self, request: R) -> Result<R::Reply> {
        let sent = self.send(request.into());
        let reply = sent.and_then(|mut channel| channel.await_reply::<R>());
        reply.map_err(|why| self.explain_death(why))
    }

    /// Why the lab has ended by itself, if it has.
    pub fn cause_of_death(&self) -> Option<String> {
        let is_alive = self.folder.is_alive().unwrap_or(true);
        self.folder.final_log_line().filter(|_| !is_alive)
    }

    /// If the supervisor has gone, says why. Any other error stays as it is.
    pub(crate) fn explain_death(&self, why: anyhow::Error) -> anyhow::Error {
        if !why.is::<Gone>() {
            return why;
        }
        match self.folder.final_log_line() {
            Some(line) => anyhow!("the lab's supervisor ended: {line}"),
            None => {
                anyhow!("the lab's supervisor was killed, by `down`, a signal or lack of memory")
            }
        }
    }
}

/// What a lab can be asked.
impl Client {
    pub fn describe(&self) -> Result<Description> {
        self.call(requests::Describe)
    }

    pub fn counters(&self) -> Result<Counters> {
        self.call(requests::ReadCounters)
    }

    pub fn snapshot(&self, previous: Option<&Snapshot>) -> Result<Snapshot> {
        let since = previous.map(|previous| previous.sample.at);
        self.call(requests::TakeSnapshot { since })
    }

    /// Pings between all pairs of the hosts. With `is_timed` that takes longer, and gives the
    /// times.
    pub fn ping_all(
        &self,
        names: &[&str],
        is_timed: bool,
        on_progress: &mut dyn FnMut(Progress),
    ) -> Result<Pings> {
        let request = requests::Ping {
            hosts: names.iter().map(|&name| (name.into(), None)).collect(),
            is_timed,
            timeout_seconds: None,
            tells_progress: true,
        };
        self.call_with_progress(request, on_progress)
    }

    /// Adds, removes or changes hosts, switches and links.
    pub fn edit(&self, edits: Vec<Edit>) -> Result<LastParts> {
        self.call(requests::Rewire { edits })
    }

    /// What the host would do with a packet for `to`. Nothing is sent or counted.
    pub fn ask_host(
        &self,
        host: HostId,
        to: Ipv4Addr,
        arrival: Option<HostArrival>,
    ) -> Result<HostTreatment> {
        self.call(requests::AskHost { host, to, arrival })
    }

    /// The lab and its counters, of one revision.
    pub fn describe_with_counters(&self) -> Result<(Description, Counters)> {
        loop {
            let description = self.describe()?;
            let counters = self.counters()?;
            if counters.revision == description.revision {
                return Ok((description, counters));
            }
        }
    }

    pub fn measure(&self, stream: Stream) -> Result<Throughput> {
        self.call(requests::Measure { stream })
    }

    pub fn change_links(&self, changes: Vec<(LinkId, LinkChange)>) -> Result<()> {
        self.call(requests::ChangeLinks { changes })
    }

    pub fn change_disk(&self, disk: DiskId, change: DiskChange) -> Result<()> {
        self.call(requests::ChangeDisk { disk, change })
    }

    /// Carries out a failure, or its repair.
    pub fn fail(&self, failure: Failure) -> Result<()> {
        self.call(requests::Fail { failure })
    }

    /// What the switch would do with a frame that came in at `port`. Nothing is sent or counted.
    pub fn explain(&self, switch: SwitchId, port: PortNo, frame: Vec<u8>) -> Result<Treatment> {
        self.call(requests::Explain {
            switch,
            port,
            frame,
        })
    }

    pub fn run_workload(&self, on_progress: &mut dyn FnMut(Progress)) -> Result<Recording> {
        self.call_with_progress(requests::Run, on_progress)
    }

    fn call_with_progress<R: Request + Into<AnyRequest>>(
        &self,
        request: R,
        on_progress: &mut dyn FnMut(Progress),
    ) -> Result<R::Reply> {
        let channel = self.send(request.into());
        let reply = channel.and_then(|mut it| it.await_reply_with_progress::<R>(on_progress));
        reply.map_err(|why| self.explain_death(why))
    }

    /// All that it takes to start a program on the node or, without one, beside the switches.
    pub fn enter(&self, node: Option<&str>, only_looks: bool) -> Result<(Entry, Namespaces)> {
        let node = node.map(Into::into);
        let mut channel = self.send(requests::Enter { node, only_looks }.into())?;
        let entry = channel.await_reply::<requests::Enter>()?;
        // Only now may the files be sent: a buffered read of the reply would have dropped them.
        channel.send(&())?;
        let files =
            descriptors::receive(channel.socket()).context("receive open files from the lab")?;
        let [user, mount, pid, network, ipc] = files.try_into().map_err(|_| Gone)?;
        Ok((
            entry,
            Namespaces {
                user,
                mount,
                pid,
                node: NodeNamespaces { network, ipc },
            },
        ))
    }

    /// Returns once the supervisor is writing packets to `file`, as pcapng.
    pub fn capture(&self, tap: Tap, most: Option<u64>, file: &File) -> Result<RunningCapture> {
        let mut channel = self.send(requests::Capture { tap, most }.into())?;
        channel.send_file_when_asked(file.as_fd())?;
        channel.await_ready()?;
        Ok(RunningCapture(channel))
    }
}

/// Ending a lab.
impl Client {
    /// The supervisor's PID as this process sees it.
    pub fn pid(&self) -> Result<i32> {
        peer_pid(&self.connect()?)
    }

    pub(crate) fn supervisor(&self) -> Result<ProcessHandle> {
        let pid = self.pid()?;
        ensure!(
            pid != 0,
            "the lab {} runs in another PID namespace; take it down from there",
            self.folder.name
        );
        let handle = ProcessHandle::open(pid);
        // If it still answers, it was alive when the handle was opened, and the PID still its own.
        ensure!(self.pid()? == pid, Gone);
        handle.context("open the supervisor's process")
    }

    /// Ends the lab the way a crash would, so that there is only one way of cleaning up.
    pub fn take_down(&self) -> Result<()> {
        match self.supervisor() {
            Ok(supervisor) => self.kill(&supervisor),
            Err(why) if why.is::<Gone>() => Ok(()),
            Err(why) => Err(why),
        }
    }

    pub(crate) fn kill(&self, supervisor: &ProcessHandle) -> Result<()> {
        let name = &self.folder.name;
        tracing::info!(lab = name, "taking the lab down");
        supervisor.kill();
        self.folder.unthrottle()?;

        // A suspended `exec` cannot reap its dead child, which keeps the supervisor from finishing
        // its exit. By then neither holds anything, so a while after the lock is free is enough.
        let start = Instant::now();
        let mut time_without_lab = Duration::ZERO;
        while !supervisor.ends_within(EXIT_POLL_PERIOD) && time_without_lab < EXIT_GRACE {
            ensure!(
                start.elapsed() < SUPERVISOR_TIMEOUT,
                "the lab {name} is still ending; try again"
            );
            if !self.folder.is_alive()? {
                time_without_lab += EXIT_POLL_PERIOD;
            }
        }
        Ok(())
    }
}

/// The kernel vouches for this number, so no PID has to be stored.
fn peer_pid(socket: &UnixStream) -> Result<i32> {
    Ok(getsockopt(socket, sockopt::PeerCredentials)?.pid())
}

fn no_lab_is_up(registry: &Registry) -> BadInput {
    if !registry.causes_of_death.is_empty() {
        return BadInput(format!(
            "no lab is up: {}",
            registry.causes_of_death.join("; ")
        ));
    }
    let hint = if geteuid().is_root() {
        ""
    } else {
        " (a lab started with sudo needs sudo here too)"
    };
    BadInput(format!(
        "no lab is up; start one with `testbed up fig2`{hint}"
    ))
}
