//! Routings by name: the built-in ones, and the programs that a lab adds.

use serde::{Deserialize, Serialize};

use crate::{Lab, names};

/// The names of the controller's policies. A test of the runtime holds the two lists together.
pub const BUILT_IN_ROUTINGS: &[&str] = &[
    "default",
    "ecmp",
    "predictive",
    "predictive-no-agents",
    "flowcomb",
    "hedera",
    "least-loaded",
];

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
        let wanted = text.trim();
        let mut own_names: Vec<&str> = self.routings.iter().map(|routing| &*routing.name).collect();
        own_names.push(NO_ROUTING);
        if let Some(&name) = own_names
            .iter()
            .find(|name| name.eq_ignore_ascii_case(wanted))
        {
            return Ok(name.into());
        }
        let with_hyphens = wanted.replace('_', "-");
        if let Some(&name) = BUILT_IN_ROUTINGS
            .iter()
            .find(|name| name.eq_ignore_ascii_case(&with_hyphens))
        {
            return Ok(name.into());
        }
        let known = BUILT_IN_ROUTINGS.iter().copied().chain(own_names);
        Err(names::unknown("routing", text, known))
    }

    pub fn own_routing(&self) -> Option<&OwnRouting> {
        self.routings
            .iter()
            .find(|routing| routing.name == self.routing)
    }
}
