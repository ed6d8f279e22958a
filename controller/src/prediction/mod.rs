//! Knowing of transfers before they start: the agents that watch an application from outside, what
//! they report, and the demand that follows from it.

pub mod agent;
mod demand;
pub mod hadoop;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, Speed};

use crate::Flow;
pub use demand::natural_demands;

/// No report depends on an earlier one, so none needs to arrive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Report {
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

impl Report {
    pub fn flow(self) -> Flow {
        let (Self::Expected { flow, .. } | Self::Started(flow) | Self::Ended(flow)) = self;
        flow
    }
}

/// Agents repeat themselves well within this, so what is older has lost its agent.
pub(crate) fn report_life(speed: Speed) -> Duration {
    speed
        .real_time(Duration::from_secs(10))
        .max(Duration::from_secs(2))
}
