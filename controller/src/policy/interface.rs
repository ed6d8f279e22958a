//! What a policy is: the engine tells it of each [`PolicyEvent`], and it answers with any number of
//! [`Decision`]s. A [`Routing`] gives it a name, and says which events it needs.

use std::borrow::Cow;
use std::time::Duration;

use testbed_openflow::{PortNo, Traffic};
use testbed_units::{AnnounceMode, Announcement, Flow, Moment, Seed, Speed, SwitchId};

use crate::{NetworkMap, Path};

/// The reason given for placing the direction of a connection that carries no data.
pub const ACKNOWLEDGEMENTS: &str = "acknowledgements";

/// A policy as users name it, and what it gets to see.
#[derive(Debug)]
pub struct Routing {
    pub name: &'static str,
    /// When the agent on each host announces transfers, if there are agents.
    pub agents: Option<AnnounceMode>,
    /// If this is set, the policy sees the first packet of each TCP or UDP flow that it has not
    /// placed, and has to place that flow. The counters of placed flows are then read this often,
    /// in emulated time.
    pub poll_period: Option<Duration>,
    pub build: fn(PolicySettings) -> Box<dyn Policy>,
}

impl Routing {
    /// Whether the policy learns of single flows, and so can place them.
    pub fn places_flows(&self) -> bool {
        self.agents.is_some() || self.poll_period.is_some()
    }
}

/// What a policy is built from.
#[derive(Clone, Copy, Debug)]
pub struct PolicySettings {
    pub seed: Seed,
    /// A policy sees real times and real rates, so it has to scale its own durations by this.
    pub speed: Speed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PolicyEvent {
    /// An agent has announced a flow between two of the lab's hosts. It may be stale or wrong.
    Announcement(Announcement),
    /// A packet of a flow that is not placed has come to the controller.
    FirstPacket {
        flow: Flow,
        /// Whether the packet is a client's request for a TCP connection, whose other direction is
        /// sure to follow.
        opens: bool,
    },
    /// A placed flow's counter has been read. It shows all that the flow has carried.
    Counted(Flow, Traffic),
    /// A flow has lost its path, because it was idle or because a link failed or came back.
    Unplaced(Flow),
    /// All counters have been read. While there are none to read, this comes about once a second.
    Tick,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Holds a flow on a path that the map gave, in place of any earlier one.
    Place {
        flow: Flow,
        path: Path,
        reason: Cow<'static, str>,
    },
    /// Returns a flow to the standing rules.
    Release(Flow),
    /// Ends the lab, for this reason.
    GiveUp(String),
}

pub trait Policy: Send {
    /// The ports by which a switch sends traffic that has not been placed. Several ports share the
    /// flows by hash.
    ///
    /// `shortest` has the switch's ports that start a shortest path, each with the next switch. It
    /// is never empty.
    fn standing_ports(&self, shortest: &[(PortNo, SwitchId)]) -> Vec<PortNo> {
        shortest.iter().map(|&(port, _)| port).collect()
    }

    /// What to do about something that has happened.
    fn decide(&mut self, _event: PolicyEvent, _map: &NetworkMap, _now: Moment) -> Vec<Decision> {
        Vec::new()
    }
}
