//! Control groups, v1 and v2, through their files. Every limit is read back after it is written.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use testbed_units::{Bytes, Rate, Share};

use super::loop_disk::DeviceNumber;

const V1_DISK_LIMITS: [&str; 2] = [
    "blkio.throttle.read_bps_device",
    "blkio.throttle.write_bps_device",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Controller {
    Io,
    Cpu,
    Memory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V1,
    V2,
}

impl Controller {
    pub fn name(self, version: Version) -> &'static str {
        match (self, version) {
            (Self::Io, Version::V1) => "blkio",
            (Self::Io, Version::V2) => "io",
            (Self::Cpu, _) => "cpu",
            (Self::Memory, _) => "memory",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub folder: PathBuf,
    pub version: Version,
}

/// Where a hierarchy is mounted, and the process's own group there.
fn locate(
    controller: Controller,
    mountinfo: &str,
    membership: &str,
) -> Option<(Version, PathBuf, PathBuf)> {
    let v1_name = controller.name(Version::V1);
    let lists_it = |list: &str| list.split(',').any(|name| name == v1_name);
    let (version, own) = membership
        .lines()
        .filter_map(|line| line.split_once(':')?.1.split_once(':'))
        .find_map(|(controllers, path)| lists_it(controllers).then_some((Version::V1, path)))
        .or_else(|| {
            Some((
                Version::V2,
                membership
                    .lines()
                    .find_map(|line| line.strip_prefix("0::"))?,
            ))
        })?;
    // A later mount covers an earlier one.
    mountinfo.lines().rev().find_map(|line| {
        let (place, source) = line.split_once(" - ")?;
        let ([_, _, _, root, mount, ..], [kind, _, options]) = (
            &place.split(' ').collect::<Vec<_>>()[..],
            &source.split(' ').collect::<Vec<_>>()[..],
        ) else {
            return None;
        };
        let is_it = if version == Version::V1 {
            *kind == "cgroup" && lists_it(options)
        } else {
            *kind == "cgroup2"
        };
        let below_root = Path::new(own).strip_prefix(root).ok().filter(|_| is_it)?;
        Some((version, mount.into(), Path::new(mount).join(below_root)))
    })
}

impl Group {
    /// The group under which new ones with `controller` belong. Changes nothing.
    ///
    /// On v1 that is the process's own. On v2 a group with processes cannot have limited children,
    /// so it is the top of the tree, unless the process has a delegated group `to_itself`.
    pub fn home(controller: Controller, to_itself: bool) -> Result<Self> {
        let found = locate(
            controller,
            &fs::read_to_string("/proc/self/mountinfo")?,
            &fs::read_to_string("/proc/self/cgroup")?,
        );
        let missing = || {
            anyhow::anyhow!(Errno::ENOENT).context(format!(
                "no cgroup controller for {}",
                controller.name(Version::V2)
            ))
        };
        let (version, top, own) = found.ok_or_else(missing)?;
        let home = Self {
            folder: if version == Version::V1 || to_itself {
                own
            } else {
                top
            },
            version,
        };
        let offers = |list: String| {
            list.split_whitespace()
                .any(|name| name == controller.name(version))
        };
        if version == Version::V2 && !offers(home.read("cgroup.controllers")?) {
            return Err(missing());
        }
        Ok(home)
    }

    fn read(&self, file: &str) -> Result<String> {
        let path = self.folder.join(file);
        fs::read_to_string(&path).with_context(|| format!("read {}", path.display()))
    }

    fn write(&self, file: &str, value: &str) -> Result<()> {
        let path = self.folder.join(file);
        fs::write(&path, value).with_context(|| format!("write {value:?} to {}", path.display()))
    }

    pub fn has(&self, file: &str) -> bool {
        self.folder.join(file).exists()
    }

    /// Writes `value`, and checks that the file then has a line that starts with it.
    fn set(&self, file: &str, value: &str) -> Result<()> {
        self.write(file, value)?;
        let held = self.read(file)?;
        ensure!(
            held.lines()
                .any(|line| format!("{line} ").starts_with(&format!("{value} "))),
            "{file} holds {held:?} instead of {value:?}"
        );
        Ok(())
    }

    /// Creates the group, if it is not there.
    pub fn child(&self, name: &str) -> Result<Self> {
        let folder = self.folder.join(name);
        fs::create_dir_all(&folder)
            .with_context(|| format!("create the cgroup {}", folder.display()))?;
        Ok(Self {
            folder,
            version: self.version,
        })
    }

    /// Lets this group's children use `controller`.
    pub fn hand_down(&self, controller: Controller) -> Result<()> {
        match self.version {
            Version::V1 => Ok(()),
            Version::V2 => self.write(
                "cgroup.subtree_control",
                &format!("+{}", controller.name(Version::V2)),
            ),
        }
    }

    /// Moves this group's processes into a child, as v2 demands of every group that hands down
    /// controllers, the machine's root excepted. Returns whether there were any.
    pub fn vacate(&self) -> Result<bool> {
        if self.version == Version::V1 || !self.has("cgroup.type") {
            return Ok(false);
        }
        let mut moved = false;
        // Processes may fork meanwhile. If some still remain, `hand_down` says so.
        for _ in 0..10 {
            for pid in self.read("cgroup.procs")?.lines() {
                match self.child("init")?.write("cgroup.procs", pid) {
                    Err(error) if super::errno_of(&error) == Some(Errno::ESRCH) => {}
                    other => other?,
                }
                moved = true;
            }
        }
        Ok(moved)
    }

    /// A process joins by writing 0 to this file.
    pub fn door(&self) -> PathBuf {
        self.folder.join("cgroup.procs")
    }

    pub fn limit_disk(
        &self,
        device: DeviceNumber,
        read: Option<Rate>,
        write: Option<Rate>,
    ) -> Result<()> {
        let rates = [read, write].map(|rate| rate.map(Rate::bytes_per_second));
        if self.version == Version::V2 && rates != [None; 2] {
            let [read, write] =
                rates.map(|rate| rate.map_or("max".into(), |bytes| bytes.to_string()));
            return self.set("io.max", &format!("{device} rbps={read} wbps={write}"));
        }
        let mut limited = V1_DISK_LIMITS
            .iter()
            .zip(rates)
            .filter_map(|(file, rate)| Some((file, rate?)));
        limited.try_for_each(|(file, rate)| self.set(file, &format!("{device} {rate}")))
    }

    /// The ids of the threads in this group and in those below it.
    pub fn threads(&self) -> Vec<String> {
        let list = if self.version == Version::V1 {
            "tasks"
        } else {
            "cgroup.threads"
        };
        let below = children(&self.folder)
            .unwrap_or_default()
            .into_iter()
            .flat_map(|folder| Self { folder, ..*self }.threads());
        self.read(list)
            .unwrap_or_default()
            .lines()
            .map(Into::into)
            .chain(below)
            .collect()
    }

    pub fn limit_cpu(&self, of_one_core: Share) -> Result<()> {
        // In microseconds. A short period keeps the pauses short, but a quota is at least 1 ms.
        let period = if of_one_core.0 < 0.05 {
            100_000
        } else {
            20_000
        };
        let quota = (of_one_core.0 * f64::from(period)).round();
        if self.version == Version::V2 {
            return self.set("cpu.max", &format!("{quota} {period}"));
        }
        self.set("cpu.cfs_period_us", &period.to_string())?;
        self.set("cpu.cfs_quota_us", &quota.to_string())
    }

    pub fn limit_memory(&self, limit: Bytes) -> Result<()> {
        // The kernel counts whole pages, which are at most this large.
        let limit = (limit.0 >> 16 << 16).to_string();
        let (memory, swap, swap_limit) = match self.version {
            Version::V1 => (
                "memory.limit_in_bytes",
                "memory.memsw.limit_in_bytes",
                &*limit,
            ),
            Version::V2 => ("memory.max", "memory.swap.max", "0"),
        };
        self.set(memory, &limit)?;
        if self.has(swap) {
            self.set(swap, swap_limit)
        } else {
            Ok(())
        }
    }
}

/// Listed all at once, so that one descriptor is enough: clean-up also follows running out of them.
fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    paths
        .filter(|path| path.as_ref().map_or(true, |path| path.is_dir()))
        .collect()
}

/// Best effort: a group, or its device, may be gone at any moment.
pub fn lift_disk_limits_below(folder: &Path) {
    let files = [
        (V1_DISK_LIMITS[0], "0"),
        (V1_DISK_LIMITS[1], "0"),
        ("io.max", "rbps=max wbps=max"),
    ];
    for group in children(folder).unwrap_or_default() {
        for (file, none) in files.map(|(file, none)| (group.join(file), none)) {
            if let Some((device, _)) = fs::read_to_string(&file)
                .unwrap_or_default()
                .split_once(' ')
            {
                let _ = fs::write(file, format!("{device} {none}"));
            }
        }
    }
}

/// Removes a group and those below it. Fails while any has a process.
pub fn remove(folder: &Path) -> io::Result<()> {
    let attempt = || {
        children(folder)?
            .iter()
            .try_for_each(|child| remove(child))?;
        fs::remove_dir(folder)
    };
    attempt().or_else(|error| {
        if error.kind() == ErrorKind::NotFound {
            Ok(())
        } else {
            Err(error)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_each_controller_on_hybrid_and_unified_machines() {
        let mounts = "30 1 0:26 /box /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n\
                      31 1 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n\
                      32 1 0:28 / /sys/fs/cgroup/unified rw - cgroup2 none rw\n";
        let membership = "3:cpuset:/\n2:cpu,cpuacct:/box/job\n0::/user/shell\n";
        let own = |controller| {
            locate(controller, mounts, membership).map(|(version, _, own)| (version, own))
        };
        assert_eq!(
            own(Controller::Cpu),
            Some((Version::V1, "/sys/fs/cgroup/cpu,cpuacct/job".into()))
        );
        assert_eq!(
            own(Controller::Io),
            Some((Version::V2, "/sys/fs/cgroup/unified/user/shell".into()))
        );
        assert_eq!(locate(Controller::Io, "", membership), None);
    }
}
