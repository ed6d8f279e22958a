//! The folder that says which of a user's labs exist.
//!
//! A lab is alive exactly as long as its log is locked. The supervisor has that file as its
//! standard output, so the kernel drops the lock however it dies, and no PID is ever stored. What a
//! dead lab leaves (this folder, and the cgroups listed in it) is removed by whichever command
//! comes next.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::unistd::{AccessFlags, Uid, access, geteuid};
use serde::{Deserialize, Serialize};
use testbed_labfile::Switch;
use testbed_labfile::{BadInput, names};

use crate::linux::cgroup::Group;
use crate::linux::errno_of;

/// Marks the lab folders and the cgroups that are ours to remove.
/// `TESTBED_STATE` may be a folder with other things in it, and what ends in this is deleted.
const FOLDER_SUFFIX: &str = ".tbstate";
pub const CGROUP_PREFIX: &str = "testbed-";
/// Starts the line in which a supervisor says why it ends.
pub(crate) const CAUSE_MARK: &str = "the cause: ";
/// How long the processes of a dead lab get to leave its cgroups.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);
/// The bits of a mode that let the group or others write.
const WRITABLE_BY_OTHERS: u32 = 0o022;

/// One lab's part of the registry.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LabFolder {
    pub name: String,
    path: PathBuf,
}

impl LabFolder {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn control_socket(&self) -> PathBuf {
        self.path.join("control")
    }

    /// Where the switch speaks OpenFlow. It is named by a number, to keep the path short.
    pub fn switch_socket(&self, switch: &Switch) -> PathBuf {
        self.path.join(format!("dp{}", switch.serial + 1))
    }

    /// Where Open vSwitch's tools look for the switch of that name.
    pub(crate) fn management_socket(&self, name: &str) -> PathBuf {
        self.open_vswitch().join(format!("{name}.mgmt"))
    }

    /// For a switch that has left the lab.
    pub(crate) fn remove_sockets_of(&self, switch: &Switch) {
        let _ = fs::remove_file(self.switch_socket(switch));
        let _ = fs::remove_file(self.management_socket(&switch.name));
    }

    /// Has each switch's socket again under its name, where Open vSwitch's tools look for it.
    pub fn open_vswitch(&self) -> PathBuf {
        self.path.join("ovs")
    }

    /// The lab's tmpfs is mounted here, but only the lab sees it.
    pub fn inside(&self) -> PathBuf {
        self.path.join("inside")
    }

    /// `$TESTBED_OUT`. Like all inside the lab, only the lab's own processes see it here.
    pub fn out(&self) -> PathBuf {
        self.inside().join("out")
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
        // Workers and other threads may go on to complain of what follows from the first cause.
        let first_cause = log.lines().find_map(|line| line.split_once(CAUSE_MARK));
        let first_cause = first_cause.map(|(_, cause)| cause);
        Some(
            first_cause
                .or(out_of_memory)
                .or(log.lines().next_back())?
                .into(),
        )
    }

    pub fn is_alive(&self) -> io::Result<bool> {
        let log = match File::open(self.log()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            other => other?,
        };
        match log.try_lock_shared() {
            Ok(()) => Ok(false),
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Creates the folder, and returns its log, locked.
    fn create(&self) -> io::Result<File> {
        DirBuilder::new().mode(0o700).create(&self.path)?;
        let log = File::options()
            .create_new(true)
            .append(true)
            .open(self.log())?;
        log.lock()?;
        Ok(log)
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
                if errno_of(&why) != Some(Errno::EBUSY) || start.elapsed() > EXIT_TIMEOUT {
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
        let mut folders = Vec::new();
        for line in list.split_inclusive('\n') {
            // A line without its end was cut short, and its group never made.
            if let Some(folder) = line.strip_suffix('\n')
                && let Some(name) = Path::new(folder).file_name()
                && name.to_string_lossy().starts_with(CGROUP_PREFIX)
            {
                folders.push(folder.into());
            }
        }
        Ok(folders)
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
        let path = std::path::absolute(registry_path(user))?;
        let context = || format!("create {}", path.display());
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&path);
        created.with_context(context)?;
        let metadata = fs::symlink_metadata(&path).with_context(context)?;
        let is_own_folder = metadata.is_dir() && metadata.uid() == user.as_raw();
        ensure!(
            is_own_folder && metadata.mode() & WRITABLE_BY_OTHERS == 0,
            "{} is not a folder that only you can write to; \
             remove it, or name another in TESTBED_STATE",
            path.display()
        );
        let mut registry = Self {
            path,
            causes_of_death: Vec::new(),
        };
        registry.causes_of_death = registry.sweep()?;
        Ok(registry)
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
        let entries = fs::read_dir(&self.path);
        for entry in entries.with_context(|| format!("list {}", self.path.display()))? {
            let entry = entry?;
            if let Some(file_name) = entry.file_name().to_str()
                && let Some(name) = file_name.strip_suffix(FOLDER_SUFFIX)
                && entry.file_type()?.is_dir()
                && let Ok(lab) = self.folder(name)
            {
                labs.push(lab);
            }
        }
        labs.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(labs)
    }

    /// Removes what dead labs have left, and returns their final log lines. One that resists does
    /// not stop the command at hand.
    pub fn sweep(&self) -> Result<Vec<String>> {
        let _lock = self.lock()?;
        let mut causes_of_death = Vec::new();
        for lab in self.labs()? {
            if lab.is_alive()? {
                continue;
            }
            let name = &lab.name;
            if let Some(line) = lab.final_log_line() {
                causes_of_death.push(format!("the lab {name} has ended; its last words: {line}"));
            }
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
        let lab = self.folder(name)?;
        let _lock = self.lock()?;
        if lab.is_alive()? {
            let hint =
                format!("take it down with `testbed down {name}`, or give this one another --name");
            return Err(BadInput(format!("a lab named {name} is already up; {hint}")).into());
        }
        if lab.path.exists() {
            lab.remove()?;
        }
        match lab.create() {
            Ok(log) => Ok((lab, log)),
            Err(error) => {
                let _ = lab.remove();
                Err(error).with_context(|| format!("create {}", lab.path.display()))
            }
        }
    }
}

/// The registry is not under XDG_RUNTIME_DIR: that differs between a login, cron and sudo, and
/// vanishes at logout.
fn registry_path(user: Uid) -> PathBuf {
    let usual = if user.is_root() && access("/run", AccessFlags::W_OK).is_ok() {
        "/run/testbed".into()
    } else {
        format!("/tmp/testbed-{user}")
    };
    match std::env::var_os("TESTBED_STATE") {
        Some(path) if !path.is_empty() => path.into(),
        _ => usual.into(),
    }
}
