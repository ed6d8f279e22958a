//! Routing policies. Each is one file, and listed in [`ROUTINGS`]. `docs/architecture.md` says how to add one.

mod default;
pub mod demand;
mod ecmp;
mod flowcomb;
mod hedera;
mod least_loaded;
mod loads;
mod predictive;
pub mod script;

use std::borrow::Cow;
use std::time::Duration;

use testbed_openflow::{PortNo, Traffic};
use testbed_units::{Announcement, Announcing, Flow, Moment, Seed, Speed, SwitchId};

use crate::{NetworkMap, Path};

/// The reason given for placing the direction of a connection that carries no data.
pub const WAY_BACK: &str = "acknowledgements";

pub const ROUTINGS: &[Routing] = &[
    default::ROUTING,
    ecmp::ROUTING,
    predictive::ROUTING,
    predictive::WITHOUT_AGENTS,
    flowcomb::ROUTING,
    hedera::ROUTING,
    least_loaded::ROUTING,
];

/// A policy as users name it, and what it gets to see. Times are emulated.
#[derive(Debug)]
pub struct Routing {
    pub name: &'static str,
    /// How the agent on each host watches a workload, if there are agents.
    pub agents: Option<Announcing>,
    /// If set, it sees the first packet of each TCP or UDP flow that it has not placed, and has to place
    /// it. The counters of placed flows are then read this often.
    pub watches_connections: Option<Duration>,
    pub build: fn(Setting) -> Box<dyn Policy>,
}

impl Routing {
    pub fn named(name: &str) -> Option<&'static Self> {
        ROUTINGS.iter().find(|routing| {
            routing
                .name
                .eq_ignore_ascii_case(&name.trim().replace('_', "-"))
        })
    }

    pub fn places_flows(&self) -> bool {
        self.agents.is_some() || self.watches_connections.is_some()
    }
}

/// A policy sees real times and real rates. Its own times follow from the speed.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub seed: Seed,
    pub speed: Speed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PolicyEvent {
    /// An agent has spoken of two of the lab's hosts. Its words may be stale or wrong.
    Announcement(Announcement),
    /// `opens` if it is a client's request for a TCP connection, whose other direction is sure to follow.
    FirstPacket { flow: Flow, opens: bool },
    /// All that a placed flow has carried.
    Counted(Flow, Traffic),
    /// A flow has lost its path, because it was idle or because a link failed or came back.
    Unplaced(Flow),
    /// All counters have been read. While none are, this comes about once a second.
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
    /// Where a switch sends traffic that has not been placed. `shortest`, never empty, has its ports
    /// that start a shortest path, each with the next switch. Several ports share flows by hash.
    fn standing_ports(&self, shortest: &[(PortNo, SwitchId)]) -> Vec<PortNo> {
        shortest.iter().map(|&(port, _)| port).collect()
    }

    fn decide(&mut self, _event: PolicyEvent, _map: &NetworkMap, _now: Moment) -> Vec<Decision> {
        Vec::new()
    }
}
