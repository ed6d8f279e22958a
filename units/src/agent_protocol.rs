//! The lines of JSON between an agent and the controller.

use std::net::Ipv4Addr;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{AnnounceMode, Announcement, Flow, JobId};

/// What one agent tells the others of a shuffle, or of the replicas of its output.
///
/// One host's log knows who will fetch what, and the hosts of the maps know the sizes. So the
/// controller passes this on to all agents, and makes nothing of it itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ShuffleNews {
    Fetch(Fetch),
    /// The last task on `host` that was fetching for the job has ended, well or not.
    FetchesEnded {
        job: JobId,
        host: Ipv4Addr,
    },
    /// Of all attempts at a map, reducers are sent to this one.
    AttemptChosen {
        job: JobId,
        map: u32,
        attempt: u32,
    },
    /// The receiver of this connection has begun to store a block that comes over it.
    Replica(Flow),
}

/// A task on `host` is about to fetch its part of the maps' output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fetch {
    pub job: JobId,
    pub partitions: Range<u32>,
    /// The numbers of the maps. `None` stands for all, and includes those that are yet to end.
    pub maps: Option<Range<u32>>,
    pub host: Ipv4Addr,
}

/// What an agent sends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum AgentMessage {
    Announcement(Announcement),
    Shuffle(ShuffleNews),
}

/// Over TCP, the controller starts with this. The agent answers with its [`Self::proof`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Challenge {
    pub nonce: [u8; 32],
}

impl Challenge {
    /// Shows that the sender has the secret, and does not give it away.
    pub fn proof(&self, secret: &[u8]) -> [u8; 32] {
        hmac_sha256::HMAC::mac(self.nonce, secret)
    }
}

/// The controller's answer to a right proof. After a wrong one it hangs up.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Welcome {
    /// `None` if the routing has no use for announcements.
    pub announcing: Option<AnnounceMode>,
}
