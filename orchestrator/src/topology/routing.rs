//! Routings by name: the built-in ones, and the programs that a lab adds.

use serde::{Deserialize, Serialize};
use testbed_controller::policy::{ROUTINGS, Routing, script};

use super::{Lab, names};

/// No controller at all, for rules written by hand.
const NO_ROUTING: &str = "none";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnRouting {
    pub name: String,
    pub kind: ProgramKind,
    /// For the shell.
    pub command: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ProgramKind {
    /// Chooses paths for the built-in controller.
    Script,
    /// Takes its place, and listens on this port of the lab's own loopback.
    Controller(u16),
}

impl Lab {
    /// The usual spelling of a routing that this lab can use.
    pub fn routing_named(&self, text: &str) -> Result<String, String> {
        let own = self
            .routings
            .iter()
            .map(|routing| &*routing.name)
            .chain([NO_ROUTING]);
        let known = own
            .clone()
            .find(|name| name.eq_ignore_ascii_case(text.trim()))
            .or(Routing::named(text).map(|routing| routing.name));
        let all = ROUTINGS.iter().map(|routing| routing.name).chain(own);
        known
            .map(Into::into)
            .ok_or_else(|| names::unknown("routing", text, all))
    }

    pub fn own_routing(&self) -> Option<&OwnRouting> {
        self.routings
            .iter()
            .find(|routing| routing.name == self.routing)
    }

    /// What the built-in controller does, unless the lab has another or none.
    pub fn built_in_routing(&self) -> Option<&'static Routing> {
        match self.own_routing().map(|routing| routing.kind) {
            None => Routing::named(&self.routing),
            Some(ProgramKind::Script) => Some(&script::ROUTING),
            Some(ProgramKind::Controller(_)) => None,
        }
    }
}
