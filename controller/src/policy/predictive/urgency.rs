//! Which announced transfers go first. A shuffle ends when its busiest links have drained, so the
//! transfers that cross those links are served before others, and keep them busy.

use std::collections::BTreeMap;

use testbed_units::{Bytes, Flow, QueueId};

use super::ledger::Ledger;
use crate::NetworkMap;
use crate::policy::backlog::Backlog;

/// The queue before this one is left to requests and acknowledgements.
pub(super) const MOST_URGENT: QueueId = QueueId(1);
const LEVELS: usize = QueueId::COUNT - 1;

#[derive(Default)]
pub(super) struct Urgency {
    backlog: Backlog,
    /// The backlog along each announced flow, the longest first.
    ranking: Vec<f64>,
}

impl Urgency {
    /// Ranks the flows by what has been announced and not yet served.
    pub fn of(ledger: &Ledger, map: &NetworkMap) -> Self {
        let mut unsent = BTreeMap::new();
        for (&flow, state) in &ledger.flows {
            if state.outstanding > Bytes(0) {
                unsent.insert(flow, state.outstanding);
            }
        }
        let backlog = Backlog::of(&unsent, map);
        let along = |&flow| backlog.seconds_along(flow, map);
        let mut ranking: Vec<f64> = unsent.keys().map(along).collect();
        ranking.sort_by(|a, b| b.total_cmp(a));
        Self { backlog, ranking }
    }

    /// Each queue gets an equal part of the announced flows.
    pub fn queue_of(&self, flow: Flow, map: &NetworkMap) -> QueueId {
        let seconds = self.backlog.seconds_along(flow, map);
        let more_urgent = self.ranking.partition_point(|&other| other > seconds);
        let level = more_urgent * LEVELS / (self.ranking.len() + 1);
        QueueId(MOST_URGENT.0 + level as u8)
    }
}
