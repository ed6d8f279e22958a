//! The lab's services: it starts them in order, waits until each is ready, and notices their end.

mod process;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result};
use testbed_labfile::{RealLab, Service};
use tokio::sync::Notify;

use super::hosts::Hosts;
use super::journal::Journal;
use crate::protocol::ServiceState;
use process::ServiceProcess;

/// The pause between two looks at the services that are starting. It doubles up to the longest,
/// since a slow service needs the CPU itself.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Services {
    processes: Vec<ServiceProcess>,
    /// Is told whenever one of them ends.
    ends: Arc<Notify>,
}

impl Services {
    /// Returns once all services are ready. Those that do not wait for each other start together.
    pub fn start(lab: &RealLab, hosts: &Hosts, journal: &Journal) -> Result<Self> {
        let mut services = Self::default();
        let mut unstarted: Vec<&Service> = lab.services.iter().collect();
        let mut pause = SHORTEST_PAUSE;
        loop {
            let startable = unstarted.extract_if(.., |service| services.may_start(service));
            for service in Vec::from_iter(startable) {
                services.start_on_its_hosts(service, hosts, journal)?;
                pause = SHORTEST_PAUSE;
            }
            if services.processes.iter().all(ServiceProcess::is_ready) {
                return Ok(services);
            }

            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
            if let Some(why) = services.failure() {
                return Err(why);
            }
            for process in &mut services.processes {
                process.check_readiness(hosts)?;
            }
        }
    }

    fn may_start(&self, service: &Service) -> bool {
        service.after.iter().all(|name| {
            let mut processes = self.processes.iter().filter(|it| it.name() == name);
            processes.next().is_some_and(ServiceProcess::is_ready)
                && processes.all(ServiceProcess::is_ready)
        })
    }

    fn start_on_its_hosts(
        &mut self,
        service: &Service,
        hosts: &Hosts,
        journal: &Journal,
    ) -> Result<()> {
        let shared = Arc::new(service.clone());
        for &host in &service.hosts {
            let ends = self.ends.clone();
            let process =
                ServiceProcess::start(shared.clone(), host, hosts, journal.clone(), ends)?;
            self.processes.push(process);
        }
        Ok(())
    }

    /// Says which service was the first to end, if any has. Others may have ended because of it.
    pub fn failure(&self) -> Option<Error> {
        let ended = self.processes.iter().filter(|it| it.end().is_some());
        ended.min_by_key(|it| it.end().map(|end| end.at))?.failure()
    }

    /// Returns as soon as a service has ended.
    pub async fn wait_for_failure(&self) -> Error {
        loop {
            if let Some(why) = self.failure() {
                return why;
            }
            self.ends.notified().await;
        }
    }

    pub fn states(&self) -> Vec<ServiceState> {
        self.processes.iter().map(ServiceProcess::state).collect()
    }
}
