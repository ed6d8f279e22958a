//! The flows that the policy knows, kept in step with the [`Outlook`] of the links.
//!
//! To change a flow's path, bytes, rate or activity, [`Ledger::take`] it out, change it, and
//! [`Ledger::put`] it back. While it is out, the outlook shows the network without it, which is
//! just what choosing its path needs.

use std::collections::{BTreeMap, BTreeSet};

use testbed_units::{Bytes, Flow, Moment, QueueId, Rate};

use super::outlook::Outlook;
use crate::paths::between_switches;
use crate::policy::Decision;
use crate::policy::meter::Meter;
use crate::{Hop, NetworkMap, Path};

/// A longer path takes room from others on more links, so it must be this much emptier.
const GAIN_FOR_A_DETOUR: f64 = 1.3;

pub(super) struct FlowState {
    /// The path is empty until the flow has been placed.
    pub path: Path,
    /// If the flow is sending: when it began, or was last considered for a move.
    pub busy_since: Option<Moment>,
    /// Whether it has been sending for long enough to be moved.
    pub is_long: bool,
    pub queue: Option<QueueId>,
    /// The rate that a UDP flow had when it was last counted. TCP takes what it gets.
    pub own_rate: Option<Rate>,
    /// If the flow is a service, the clients' ports of its open connections.
    pub open_client_ports: BTreeSet<u16>,
    /// The announced bytes that it has yet to send.
    pub outstanding: Bytes,
    pub last_announced: Moment,
    /// Counters that cover the time before this say nothing about what the flow does now.
    pub activity_set_at: Moment,
    pub meter: Meter,
}

impl FlowState {
    pub fn new(now: Moment) -> Self {
        Self {
            path: Path::new(),
            busy_since: None,
            is_long: false,
            queue: None,
            own_rate: None,
            open_client_ports: BTreeSet::new(),
            outstanding: Bytes(0),
            last_announced: now,
            activity_set_at: now,
            meter: Meter::new(now),
        }
    }

    pub fn is_busy(&self) -> bool {
        self.busy_since.is_some()
    }
}

/// The path with the most room for a flow, and how it compares with the flow's present one.
pub(super) struct BestPath {
    pub path: Path,
    /// How full the worst link of `path` would be with the flow on it.
    pub fullness: f64,
    /// The same for the present path. It is `f64::MAX` if the flow has none.
    pub present_fullness: f64,
}

/// The fullness of a path's worst link between switches.
pub(super) fn worst_link(path: &Path, fullness: impl Fn(Hop) -> f64) -> f64 {
    between_switches(path).map(fullness).fold(0.0, f64::max)
}

#[derive(Default)]
pub(super) struct Ledger {
    pub flows: BTreeMap<Flow, FlowState>,
    pub outlook: Outlook,
    /// The changes of path and queue that the engine has yet to be told of.
    decisions: Vec<Decision>,
}

impl Ledger {
    pub fn take(&mut self, flow: Flow) -> Option<FlowState> {
        let state = self.flows.remove(&flow)?;
        self.outlook
            .remove_announced(&state.path, state.outstanding);
        if state.is_busy() {
            self.outlook.remove_flow(flow, state.own_rate, &state.path);
        }
        Some(state)
    }

    pub fn put(&mut self, flow: Flow, state: FlowState, map: &NetworkMap) {
        self.outlook.add_announced(&state.path, state.outstanding);
        if state.is_busy() {
            self.outlook
                .add_flow(flow, state.own_rate, &state.path, map);
        }
        self.flows.insert(flow, state);
    }

    /// Sets the path of a flow that has been taken out. A change of path is a decision.
    pub fn steer(&mut self, flow: Flow, state: &mut FlowState, path: Path, reason: &'static str) {
        if state.path != path {
            state.path.clone_from(&path);
            let reason = reason.into();
            self.decisions.push(Decision::Place { flow, path, reason });
        }
    }

    /// Sets the queue of a flow that is in the ledger. A change of queue is a decision.
    pub fn prioritise(&mut self, flow: Flow, queue: QueueId) {
        if let Some(state) = self.flows.get_mut(&flow)
            && state.queue.replace(queue) != Some(queue)
        {
            self.decisions.push(Decision::Prioritise { flow, queue });
        }
    }

    /// Forgets a flow, and returns it to the standing rules.
    pub fn release(&mut self, flow: Flow) {
        if let Some(state) = self.take(flow)
            && !state.path.is_empty()
        {
            self.decisions.push(Decision::Release(flow));
        }
    }

    pub fn take_decisions(&mut self) -> Vec<Decision> {
        std::mem::take(&mut self.decisions)
    }

    /// Finds the path with the most room for a flow that has been taken out.
    pub fn best_path(&self, flow: Flow, state: &FlowState, map: &NetworkMap) -> Option<BestPath> {
        let fullness = self.outlook.fullness(flow, state.own_rate, map);
        let worst = |path: &Path| worst_link(path, fullness);

        let mut path = map.cheapest_path(flow.source, flow.destination, fullness)?;
        // A detour counts as at least full, so that it never wins over a path that has room.
        if let Some(detour) = map.cheapest_detour(flow.source, flow.destination, fullness)
            && worst(&path) > worst(&detour).max(1.0) * GAIN_FOR_A_DETOUR
        {
            path = detour;
        }
        let present_fullness = if state.path.is_empty() {
            f64::MAX
        } else {
            worst(&state.path)
        };
        Some(BestPath {
            fullness: worst(&path),
            path,
            present_fullness,
        })
    }
}
