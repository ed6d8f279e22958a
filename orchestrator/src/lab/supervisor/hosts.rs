//! What makes a network namespace feel like a host: names that resolve, and programs run inside.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use nix::unistd::Pid;

use super::{Supervisor, lock};
use crate::lab::registry::LabFolder;
use crate::linux::entry::{Entry, Tie};
use crate::linux::{children, namespace};
use crate::topology::{HostId, Lab, Node};

/// Covers `/etc/hosts`, for the lab only, with a copy that lists its hosts first.
pub(super) fn publish_names(lab: &Lab, folder: &LabFolder) -> Result<()> {
    let (usual, own) = (Path::new("/etc/hosts"), folder.inside().join("hosts"));
    let lines: String =
        lab.hosts.iter().map(|host| format!("{} {}\n", host.ip(), host.name)).collect();
    fs::write(&own, [lines.into_bytes(), fs::read(usual).context("read /etc/hosts")?].concat())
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
        let host = if let Node::Host(host) = node { Some(host) } else { None };
        Entry {
            hostname: lock(&self.lab).name_of(node).into(),
            cgroups: host.map(|host| self.cgroups.doors_of(host)).unwrap_or_default(),
            disk: host
                .map_or(self.folder.inside(), |host| self.disks.storage_of(host).folder.clone()),
            spare_folder: spare_folder(&self.folder),
        }
    }

    pub(super) fn spawn_on(
        &self,
        host: HostId,
        mut command: Command,
        on_exit: impl FnOnce(i32) + Send + 'static,
    ) -> Result<Pid> {
        let entry = self.entry(Node::Host(host));
        let network = self.network.sites.hosts[host.0].namespace.as_fd().try_clone_to_owned()?;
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
        let logs = self.options.logs.clone().unwrap_or(self.folder.host_logs());
        let path = logs.join(format!("{}.log", self.entry(Node::Host(host)).hostname));
        // The folder may be another user's, who could have left a link there.
        let open =
            || File::options().create(true).append(true).custom_flags(libc::O_NOFOLLOW).open(&path);
        let mut log = fs::create_dir_all(&logs)
            .and_then(|()| open())
            .with_context(|| format!("open {}", path.display()))?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", line]).current_dir(&self.options.working_folder);
        command.stdout(log.try_clone()?).stderr(log.try_clone()?);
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
            lab.hosts[id.0].start.iter().try_for_each(|line| self.start_shell(id, line, drop))
        })
    }
}
