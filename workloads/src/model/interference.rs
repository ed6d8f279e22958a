//! The map stage by the equations of Groot et al., "Toward modeling the I/O behavior of Map-Reduce
//! applications", section 4.2: each phase takes as long as its computing or its share of the disk.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, Speed};

use super::cost;
use crate::engine::{Engine, round_up, time_at};
use crate::job::{Job, TaskKind};
use crate::journal::{Phase, Span};
use crate::storage::Performance;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PhaseCost {
    pub seconds: f64,
    pub bytes: f64,
}

/// The phases of a mean map task. They are the model's inputs if it had its disk to itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MapCosts {
    pub init: PhaseCost,
    pub map: PhaseCost,
    pub sort: PhaseCost,
    pub spill: PhaseCost,
    pub merge: PhaseCost,
}

impl MapCosts {
    /// From the spans of a run at `speed`, if it had maps.
    pub fn measured(spans: &[Span], speed: Speed) -> Option<Self> {
        let of_maps = || spans.iter().filter(|span| span.task.kind == TaskKind::Map);
        let tasks = of_maps()
            .map(|span| span.task)
            .collect::<BTreeSet<_>>()
            .len() as f64;
        let [init, map, sort, spill, merge] = [
            Phase::Init,
            Phase::Map,
            Phase::Sort,
            Phase::Spill,
            Phase::Merge,
        ]
        .map(|phase| {
            let own = || of_maps().filter(|span| span.phase == phase);
            let time = speed.emulated_time(own().map(|span| span.ended.since(span.started)).sum());
            PhaseCost {
                seconds: time.as_secs_f64() / tasks,
                bytes: own().map(|span| span.bytes).sum::<Bytes>().0 as f64 / tasks,
            }
        });
        (tasks > 0.0).then_some(Self {
            init,
            map,
            sort,
            spill,
            merge,
        })
    }

    /// What a run with one slot should measure.
    pub fn configured(job: &Job, engine: &Engine, disk: &Performance) -> Self {
        let phase = |rate, bytes: Bytes| PhaseCost {
            seconds: time_at(rate, bytes).as_secs_f64(),
            bytes: bytes.0 as f64,
        };
        let (compute, output) = (engine.compute, job.output_of_map(0));
        let merged = if output > engine.spill_size() {
            output
        } else {
            Bytes(0)
        };
        let map = phase(compute.map, job.split(0));
        Self {
            init: PhaseCost {
                seconds: engine.task_start.as_secs_f64(),
                bytes: 0.0,
            },
            map: PhaseCost {
                seconds: map.seconds + disk.startup.as_secs_f64(),
                ..map
            },
            sort: phase(compute.sort, output),
            spill: phase(compute.spill, output),
            merge: phase(compute.merge, merged),
        }
    }

    /// For `tasks` on one host, each of which shares `disk` evenly with `streams - 1` others. The model
    /// without interference has 1 there, whatever the slots.
    pub fn map_stage(
        &self,
        tasks: usize,
        engine: &Engine,
        disk: &Performance,
        streams: usize,
    ) -> Duration {
        let (streams, startup) = (streams as f64, disk.startup.as_secs_f64());
        let phase = |computing: f64, bytes: f64, rate| computing.max(bytes * streams * cost(rate));
        let work = phase(self.map.seconds - startup, self.map.bytes, disk.read)
            + startup * streams
            + self.sort.seconds
            + phase(self.spill.seconds, self.spill.bytes, disk.write)
            + phase(self.merge.seconds, self.merge.bytes, disk.write);
        // Saved results can hold any number.
        let time = |seconds: f64| Duration::from_secs_f64(seconds.clamp(0.0, 1e9));
        let task = time(self.init.seconds) + round_up(time(work), engine.reporter_sleep);
        let slot = if engine.out_of_band {
            task
        } else {
            round_up(task, engine.heartbeat)
        };
        slot * tasks.div_ceil(engine.map_slots) as u32
    }
}
