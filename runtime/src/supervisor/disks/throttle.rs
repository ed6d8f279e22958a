//! The kernel's limits on one disk, and changing them while it is in use.

use std::sync::Mutex;
use std::time::Instant;

use anyhow::Result;
use testbed_labfile::limits;
use testbed_units::Rate;
use testbed_workloads::storage::DiskPerformance;

use super::descent;
use crate::linux::cgroup::Group;
use crate::linux::load::DiskGauge;
use crate::linux::loop_disk::DeviceNumber;
use crate::supervisor::threads::lock;

/// A machine too busy to keep a descent's timing gets the goal after this many steps.
const MOST_STEPS: usize = 40;

/// On reads and on writes.
pub(super) type Limits = [Option<Rate>; 2];

/// These shares of the disk's two rates.
pub(super) fn part_of(disk: &DiskPerformance, [reads, writes]: [f64; 2]) -> Limits {
    let part = |rate: Rate, share| rate.scaled(share).min(*limits::DISK_RATE.end());
    [
        disk.read.map(|rate| part(rate, reads)),
        disk.write.map(|rate| part(rate, writes)),
    ]
}

pub(super) struct Throttle {
    pub group: Group,
    pub gauge: DiskGauge,
    device: DeviceNumber,
    limits: Mutex<Limits>,
}

impl Throttle {
    pub fn new(group: Group, device: DeviceNumber) -> Result<Self> {
        Ok(Self {
            group,
            gauge: DiskGauge::of(device)?,
            device,
            limits: Mutex::default(),
        })
    }

    /// For the steps of a descent, which count on one new slice for each.
    fn set_at_once(&self, limits: Limits) -> Result<()> {
        let [read, write] = limits;
        self.group.limit_disk_at_once(self.device, read, write)?;
        *lock(&self.limits) = limits;
        Ok(())
    }

    pub fn set(&self, limits: Limits) -> Result<()> {
        let [read, write] = limits;
        self.group.limit_disk(self.device, read, write)?;
        *lock(&self.limits) = limits;
        Ok(())
    }
}

/// A throttle on the way to its goal.
struct Descent<'a> {
    throttle: &'a Throttle,
    goal: Limits,
    last_step: Option<Instant>,
}

impl Descent<'_> {
    fn step(&mut self) -> Result<()> {
        let previous_step = self.last_step.replace(Instant::now());
        let age = previous_step.map(|at| at.elapsed());
        let limits = *lock(&self.throttle.limits);
        let next = [0, 1].map(|way| descent::step(limits[way], self.goal[way], age));
        self.throttle.set_at_once(next)
    }

    fn is_finished(&self) -> bool {
        *lock(&self.throttle.limits) == self.goal
    }
}

/// Takes all these throttles to their goals side by side, in the steps of [`descent`].
pub(super) fn descend(goals: &[(&Throttle, Limits)]) -> Result<()> {
    let mut unfinished = Vec::new();
    for &(throttle, goal) in goals {
        unfinished.push(Descent {
            throttle,
            goal,
            last_step: None,
        });
    }
    for _ in 0..MOST_STEPS {
        for descent in &mut unfinished {
            descent.step()?;
        }
        unfinished.retain(|descent| !descent.is_finished());
        if unfinished.is_empty() {
            break;
        }
        std::thread::sleep(descent::PAUSE);
    }
    for descent in unfinished {
        descent.throttle.set_at_once(descent.goal)?;
    }
    Ok(())
}
