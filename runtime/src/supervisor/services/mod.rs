//! The lab's services: it starts them in order, waits until each is ready, and notices their end.
//! It also kills and pauses them when asked to.

mod process;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Error, Result};
use testbed_labfile::{RealLab, Service, ServiceMode};
use testbed_units::{HostId, Moment};
use tokio::sync::Notify;

use super::hosts::Hosts;
use super::journal::Journal;
use super::threads::lock;
use crate::protocol::ServiceState;
use process::ServiceProcess;

/// The pause between two looks at the services that are starting. It doubles up to the longest,
/// since a slow service needs the CPU itself.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// One service on one host.
struct Instance {
    service: Arc<Service>,
    host: HostId,
    mode: ServiceMode,
    /// The latest, which may have been killed.
    process: Option<ServiceProcess>,
    /// Whether it is to get a new process, once those that it comes after are ready.
    is_due: bool,
}

impl Instance {
    /// Whether it is meant to run, and is not ready yet.
    fn is_starting(&self) -> bool {
        let is_ready = self.process.as_ref().is_some_and(ServiceProcess::is_ready);
        let is_on_its_way = !is_ready && !self.has_ended_by_itself();
        self.mode == ServiceMode::Running && (self.is_due || is_on_its_way)
    }

    fn has_ended_by_itself(&self) -> bool {
        self.process.as_ref().is_some_and(|it| it.end().is_some())
    }
}

pub struct Services {
    instances: Mutex<Vec<Instance>>,
    journal: Journal,
    /// Is told whenever one of them ends by itself.
    ends: Arc<Notify>,
}

impl Services {
    /// Nothing starts before [`Self::bring_up`].
    pub fn new(lab: &RealLab, journal: Journal) -> Self {
        let mut instances = Vec::new();
        for service in &lab.services {
            let service = Arc::new(service.clone());
            for &host in &service.hosts {
                instances.push(Instance {
                    service: service.clone(),
                    host,
                    mode: ServiceMode::Running,
                    process: None,
                    is_due: true,
                });
            }
        }
        Self {
            instances: Mutex::new(instances),
            journal,
            ends: Arc::default(),
        }
    }

    /// Returns once all services that are meant to run are ready. Those that do not wait for each
    /// other start together.
    pub fn bring_up(&self, hosts: &Hosts) -> Result<()> {
        let began = Moment::now();
        let mut pause = SHORTEST_PAUSE;
        loop {
            let mut instances = lock(&self.instances);
            if let Some(why) = first_failure(&instances, began) {
                return Err(why);
            }
            for index in 0..instances.len() {
                if may_start(&instances[index], &instances) {
                    self.start(&mut instances[index], hosts)?;
                    pause = SHORTEST_PAUSE;
                }
            }
            if !instances.iter().any(Instance::is_starting) {
                return first_failure(&instances, began).map_or(Ok(()), Err);
            }
            drop(instances);

            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
            self.check_those_starting(hosts)?;
        }
    }

    fn start(&self, instance: &mut Instance, hosts: &Hosts) -> Result<()> {
        let Instance { service, host, .. } = instance;
        if let Some(former) = &instance.process {
            hosts.signaller.wait_until_gone(|| former.family(hosts))?;
        }
        let journal = self.journal.clone();
        let ends = self.ends.clone();
        let process = ServiceProcess::start(service.clone(), *host, hosts, journal, ends)?;
        instance.process = Some(process);
        instance.is_due = false;
        Ok(())
    }

    fn check_those_starting(&self, hosts: &Hosts) -> Result<()> {
        let mut instances = lock(&self.instances);
        for instance in instances.iter_mut() {
            if instance.is_starting()
                && !instance.is_due
                && let Some(process) = &mut instance.process
            {
                process.check_readiness(hosts)?;
            }
        }
        Ok(())
    }

    /// A service that is to run again after it has ended is left to [`Self::bring_up`].
    pub fn set_mode(
        &self,
        name: &str,
        host: HostId,
        mode: ServiceMode,
        hosts: &Hosts,
    ) -> Result<()> {
        let mut instances = lock(&self.instances);
        let is_it = |it: &&mut Instance| it.service.name == name && it.host == host;
        for instance in instances.iter_mut().filter(is_it) {
            let is_dead = instance.mode == ServiceMode::Killed || instance.has_ended_by_itself();
            if is_dead && mode == ServiceMode::Paused {
                continue;
            }
            instance.mode = mode;
            instance.is_due |= is_dead;
            let Some(process) = &instance.process else {
                continue;
            };
            let family = || process.family(hosts);
            match mode {
                ServiceMode::Running if is_dead => process.disown(),
                ServiceMode::Running => hosts.signaller.resume(family)?,
                ServiceMode::Paused => drop(hosts.signaller.stop(family)?),
                ServiceMode::Killed => {
                    process.disown();
                    hosts.signaller.kill(family)?;
                }
            }
        }
        Ok(())
    }

    /// The crash itself kills the processes.
    pub fn note_crash(&self, host: HostId) {
        self.set_all_on(host, ServiceMode::Killed);
    }

    pub fn note_boot(&self, host: HostId) {
        self.set_all_on(host, ServiceMode::Running);
    }

    fn set_all_on(&self, host: HostId, mode: ServiceMode) {
        let mut instances = lock(&self.instances);
        for instance in instances.iter_mut().filter(|it| it.host == host) {
            instance.mode = mode;
            instance.is_due = true;
            if let Some(process) = &instance.process {
                process.disown();
            }
        }
    }

    /// Says which service was the first to end by itself, if any has. Others may have ended because
    /// of it.
    pub fn failure(&self) -> Option<Error> {
        first_failure(&lock(&self.instances), Moment::default())
    }

    /// Returns as soon as a service has ended by itself.
    pub async fn wait_for_failure(&self) -> Error {
        loop {
            if let Some(why) = self.failure() {
                return why;
            }
            self.ends.notified().await;
        }
    }

    pub fn states(&self) -> Vec<ServiceState> {
        let instances = lock(&self.instances);
        let state_of = |it: &Instance| Some(it.process.as_ref()?.state(it.mode));
        instances.iter().filter_map(state_of).collect()
    }
}

fn may_start(instance: &Instance, all: &[Instance]) -> bool {
    let comes_before = |other: &&Instance| instance.service.after.contains(&other.service.name);
    instance.is_due
        && instance.mode == ServiceMode::Running
        && !all.iter().filter(comes_before).any(Instance::is_starting)
}

fn first_failure(instances: &[Instance], since: Moment) -> Option<Error> {
    let processes = instances.iter().filter_map(|it| it.process.as_ref());
    let ended = processes.filter(|it| it.end().is_some_and(|end| end.at >= since));
    ended.min_by_key(|it| it.end().map(|end| end.at))?.failure()
}
