//! Starts a program inside a host: in its namespaces and cgroups, and under its name.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Pid, setpgid, tcsetpgrp};
use serde::{Deserialize, Serialize};
use testbed_labfile::OwnFile;
use testbed_units::Seed;

/// These tell Open MPI 4 and 5, and MPICH, which program to use in place of `ssh`.
const REMOTE_SHELL_VARIABLES: [&str; 3] = [
    "OMPI_MCA_plm_rsh_agent",
    "PRTE_MCA_plm_ssh_agent",
    "HYDRA_LAUNCHER_EXEC",
];
/// Among the lab's files: the command that starts a program on another host.
pub const REMOTE_SHELL: &str = "bin/on";

const NO_PATH: Option<&CStr> = None;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub hostname: String,
    /// The `cgroup.procs` files of the host's groups.
    pub cgroups: Vec<PathBuf>,
    pub disk: PathBuf,
    /// An empty folder on which the program's own sysfs can be mounted.
    pub spare_folder: PathBuf,
    /// Where Open vSwitch's tools find the lab's switches by name.
    pub switch_sockets: PathBuf,
    /// The folder of the lab's own `files`.
    pub files: PathBuf,
    /// The file that lists the lab's hosts.
    pub host_list: PathBuf,
    /// The file in which the host's command may report on itself.
    pub metrics: PathBuf,
    /// The folder that is saved with a run.
    pub out: PathBuf,
    /// Only hosts are told it.
    pub seed: Option<Seed>,
    /// These give the host its private folders, and are made in order.
    pub binds: Vec<Bind>,
}

/// Shows the folder `from`, with all that is mounted below it, in place of the folder `to`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bind {
    pub from: PathBuf,
    pub to: PathBuf,
}

/// The namespaces that all programs of one node share.
pub struct NodeNamespaces {
    pub network: OwnedFd,
    pub ipc: OwnedFd,
}

/// How a program is tied to whoever starts it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tie {
    None,
    /// It is killed when the calling thread ends.
    Child,
    /// Likewise, and it gets the terminal on its standard input, in a process group of its own. The
    /// caller's group is invisible in the lab, which shells cannot cope with. SIGTTOU must be
    /// blocked.
    Foreground,
}

impl Entry {
    /// Each service has a file of its own.
    pub fn metrics_of_service(&self, service: &str) -> PathBuf {
        let name = format!("{service}@{}.json", self.hostname);
        self.metrics.with_file_name(name)
    }

    /// The caller must be in the lab's user namespace, and its children in the lab's PID namespace.
    /// A caller outside the lab's mounts passes them as `mounts`; the program keeps its folder.
    pub fn prepare(
        &self,
        command: &mut Command,
        node: NodeNamespaces,
        mounts: Option<OwnedFd>,
        tie: Tie,
    ) -> Result<()> {
        let mut procs_files = Vec::new();
        for path in &self.cgroups {
            let file = File::options().write(true).open(path);
            procs_files.push(file.context("open the host's cgroup")?);
        }
        let hostname = self.hostname.clone();
        let sysfs = OwnSysfs::at(&self.spare_folder)?;
        let folder = c_path(&std::env::current_dir().unwrap_or_default())?;
        let mut binds = Vec::new();
        for bind in &self.binds {
            binds.push((c_path(&bind.from)?, c_path(&bind.to)?));
        }
        let input = std::io::stdin();
        let enter = move || {
            for mut file in &procs_files {
                // The PID 0 stands for the process that writes it.
                file.write_all(b"0")?;
            }
            if let Some(mounts) = &mounts {
                setns(mounts, CloneFlags::CLONE_NEWNS)?;
                // That has moved it to `/`, where it stays if the folder is gone.
                let _ = nix::unistd::chdir(&*folder);
            }
            setns(&node.network, CloneFlags::CLONE_NEWNET)?;
            setns(&node.ipc, CloneFlags::CLONE_NEWIPC)?;
            unshare(CloneFlags::CLONE_NEWUTS | CloneFlags::CLONE_NEWNS)?;
            nix::unistd::sethostname(&hostname)?;
            sysfs.mount()?;
            for (from, to) in &binds {
                let flags = MsFlags::MS_BIND | MsFlags::MS_REC;
                mount(
                    Some(from.as_c_str()),
                    to.as_c_str(),
                    NO_PATH,
                    flags,
                    NO_PATH,
                )?;
            }
            if tie == Tie::Foreground {
                setpgid(Pid::this(), Pid::this())?;
                tcsetpgrp(&input, Pid::this())?;
            }
            if tie != Tie::None {
                nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
            }
            Ok(SigSet::empty().thread_set_mask()?)
        };
        command.env("TESTBED_DISK", &self.disk);
        command.env("TESTBED_HOST", &self.hostname);
        command.env("TESTBED_HOSTS", &self.host_list);
        command.env("TESTBED_METRICS", &self.metrics);
        command.env("TESTBED_OUT", &self.out);
        command.envs(self.seed.map(|seed| ("TESTBED_SEED", seed.to_string())));
        for variable in REMOTE_SHELL_VARIABLES {
            command.env(variable, self.files.join(REMOTE_SHELL));
        }
        command.envs(OwnFile::variables(&self.files));
        command.env("OVS_RUNDIR", &self.switch_sockets);
        // SAFETY: the closure makes system calls only; it neither allocates nor takes a lock.
        unsafe { command.pre_exec(enter) };
        Ok(())
    }
}

/// Makes `/sys` list the host's own network devices. Sysfs shows the devices of whoever mounted it.
struct OwnSysfs {
    mount_point: CString,
    /// Folders below the mount point, each with the usual folder that it is to cover.
    binds: [(CString, &'static CStr); 2],
}

impl OwnSysfs {
    fn at(folder: &Path) -> Result<Self> {
        let below = |path: &str| c_path(&folder.join(path));
        Ok(Self {
            mount_point: below("")?,
            binds: [
                (below("class/net")?, c"/sys/class/net"),
                (below("devices/virtual/net")?, c"/sys/devices/virtual/net"),
            ],
        })
    }

    /// This runs between fork and exec, so it must neither allocate nor take a lock.
    fn mount(&self) -> nix::Result<()> {
        let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
        let mount_point = self.mount_point.as_c_str();
        // Some containers forbid mounting sysfs, and few programs look, so this may fail.
        if mount(Some(c"sysfs"), mount_point, Some(c"sysfs"), flags, NO_PATH).is_ok() {
            for (own, usual) in &self.binds {
                mount(
                    Some(own.as_c_str()),
                    *usual,
                    NO_PATH,
                    MsFlags::MS_BIND,
                    NO_PATH,
                )?;
            }
            // The rest of it has settings of the whole machine.
            umount2(mount_point, MntFlags::MNT_DETACH)?;
        }
        Ok(())
    }
}

fn c_path(path: &Path) -> Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}
