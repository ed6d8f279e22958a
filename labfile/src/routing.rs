//! Routings by name: the built-in ones, and the programs that a lab adds.

use serde::{Deserialize, Serialize};

/// The names of the controller's policies. A test of the runtime holds the two lists together.
pub const BUILT_IN_ROUTINGS: &[&str] = &[
    "default",
    "ecmp",
    "learning",
    "predictive",
    "predictive-no-agents",
    "flowcomb",
    "hedera",
    "least-loaded",
    "coflow",
    "aalo",
    "aalo-fifo",
];

/// The first release had no routings of these names, so a lab may have its own that hide them.
pub(crate) const LATER_ROUTINGS: &[&str] = &["learning", "coflow", "aalo", "aalo-fifo"];

/// These order jobs, so a lab has queues under them even if its file does not say so.
pub const ROUTINGS_WITH_QUEUES: &[&str] = &["coflow", "aalo", "aalo-fifo"];

/// This routing orders a shuffle's transfers if it can. A lab with MapReduce jobs has queues under
/// it, unless its file says no.
pub(crate) const ROUTING_THAT_PREFERS_QUEUES: &str = "predictive";

/// This routing has no controller at all. It is for rules that are written by hand.
pub(crate) const NO_ROUTING: &str = "none";

/// A routing that a lab adds, with a program of the user's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnRouting {
    pub name: String,
    pub kind: ProgramKind,
    /// The shell command that starts the program.
    pub command: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ProgramKind {
    /// The program chooses paths for the built-in controller.
    Script,
    /// The program replaces the built-in controller, and listens on this port of the lab's own
    /// loopback.
    Controller(u16),
}
