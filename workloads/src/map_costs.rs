//! What the phases of a mean map task cost. A run measures them, and Groot's equations start from
//! them.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, Speed};

use crate::job::TaskKind;
use crate::work_log::{Phase, Span};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PhaseCost {
    pub seconds: f64,
    pub bytes: f64,
}

impl PhaseCost {
    /// What one of `maps` map tasks spent in `phase`, on average, in emulated time.
    fn mean(spans: &[Span], phase: Phase, maps: usize, speed: Speed) -> Self {
        let mut real_time = Duration::ZERO;
        let mut bytes = Bytes(0);
        for span in spans {
            if span.task.kind == TaskKind::Map && span.phase == phase {
                real_time += span.ended.since(span.started);
                bytes += span.bytes;
            }
        }
        Self {
            seconds: speed.emulated_time(real_time).as_secs_f64() / maps as f64,
            bytes: bytes.0 as f64 / maps as f64,
        }
    }
}

/// The phases of a mean map task. They are the model's inputs if the task had its disk to itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MapCosts {
    pub init: PhaseCost,
    pub map: PhaseCost,
    pub sort: PhaseCost,
    pub spill: PhaseCost,
    pub merge: PhaseCost,
}

impl MapCosts {
    /// The costs that the spans of a run at `speed` show, if it had maps.
    pub fn measured(spans: &[Span], speed: Speed) -> Option<Self> {
        let spans = &Vec::from_iter(spans.iter().copied().filter(|span| !span.is_wasted));
        let tasks = spans.iter().map(|span| span.task);
        let maps: BTreeSet<_> = tasks.filter(|task| task.kind == TaskKind::Map).collect();
        if maps.is_empty() {
            return None;
        }
        let mean = |phase| PhaseCost::mean(spans, phase, maps.len(), speed);
        Some(Self {
            init: mean(Phase::Init),
            map: mean(Phase::Map),
            sort: mean(Phase::Sort),
            spill: mean(Phase::Spill),
            merge: mean(Phase::Merge),
        })
    }
}
