//! Samples the lab while a workload runs, for the verdict and the tables.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nix::time::ClockId;
use nix::unistd::{Pid, gettid};
use testbed_labfile::RealLab;
use testbed_units::Moment;
use testbed_workloads::Workload;

use super::connections::ConnectionWatcher;
use super::pauses::PauseDetector;
use super::programs::ProgramWatcher;
use super::sampler::Sampler;
use super::tcp_timers::{self, TimeoutErrors};
use crate::linux::cgroup::Controller;
use crate::linux::load::{self, ThreadGauge};
use crate::linux::process;
use crate::recording::{Observations, Sample};
use crate::supervisor::emulation::Emulation;

const SHORTEST_PERIOD: Duration = Duration::from_millis(50);
/// The period is at least this many times the CPU time of a sample, so a large lab is sampled less
/// often.
const SAMPLE_COST_RATIO: u32 = 50;
/// The period is at least the run's age divided by this, so that the number of samples grows only
/// with the logarithm of its length.
const AGE_RATIO: u32 = 200;

pub struct Monitor {
    /// Dropping this stops the thread.
    keep_going: mpsc::Sender<()>,
    thread: JoinHandle<Result<Observations>>,
    pauses: PauseDetector,
    connections: ConnectionWatcher,
    /// `None` in a lab without programs of the user's.
    programs: Option<ProgramWatcher>,
    lab: Arc<RealLab>,
}

impl Monitor {
    /// Takes the first sample before it returns. `workers` are the threads that move the data of
    /// built-in workloads.
    pub fn start(emulation: &Arc<Emulation>, workers: &[Pid], agents: &[Pid]) -> Result<Self> {
        let lab = &emulation.lab;
        let mut programs = None;
        if !lab.hosts_with_own_programs().is_empty() {
            programs = Some(ProgramWatcher::start(emulation)?);
        }
        let agents: Vec<_> = agents
            .iter()
            .filter_map(|&agent| ThreadGauge::of(agent).ok())
            .collect();
        let agent_time_before = cpu_time_of(&agents);
        let sampler = Sampler::new(emulation, workers).context("watch the lab's threads")?;
        let user_time_before = load::user_time_in_namespace()?;
        let watched = emulation.clone();
        let pauses = PauseDetector::start(emulation.journal.clone())?;
        let is_first_scaled = emulation.hosts.cgroups.has(Controller::Sockets);
        let errors = TimeoutErrors::at(lab.speed, is_first_scaled);
        let connections = ConnectionWatcher::start(&emulation.network.sites, errors)?;
        let first = sampler.sample()?;

        let (keep_going, stop) = mpsc::channel();
        let watch = move || {
            process::make_thread_punctual();
            let samples = sample_until_stopped(&sampler, first, &stop)?;
            let resent_packets = resent_packets(&watched)?;
            Ok(Observations {
                samples,
                resent_packets,
                cost: own_cpu_time()?,
                user_time: load::user_time_in_namespace()?.saturating_sub(user_time_before),
                cost_of_agents: cpu_time_of(&agents).saturating_sub(agent_time_before),
                ..Observations::default()
            })
        };
        let thread = std::thread::Builder::new()
            .name("monitor".into())
            .spawn(watch)?;
        Ok(Self {
            keep_going,
            thread,
            pauses,
            connections,
            programs,
            lab: lab.clone(),
        })
    }

    /// Takes one last sample.
    pub fn stop(self) -> Result<Observations> {
        drop(self.keep_going);
        self.pauses.stop()?;
        let observations = self
            .thread
            .join()
            .map_err(|_| anyhow!("the monitor failed"))?;
        let mut observations = observations.context("sample the lab")?;
        let connections = self.connections.stop()?;
        observations.strains = connections.timeouts;
        let of_connections = tcp_timers::of_connections(&self.lab, &connections.samples);
        observations.strains.extend(of_connections);
        observations.connections = connections.samples;
        if let Some(programs) = self.programs {
            let findings = programs.stop().context("watch the lab's programs")?;
            observations.busiest_program = findings.busiest();
            observations.time_of_programs = Some(findings.total_time());
            // The time of a child that nobody waits for, as in PySpark, is only in the findings.
            observations.user_time = observations.user_time.max(findings.user_time);
            observations.cost += findings.cost;
            observations.strains.extend(findings.strains);
        }
        Ok(observations)
    }
}

/// These count from the start of the lab, which is before any of a built-in workload's packets.
fn resent_packets(emulation: &Emulation) -> Result<Vec<u64>> {
    let lab = &emulation.lab;
    let mut counts = Vec::new();
    if lab.workload.as_ref().is_some_and(Workload::is_built_in) {
        for host in lab.worker_ids() {
            let namespace = &emulation.network.sites.hosts[host.0].namespace;
            counts.push(namespace.visit(|| Ok(load::resent_packets(gettid())?))?);
        }
    }
    Ok(counts)
}

fn sample_until_stopped(
    sampler: &Sampler,
    first: Sample,
    stop: &mpsc::Receiver<()>,
) -> Result<Vec<Sample>> {
    let start = first.at;
    let mut samples = vec![first];
    loop {
        let cost_of_one = own_cpu_time()? / samples.len() as u32;
        let age = Moment::now().since(start);
        let period = SHORTEST_PERIOD
            .max(cost_of_one * SAMPLE_COST_RATIO)
            .max(age / AGE_RATIO);
        let is_last = stop.recv_timeout(period) != Err(RecvTimeoutError::Timeout);
        samples.push(sampler.sample()?);
        if is_last {
            return Ok(samples);
        }
    }
}

/// The CPU time of the calling thread.
fn own_cpu_time() -> Result<Duration> {
    Ok(ClockId::CLOCK_THREAD_CPUTIME_ID.now()?.into())
}

fn cpu_time_of(threads: &[ThreadGauge]) -> Duration {
    let mut total = Duration::ZERO;
    for thread in threads {
        let [running, _waiting] = thread.read().unwrap_or_default();
        total += running;
    }
    total
}
