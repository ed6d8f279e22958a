//! What a prediction agent tells the controller. It is all that the two know of each other.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Bytes, Flow, Speed};

/// No announcement depends on an earlier one, so any of them may be lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Announcement {
    /// What a service has had for a host so far, and how much of that it has yet to send.
    Expected {
        flow: Flow,
        total: Bytes,
        outstanding: Bytes,
    },
    /// A connection that could not be foreseen has begun to carry data this way.
    Started(Flow),
    Ended(Flow),
}

impl Announcement {
    pub fn flow(self) -> Flow {
        match self {
            Self::Expected { flow, .. } | Self::Started(flow) | Self::Ended(flow) => flow,
        }
    }

    /// How long an announcement holds, in real time. Agents repeat themselves well within this, so
    /// an older one has lost its agent.
    pub fn lifetime(speed: Speed) -> Duration {
        speed
            .real_time(Duration::from_secs(10))
            .max(Duration::from_secs(2))
    }
}

/// When a routing wants its agents to announce.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Announcing {
    /// As in FlowComb's paper, whose agents announce only the shuffle's volumes.
    EachSecond,
    /// Whenever the application may have news.
    AtOnce,
}
