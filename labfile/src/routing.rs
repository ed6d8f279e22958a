//! Routings by name: the built-in ones, and the programs that a lab adds.

use serde::{Deserialize, Serialize};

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
pub(crate) const NO_ROUTING: &str = "none";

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
