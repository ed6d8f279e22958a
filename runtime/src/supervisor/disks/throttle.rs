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
    [(disk.read, reads), (disk.write, writes)]
        .map(|(rate, share)| Some(rate?.scaled(share).min(*limits::DISK_RATE.end())))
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
        self.group.limit_disk(self.device, limits[0], limits[1])?;
        *lock(&self.limits) = limits;
        Ok(())
    }
}

/// Takes all these throttles to their goals side by side, in the steps of [`descent`].
pub(super) fn descend(goals: &[(&Throttle, Limits)]) -> Result<()> {
    let mut unfinished: Vec<_> = goals.iter().map(|goal| (goal, None::<Instant>)).collect();
    for _ in 0..MOST_STEPS {
        for ((throttle, goal), written) in &mut unfinished {
            let age = written.replace(Instant::now()).map(|at| at.elapsed());
            let limits = *lock(&throttle.limits);
            throttle.set_at_once([0, 1].map(|way| descent::step(limits[way], goal[way], age)))?;
        }
        unfinished.retain(|((throttle, goal), _)| *lock(&throttle.limits) != *goal);
        if unfinished.is_empty() {
            break;
        }
        std::thread::sleep(descent::PAUSE);
    }
    unfinished
        .iter()
        .try_for_each(|((throttle, goal), _)| throttle.set_at_once(*goal))
}
