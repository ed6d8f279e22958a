//! What the controller heard and did during a run, to be set against the workload's own record.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, Flow, Moment, SwitchId};

/// One spell that a flow spent on a chosen path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub flow: Flow,
    pub switches: Vec<SwitchId>,
    /// Whether that is another path than the default routing's.
    pub is_detour: bool,
    pub reason: String,
    pub decided: Moment,
    /// How long the policy took over the event that led to it.
    pub latency: Duration,
    /// When the last switch confirmed its rule.
    pub effective: Option<Moment>,
    /// When its rule was removed, or another took over.
    pub withdrawn: Option<Moment>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    pub placements: Vec<Placement>,
    /// When an agent raised the bytes that it had announced for a flow in all, and to what. A flow that is
    /// only known to have started has the largest size.
    pub announcements: Vec<(Moment, Flow, Bytes)>,
    /// The most rules for placed flows that all switches had at one time.
    pub most_rules: usize,
    /// What the first switches' rules for announced services had matched when they went, headers included.
    pub counted_by_rules: Bytes,
}
