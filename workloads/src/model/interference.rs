//! The map stage by the equations of Groot et al., "Toward modeling the I/O behavior of Map-Reduce
//! applications", section 4.2: each phase takes as long as its computing or its share of the disk.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, Rate, Speed};

use super::hardware::seconds_per_byte;
use crate::engine::{Engine, round_up, time_at};
use crate::job::{Job, TaskKind};
use crate::storage::DiskPerformance;
use crate::work_log::{Phase, Span};

/// Longer times are cut to this. It is over thirty years.
const MOST_SECONDS: f64 = 1e9;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PhaseCost {
    pub seconds: f64,
    pub bytes: f64,
}

impl PhaseCost {
    fn of_computing(rate: Option<Rate>, bytes: Bytes) -> Self {
        Self {
            seconds: time_at(rate, bytes).as_secs_f64(),
            bytes: bytes.0 as f64,
        }
    }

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

    /// The seconds that the phase takes if `streams` streams share a disk of this rate evenly.
    fn seconds_when_shared(self, disk_rate: Option<Rate>, streams: f64) -> f64 {
        let on_disk = self.bytes * streams * seconds_per_byte(disk_rate);
        self.seconds.max(on_disk)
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

    /// The costs that a run with one slot should measure.
    pub fn configured(job: &Job, engine: &Engine, disk: &DiskPerformance) -> Self {
        let compute = engine.compute;
        let output = job.output_of_map(0);
        // A single spill needs no merge.
        let merged = if output > engine.spill_size() {
            output
        } else {
            Bytes(0)
        };
        let mut map = PhaseCost::of_computing(compute.map, job.split_size(0));
        map.seconds += disk.startup.as_secs_f64();
        Self {
            init: PhaseCost {
                seconds: engine.task_start.as_secs_f64(),
                bytes: 0.0,
            },
            map,
            sort: PhaseCost::of_computing(compute.sort, output),
            spill: PhaseCost::of_computing(compute.spill, output),
            merge: PhaseCost::of_computing(compute.merge, merged),
        }
    }

    /// How long one host takes for `tasks` maps, each of which shares `disk` evenly with
    /// `streams - 1` others. The model without interference has one stream, whatever the slots.
    pub fn map_stage(
        &self,
        tasks: usize,
        engine: &Engine,
        disk: &DiskPerformance,
        streams: usize,
    ) -> Duration {
        let init = clamped_duration(self.init.seconds);
        let work = clamped_duration(self.seconds_of_work(disk, streams as f64));
        let task = init + round_up(work, engine.reporter_sleep);
        // A slot stays taken until a heartbeat reports the task's end.
        let slot_taken = if engine.out_of_band {
            task
        } else {
            round_up(task, engine.heartbeat)
        };
        let waves = tasks.div_ceil(engine.map_slots);
        slot_taken * waves as u32
    }

    /// What one task needs for all its phases after `init`.
    fn seconds_of_work(&self, disk: &DiskPerformance, streams: f64) -> f64 {
        // The map phase includes one start-up of the disk, but a task waits for every stream's.
        let startup = disk.startup.as_secs_f64();
        let mut map = self.map;
        map.seconds -= startup;
        map.seconds_when_shared(disk.read, streams)
            + startup * streams
            + self.sort.seconds
            + self.spill.seconds_when_shared(disk.write, streams)
            + self.merge.seconds_when_shared(disk.write, streams)
    }
}

/// Saved results can hold any number, including those that a `Duration` cannot.
fn clamped_duration(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds.clamp(0.0, MOST_SECONDS))
}
