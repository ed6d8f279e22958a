//! Routing policies. To add one, write a file like `ecmp.rs` and list it in [`ROUTINGS`].

mod default;
mod ecmp;
mod predictive;

use testbed_openflow::PortNo;
use testbed_units::Moment;

use crate::prediction::{Flow, Forecast};
use crate::{NetworkMap, Path, SwitchId};

pub const ROUTINGS: &[Routing] = &[default::ROUTING, ecmp::ROUTING, predictive::ROUTING];

/// A policy as users name it.
#[derive(Debug)]
pub struct Routing {
    pub name: &'static str,
    /// Whether each host needs an agent while a workload runs.
    pub uses_agents: bool,
    pub build: fn() -> Box<dyn Policy>,
}

impl Routing {
    pub fn named(name: &str) -> Option<&'static Self> {
        ROUTINGS.iter().find(|routing| routing.name.eq_ignore_ascii_case(name.trim()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Holds a flow on a path, in place of any earlier one.
    Place(Flow, Path),
    /// Returns a flow to the standing rules.
    Release(Flow),
}

pub trait Policy: Send {
    /// Where a switch sends traffic that has not been placed. `shortest`, never empty, has its ports
    /// that start a shortest path, each with the next switch. Several ports share flows by hash.
    fn standing_ports(&self, shortest: &[(PortNo, SwitchId)]) -> Vec<PortNo>;

    /// An agent has spoken. Its words may be stale or wrong.
    fn observe(&mut self, _forecast: Forecast, _now: Moment) {}

    /// A link has failed or come back, so placed paths may be dead or no longer shortest.
    fn on_links_changed(&mut self) {}

    /// Called after each batch of events, and at least once a second.
    fn decide(&mut self, _map: &NetworkMap, _now: Moment) -> Vec<Decision> {
        Vec::new()
    }
}
