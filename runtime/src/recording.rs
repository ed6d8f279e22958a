//! What a supervisor saw, of one run or just now, in real time and not yet judged.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_agents::socket_diag::CongestionState;
use testbed_controller::{History, Path, Placement};
use testbed_labfile::incident::JournalEntry;
use testbed_labfile::{FileUse, Link};
use testbed_units::{Bytes, Flow, HostId, Moment, Rate};
use testbed_workloads::job::Task;
use testbed_workloads::storage::DiskPerformance;
use testbed_workloads::work_log::{Phase, WorkLog};

use crate::linux::load::{Cores, DiskUse};
use crate::protocol::QueueCounters;

/// One direction of a link. Counters run from the start of the lab.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WireSample {
    /// As the kernel has it. `None` while the wire is unshaped or down.
    pub rate: Option<Rate>,
    /// The room in its queue. `None` without a rate.
    pub room: Option<Bytes>,
    /// Whether the lab has the link up.
    pub is_enabled: bool,
    /// Whether a program has taken the link down.
    pub is_cut: bool,
    pub sent: Bytes,
    pub queued: Option<Bytes>,
    pub drops: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub queues: Vec<QueueCounters>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    pub at: Moment,
    /// Two for each link.
    pub wires: Vec<WireSample>,
    pub disks: Vec<(DiskPerformance, DiskUse)>,
    pub cores: Cores,
    /// Time run and time waited for a core: of the switches' thread, then of each worker's network
    /// thread.
    pub threads: Vec<[Duration; 2]>,
    /// Frames that the emulation itself had no room for.
    pub frames_lost: u64,
}

/// One TCP connection that is sending, as its sender sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConnectionSample {
    pub at: Moment,
    /// When the connections were last looked at before.
    pub since: Moment,
    pub host: HostId,
    pub flow: Flow,
    /// What the receiver has acknowledged so far.
    pub sent: Bytes,
    pub congestion: CongestionState,
}

/// A stretch of time of which a share did not pass as in the lab that was asked for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Strain {
    pub kind: StrainKind,
    pub from: Moment,
    pub until: Moment,
    pub share: f64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum StrainKind {
    /// A host's programs waited for a core.
    Cpu,
    /// A timeout of TCP was too long or too short.
    TcpTimeout,
    /// A window of TCP grew by real time.
    TcpGrowth,
    /// The routing's script was behind with its answers.
    SlowPolicy,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Observations {
    /// The first is from just before the clock started, and the last from just after it stopped.
    pub samples: Vec<Sample>,
    pub connections: Vec<ConnectionSample>,
    pub strains: Vec<Strain>,
    /// The user time of the lab's own processes in between.
    pub user_time: Duration,
    /// The CPU time of taking the samples.
    pub cost: Duration,
    pub cost_of_agents: Duration,
    /// For each host of a built-in workload, the packets that its TCP has sent again.
    pub resent_packets: Vec<u64>,
    /// Which of the user's programs took the most CPU time, in words, and how much.
    pub busiest_program: Option<(String, Duration)>,
    /// The CPU time of all of them. `None` if the lab has none.
    pub time_of_programs: Option<Duration>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Recording {
    pub work_log: WorkLog,
    pub observations: Observations,
    /// `None` for a routing that places no flows.
    pub history: Option<History>,
    /// For each transfer, the switches that the standing rules took it through, as far as that is
    /// known.
    pub paths: Vec<Option<Path>>,
    /// All that has happened to the lab beyond its file.
    pub incidents: Vec<JournalEntry>,
    pub notes: Vec<String>,
    /// What the lab's programs have done with the files of the working folder.
    pub files: FileUse,
}

/// What one host has sent to another along one path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SeenFlow {
    /// There is one, and one more for each router on the way.
    pub legs: Vec<Leg>,
    pub bytes: Bytes,
}

/// The way from one host or router to the next.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Leg {
    pub from: HostId,
    pub to: HostId,
    pub path: Path,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Snapshot {
    /// See [`crate::protocol::Description::revision`].
    pub revision: u64,
    pub sample: Sample,
    pub links: Vec<Link>,
    pub lab_started: Moment,
    pub job_started: Option<Moment>,
    pub phases: Vec<(Task, Phase)>,
    pub partition: Vec<Vec<HostId>>,
    /// These three are of the time since the caller's last snapshot.
    pub failures_by_hand: Vec<String>,
    pub flows: Vec<SeenFlow>,
    pub placements: Vec<Placement>,
}
