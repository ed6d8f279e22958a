//! What makes a network namespace feel like a host: names that resolve, and programs run inside.

use std::fs;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use nix::unistd::Pid;
use testbed_labfile::{Node, RealLab};
use testbed_units::HostId;

use super::{Supervisor, lock, programs};
use crate::linux::entry::{Entry, Tie};
use crate::linux::{children, namespace};
use crate::registry::LabFolder;

/// Covers `/etc/hosts`, for the lab only, with a copy that lists its hosts first.
pub(super) fn publish_names(lab: &RealLab, folder: &LabFolder) -> Result<()> {
    let (usual, own) = (Path::new("/etc/hosts"), folder.inside().join("hosts"));
    let lines: String = lab
        .hosts
        .iter()
        .map(|host| format!("{} {}\n", host.ip(), host.name))
        .collect();
    fs::write(
        &own,
        [
            lines.into_bytes(),
            fs::read(usual).context("read /etc/hosts")?,
        ]
        .concat(),
    )
    .context("write the lab's /etc/hosts")?;
    fs::create_dir(spare_folder(folder))?;
    namespace::bind(&own, usual)
}

fn spare_folder(folder: &LabFolder) -> PathBuf {
    folder.inside().join("sys")
}

impl Supervisor {
    /// A switch has no limits and no disk, and shares its namespace with all the others.
    pub(super) fn entry(&self, node: Node) -> Entry {
        let host = if let Node::Host(host) = node {
            Some(host)
        } else {
            None
        };
        Entry {
            hostname: lock(&self.lab).name_of(node).into(),
            cgroups: host
                .map(|host| self.cgroups.cgroup_procs_files(host))
                .unwrap_or_default(),
            disk: host.map_or(self.folder.inside(), |host| {
                self.disks.storage_of(host).folder.clone()
            }),
            spare_folder: spare_folder(&self.folder),
            switch_sockets: self.folder.open_vswitch(),
        }
    }

    pub(super) fn spawn_on(
        &self,
        host: HostId,
        mut command: Command,
        on_exit: impl FnOnce(i32) + Send + 'static,
    ) -> Result<Pid> {
        let entry = self.entry(Node::Host(host));
        let network = self.network.sites.hosts[host.0]
            .namespace
            .as_fd()
            .try_clone_to_owned()?;
        entry.prepare(command.stdin(Stdio::null()), network, None, Tie::None)?;
        children::spawn(&mut command, on_exit)
            .with_context(|| format!("start a process on {}", entry.hostname))
    }

    /// Starts a command line of the lab's file. It logs to the host's file, as does its failure.
    pub(super) fn start_shell(
        &self,
        host: HostId,
        line: &str,
        on_exit: impl FnOnce(i32) + Send + 'static,
    ) -> Result<()> {
        let name = self.entry(Node::Host(host)).hostname;
        let (command, mut log, _) = programs::shell(line, &name, &self.options, &self.folder)?;
        let line = line.to_owned();
        self.spawn_on(host, command, move |code| {
            if code != 0 {
                let _ = std::io::Write::write_all(
                    &mut log,
                    format!("testbed: {line:?} ended with code {code}\n").as_bytes(),
                );
            }
            on_exit(code);
        })
        .map(drop)
    }

    pub(super) fn start_host_commands(&self) -> Result<()> {
        let lab = self.lab();
        lab.host_ids().try_for_each(|id| {
            lab.hosts[id.0]
                .start
                .iter()
                .try_for_each(|line| self.start_shell(id, line, drop))
        })
    }
}
