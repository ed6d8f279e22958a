//! The requests that a supervisor serves, each with the type of its reply.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use testbed_labfile::incident::Incident;
use testbed_labfile::{DiskChange, DiskId, LinkChange, LinkId, Node, RealLab};
use testbed_units::{HostId, PortNo, SwitchId};

use super::replies::{Captured, Counters, Description, Throughput, Treatment};
use super::values::{Options, Stream, Tap};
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
    pub fn incident(&self) -> Option<Incident> {
        match self {
            Self::Describe(_)
            | Self::ReadCounters(_)
            | Self::TakeSnapshot(_)
            | Self::Explain(_)
            | Self::Capture(_)
            | Self::Run(_) => None,
            Self::Enter(request) => Some(Incident::ProgramStarted(request.node)),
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
    Ping => BTreeSet<(HostId, HostId)>,
    Measure => Throughput,
    ChangeLinks => (),
    ChangeDisk => (),
    Explain => Treatment,
    Capture => Captured,
    Run => Recording,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Describe;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ReadCounters;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct TakeSnapshot;

/// After the reply and a word from the caller, the user, mount, PID and network namespaces follow
/// as open files.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Enter {
    pub node: Node,
}

/// Pings among this many of the first hosts. The reply has the pairs that got no answer.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Ping {
    pub hosts: usize,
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
