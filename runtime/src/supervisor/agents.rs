//! Starts a prediction agent on each host.
//!
//! The agents of a real framework, and those of the user's own, start with the lab, since its
//! services do. They also run under routings that do not listen to them, because they alone see its
//! transfers. Those of the built-in engine start with its workers.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use nix::unistd::Pid;
use testbed_agents::frameworks::Hadoop3;
use testbed_agents::{RECORD_DELAY, SeenTransfer, Setup, Watched};
use testbed_labfile::incident::Incident;
use testbed_labfile::{AgentKind, Framework, Node, RealLab};
use testbed_units::HostId;

use super::control_plane::ControlPlane;
use super::hosts::Hosts;
use super::journal::Journal;
use super::shell::after_saying;
use super::threads::fail;
use crate::linux::namespace::on_own_thread;
use crate::linux::process::own_program;
use crate::registry::LabFolder;

/// What it takes to start agents.
pub struct AgentStarter<'a> {
    pub lab: &'a RealLab,
    pub hosts: &'a Hosts,
    pub control_plane: &'a ControlPlane,
    pub journal: &'a Journal,
    pub folder: &'a LabFolder,
}

impl AgentStarter<'_> {
    /// Returns the process on each host, or none at all if the lab has no agents that start with
    /// it.
    pub fn start_with_lab(&self) -> Result<Vec<Pid>> {
        if !self.lab.has_socket_agents() {
            return Ok(Vec::new());
        }
        self.start_on_all(|host| self.start_socket_agent(host))
    }

    /// Does so for one host that has booted again.
    pub fn restart_on(&self, host: HostId) -> Result<()> {
        if self.lab.has_socket_agents() {
            self.hosts.note_stops(host, self.start_socket_agent(host)?);
        }
        Ok(())
    }

    fn start_socket_agent(&self, host: HostId) -> Result<Pid> {
        let folders = vec![self.hosts.entry(Node::Host(host)).disk];
        let watched = match self.lab.agents() {
            Some(AgentKind::Script(line)) => return self.start_script(host, line),
            Some(AgentKind::Framework(Framework::Spark)) => Watched::Spark { folders },
            Some(AgentKind::Framework(Framework::Hadoop)) => Watched::Hadoop3 {
                folders,
                shuffle_port: Hadoop3::SHUFFLE_PORT,
            },
            None | Some(AgentKind::BuiltInEngine) => bail!("no agent starts with this lab"),
        };
        self.start_watching(host, watched)
    }

    pub fn start_watching(&self, host: HostId, watched: Watched) -> Result<Pid> {
        // The job goes on without the agent, but no longer under the routing that was asked for.
        let journal = self.journal.clone();
        let on_exit = move |code| journal.note(Incident::AgentEnded { host, code });
        let command = self.command(host, watched)?;
        self.hosts.spawn_own(host, command, on_exit)
    }

    /// Returns the process on each host, once all are watching.
    pub fn start_on_all(&self, start_on: impl Fn(HostId) -> Result<Pid>) -> Result<Vec<Pid>> {
        let mut processes = Vec::new();
        for host in self.lab.worker_ids() {
            let process = start_on(host)?;
            self.hosts.note_stops(host, process);
            processes.push(process);
        }
        // The controller cannot be asked from a thread that runs asynchronous tasks, as this one
        // may.
        on_own_thread(|| self.control_plane.wait_for_agents(processes.len()))?;
        Ok(processes)
    }

    fn command(&self, host: HostId, watched: Watched) -> Result<Command> {
        let setup = Setup {
            watched,
            address: self.lab.hosts[host.0].ip(),
            speed: self.lab.speed,
            announcing: self.control_plane.announce_mode(),
            controller: self.control_plane.agent_socket(),
            record: Some(TransferRecord::of(self.folder).0),
        };
        let mut command = own_program(&["internal", "agent"]);
        command.arg(serde_json::to_string(&setup)?);
        command.stdin(Stdio::null());
        Ok(command)
    }

    /// Starts the user's agent, and one of ours that reads what it prints. Returns ours. A failure
    /// of either ends the lab, as a routing script's does.
    fn start_script(&self, host: HostId, line: &str) -> Result<Pid> {
        let name = &self.lab.hosts[host.0].name;
        let log = self.hosts.shell.open_log(&format!("agent+{name}"))?;
        let on_failure = |what: String| {
            let log = log.path.clone();
            move |code| {
                if code != 0 {
                    fail(&format!("{what} with code {code}{}", after_saying(&log)));
                }
            }
        };
        let (reader, writer) = std::io::pipe()?;
        // The script must not die of a broken pipe before the cause of that has been told.
        let still_open = reader.try_clone()?;

        let mut listener = self.command(host, Watched::OwnScript)?;
        listener.stdin(reader).stderr(log.file.try_clone()?);
        let on_cut_off = on_failure(format!("the agent on {name}, `{line}`, was cut off"));
        let process = self.hosts.spawn_own(host, listener, move |code| {
            on_cut_off(code);
            drop(still_open);
        })?;

        let mut script = self.hosts.shell.command(line, &log.file)?;
        script.stdout(writer);
        let on_exit = on_failure(format!("the agent on {name}, `{line}`, ended"));
        self.hosts.spawn(host, script, on_exit)?;
        Ok(process)
    }
}

/// The file in which the agents that start with a lab note its transfers. They do so only once it
/// exists, so it does not grow in a lab that is merely up.
pub struct TransferRecord(PathBuf);

impl TransferRecord {
    pub fn of(folder: &LabFolder) -> Self {
        Self(folder.inside().join("transfers"))
    }

    pub fn create(&self) -> Result<()> {
        fs::write(&self.0, "").context("create the record of transfers")
    }

    /// Waits until the agents have noted what has ended by now.
    pub fn read(&self) -> Result<Vec<SeenTransfer>> {
        std::thread::sleep(RECORD_DELAY);
        let text = fs::read_to_string(&self.0).context("read the record of transfers")?;
        // The last line may be half written.
        let transfers = text
            .lines()
            .map_while(|line| serde_json::from_str(line).ok());
        Ok(transfers.collect())
    }
}
