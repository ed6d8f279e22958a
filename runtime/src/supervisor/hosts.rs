//! Starts programs on the lab's hosts, and ends them when a host crashes.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use testbed_labfile::incident::Incident;
use testbed_labfile::{BadInput, Node, RealLab};
use testbed_units::{HostId, quoted};

use super::cgroups::Cgroups;
use super::disks::Disks;
use super::host_files::{self, plain_entry};
use super::journal::Journal;
use super::network::{Network, Rewiring, Site, Sites};
use super::processes;
use super::shell::{self, Shell};
use super::signaller::Signaller;
use super::threads::lock;
use crate::linux::entry::{Bind, Entry, Tie};
use crate::linux::namespace::processes_in;
use crate::linux::{children, sysctl};
use crate::plan::{Origins, gone};
use crate::registry::LabFolder;

/// How long `start` commands are watched for a failure before the lab counts as up.
pub const START_GRACE: Duration = Duration::from_millis(200);

/// How a command line has ended.
pub struct CommandEnd {
    pub code: i32,
    /// The last line of its host's log.
    pub last_words: Option<String>,
    /// See [`shell::Log::final_lines`].
    pub final_lines: String,
}

/// Starts processes on the lab's hosts.
pub struct Hosts {
    lab: Arc<RealLab>,
    folder: LabFolder,
    sites: Arc<Sites>,
    /// For each host, how a program enters it.
    entries: Vec<Entry>,
    clock: Option<Bind>,
    pub shell: Arc<Shell>,
    pub(super) cgroups: Cgroups,
    journal: Journal,
    pub signaller: Arc<Signaller>,
    /// The workers and agents that have been started.
    own_processes: Arc<Mutex<BTreeSet<Pid>>>,
}

impl Hosts {
    pub fn new(
        lab: &Arc<RealLab>,
        folder: &LabFolder,
        network: &Network,
        disks: &Disks,
        cgroups: Cgroups,
        shell: Shell,
        journal: Journal,
    ) -> Result<Self> {
        let mut entries = Vec::new();
        for (id, host) in lab.host_ids().zip(&lab.hosts) {
            let disk = disks.storage_of(id).folder.clone();
            let entry = host_files::create_entry(host, disk, folder, shell.working_folder())?;
            entries.push(Entry {
                cgroups: cgroups.procs_files(id),
                ..entry
            });
        }
        Ok(Self {
            lab: lab.clone(),
            folder: folder.clone(),
            sites: network.sites.clone(),
            entries,
            clock: None,
            shell: Arc::new(shell),
            cgroups,
            journal,
            signaller: Arc::default(),
            own_processes: Arc::default(),
        })
    }

    /// The hosts of an edited lab. The programs of a host that gains a CPU limit come under it.
    /// This must be an edit's last step that may be refused.
    pub fn edited(&self, rewiring: &Rewiring, disks: &Disks, mut cgroups: Cgroups) -> Result<Self> {
        let Rewiring {
            lab,
            origins,
            sites,
            ..
        } = rewiring;
        let mut entries = Vec::new();
        for (id, host) in lab.host_ids().zip(&lab.hosts) {
            entries.push(match origins.hosts[id.0] {
                Some(old) => self.entries[old.0].clone(),
                None => {
                    let disk = disks.storage_of(id).folder.clone();
                    host_files::create_entry(host, disk, &self.folder, self.shell.working_folder())?
                }
            });
        }
        cgroups.change_cpu_limits(&self.lab, lab, origins)?;
        for (id, entry) in lab.host_ids().zip(&mut entries) {
            let groups = cgroups.procs_files(id);
            if groups != entry.cgroups && !lab.hosts[id.0].is_beside_switches {
                move_programs(&sites.hosts[id.0], &groups);
            }
            entry.cgroups = groups;
        }
        Ok(Self {
            lab: lab.clone(),
            folder: self.folder.clone(),
            sites: sites.clone(),
            entries,
            clock: self.clock.clone(),
            shell: self.shell.clone(),
            cgroups,
            journal: self.journal.clone(),
            signaller: self.signaller.clone(),
            own_processes: self.own_processes.clone(),
        })
    }

    /// Kills the programs of each host that an edited lab, which has these `origins`, lacks.
    pub fn end_programs_but(&self, origins: &Origins) -> Result<()> {
        let kept = origins.hosts.iter().flatten().map(|host| host.0);
        let mut leaving = gone(self.lab.hosts.len(), kept);
        // The supervisor itself is beside the switches.
        leaving.retain(|&position| !self.lab.hosts[position].is_beside_switches);
        if leaving.is_empty() {
            return Ok(());
        }
        for &position in &leaving {
            self.sites.hosts[position]
                .purges
                .fetch_add(1, Ordering::SeqCst);
        }
        let namespaces = leaving
            .iter()
            .map(|&position| &self.sites.hosts[position].namespace);
        for process in processes_in(namespaces)? {
            // It may have ended meanwhile.
            let _ = kill(process, Signal::SIGKILL);
        }
        Ok(())
    }

    pub fn is_down(&self, host: HostId) -> bool {
        self.sites.hosts[host.0].is_down.load(Ordering::SeqCst)
    }

    pub fn crashed(&self) -> Vec<HostId> {
        self.lab.host_ids().filter(|&id| self.is_down(id)).collect()
    }

    pub fn check_is_up(&self, host: HostId) -> Result<()> {
        if self.is_down(host) {
            let name = &self.lab.hosts[host.0].name;
            bail!(BadInput(format!(
                "{name} is down; `testbed host {name} up` boots it"
            )));
        }
        Ok(())
    }

    /// Kills all programs of a host whose links are down. Nobody is told of their ends.
    pub fn crash(&self, host: HostId) -> Result<()> {
        let site = &self.sites.hosts[host.0];
        site.is_down.store(true, Ordering::SeqCst);
        site.purges.fetch_add(1, Ordering::SeqCst);
        // The kernel would go on sending what their sockets hold, and would still do so after a
        // boot.
        set_orphan_retries(site, 1)?;
        self.signaller.kill(|| processes::on_host(&site.namespace))
    }

    /// Gets a crashed host ready for programs again.
    pub fn boot(&self, host: HostId) -> Result<()> {
        let site = &self.sites.hosts[host.0];
        self.signaller
            .wait_until_gone(|| processes::on_host(&site.namespace))?;
        site.forget_ipc();
        set_orphan_retries(site, 0)?;
        site.is_down.store(false, Ordering::SeqCst);
        Ok(())
    }

    /// See [`processes::of_service`].
    pub fn processes_of_service(
        &self,
        host: HostId,
        service: &str,
        first: Option<Pid>,
    ) -> Result<BTreeSet<Pid>> {
        processes::of_service(&self.sites.hosts[host.0].namespace, service, first)
    }

    /// Whether it is a worker or an agent.
    pub fn is_own(&self, process: Pid) -> bool {
        lock(&self.own_processes).contains(&process)
    }

    /// Has the user's programs live by the clock that this mount brings, if there is one.
    pub fn with_clock(self, clock: Option<Bind>) -> Self {
        Self { clock, ..self }
    }

    /// How a program of the user's enters the node.
    pub fn entry(&self, node: Node) -> Entry {
        match node {
            Node::Host(host) => {
                let mut entry = self.entries[host.0].clone();
                entry.seed = Some(self.shell.seed);
                // Private folders go on top of it.
                entry.binds.splice(..0, self.clock.clone());
                entry
            }
            Node::Switch(_) => plain_entry(self.lab.name_of(node), &self.folder),
        }
    }

    /// Starts a program of the user's. `on_exit` gets the exit code, on another thread. If the host
    /// crashes or is removed first, it is dropped without a call.
    pub fn spawn(
        &self,
        host: HostId,
        command: Command,
        on_exit: impl FnOnce(i32) + Send + 'static,
    ) -> Result<Pid> {
        self.spawn_through(&self.entry(Node::Host(host)), host, command, on_exit)
    }

    /// Like [`Self::spawn`], for one of a service's commands.
    pub fn spawn_for_service(
        &self,
        service: &str,
        host: HostId,
        mut command: Command,
        on_exit: impl FnOnce(i32) + Send + 'static,
    ) -> Result<Pid> {
        let mut entry = self.entry(Node::Host(host));
        entry.metrics = entry.metrics_of_service(service);
        command.env("TESTBED_SERVICE", service);
        self.spawn_through(&entry, host, command, on_exit)
    }

    /// Starts a worker or an agent, which keeps real time and scales its waits itself.
    pub fn spawn_own(
        &self,
        host: HostId,
        command: Command,
        on_exit: impl FnOnce(i32) + Send + 'static,
    ) -> Result<Pid> {
        // Held throughout, so that nobody takes the new process for the user's.
        let mut own_processes = lock(&self.own_processes);
        let process = self.spawn_through(&self.entries[host.0], host, command, on_exit)?;
        own_processes.insert(process);
        Ok(process)
    }

    fn spawn_through(
        &self,
        entry: &Entry,
        host: HostId,
        mut command: Command,
        on_exit: impl FnOnce(i32) + Send + 'static,
    ) -> Result<Pid> {
        let site = &self.sites.hosts[host.0];
        let purges = site.purges.load(Ordering::SeqCst);
        self.check_is_up(host)?;
        entry.prepare(&mut command, site.namespaces()?, None, Tie::None)?;
        let site = Arc::downgrade(site);
        let on_exit = move |code| {
            let purges_now = site.upgrade().map(|it| it.purges.load(Ordering::SeqCst));
            if purges_now == Some(purges) {
                on_exit(code);
            }
        };
        let pid = children::spawn(&mut command, on_exit)
            .with_context(|| format!("start a process on {}", entry.hostname))?;
        tracing::debug!(
            host = entry.hostname,
            %pid,
            arguments = ?command.get_args(),
            "started a process"
        );
        Ok(pid)
    }

    /// Has the journal told whenever a signal stops this process, which the run depends on.
    pub fn note_stops(&self, host: HostId, process: Pid) {
        let journal = self.journal.clone();
        let signaller = self.signaller.clone();
        children::watch_for_stops(process, move || {
            if !signaller.has_stopped(process) {
                journal.note(Incident::ProcessStopped(host));
            }
        });
    }

    /// The hosts on which the kernel has killed a process for being over their memory limit.
    pub fn killed_for_memory(&self) -> impl Iterator<Item = HostId> {
        let hosts = self.lab.host_ids();
        hosts.filter(|&host| self.cgroups.has_killed_for_memory(host))
    }

    /// If the kernel has killed a process for being over a memory limit, that is the likely cause
    /// of `why`, and this adds it.
    pub fn blame_memory(&self, why: Error) -> Error {
        let Some(host) = self.killed_for_memory().next() else {
            return why;
        };
        let host = &self.lab.hosts[host.0];
        let limit = host.memory.unwrap_or_default();
        // The end of a log may follow the first line.
        let text = format!("{why:#}");
        let (first_line, rest) = text.split_at(text.find('\n').unwrap_or(text.len()));
        anyhow!(
            "{} ran out of its memory limit of {limit}, so {first_line}; \
             raise hosts.{0}.memory{rest}",
            host.name
        )
    }

    /// Starts a command line of the lab's file. It prints to the host's log, as does its failure.
    pub fn spawn_shell(
        &self,
        host: HostId,
        line: &str,
        on_exit: impl FnOnce(CommandEnd) + Send + 'static,
    ) -> Result<Pid> {
        let name = self.lab.hosts[host.0].name.clone();
        let log = self.shell.open_log(&name)?;
        let command = self.shell.command(line, &log.file)?;
        let line = line.to_owned();
        self.spawn(host, command, move |code| {
            tracing::info!(host = name, line, code, "a command has ended");
            let last_words = shell::last_line(&log.path);
            let final_lines = log.final_lines();
            if code != 0 {
                let failure = format!(
                    "testbed: {line} ended with code {code}\n",
                    line = quoted(&line)
                );
                let _ = (&log.file).write_all(failure.as_bytes());
            }
            on_exit(CommandEnd {
                code,
                last_words,
                final_lines,
            });
        })
    }

    /// Waits a moment, so that a command that fails at once is in the journal on return.
    pub fn run_start_commands(&self, hosts: &[HostId]) -> Result<()> {
        // Nothing is sent. The channel closes when the last command has ended.
        let (is_running, all_have_ended) = mpsc::channel::<()>();
        for &id in hosts {
            let host = &self.lab.hosts[id.0];
            for line in &host.start {
                let name = host.name.clone();
                let journal = self.journal.clone();
                let is_running = is_running.clone();
                let own_line = line.clone();
                self.spawn_shell(id, line, move |end| {
                    if end.code != 0 {
                        journal.note(Incident::StartFailed {
                            host: name,
                            line: own_line,
                            code: end.code,
                            last_words: end.last_words,
                        });
                    }
                    drop(is_running);
                })?;
            }
        }
        drop(is_running);
        let _ = all_have_ended.recv_timeout(START_GRACE);
        Ok(())
    }
}

/// With 0, the kernel chooses how often a socket without a process sends again.
fn set_orphan_retries(site: &Site, retries: u8) -> Result<()> {
    let set = || Ok(sysctl::set("net/ipv4/tcp_orphan_retries", retries)?);
    site.namespace.visit(set)
}

fn move_programs(site: &Site, procs_files: &[PathBuf]) {
    for process in processes_in([&site.namespace]).unwrap_or_default() {
        for file in procs_files {
            // It may have ended meanwhile.
            let _ = std::fs::write(file, process.to_string());
        }
    }
}
