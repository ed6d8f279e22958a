//! Starts a program inside a host: in its network namespace and cgroups, and under its name.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Pid, setpgid, tcsetpgrp};
use serde::{Deserialize, Serialize};

const NO_PATH: Option<&std::ffi::CStr> = None;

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
}

/// How a program is tied to whoever starts it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tie {
    None,
    /// It is killed when the calling thread ends.
    Child,
    /// Likewise, and it gets the terminal on its standard input, in a process group of its own. The
    /// caller's group is invisible in the lab, which shells cannot cope with. SIGTTOU must be blocked.
    Foreground,
}

impl Entry {
    /// The caller must be in the lab's user namespace, and its children in the lab's PID namespace.
    /// A caller outside the lab's mounts passes them as `mounts`; the program keeps its folder.
    pub fn prepare(
        &self,
        command: &mut Command,
        network: OwnedFd,
        mounts: Option<OwnedFd>,
        tie: Tie,
    ) -> Result<()> {
        let open = |path: &PathBuf| {
            File::options()
                .write(true)
                .open(path)
                .context("open the host's cgroup")
        };
        let doors = self.cgroups.iter().map(open).collect::<Result<Vec<_>>>()?;
        let hostname = self.hostname.clone();
        let in_spare =
            |path: &str| CString::new(self.spare_folder.join(path).as_os_str().as_bytes());
        let sysfs = in_spare("")?;
        let views = [
            (in_spare("class/net")?, c"/sys/class/net"),
            (
                in_spare("devices/virtual/net")?,
                c"/sys/devices/virtual/net",
            ),
        ];
        let folder = CString::new(
            std::env::current_dir()
                .unwrap_or_default()
                .as_os_str()
                .as_bytes(),
        )?;
        let input = std::io::stdin();
        let enter = move || {
            doors.iter().try_for_each(|mut door| door.write_all(b"0"))?;
            if let Some(mounts) = &mounts {
                setns(mounts, CloneFlags::CLONE_NEWNS)?;
                // That has moved it to `/`, where it stays if the folder is gone.
                let _ = nix::unistd::chdir(&*folder);
            }
            setns(&network, CloneFlags::CLONE_NEWNET)?;
            unshare(CloneFlags::CLONE_NEWUTS | CloneFlags::CLONE_NEWNS)?;
            nix::unistd::sethostname(&hostname)?;
            // Sysfs shows the devices of whoever mounted it. Some containers forbid mounting it, and
            // few programs look, so this may fail.
            let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
            if mount(Some(c"sysfs"), &*sysfs, Some(c"sysfs"), flags, NO_PATH).is_ok() {
                for (own, usual) in &views {
                    mount(Some(&**own), *usual, NO_PATH, MsFlags::MS_BIND, NO_PATH)?;
                }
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
        command
            .env("TESTBED_DISK", &self.disk)
            .env("TESTBED_HOST", &self.hostname);
        command.env("OVS_RUNDIR", &self.switch_sockets);
        // SAFETY: the closure makes system calls only; it neither allocates nor takes a lock.
        unsafe { command.pre_exec(enter) };
        Ok(())
    }
}
