//! What a lab file schedules for a run.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{HostId, Rate};

use crate::{DiskChange, DiskId, Failure, LinkChange, LinkId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// The time since the start of the job.
    pub at: Duration,
    pub action: EventAction,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum EventAction {
    Link(Vec<(LinkId, LinkChange)>),
    Disk(DiskId, DiskChange),
    /// UDP at `rate`, or else one TCP connection.
    Traffic {
        from: HostId,
        to: HostId,
        rate: Option<Rate>,
        lasting: Duration,
    },
    Command(HostId, String),
    Failure(Failure),
}
