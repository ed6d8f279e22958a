//! The priority queues that share each link with a rate.

use serde::{Deserialize, Serialize};
use testbed_units::{QueueId, Share};

/// Each queue is first served up to its guarantee. The rest of the link's rate goes to the queue
/// with the lowest number that has packets.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queues {
    /// For each queue, the share of the link's rate that it is guaranteed.
    pub min_shares: [Share; QueueId::COUNT],
}

impl Queues {
    /// A trickle keeps the connections of a queue alive while others have the link.
    pub const USUAL_MIN_SHARE: Share = Share(0.01);
}

impl Default for Queues {
    fn default() -> Self {
        Self {
            min_shares: [Self::USUAL_MIN_SHARE; QueueId::COUNT],
        }
    }
}

/// What a lab file says about queues.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueueChoice {
    #[default]
    LeftToRouting,
    /// Only a routing that cannot do without queues gets them.
    Off,
    On(Queues),
}

pub const AQM_WITH_QUEUES: &str = "a link cannot have both an aqm and priority queues, \
    which `queues` and the routings that order jobs bring";

pub const TRACE_WITH_QUEUES: &str = "a link that follows a trace has one queue, so the lab can \
     have neither priority queues nor a routing that needs them";
