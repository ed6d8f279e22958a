//! One process of a service on one host.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Error, Result, anyhow, bail};
use nix::unistd::Pid;
use testbed_labfile::incident::Incident;
use testbed_labfile::{Node, ReadySign, Service, ServiceMode};
use testbed_units::{HostId, Moment};
use tokio::sync::Notify;

use crate::linux::listeners;
use crate::protocol::ServiceState;
use crate::supervisor::hosts::{Hosts, START_GRACE};
use crate::supervisor::journal::Journal;
use crate::supervisor::shell::Log;

#[derive(Clone, Copy)]
pub(super) struct End {
    pub at: Moment,
    code: i32,
}

pub(super) struct ServiceProcess {
    service: Arc<Service>,
    host: HostId,
    host_name: String,
    pid: Pid,
    log: Log,
    started: Moment,
    /// How long it took to become ready.
    ready_after: Option<Duration>,
    /// The reaper's thread sets this.
    end: Arc<OnceLock<End>>,
    /// Whether its end no longer matters, since it has been killed or replaced.
    is_disowned: Arc<AtomicBool>,
    /// The text that shows readiness does not start before this position in the log.
    searched_to: u64,
    /// The exit code of the latest command that has asked whether the service is ready.
    probe: Option<Arc<OnceLock<i32>>>,
}

impl ServiceProcess {
    /// `ends` is told when the process ends.
    pub fn start(
        service: Arc<Service>,
        host: HostId,
        hosts: &Hosts,
        journal: Journal,
        ends: Arc<Notify>,
    ) -> Result<Self> {
        let host_name = hosts.entry(Node::Host(host)).hostname;
        // No host has `@` in its name, so no host has this log.
        let log = hosts
            .shell
            .open_log(&format!("{}@{host_name}", service.name))?;
        let command = hosts.shell.command(&service.run, &log.file)?;

        let end = Arc::new(OnceLock::new());
        let shared_end = end.clone();
        let is_disowned = Arc::new(AtomicBool::new(false));
        let is_expected = is_disowned.clone();
        let name = service.name.clone();
        let pid = hosts.spawn_for_service(&service.name, host, command, move |code| {
            let at = Moment::now();
            let _ = shared_end.set(End { at, code });
            if is_expected.load(Ordering::SeqCst) {
                return;
            }
            journal.note(Incident::ServiceEnded {
                service: name,
                host,
                code,
            });
            ends.notify_one();
        })?;
        hosts.note_stops(host, pid);
        tracing::info!(
            service = service.name,
            host = host_name,
            "a service has started"
        );
        Ok(Self {
            service,
            host,
            host_name,
            pid,
            searched_to: log.start,
            log,
            started: Moment::now(),
            ready_after: None,
            end,
            is_disowned,
            probe: None,
        })
    }

    pub fn name(&self) -> &str {
        &self.service.name
    }

    pub fn is_ready(&self) -> bool {
        self.ready_after.is_some()
    }

    /// Only an end that nobody has asked for counts.
    pub fn end(&self) -> Option<End> {
        let end = self.end.get().copied();
        end.filter(|_| !self.is_disowned.load(Ordering::SeqCst))
    }

    pub fn disown(&self) {
        self.is_disowned.store(true, Ordering::SeqCst);
    }

    /// All processes of the service on this host.
    pub fn family(&self, hosts: &Hosts) -> Result<BTreeSet<Pid>> {
        let first = self.end.get().is_none().then_some(self.pid);
        hosts.processes_of_service(self.host, self.name(), first)
    }

    /// Fails if the service is out of time.
    pub fn check_readiness(&mut self, hosts: &Hosts) -> Result<()> {
        if self.is_ready() {
            return Ok(());
        }
        let age = Moment::now().since(self.started);
        let service = self.service.clone();
        let Some(readiness) = &service.ready else {
            self.ready_after = (age >= START_GRACE).then_some(age);
            return Ok(());
        };
        let is_ready = match &readiness.sign {
            ReadySign::Port(port) => listeners::is_listening(self.pid, *port),
            ReadySign::Log(text) => self.has_printed(text),
            ReadySign::Command(line) => self.has_probe_succeeded(line, hosts)?,
        };
        if is_ready {
            tracing::info!(
                service = self.name(),
                host = self.host_name,
                "a service is ready"
            );
            self.ready_after = Some(age);
        } else if age > readiness.timeout {
            bail!(
                "the service {} on {} was not ready after {:?}: {}; if it is only slow, raise its \
                 ready.timeout{}",
                service.name,
                self.host_name,
                readiness.timeout,
                readiness.sign,
                self.log.final_lines()
            );
        }
        Ok(())
    }

    fn has_printed(&mut self, text: &str) -> bool {
        // A log that has been cut is shorter than it was.
        let length = self.log.file.metadata().map_or(0, |it| it.len());
        if length < self.searched_to {
            self.searched_to = self.log.start;
        }
        let unsearched = self.log.read_from(self.searched_to);
        // The text may have been printed only in part so far.
        self.searched_to += unsearched.len().saturating_sub(text.len()) as u64;
        String::from_utf8_lossy(&unsearched).contains(text)
    }

    /// Starts the command again if it has failed.
    fn has_probe_succeeded(&mut self, line: &str, hosts: &Hosts) -> Result<bool> {
        if let Some(probe) = &self.probe {
            match probe.get() {
                Some(0) => return Ok(true),
                None => return Ok(false),
                Some(_) => {}
            }
        }
        // Its complaints would crowd the service's own words out of an error.
        let name = format!("{}@{}+ready", self.name(), self.host_name);
        let log = hosts.shell.open_log(&name)?;
        let command = hosts.shell.command(line, &log.file)?;
        let exit_code = self.probe.insert(Arc::default()).clone();
        hosts.spawn_for_service(self.name(), self.host, command, move |code| {
            let _ = exit_code.set(code);
        })?;
        Ok(false)
    }

    pub fn failure(&self) -> Option<Error> {
        let code = self.end()?.code;
        let hint = match code {
            0 => "; a service must stay in the foreground",
            _ => "",
        };
        Some(anyhow!(
            "the service {} on {} ended with code {code}{hint}{}",
            self.name(),
            self.host_name,
            self.log.final_lines()
        ))
    }

    pub fn state(&self, mode: ServiceMode) -> ServiceState {
        ServiceState {
            mode,
            name: self.name().into(),
            host: self.host,
            ready_after: self.ready_after.unwrap_or_default(),
            exit_code: self.end().map(|end| end.code),
            log: self.log.path.clone(),
        }
    }
}
