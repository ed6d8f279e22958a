//! What a routing that orders jobs knows of one.

use std::time::Duration;

use crate::Bytes;

/// The controller works this out from agents and counters, and the flow model from its own flows.
/// Its times are emulated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JobProgress {
    /// The time since the job was first heard of.
    pub age: Duration,
    pub sent: Bytes,
    /// How long the job would take to send what has been announced, if it were alone.
    pub seconds_to_finish: f64,
}
