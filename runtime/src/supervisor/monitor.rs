//! Samples the links, the disks and the machine while a workload runs.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nix::time::ClockId;
use nix::unistd::Pid;
use testbed_units::Moment;

use super::{Supervisor, lock};
use crate::linux::load::{self, ThreadGauge};
use crate::linux::process;
use crate::recording::{Observations, Sample, WireSample};

const SHORTEST_PERIOD: Duration = Duration::from_millis(50);
/// A large lab is sampled less often, so that this many samples would fit into each period.
const SAMPLE_COST_RATIO: u32 = 50;
/// A long run too, so that its samples grow only with the logarithm of its length.
const PERIODS_SO_FAR: u32 = 200;

#[derive(Clone, Default)]
pub(super) struct Processes {
    pub workers: Vec<Pid>,
    pub agents: Vec<Pid>,
}

pub(super) struct Monitor {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Result<Observations>>,
}

impl Monitor {
    /// Takes the first sample before it returns.
    pub fn start(supervisor: &Arc<Supervisor>, processes: &Processes) -> Result<Self> {
        let agents: Vec<_> = processes
            .agents
            .iter()
            .filter_map(|&agent| ThreadGauge::of(agent).ok())
            .collect();
        let time_of_agents = move || {
            agents
                .iter()
                .map(|agent| agent.read().unwrap_or_default()[0])
                .sum::<Duration>()
        };
        let agents_before = time_of_agents();
        let gauges = supervisor
            .gauges(processes)
            .context("watch the lab's threads")?;
        let (user_time_before, mut samples) = (
            load::user_time_in_namespace()?,
            vec![supervisor.sample(&gauges)?],
        );
        let (supervisor, (stop, stopped)) = (supervisor.clone(), mpsc::channel());
        let watch = move || {
            process::make_thread_punctual();
            let cpu_time = || ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from);
            loop {
                let each = cpu_time()? / samples.len() as u32;
                let period = SHORTEST_PERIOD
                    .max(each * SAMPLE_COST_RATIO)
                    .max(Moment::now().since(samples[0].at) / PERIODS_SO_FAR);
                let is_last = stopped.recv_timeout(period) != Err(RecvTimeoutError::Timeout);
                samples.push(supervisor.sample(&gauges)?);
                if is_last {
                    let (cost, user_time) = (
                        cpu_time()?,
                        load::user_time_in_namespace()?.saturating_sub(user_time_before),
                    );
                    return Ok(Observations {
                        samples,
                        user_time,
                        cost,
                        cost_of_agents: time_of_agents().saturating_sub(agents_before),
                    });
                }
            }
        };
        Ok(Self {
            stop,
            thread: std::thread::Builder::new()
                .name("monitor".into())
                .spawn(watch)?,
        })
    }

    pub fn stop(self) -> Result<Observations> {
        drop(self.stop);
        self.thread
            .join()
            .map_err(|_| anyhow!("the monitor failed"))?
            .context("sample the lab")
    }
}

impl Supervisor {
    pub(super) fn gauges(&self, processes: &Processes) -> std::io::Result<Vec<ThreadGauge>> {
        [self.network.switches.thread()]
            .iter()
            .chain(&processes.workers)
            .copied()
            .map(ThreadGauge::of)
            .collect()
    }

    pub(super) fn sample(&self, threads: &[ThreadGauge]) -> Result<Sample> {
        let lab = lock(&self.lab);
        let (at, cores) = (Moment::now(), load::cores()?);
        let counters = self.network.directions(&lab)?;
        let mut wires = Vec::new();
        for (link, counters) in lab.links.iter().zip(counters) {
            wires.extend(
                link.shapes
                    .iter()
                    .zip(counters)
                    .map(|(shape, counted)| WireSample {
                        rate: shape.rate.filter(|_| link.is_up()),
                        sent: counted.sent,
                        queued: counted.queued,
                        drops: counted.drops,
                    }),
            );
        }
        Ok(Sample {
            at,
            wires,
            disks: lab
                .disks
                .iter()
                .map(|disk| disk.performance)
                .zip(self.disks.uses()?)
                .collect(),
            cores,
            // A worker that has died ends the run with a better cause than this could give.
            threads: threads
                .iter()
                .map(|thread| thread.read().unwrap_or_default())
                .collect(),
            frames_lost: self.network.switches.frames_lost()? + load::backlog_drops(),
        })
    }
}
