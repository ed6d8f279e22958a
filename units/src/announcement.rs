//! What a prediction agent tells the controller. It is all that the two know of each other.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Bytes, Flow, Speed};

/// How long an announcement holds, in emulated time.
const LIFETIME: Duration = Duration::from_secs(10);
/// The least that it holds in real time, however fast the lab runs.
const MIN_REAL_LIFETIME: Duration = Duration::from_secs(2);

/// News of one flow. No announcement depends on an earlier one, so any of them may be lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Announcement {
    /// A service has had `total` bytes for a host so far, and has yet to send `outstanding`.
    Expected {
        flow: Flow,
        total: Bytes,
        outstanding: Bytes,
    },
    /// A connection that could not be foreseen has begun to carry data this way.
    Started(Flow),
    /// Such a connection has ended.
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
        speed.real_time(LIFETIME).max(MIN_REAL_LIFETIME)
    }
}

/// When a routing wants its agents to announce.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AnnounceMode {
    /// Agents announce once a second, and only the shuffle's volumes, as in FlowComb's paper.
    EachSecond,
    /// Agents announce whenever the application may have news.
    AtOnce,
}
