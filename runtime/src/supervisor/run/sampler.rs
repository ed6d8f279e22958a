//! One reading of the counters of all links and disks, and of the machine.

use std::sync::Arc;

use anyhow::Result;
use nix::unistd::Pid;

use crate::linux::load::{self, ThreadGauge};
use crate::recording::Sample;
use crate::supervisor::emulation::Emulation;

pub struct Sampler {
    emulation: Arc<Emulation>,
    /// The switches' thread, and then each worker's network thread.
    threads: Vec<ThreadGauge>,
}

impl Sampler {
    pub fn new(emulation: &Arc<Emulation>, workers: &[Pid]) -> std::io::Result<Self> {
        let mut threads = vec![ThreadGauge::of(emulation.network.switches.thread())?];
        for &worker in workers {
            threads.push(ThreadGauge::of(worker)?);
        }
        Ok(Self {
            emulation: emulation.clone(),
            threads,
        })
    }

    pub fn sample(&self) -> Result<Sample> {
        let network = &self.emulation.network;
        let (at, wires) = network.sample_wires()?;
        let cores = load::cores()?;
        let disks = self.emulation.disks.sample()?;
        // A worker that has died ends the run with a better cause than this could give.
        let threads = self
            .threads
            .iter()
            .map(|thread| thread.read().unwrap_or_default())
            .collect();
        let frames_lost = network.switches.frames_lost()? + load::backlog_drops();
        Ok(Sample {
            at,
            wires,
            disks,
            cores,
            threads,
            frames_lost,
        })
    }
}
