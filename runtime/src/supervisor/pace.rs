//! Makes all that has a clock of its own follow the lab's speed: programs, their CPU, and CUBIC.
//!
//! Only the timed part of a run needs slow motion. So a lab that is slow for its own programs runs
//! as at speed 1 while they start, and during `setup` and `check`.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use testbed_labfile::{Link, LinkChange, LinkId, RealLab, ShapeChange};
use testbed_units::Speed;

use super::disks::{Disks, Regime};
use super::hosts::Hosts;
use super::network::Network;
use super::slow_clock::{Change, SlowClock};
use crate::linux::bpf::tcp_time::ScaledCubic;
use crate::linux::entry::Bind;
use crate::registry::LabFolder;

pub struct Pace {
    speed: Speed,
    /// `None` at speed 1, and where the kernel or the user's rights do not allow it.
    cubic: Option<ScaledCubic>,
    /// `None` unless the lab slows programs of the user's.
    clock: Option<SlowClock>,
    /// Whether the links have their rates and delays of speed 1.
    is_hurrying: AtomicBool,
}

impl Pace {
    /// The lab's own files in `/etc` must be in place.
    pub fn new(lab: &RealLab, folder: &LabFolder) -> Result<Self> {
        let mut cubic = None;
        if lab.speed != Speed::REAL {
            // The verdict finds the runs in which the kernel's plain CUBIC matters.
            let registered = ScaledCubic::register(lab.speed);
            let note = |why: &_| tracing::info!("CUBIC keeps real time: {why:#}");
            cubic = registered.inspect_err(note).ok();
        }
        let mut clock = None;
        if lab.slows_programs() {
            let name = cubic.as_ref().map(|cubic| cubic.name.as_str());
            let installed = SlowClock::install(lab.speed, name, folder);
            clock = Some(installed.context("give the lab's programs emulated time")?);
        }
        Ok(Self {
            speed: lab.speed,
            cubic,
            clock,
            is_hurrying: AtomicBool::new(false),
        })
    }

    /// The name that hosts should use in place of `cubic`.
    pub fn cubic(&self) -> Option<&str> {
        Some(&self.cubic.as_ref()?.name)
    }

    /// What a program of the user's needs in order to live in emulated time.
    pub fn bind(&self) -> Option<Bind> {
        self.clock.as_ref().map(SlowClock::bind)
    }

    /// Call this before an untimed step that runs programs.
    pub fn hurry(&self, network: &Network, disks: &Disks) -> Result<()> {
        if self.clock.is_none() || self.is_hurrying.swap(true, Ordering::SeqCst) {
            return Ok(());
        }
        disks.set_regime(Regime::Lifted)?;
        network.change_links(&at_speed(&network.links(), self.speed.inverse()))?;
        self.set_cubic(Speed::REAL)
    }

    pub fn start_timed_part(&self, lab: &RealLab, network: &Network, hosts: &Hosts) -> Result<()> {
        if self.is_hurrying.swap(false, Ordering::SeqCst) {
            network.change_links(&at_speed(&lab.links, Speed::REAL))?;
            self.set_cubic(self.speed)?;
        }
        if self.speed != Speed::REAL {
            hosts.cgroups.slow_cpus(lab)?;
        }
        self.change_clock(Change::SlowDown)
    }

    pub fn end_timed_part(&self, lab: &RealLab, hosts: &Hosts) -> Result<()> {
        if self.speed != Speed::REAL {
            hosts.cgroups.restore_cpus(lab)?;
        }
        self.change_clock(Change::SpeedUp)
    }

    fn set_cubic(&self, pace: Speed) -> Result<()> {
        match &self.cubic {
            Some(cubic) => cubic.set_pace(pace),
            None => Ok(()),
        }
    }

    fn change_clock(&self, change: Change) -> Result<()> {
        match &self.clock {
            Some(clock) => clock.change(change),
            None => Ok(()),
        }
    }
}

/// The changes that make the lab's links `speed` times as quick as `links`.
fn at_speed(links: &[Link], speed: Speed) -> Vec<(LinkId, LinkChange)> {
    let mut changes = Vec::new();
    for (index, link) in links.iter().enumerate() {
        let shapes = link.shapes.map(|shape| ShapeChange {
            rate: shape.rate.map(|rate| speed.real_rate(rate)),
            trace: shape.trace,
            delay: Some(speed.real_time(shape.delay)),
            jitter: Some(speed.real_time(shape.jitter)),
            ..ShapeChange::default()
        });
        let change = LinkChange {
            shapes,
            ..LinkChange::default()
        };
        changes.push((LinkId(index), change));
    }
    changes
}
