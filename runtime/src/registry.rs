//! The folder that says which of a user's labs exist.
//!
//! A lab is alive exactly as long as its log is locked. The supervisor has that file as its standard
//! output, so the kernel drops the lock however it dies, and no PID is ever stored. What a dead lab
//! leaves (this folder, and the cgroups listed in it) is removed by whichever command comes next.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};
use testbed_labfile::{BadInput, names};
use testbed_units::SwitchId;

use crate::linux::cgroup::Group;
use crate::linux::errno_of;

/// Marks the lab folders and the cgroups that are ours to remove.
/// `TESTBED_STATE` may be a folder with other things in it, and what ends in this is deleted.
const FOLDER_SUFFIX: &str = ".tbstate";
pub const CGROUP_PREFIX: &str = "testbed-";
/// How long the processes of a dead lab get to leave its cgroups.
const EXIT_PATIENCE: Duration = Duration::from_secs(10);

/// One lab's part of the registry.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LabFolder {
    pub name: String,
    path: PathBuf,
}

impl LabFolder {
    pub fn control_socket(&self) -> PathBuf {
        self.path.join("control")
    }

    /// Where the switch speaks OpenFlow. Named by its datapath id, to keep the path short.
    pub fn switch_socket(&self, switch: SwitchId) -> PathBuf {
        self.path.join(format!("dp{}", switch.0 + 1))
    }

    /// Has each switch's socket again under its name, where Open vSwitch's tools look for it.
    pub fn open_vswitch(&self) -> PathBuf {
        self.path.join("ovs")
    }

    /// The lab's tmpfs is mounted here, but only the lab sees it.
    pub fn inside(&self) -> PathBuf {
        self.path.join("inside")
    }

    pub fn host_logs(&self) -> PathBuf {
        self.path.join("logs")
    }

    fn log(&self) -> PathBuf {
        self.path.join("log")
    }

    /// The last thing that the supervisor said.
    pub fn final_log_line(&self) -> Option<String> {
        let log = fs::read_to_string(self.log()).ok()?;
        // Rust follows this message with advice on backtraces.
        let out_of_memory = log
            .lines()
            .find(|line| line.starts_with("memory allocation"));
        Some(out_of_memory.or(log.lines().next_back())?.into())
    }

    pub fn is_alive(&self) -> io::Result<bool> {
        match File::open(self.log()).map(|log| log.try_lock_shared()) {
            Ok(Ok(())) => Ok(false),
            Ok(Err(TryLockError::WouldBlock)) => Ok(true),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Ok(Err(TryLockError::Error(error))) | Err(error) => Err(error),
        }
    }

    /// Call this before creating the cgroup, so that no moment of death can lose it.
    pub fn note_cgroup(&self, folder: &Path) -> Result<()> {
        let mut list = File::options()
            .create(true)
            .append(true)
            .open(self.path.join("cgroups"))?;
        list.write_all(format!("{}\n", folder.display()).as_bytes())
            .context("note a cgroup for removal")
    }

    /// Even a killed process first waits for its I/O, which on a slow disk could take minutes.
    pub fn unthrottle(&self) -> Result<()> {
        for folder in self.cgroups()? {
            for disk_group in Group::at(folder).children() {
                disk_group.lift_disk_limits();
            }
        }
        Ok(())
    }

    fn remove(&self) -> Result<()> {
        self.unthrottle()?;
        let start = Instant::now();
        for group in self.cgroups()?.into_iter().map(Group::at) {
            // Each attempt waits a little for the group's processes to leave.
            while let Err(why) = group.remove() {
                if errno_of(&why) != Some(Errno::EBUSY) || start.elapsed() > EXIT_PATIENCE {
                    return Err(why);
                }
            }
        }
        tracing::debug!(lab = self.name, "removing the lab's folder");
        fs::remove_dir_all(&self.path).with_context(|| format!("remove {}", self.path.display()))
    }

    fn cgroups(&self) -> Result<Vec<PathBuf>> {
        let list = match fs::read_to_string(self.path.join("cgroups")) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            other => other?,
        };
        let is_ours = |path: &&Path| {
            path.file_name()
                .is_some_and(|name| name.to_string_lossy().starts_with(CGROUP_PREFIX))
        };
        // A line without its end was cut short, and its group never made.
        let whole_lines = list
            .split_inclusive('\n')
            .filter_map(|line| line.strip_suffix('\n'));
        Ok(whole_lines
            .map(Path::new)
            .filter(is_ours)
            .map(Into::into)
            .collect())
    }
}

#[derive(Debug)]
pub struct Registry {
    path: PathBuf,
    /// Why labs had ended by themselves, of those that opening it cleared away.
    pub causes_of_death: Vec<String>,
}

impl Registry {
    /// Opens the user's registry, and clears it of dead labs.
    pub fn open() -> Result<Self> {
        let user = geteuid();
        // Not under XDG_RUNTIME_DIR: that differs between a login, cron and sudo, and vanishes at logout.
        let usual = if user.is_root()
            && nix::unistd::access("/run", nix::unistd::AccessFlags::W_OK).is_ok()
        {
            "/run/testbed".into()
        } else {
            format!("/tmp/testbed-{user}")
        };
        let path = std::env::var_os("TESTBED_STATE")
            .filter(|path| !path.is_empty())
            .unwrap_or(usual.into());
        let path = std::path::absolute(path)?;
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&path);
        let metadata = created
            .and_then(|()| fs::symlink_metadata(&path))
            .with_context(|| format!("create {}", path.display()))?;
        ensure!(
            metadata.is_dir() && metadata.uid() == user.as_raw() && metadata.mode() & 0o022 == 0,
            "{} is not a folder that only you can write to; remove it, or name another in TESTBED_STATE",
            path.display()
        );
        let registry = Self {
            path,
            causes_of_death: Vec::new(),
        };
        Ok(Self {
            causes_of_death: registry.sweep()?,
            ..registry
        })
    }

    /// Keeps other commands from claiming or sweeping until it is dropped.
    fn lock(&self) -> Result<File> {
        let folder =
            File::open(&self.path).with_context(|| format!("open {}", self.path.display()))?;
        folder.lock()?;
        Ok(folder)
    }

    pub fn folder(&self, name: &str) -> Result<LabFolder, BadInput> {
        names::check(name).map_err(BadInput)?;
        Ok(LabFolder {
            name: name.into(),
            path: self.path.join(format!("{name}{FOLDER_SUFFIX}")),
        })
    }

    /// All labs, by name.
    pub fn labs(&self) -> Result<Vec<LabFolder>> {
        let mut labs = Vec::new();
        for entry in
            fs::read_dir(&self.path).with_context(|| format!("list {}", self.path.display()))?
        {
            let entry = entry?;
            if let Some(name) = entry
                .file_name()
                .to_str()
                .and_then(|name| name.strip_suffix(FOLDER_SUFFIX))
                && entry.file_type()?.is_dir()
            {
                labs.extend(self.folder(name));
            }
        }
        labs.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(labs)
    }

    /// Removes what dead labs have left, and returns their last words. One that resists does not stop the
    /// command at hand.
    pub fn sweep(&self) -> Result<Vec<String>> {
        let (_lock, mut causes_of_death) = (self.lock()?, Vec::new());
        for lab in self.labs()? {
            if lab.is_alive()? {
                continue;
            }
            let name = &lab.name;
            causes_of_death.extend(
                lab.final_log_line()
                    .map(|words| format!("the lab {name} has ended; its last words: {words}")),
            );
            if let Err(why) = lab.remove() {
                let _ = writeln!(
                    io::stderr(),
                    "note: the remains of the lab {name} stay for now: {why:#}"
                );
            }
        }
        Ok(causes_of_death)
    }

    /// Reserves the name. It stays taken while the returned log, or a copy of it, is open.
    pub fn claim(&self, name: &str) -> Result<(LabFolder, File)> {
        let (lab, _lock) = (self.folder(name)?, self.lock()?);
        if lab.is_alive()? {
            let hint =
                format!("take it down with `testbed down {name}`, or give this one another --name");
            return Err(BadInput(format!("a lab named {name} is already up; {hint}")).into());
        }
        if lab.path.exists() {
            lab.remove()?;
        }
        let create = || {
            DirBuilder::new().mode(0o700).create(&lab.path)?;
            let log = File::options()
                .create_new(true)
                .append(true)
                .open(lab.log())?;
            log.lock().map(|()| log)
        };
        let log = create().with_context(|| format!("create {}", lab.path.display()));
        let log = log.inspect_err(|_| drop(lab.remove()))?;
        Ok((lab, log))
    }
}
