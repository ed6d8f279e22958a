//! Why a run may not be trusted. `docs/fidelity.md` explains each cause to users.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    // Shortfalls of the machine, which are weighed.
    Cpu,
    Steal,
    LateCompute,
    /// Only results of releases before 0.3.0 have this.
    UnscaledCommand,
    TcpTimeout,
    TcpGrowth,
    SlowPolicy,
    Latency,
    SlowDisk,
    SlowLink,
    Drops,
    FastDisk,
    FastLink,

    // Disturbances, each of which spoils a run.
    MissingQueue,
    ChangedQueue,
    ChangedByHand,
    StrayTraffic,
    Paused,
    AgentEnded,
    StartFailed,
    RefusedRule,
    OutOfMemory,
    RealTime,
}

impl Cause {
    pub fn is_disturbance(self) -> bool {
        self >= Self::MissingQueue
    }
}
