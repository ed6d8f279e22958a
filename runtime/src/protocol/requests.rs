//! The requests that a supervisor serves, each with the type of its reply.

use std::net::Ipv4Addr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use testbed_labfile::edit::Edit;
use testbed_labfile::incident::Incident;
use testbed_labfile::{DiskChange, DiskId, Failure, LinkChange, LinkId, RealLab};
use testbed_units::Moment;
use testbed_units::{HostId, PortNo, SwitchId};

use super::replies::{
    Captured, Counters, Description, EndState, HostTreatment, LastParts, Pings, Throughput,
    Treatment,
};
use super::values::{HostArrival, Options, Stream, Tap};
use crate::linux::entry::Entry;
use crate::recording::{Recording, Snapshot};
use crate::registry::LabFolder;

pub(crate) trait Request {
    type Reply: Serialize + DeserializeOwned;
}

/// The first message to a new supervisor, and the only one that comes on its standard input.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub lab: RealLab,
    pub options: Options,
    pub folder: LabFolder,
    /// Whether systemd has delegated a cgroup to the supervisor.
    pub has_own_cgroup: bool,
    /// What to log. With this set, the supervisor asks for the caller's standard error as a file.
    pub log_filter: Option<String>,
}

impl Request for Launch {
    type Reply = Description;
}

impl AnyRequest {
    /// What the lab's journal must say of the request. `None` if it only looks. The server notes
    /// this before it serves any request, and a new kind cannot be left out here.
    pub fn incident(&self, lab: &RealLab) -> Option<Incident> {
        match self {
            Self::Describe(_)
            | Self::ReadCounters(_)
            | Self::TakeSnapshot(_)
            | Self::Explain(_)
            | Self::AskHost(_)
            | Self::ListConnected(_)
            | Self::ListEnds(_)
            | Self::Capture(_)
            | Self::Run(_) => None,
            // A lab that is there for a run refuses these.
            Self::Rewire(_) | Self::SetVlans(_) => None,
            Self::Enter(request) => {
                let node = lab.node(request.node.as_ref()?).ok()?;
                if request.only_looks {
                    return Some(Incident::WatcherStarted(node));
                }
                Some(Incident::ProgramStarted(node))
            }
            Self::Ping(_) => Some(Incident::Pings),
            Self::Measure(Measure { stream }) => Some(Incident::TestTraffic {
                from: stream.from,
                to: stream.to,
            }),
            Self::ChangeLinks(request) => {
                let &(first, _) = request.changes.first()?;
                Some(Incident::LinkChanged(first))
            }
            Self::ChangeDisk(request) => Some(Incident::DiskChanged(request.disk)),
            Self::Fail(request) => Some(Incident::FailedByHand(request.failure.in_words(lab))),
        }
    }

    /// Whether the lab has each part that the request gives by its position. An edit may have
    /// removed one since the caller looked.
    pub fn fits(&self, lab: &RealLab) -> bool {
        let has_host = |host: HostId| host.0 < lab.hosts.len();
        let has_link = |link: LinkId| link.0 < lab.links.len();
        match self {
            Self::Measure(Measure { stream }) => has_host(stream.from) && has_host(stream.to),
            Self::ChangeLinks(request) => request.changes.iter().all(|&(link, _)| has_link(link)),
            Self::Fail(Fail {
                failure: Failure::Switch { switch, .. },
            }) => switch.0 < lab.switches.len(),
            Self::Fail(request) => request.failure.hosts().into_iter().all(has_host),
            Self::AskHost(request) => {
                has_host(request.host) && request.arrival.is_none_or(|it| has_link(it.link))
            }
            Self::Capture(Capture {
                tap: Tap::Link(link, _),
                ..
            }) => has_link(*link),
            Self::Describe(_)
            | Self::ReadCounters(_)
            | Self::TakeSnapshot(_)
            | Self::ListConnected(_)
            | Self::ListEnds(_)
            | Self::Enter(_)
            | Self::Ping(_)
            | Self::ChangeDisk(_)
            | Self::Rewire(_)
            | Self::SetVlans(_)
            | Self::Explain(_)
            | Self::Capture(_)
            | Self::Run(_) => true,
        }
    }
}

/// Gives each request its reply type, and its place in [`AnyRequest`].
macro_rules! requests {
    ($($request:ident => $reply:ty,)*) => {
        /// A request as it travels on the control socket.
        #[derive(Debug, Serialize, Deserialize)]
        pub(crate) enum AnyRequest {
            $($request($request),)*
        }

        $(
            impl Request for $request {
                type Reply = $reply;
            }

            impl From<$request> for AnyRequest {
                fn from(request: $request) -> Self {
                    Self::$request(request)
                }
            }
        )*
    };
}

requests! {
    Describe => Description,
    ReadCounters => Counters,
    TakeSnapshot => Snapshot,
    Enter => Entry,
    Ping => Pings,
    Measure => Throughput,
    ChangeLinks => (),
    ChangeDisk => (),
    Fail => (),
    Rewire => LastParts,
    ListConnected => Vec<String>,
    ListEnds => Vec<EndState>,
    SetVlans => (),
    Explain => Treatment,
    AskHost => HostTreatment,
    Capture => Captured,
    Run => Recording,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Describe;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ReadCounters;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct TakeSnapshot {
    /// The moment of the caller's last snapshot, if it has had one.
    pub since: Option<Moment>,
}

/// After the reply and a word from the caller, the user, mount, PID and network namespaces follow
/// as open files.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Enter {
    /// Without a name, the program is beside the switches, and keeps the machine's host name.
    pub node: Option<String>,
    /// Whether it is known that the program changes nothing.
    pub only_looks: bool,
}

/// Pings from each of these hosts to each other.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Ping {
    /// Each host's name, and the address at which to ping it if that is not its first.
    pub hosts: Vec<(String, Option<Ipv4Addr>)>,
    /// With this, one echo is under way at a time, so that none waits behind another.
    pub is_timed: bool,
    /// How long to wait for the last replies, in place of a time that suits the links.
    pub timeout_seconds: Option<f64>,
    /// Whether progress comes before the reply.
    pub tells_progress: bool,
}

/// Makes all of the edits, or none.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Rewire {
    pub edits: Vec<Edit>,
}

/// Asks for the names of the switches that have a controller just now.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ListConnected;

/// Asks for both ends of each link.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ListEnds;

/// Says which VLANs the action `NORMAL` carries at the switch's port that is this device.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SetVlans {
    pub device: u16,
    /// The VLAN of the frames that have no tag.
    pub tag: Option<u16>,
    /// The VLANs that pass with their tags. `None` is all.
    pub trunks: Option<Vec<u16>>,
}

/// Asks what a host would do with a packet: with its own, or with one that comes in.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct AskHost {
    pub host: HostId,
    pub to: Ipv4Addr,
    pub arrival: Option<HostArrival>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Measure {
    pub stream: Stream,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ChangeLinks {
    pub changes: Vec<(LinkId, LinkChange)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ChangeDisk {
    pub disk: DiskId,
    pub change: DiskChange,
}

/// The reply comes once the services that are to run again are ready.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Fail {
    pub failure: Failure,
}

/// Asks what a switch would do with a frame that came in at this port.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Explain {
    pub switch: SwitchId,
    pub port: PortNo,
    pub frame: Vec<u8>,
}

/// The supervisor asks for the file to write to, and says when it is listening. It replies once it
/// has `most` packets, or the caller has shut its side of the socket.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Capture {
    pub tap: Tap,
    pub most: Option<u64>,
}

/// Runs the lab's workload. Progress comes before the reply.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Run;
